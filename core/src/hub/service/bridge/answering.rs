//! Finds the channels in which residents are owed something, and gives each one a [`Responder`].
//!
//! Every replica does this for every channel, with no leader. An envelope is settled only once its
//! channel has been dealt with, so whatever a dead replica left undone is still owed.

use std::{
    collections::{HashMap, hash_map::Entry},
    mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{residence, responder::Responder};
use crate::{
    Incident,
    hub::{
        AgentId, ChannelId, Hub,
        service::{POLL, Shared},
        store::{Member, Realm, Receipt, Stored},
    },
    lock::lock,
    sessions::Sessions,
};

const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// The hub's own agents answer for as long as this is kept.
#[must_use]
pub struct Answering {
    _dispatcher: AbortOnDropHandle<()>,
}

/// What each responder has yet to deal with. A channel is here for as long as its responder runs.
type Unsettled = Arc<Mutex<HashMap<ChannelId, Vec<Receipt>>>>;

struct Dispatcher {
    hub: Arc<Shared>,
    sessions: Sessions,
    /// How far each inbox that holds anything has been read.
    cursors: HashMap<AgentId, u64>,
    unsettled: Unsettled,
    responders: JoinSet<()>,
}

impl Hub {
    /// Has the agents of `sessions` answer what their [residents](crate::hub::HubBuilder::resident)
    /// are asked. Call it inside a Tokio runtime.
    pub fn answer_with(&self, sessions: Sessions) -> Answering {
        let (hub, (cursors, unsettled, responders)) = (self.shared.clone(), Default::default());
        let dispatcher = Dispatcher { hub, sessions, cursors, unsettled, responders };
        Answering { _dispatcher: AbortOnDropHandle::new(tokio::spawn(dispatcher.run())) }
    }
}

impl Dispatcher {
    async fn run(mut self) {
        let (hints, mut failing) = (self.hub.store.wakeups().watch(residence().into()), false);
        loop {
            let outcome = self.look().await;
            if let (Err(error), false) = (&outcome, failing) {
                Incident::report("cannot look for what on_hub agents are asked", error);
            }
            failing = outcome.is_err();
            while self.responders.try_join_next().is_some() {}
            _ = timeout(POLL, hints.woken()).await;
        }
    }

    async fn look(&mut self) -> Stored<()> {
        if self.hub.settings.residents.is_empty() {
            return Ok(());
        }
        let owed = self.hub.store.owed_at(residence()).await?;
        let cursor = |id| self.cursors.get(id).copied().unwrap_or_default();
        self.cursors = owed.iter().map(|(_, id)| (*id, cursor(id))).collect();
        for (tenant, id) in owed {
            let realm = Realm::for_upkeep(tenant);
            for resident in self.hub.store.members(&realm, &[id]).await? {
                self.read_inbox(&realm, &resident).await?;
            }
        }
        Ok(())
    }

    async fn read_inbox(&mut self, realm: &Realm, resident: &Member) -> Stored<()> {
        // A replica with another configuration may have seated one that is not known here.
        let Some(max_answers) = self.hub.settings.residents.max_answers(resident.name.as_str())
        else {
            return Ok(());
        };
        let (endpoint, recipient) = (residence(), resident.id);
        let cursor = self.cursors.entry(recipient).or_default();
        while *cursor < resident.tally.inbox_end {
            let page = self.hub.store.owed(realm, endpoint, recipient, *cursor).await?;
            *cursor = page.last().map_or(resident.tally.inbox_end, |last| last.place);
            for owed in page {
                let (channel, envelope) = (owed.envelope.channel_id, owed.envelope.envelope_id);
                let receipt = Receipt { endpoint, recipient, channel, envelope };
                match lock(&self.unsettled).entry(channel) {
                    Entry::Occupied(receipts) => receipts.into_mut().push(receipt),
                    Entry::Vacant(place) => {
                        place.insert(vec![receipt]);
                        let (hub, sessions) = (self.hub.clone(), self.sessions.clone());
                        let responder =
                            Responder::new(hub, sessions, realm, resident, channel, max_answers);
                        let span = tracing::error_span!("request", door = "hub", %channel);
                        let work = work(responder, channel, self.unsettled.clone());
                        self.responders.spawn(work.instrument(span));
                    }
                }
            }
        }
        Ok(())
    }
}

/// Whatever holds a responder up passes, or else its channel ends, so it simply tries again.
async fn work(mut responder: Responder, channel: ChannelId, unsettled: Unsettled) {
    while let Some(receipts) = next_receipts(&unsettled, channel) {
        let mut pause = POLL;
        while let Err(error) = responder.deal_with(&receipts).await {
            tracing::debug!(%error, "an answer waits");
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

fn next_receipts(unsettled: &Unsettled, channel: ChannelId) -> Option<Vec<Receipt>> {
    let mut unsettled = lock(unsettled);
    let receipts = Some(mem::take(unsettled.get_mut(&channel)?)).filter(|all| !all.is_empty());
    receipts.or_else(|| unsettled.remove(&channel).and(None))
}
