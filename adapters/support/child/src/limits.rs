//! How much one child may use, with all that it starts.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::Settings;

/// One of the limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    Memory,
    Pids,
    Disk,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Limits {
    memory_mb: u32,
    pub(crate) max_pids: u32,
    disk_mb: u32,
}

/// A child was stopped for passing a limit. This is safe to show its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it {did} ({setting} = {value})")]
pub struct Exceeded {
    did: &'static str,
    setting: &'static str,
    value: u32,
}

impl Limits {
    pub(crate) fn of(settings: &Settings) -> Self {
        Self {
            memory_mb: settings.memory_mb.map_or(4096, NonZeroU32::get),
            max_pids: settings.max_pids.map_or(1024, NonZeroU32::get),
            disk_mb: settings.disk_mb.map_or(10240, NonZeroU32::get),
        }
    }

    pub(crate) fn memory_bytes(self) -> u64 {
        u64::from(self.memory_mb) << 20
    }

    pub(crate) fn disk_bytes(self) -> u64 {
        u64::from(self.disk_mb) << 20
    }

    /// Where the kernel refuses another process. It is past the limit, or a child could stay
    /// just within that, unable to start the command that would clean up.
    pub(crate) fn hard_pids(self) -> u64 {
        u64::from(self.max_pids) * 2 + 16
    }

    pub(crate) fn exceeded(self, limit: Limit) -> Exceeded {
        let (did, setting, value) = match limit {
            Limit::Memory => ("used too much memory", "memory_mb", self.memory_mb),
            Limit::Pids => ("had too many processes and threads", "max_pids", self.max_pids),
            Limit::Disk => ("used too much disk", "disk_mb", self.disk_mb),
        };
        Exceeded { did, setting, value }
    }
}

impl std::fmt::Display for Limits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { memory_mb, max_pids, disk_mb } = self;
        write!(f, "memory_mb = {memory_mb}, max_pids = {max_pids}, disk_mb = {disk_mb}")
    }
}
