//! Measuring an owner's folders, a slice at a time.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use rustix::fs::statvfs;

use crate::sizes::Sizes;

/// How long one slice may keep the monitor from its other checks.
const SLICE: Duration = Duration::from_millis(200);
/// While the disk does not fill, walking takes this small a share of the time.
const REST_PER_WALK: u32 = 30;
const SHORTEST_REST: Duration = Duration::from_secs(1);
/// What a folder that starts past its limit may still gain, since an agent writes a little as it
/// starts, and she needs it to clean up.
const MAX_SLACK: u64 = 16 << 20;

pub(super) struct Disk<'a> {
    folders: &'a [PathBuf],
    limit: u64,
    walk: Option<Walk<'a>>,
    next_walk: Instant,
    /// What the last walk found, and the least that any has.
    found: Option<(u64, u64)>,
    /// The most that the file system has had free since the last walk began.
    most_free: u64,
}

struct Walk<'a> {
    sizes: Sizes<'a>,
    bytes: u64,
    began: Instant,
}

impl<'a> Disk<'a> {
    pub(super) fn new(folders: &'a [PathBuf], limit: u64) -> Self {
        Self { folders, limit, walk: None, next_walk: Instant::now(), found: None, most_free: 0 }
    }

    pub(super) fn is_walking(&self) -> bool {
        self.walk.is_some()
    }

    /// Measures a little more. `deleted` is what the child holds open that no folder lists.
    pub(super) fn grew_too_large(&mut self, deleted: u64) -> bool {
        let free = self.folders.first().and_then(|folder| statvfs(folder).ok());
        let free = free.map_or(0, |about| about.f_bfree.saturating_mul(about.f_frsize));
        self.most_free = self.most_free.max(free);
        let room = self.allowed().saturating_sub(self.last());
        if self.walk.is_none() && (Instant::now() >= self.next_walk || self.most_free - free > room)
        {
            (self.walk, self.most_free) = (
                Some(Walk { sizes: Sizes::new(self.folders), bytes: 0, began: Instant::now() }),
                free,
            );
        }
        self.walk_on();
        let so_far = self.walk.as_ref().map_or(0, |walk| walk.bytes);
        self.found.is_some() && self.last().max(so_far).saturating_add(deleted) > self.allowed()
    }

    fn walk_on(&mut self) {
        let Some(walk) = &mut self.walk else { return };
        let until = Instant::now() + SLICE;
        for size in &mut walk.sizes {
            walk.bytes = walk.bytes.saturating_add(size);
            if Instant::now() > until {
                return;
            }
        }
        self.found =
            Some((walk.bytes, self.found.map_or(walk.bytes, |(_, least)| least.min(walk.bytes))));
        self.next_walk = Instant::now() + SHORTEST_REST.max(walk.began.elapsed() * REST_PER_WALK);
        self.walk = None;
    }

    fn last(&self) -> u64 {
        self.found.map_or(0, |(last, _)| last)
    }

    fn allowed(&self) -> u64 {
        let least = self.found.map_or(0, |(_, least)| least);
        self.limit.max(least.saturating_add(MAX_SLACK.min(self.limit / 8)))
    }
}
