//! `[sessions]` and `[limits]`.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    time::Duration,
};

use partywall_core::{
    quota::{Memory, Rate},
    sessions::Settings,
};
use serde::Deserialize;

use crate::setting::{self, Node};

#[derive(Deserialize)]
struct Sessions {
    max_queued: Option<usize>,
    max_reply_bytes: Option<NonZeroUsize>,
    retain_s: Option<u64>,
}

/// What one subject, and all who have not signed in, may hold on one replica.
#[derive(Deserialize)]
pub(crate) struct Limits {
    tasks_per_subject: Option<NonZeroUsize>,
    connections_per_subject: Option<NonZeroUsize>,
    pub(crate) identities_per_subject: Option<NonZeroUsize>,
    pub(crate) channels_per_subject: Option<NonZeroUsize>,
    pub(crate) checkpoint_bytes_per_subject: Option<NonZeroUsize>,
    bytes_per_subject: Option<NonZeroUsize>,
    requests_per_minute: Option<u32>,
    anonymous_connections: Option<NonZeroUsize>,
}

impl Limits {
    pub(crate) fn connections(&self) -> usize {
        self.connections_per_subject.map_or(256, NonZeroUsize::get)
    }

    pub(super) fn memory(&self) -> Memory {
        self.bytes_per_subject.map(|bytes| Memory::per_subject(bytes.get())).unwrap_or_default()
    }

    pub(crate) fn rate(&self) -> Option<Rate> {
        self.requests_per_minute.and_then(NonZeroU32::new).map(Rate::per_minute)
    }

    pub(crate) fn anonymous_connections(&self) -> usize {
        self.anonymous_connections.map_or(1024, NonZeroUsize::get)
    }
}

pub(super) fn read(node: &Node, limits: &Limits) -> setting::Result<Settings> {
    let Sessions { max_queued, max_reply_bytes, retain_s } = node.read()?;
    let mut settings = Settings::default();
    settings.max_queued = max_queued.unwrap_or(settings.max_queued);
    settings.max_reply_bytes = max_reply_bytes.map_or(settings.max_reply_bytes, NonZeroUsize::get);
    settings.retain_sessions = retain_s.map_or(settings.retain_sessions, retention);
    if let Some(tasks) = limits.tasks_per_subject {
        settings.max_tasks_per_subject = tasks.get();
    }
    Ok(settings)
}

/// How long something is kept, where 0 is for ever.
pub(crate) fn retention(seconds: u64) -> Option<Duration> {
    (seconds > 0).then(|| Duration::from_secs(seconds))
}
