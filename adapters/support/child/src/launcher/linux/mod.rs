//! What the launcher asks of Linux.

mod disk;
mod landlock;
mod memory;
mod monitor;
mod mounts;
mod network;
mod privileges;
mod view;

use std::{
    fmt::Display,
    fs, io,
    path::{Path, PathBuf},
};

pub(crate) use landlock::has_landlock;
pub(super) use landlock::{pin_proc, restrict_files};
pub(super) use monitor::{enter, monitor};
use rustix::{
    net::RecvFlags,
    process::{Pid, Signal, getpgid, getpid, set_child_subreaper, set_parent_process_death_signal},
};

/// The server starts other launchers meanwhile, which must not inherit what it receives.
pub(super) const RECEIVE: RecvFlags = RecvFlags::CMSG_CLOEXEC;

/// Only trying tells whether this host allows them.
pub(crate) fn has_namespaces() -> Result<(), &'static str> {
    Ok(())
}

/// This still works once an upgrade has replaced the file.
pub(super) fn own_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// Whoever started the server may have left it open files, which no child is to have.
pub(super) fn close_inherited() -> io::Result<()> {
    let open = Vec::from_iter(numbered_in("/proc/self/fd".as_ref()).map(|(number, _)| number));
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // One was the listing's own, and is closed already.
        let _ = nix::unistd::close(descriptor);
    }
    Ok(())
}

pub(super) fn die_with_parent() -> io::Result<()> {
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// This process's children that are not in `group`.
pub(super) fn children_outside(group: Pid) -> Vec<Pid> {
    let us = u64::try_from(getpid().as_raw_pid()).ok();
    let child = |(pid, folder): (i32, PathBuf)| {
        let pid = Pid::from_raw(pid)?;
        let is_ours = field(&fs::read(folder.join("status")).ok()?, "PPid:") == us;
        (is_ours && getpgid(Some(pid)) != Ok(group)).then_some(pid)
    };
    numbered_in("/proc".as_ref()).filter_map(child).collect()
}

/// The processes, threads or descriptors in a folder of `/proc`.
fn numbered_in(folder: &Path) -> impl Iterator<Item = (i32, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
}

/// The number after `name` in a file of `/proc`. These are read as bytes, since a child chooses
/// its own name and those of its mounts, and a parser that wants text would then skip it.
fn field(file: &[u8], name: &str) -> Option<u64> {
    let value =
        file.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(name.as_bytes()))?;
    str::from_utf8(value).ok()?.split_whitespace().next()?.parse().ok()
}

/// Says what was being done when the system refused.
trait Doing<T> {
    fn doing(self, what: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: impl Display) -> io::Result<T> {
        self.map_err(Into::into)
            .map_err(|error| io::Error::new(error.kind(), format!("{what}: {error}")))
    }
}
