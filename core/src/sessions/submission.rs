//! A message on its way in, and what became of it.

use sha2::{Digest, Sha256};

use super::{Error, Feed, MessageLimits};
use crate::{
    agent::Passing,
    content::Message,
    conversation::{Replay, Session, SessionKey},
    principal::Principal,
    store::Fingerprint,
    task::{Decision, Failure, Hook, TaskView},
};

/// A message, and where it is to go. By default it opens a new session.
#[derive(Debug)]
#[must_use]
pub struct Submission {
    pub(super) message: Message,
    pub(super) context_id: Option<String>,
    pub(super) task_id: Option<String>,
    pub(super) attached: Option<SessionKey>,
    pub(super) decision: Option<Decision>,
    pub(super) limits: MessageLimits,
    pub(super) hook: Option<Hook>,
    pub(super) passing: Passing,
    pub(super) deduplicate: bool,
    pub(super) replay: Option<Replay>,
    /// It came by [`Caller::call`](super::Caller::call).
    pub(super) is_call: bool,
}

impl Submission {
    /// Submits this message.
    pub fn new(message: Message) -> Self {
        Self {
            message,
            context_id: None,
            task_id: None,
            attached: None,
            decision: None,
            limits: MessageLimits::default(),
            hook: None,
            passing: Passing::default(),
            deduplicate: false,
            replay: None,
            is_call: false,
        }
    }

    /// Sends it in the context with this id, claiming the id if it is free. If the rules forbid
    /// that, the answer is a refusal: a task of the caller's own that is born failed.
    pub fn in_context(self, context_id: Option<String>) -> Self {
        Self { context_id, ..self }
    }

    /// Sends it to a task that is waiting for input.
    pub fn on_task(self, task_id: Option<String>) -> Self {
        Self { task_id, ..self }
    }

    /// Sends it as the next prompt of a session that the caller has opened or loaded. It answers
    /// the caller's open question there, if there is one, and waits behind an approval like any
    /// other turn. A refusal is an error, and leaves no task. Its reply still comes if the
    /// credential lapses.
    pub fn prompting(self, session: &Session) -> Self {
        Self { context_id: Some(session.context_id.clone()), attached: Some(session.key), ..self }
    }

    /// Sends it after these turns. If a session of the caller's own was sent them and gave them, it
    /// claims that one. Otherwise it opens a session that begins with them.
    pub fn replaying(self, replay: Replay) -> Self {
        Self { replay: Some(replay), context_id: None, attached: None, ..self }
    }

    /// Says that the message answers an approval.
    pub fn deciding(self, decision: Option<Decision>) -> Self {
        Self { decision, ..self }
    }

    /// Holds it to the door's own limits.
    pub fn within(self, limits: MessageLimits) -> Self {
        Self { limits, ..self }
    }

    /// Puts a hook on its task.
    pub fn with_hook(self, hook: Option<Hook>) -> Self {
        Self { hook, ..self }
    }

    /// Hands these to the agent beside the message.
    pub fn passing(self, passing: Passing) -> Self {
        Self { passing, ..self }
    }

    /// Whether a repeat of it joins the first one's task, where it would otherwise run again.
    pub fn deduplicated(self, deduplicate: bool) -> Self {
        Self { deduplicate, ..self }
    }

    /// Covers all that makes a repeat a repeat, and so leaves out metadata and configuration.
    pub(super) fn fingerprint(&self, sender: &Principal, agent: &str) -> Option<Fingerprint> {
        let Message { id, parts, .. } = &self.message;
        let parts = parts.iter().map(|p| (&p.content, &p.media_type, &p.name, &p.uri));
        let identity =
            || (sender, agent, id, &self.context_id, &self.task_id, Vec::from_iter(parts));
        let mut canonical = serde_json::to_value(self.deduplicate.then(identity)?).ok()?;
        if let Some(replay) = &self.replay {
            canonical = serde_json::json!([canonical, replay.digest_with(sender, &[])]);
        }
        canonical.sort_all_objects();
        Some(Fingerprint(Sha256::digest(serde_json::to_vec(&canonical).ok()?).into()))
    }
}

/// The task that a submission made, continued or joined.
#[non_exhaustive]
pub struct Accepted {
    /// The task so far.
    pub view: TaskView,
    /// What happens to it next.
    pub feed: Feed,
    /// Why the message had no effect, if it met an approval that it did not settle.
    pub rebuff: Option<Failure>,
}

impl Accepted {
    /// Waits until the task has ended or needs input, and returns it.
    pub async fn settled(self) -> Result<TaskView, Error> {
        self.feed.settle(self.view).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        content::{Content, Part},
        principal::Name,
    };

    fn sent(id: &str, data: serde_json::Value) -> Submission {
        Submission::new(Message::new(id, vec![Part::new(Content::Data(data))])).deduplicated(true)
    }

    #[test]
    fn a_repeat_has_the_same_sender_agent_ids_and_parts() {
        let person = Principal::local();
        let usual = || sent("m", json!({"a": 1, "b": 2}));
        let print = |submission: Submission| submission.fingerprint(&person, "echo").unwrap();
        let first = print(usual());

        let mut annotated = sent("m", json!({"b": 2, "a": 1}));
        annotated.message.metadata.insert("try".into(), 2.into());
        assert_eq!(print(annotated), first);

        let actor = person.clone().with_actor("concierge".parse::<Name>().unwrap());
        for different in [
            print(sent("n", json!({"a": 1, "b": 2}))),
            print(sent("m", json!({"a": 1}))),
            print(usual().in_context(Some("c".into()))),
            print(usual().on_task(Some("c".into()))),
            usual().fingerprint(&actor, "echo").unwrap(),
            usual().fingerprint(&person, "other").unwrap(),
        ] {
            assert_ne!(different, first);
        }
        assert_eq!(usual().deduplicated(false).fingerprint(&person, "echo"), None);
    }
}
