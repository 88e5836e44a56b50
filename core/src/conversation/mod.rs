//! A session: one conversation with one agent. A2A calls it a context.

pub(crate) mod attachments;
mod history;
mod queue;
mod replay;

pub use history::{CallState, Exchange};
pub use queue::{Lookup, Place, Standing};
pub use replay::Replay;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    ambient::Timestamp,
    content::{Message, Unknown},
    principal::Principal,
};

/// A session as it stands. It outlives its tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Session {
    /// What everything in it hangs on.
    pub key: SessionKey,
    /// What callers know it by, unique in its tenant. Once it is deleted, anyone may claim this.
    pub context_id: String,
    /// Who began it.
    pub owner: Principal,
    /// The key of its agent.
    pub agent: String,
    /// The folder that an editor named, or `/`. It is a label, and is never opened.
    pub cwd: String,
    /// The start of its first message, unless she has renamed it.
    pub title: Option<String>,
    /// How many turns have been given out. They count from 1, and some may be unused.
    pub turns: u64,
    /// When it was opened or last took a message.
    pub active_at: Timestamp,
    /// Whether the person has spoken in it.
    pub person_spoke: bool,
    /// If its latest message came with a [`Replay`], a digest of both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replayed: Option<Uuid>,
    #[serde(flatten)]
    pub(crate) unknown: Unknown,
}

/// A session's internal id, which is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SessionKey(pub Uuid);

impl SessionKey {
    /// Keys sort by age, so that the indexes on them grow at one end and a commit touches few pages.
    pub(crate) fn new(now: Timestamp, random: Uuid) -> Self {
        let millis = u64::try_from(now.as_micros() / 1000).unwrap_or_default();
        let [_, _, _, _, _, _, rest @ ..] = random.into_bytes();
        Self(uuid::Builder::from_unix_timestamp_millis(millis, &rest).into_uuid())
    }
}

impl Session {
    pub(crate) const TITLE_CHARS: usize = 80;

    /// A session in which nothing has been said.
    #[doc(hidden)]
    pub fn new(
        key: SessionKey,
        context_id: String,
        owner: Principal,
        agent: String,
        now: Timestamp,
    ) -> Self {
        let (cwd, title) = ("/".to_owned(), None);
        Self {
            key,
            context_id,
            owner,
            agent,
            cwd,
            title,
            turns: 0,
            active_at: now,
            person_spoke: false,
            replayed: None,
            unknown: Unknown::default(),
        }
    }

    /// The session once it has given a turn to this message.
    #[must_use]
    #[doc(hidden)]
    pub fn next_turn(mut self, speaker: &Principal, message: &Message, now: Timestamp) -> Self {
        self.turns += 1;
        self.active_at = now;
        self.person_spoke |= speaker.is_person();
        let title = || Some(message.headline()?.chars().take(Self::TITLE_CHARS).collect());
        self.title = self.title.or_else(title);
        self
    }
}

/// 1 to 128 of `A-Z a-z 0-9 _ . : -`.
pub(crate) fn is_context_id(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.:-".contains(&byte))
}
