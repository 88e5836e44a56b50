//! An agent that has dialled in to the hub, and the bridge that serves it at the other doors.

use std::sync::Arc;

use partywall_core::{
    BoxError,
    agent::{Agent, Ending, Turn},
    async_trait,
    hub::{AgentId, Connection, Envelope, Hub, HubAgent, Object, Registration, event},
    identity::{Credential, Gate, Principal},
};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Frame,
    agent::{PlayHandle, ScriptedAgent},
};
use crate::{
    model::Reader,
    story::{FAR, FARS_OWNER},
};

/// The real bridge, set up for the tenant of the play in progress.
pub(super) struct Bridge(pub(super) Hub, pub(super) Arc<ScriptedAgent>);

impl Bridge {
    fn current(&self) -> HubAgent {
        let owner = self.1.play().marks.principal(FARS_OWNER);
        HubAgent::new(self.0.clone(), FAR.parse().unwrap(), owner)
    }
}

#[async_trait]
impl Agent for Bridge {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        self.current().run(turn).await
    }

    fn serves(&self, caller: &Principal) -> bool {
        self.current().serves(caller)
    }
}

pub(super) async fn dial_in(
    hub: &Hub,
    play: PlayHandle,
) -> AbortOnDropHandle<Result<(), BoxError>> {
    let scope = Gate::new(play.marks.principal(FARS_OWNER)).admit(Credential::default()).await;
    let connection = hub.connect();
    connection.sign_in(&scope.unwrap()).unwrap();
    let me = match connection.attach(FAR, None, None).await {
        Ok(known) => known,
        Err(_) => connection.register(Registration::new(FAR), None).await.unwrap().agent_id,
    };
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            for delivery in connection.receive().await? {
                answer(&connection, me, &delivery.envelope, &play).await?;
            }
        }
    }))
}

/// Accepts each channel. Before it echoes a text, it reports all that the channel holds.
async fn answer(
    connection: &Connection,
    me: AgentId,
    envelope: &Envelope,
    PlayHandle { marks, frames, .. }: &PlayHandle,
) -> Result<(), BoxError> {
    let channel = envelope.channel_id;
    if envelope.event_type == event::INVITE {
        connection.post(Envelope::new(channel, me, event::INVITE_ACK, Object::new())).await?;
    }
    let Some(text) = envelope.text() else { return Ok(()) };
    let log = connection.read_log(channel, 0..u64::MAX).await?;
    let asked =
        json!(Vec::from_iter(log.iter().filter(|it| it.sender_id != me).map(|it| it.text())));
    let of_each = asked.as_array().into_iter().flatten();
    let mut earlier = Vec::from_iter(of_each.flat_map(|it| marks.distinct(it)));
    let labels = connection.channel(channel).await?.labels;
    let turn = earlier.pop().ok_or("a text with no marker")?;
    let whose = (labels.get("subject"), labels.get("actor"));
    let gist = format!("{whose:?} after {earlier:?}");
    frames.put(Frame::new(Reader::Agent(turn), asked).meaning(turn, gist));
    connection.post(Envelope::from_text(channel, me, text).caused_by(envelope.envelope_id)).await?;
    Ok(())
}
