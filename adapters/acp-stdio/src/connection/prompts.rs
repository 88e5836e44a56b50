//! Taking prompts in, and cancelling them.

use partywall_acp_wire::{
    Id, Payload,
    content::to_part,
    schema::{ContentBlock, Error, PromptRequest},
};
use partywall_core::{
    Incident, Signal,
    agent::{Accepts, Passing},
    content::{Message, Part},
    quota::Held,
    sessions::{Accepted, MessageLimits, Submission},
};
use serde::Deserialize;
use tracing::Instrument;
use uuid::Uuid;

use super::{Connection, sessions::Named};
use crate::{fault, open_prompts::Open, prompt::Prompt, updates::Updates};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CancelRequest {
    request_id: Id,
}

impl Connection {
    /// Stores the prompt's task, and leaves the answer to its follower.
    pub(super) async fn prompt(
        &mut self,
        request: &Id,
        params: Payload,
        held: Option<Held>,
    ) -> Result<(), Error> {
        let latest_caller = self.sign_in.watch_caller()?;
        let PromptRequest { session_id, prompt, .. } = params.parse()?;
        drop(params);
        let message = Message::new(Uuid::new_v4(), parts(prompt, self.profile.accepts)?);
        let session_id = session_id.to_string();
        let attached =
            self.attached.get(&session_id).ok_or_else(|| fault::no_session(&session_id))?;
        attached.adjusted().await;
        let mut passing = Passing::default();
        passing.workspace.clone_from(&attached.workspace);
        let mut limits = MessageLimits::default();
        limits.max_chars = (self.door.max_message_bytes, "acp.max_message_bytes");
        let submission =
            Submission::new(message).prompting(&attached.session).within(limits).passing(passing);
        let caller = latest_caller.borrow().clone();
        // From here on, the core counts the message.
        drop(held);
        let Accepted { view, feed, .. } =
            caller.submit(submission).await.map_err(fault::about(&session_id))?;

        let (task, abandoned, answered) = (view.task.id, Signal::new(), Signal::new());
        let prompt = Prompt {
            updates: Updates::new(self.peer.clone(), &session_id),
            ahead: self.prompts.open_in(&session_id),
            answered: answered.clone(),
            caller: latest_caller,
            task,
            feed,
        };
        let following = prompt.answer(request.clone(), abandoned.clone());
        let follower = self.prompts.followers.spawn(following.in_current_span()).id();
        let request = request.clone();
        self.prompts.open.push(Open { request, session_id, task, follower, abandoned, answered });
        Ok(())
    }

    pub(super) async fn cancel_session(&self, params: &Payload) -> Result<(), Error> {
        let Named { session_id } = params.parse()?;
        self.cancel_prompts(|prompt| prompt.session_id == session_id).await;
        Ok(())
    }

    pub(super) async fn cancel_request(&self, params: &Payload) -> Result<(), Error> {
        let CancelRequest { request_id } = params.parse()?;
        self.cancel_prompts(|prompt| prompt.request == request_id).await;
        Ok(())
    }

    /// Cancels some of this connection's own prompts. No other can be named.
    pub(super) async fn cancel_prompts(&self, chosen: impl Fn(&Open) -> bool) {
        let Some(caller) = self.sign_in.last_caller() else { return };
        let open = self.prompts.open.iter().filter(|open| !open.answered.is_raised());
        let prompts: Vec<_> = open.filter(|open| chosen(open)).collect();
        let tasks: Vec<_> = prompts.iter().map(|prompt| prompt.task).collect();
        if let Err(error) = caller.cancel_all(&tasks).await {
            Incident::report("a cancel could not be stored", &error);
            prompts.iter().for_each(|prompt| prompt.abandoned.raise());
        }
    }
}

fn parts(blocks: Vec<ContentBlock>, accepts: Accepts) -> Result<Vec<Part>, Error> {
    let mut parts = Vec::new();
    for (index, block) in blocks.into_iter().enumerate() {
        let refused = |why: &str| fault::invalid_params(format!("prompt[{index}]: {why}"));
        let part = to_part(block).map_err(|bad| refused(&bad.to_string()))?;
        if !accepts.admits(&part) {
            return Err(refused("this agent does not accept its type"));
        }
        if part.as_text() != Some("") || part.uri.is_some() {
            parts.push(part);
        }
    }
    if parts.is_empty() { Err(fault::invalid_params("prompt is empty")) } else { Ok(parts) }
}
