//! A conversation as a client sends it again with each message.

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    Exchange,
    attachments::{MAX_FILES, bytes_of},
};
use crate::{
    Weigh,
    ambient::Timestamp,
    content::{Content, Message, Part},
    output::Output,
    principal::Principal,
    scrub::Scrub,
    task::{Event, State, Status, StopReason},
};

/// What came before a message, as its client remembers it: each earlier message, with its reply.
#[derive(Clone, Debug, Default)]
pub struct Replay(pub Vec<(Vec<Part>, String)>);

impl Replay {
    /// Stands for the conversation up to and with `message`.
    pub(crate) fn digest_with(&self, owner: &Principal, message: &[Part]) -> Uuid {
        digest(owner, &self.0, message)
    }

    /// The digest that the session which this goes on from would have.
    pub(crate) fn earlier_digest(&self, owner: &Principal) -> Option<Uuid> {
        let ((message, _), before) = self.0.split_last()?;
        Some(digest(owner, before, message))
    }

    /// Whether that turn gave the last reply. A client that hung up has only the start of it.
    pub(crate) fn ends_with(&self, turn: &Exchange) -> bool {
        let Some((_, reply)) = self.0.last() else { return false };
        let (given, kept) = (unspaced(&turn.words()), unspaced(reply));
        match turn.state {
            State::Completed(_) | State::Asking(_) => given == kept,
            State::Canceled => given.starts_with(&kept),
            _ => false,
        }
    }

    /// The latest of its files, as many as one message may have.
    pub(crate) fn files(&self) -> Vec<Part> {
        let parts = self.0.iter().flat_map(|(said, _)| said).rev();
        parts.filter(|part| bytes_of(part).is_some()).take(MAX_FILES).cloned().collect()
    }

    /// The events of each turn, for a session that is to begin with them.
    pub(crate) fn turns(&self, now: Timestamp) -> Vec<Vec<Event>> {
        let status = |state| Event::Status(Status::new(state, now));
        let turn = |(said, reply): &(Vec<Part>, String)| {
            let said =
                (!said.is_empty()).then(|| Event::Message(Message::new("", said.clone()).into()));
            let reply = Event::Output(Output::Text(reply.clone()));
            let rest =
                [status(State::Working), reply, status(State::Completed(StopReason::Finished))];
            said.into_iter().chain(rest).collect()
        };
        self.0.iter().map(turn).collect()
    }
}

impl Scrub for Replay {
    fn scrub(&mut self) {
        for (said, reply) in &mut self.0 {
            said.scrub();
            reply.scrub();
        }
    }
}

impl Weigh for Replay {
    fn weight(&self) -> usize {
        self.0.iter().map(|(said, reply)| said.weight() + reply.weight()).sum()
    }
}

fn digest(owner: &Principal, earlier: &[(Vec<Part>, String)], message: &[Part]) -> Uuid {
    let mut hasher = Sha256::new();
    let mut add = |kind: u8, bytes: &[u8]| {
        hasher.update([kind]);
        hasher.update((bytes.len() as u64).to_be_bytes());
        hasher.update(bytes);
    };
    add(b'o', owner.key().as_bytes());
    for (said, reply) in earlier.iter().map(|(said, it)| (&said[..], &**it)).chain([(message, "")])
    {
        for part in said {
            match &part.content {
                Content::Bytes(bytes) => add(b'f', bytes),
                _ => add(b't', part.describe().trim().as_bytes()),
            }
        }
        add(b'r', unspaced(reply).as_bytes());
    }
    Uuid::from_bytes(hasher.finalize().first_chunk().copied().unwrap_or_default())
}

/// Clients trim and join a reply's pieces in their own ways.
fn unspaced(text: &str) -> String {
    text.split_whitespace().collect()
}
