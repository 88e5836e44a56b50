//! A cgroup for each child, where the server has been delegated one of version 2.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process,
    sync::LazyLock,
};

use rustix::fs::{Access, access};
use tempfile::Builder;

use crate::limits::Limits;

const ROOT: &str = "/sys/fs/cgroup";
/// A cgroup that shares things out can hold no process, so the server moves to this leaf.
const SERVER: &str = "partywall-server";
/// All children together, beside the server's 100.
const CHILDREN: &str = "partywall-children";
const CHILDREN_CPU_WEIGHT: &str = "20";

/// Where the children's cgroups go. Asking moves the server, so only starting a child does.
static PARENT: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let parent = delegated().map(|own| divide(&own)).transpose();
    parent
        .inspect_err(|error| tracing::warn!(%error, "cgroups cannot be used; limits are measured"))
        .ok()?
});

/// One child's cgroup. It is removed when this is dropped, by when it must be empty.
pub(crate) struct Cgroup(PathBuf);

impl Cgroup {
    pub(crate) fn are_used() -> bool {
        PARENT.is_some()
    }

    pub(crate) fn make(limits: Limits) -> io::Result<Option<Self>> {
        let Some(parent) = &*PARENT else { return Ok(None) };
        let cgroup = Self(Builder::new().prefix("child-").tempdir_in(parent)?.keep());
        let set = |file: &str, value: u64| fs::write(cgroup.0.join(file), value.to_string());
        set("memory.max", limits.memory_bytes())?;
        set("memory.oom.group", 1)?;
        set("pids.max", limits.hard_pids())?;
        // A kernel without swap has no such file.
        let _ = set("memory.swap.max", 0);
        Ok(Some(cgroup))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Whether the kernel killed it for its own limit, and not for the whole machine's.
    pub(crate) fn ran_out_of_memory(&self) -> bool {
        let events = fs::read_to_string(self.0.join("memory.events")).unwrap_or_default();
        events.lines().filter_map(|line| line.strip_prefix("oom ")).any(|count| count != "0")
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.0) {
            tracing::warn!(%error, "a child's cgroup could not be removed");
        }
    }
}

/// The server's cgroup, if it is alone there and may divide it.
fn delegated() -> Option<PathBuf> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = Path::new(ROOT).join(membership.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let read = |file| fs::read_to_string(own.join(file)).ok();
    let controllers = read("cgroup.controllers")?;
    let has = |name: &str| controllers.split_whitespace().any(|given| given == name);
    // Root can write to any, so it needs systemd's word that this one is its own.
    let is_marked = |name| rustix::fs::getxattr(&own, name, &mut [0_u8; 8]).is_ok();
    let is_ours = access(own.join("cgroup.subtree_control"), Access::WRITE_OK).is_ok()
        && (!rustix::process::geteuid().is_root()
            || ["trusted.delegate", "user.delegate"].into_iter().any(is_marked));
    let is_alone = read("cgroup.procs")?.trim() == process::id().to_string();
    (has("memory") && has("pids") && is_ours && is_alone).then_some(own)
}

fn divide(own: &Path) -> io::Result<PathBuf> {
    let (server, children) = (own.join(SERVER), own.join(CHILDREN));
    fs::create_dir_all(&server)?;
    fs::create_dir_all(&children)?;
    fs::write(server.join("cgroup.procs"), "0")?;
    for parent in [own, &children] {
        fs::write(parent.join("cgroup.subtree_control"), "+memory +pids")?;
        // Without this controller, children still yield by their priority.
        let _ = fs::write(parent.join("cgroup.subtree_control"), "+cpu");
    }
    let _ = fs::write(children.join("cpu.weight"), CHILDREN_CPU_WEIGHT);
    Ok(children)
}
