//! On other Unix systems a child cannot be confined, and only its process group can be ended.

use std::{
    env, io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use partywall_core::BoxError;
use rustix::{net::RecvFlags, process::Pid};

use super::{Access, Command, Namespaces};
use crate::limits::Limits;

const ONLY_LINUX: &str = "only Linux can confine a child";

pub(super) const RECEIVE: RecvFlags = RecvFlags::empty();

pub(crate) fn has_landlock() -> Result<(), &'static str> {
    Err(ONLY_LINUX)
}

pub(crate) fn has_namespaces() -> Result<(), &'static str> {
    Err(ONLY_LINUX)
}

pub(super) fn restrict_files(_: &Access) -> Result<(), BoxError> {
    Err(ONLY_LINUX.into())
}

pub(super) fn monitor(_: Command, _: Namespaces) -> Result<ExitCode, BoxError> {
    Err(ONLY_LINUX.into())
}

pub(super) fn enter(_: Limits, _: Option<&Path>) -> Result<(), BoxError> {
    Err(ONLY_LINUX.into())
}

pub(super) fn close_inherited() -> io::Result<()> {
    Ok(())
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
