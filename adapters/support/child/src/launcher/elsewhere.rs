//! On other Unix systems a child cannot be confined, and only its process group can be ended.

use std::{env, io, path::PathBuf};

use partywall_core::BoxError;
use rustix::process::Pid;

use super::Access;

const ONLY_LINUX: &str = "only Linux has Landlock";

pub(crate) fn can_confine() -> Result<(), &'static str> {
    Err(ONLY_LINUX)
}

pub(super) fn confine(_: &Access) -> Result<(), BoxError> {
    Err(ONLY_LINUX.into())
}

pub(super) fn pin_proc(_: Pid) -> Vec<()> {
    Vec::new()
}

pub(super) fn own_executable() -> io::Result<PathBuf> {
    env::current_exe()
}

pub(super) fn die_with_parent() -> io::Result<()> {
    Ok(())
}

pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

pub(super) fn children_outside(_: Pid) -> Vec<Pid> {
    Vec::new()
}
