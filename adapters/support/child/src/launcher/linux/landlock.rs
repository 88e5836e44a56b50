//! The weaker sandbox, which covers files and nothing else.

use std::{
    path::{Path, PathBuf},
    sync::Once,
};

use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope, path_beneath_rules,
};
use partywall_core::BoxError;
use rustix::process::{Pid, geteuid, getpid};

use super::{
    privileges,
    view::{PROGRAMS, around},
};
use crate::{launcher::Access, paths::real};

/// An older kernel enforces as much of this as it knows.
const NEWEST: ABI = ABI::V9;
/// Settings, and facts about the machine. `resolv.conf` is often a link out of `/etc`.
const SYSTEM: [&str; 5] =
    ["/etc", "/etc/resolv.conf", "/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm"];
/// What root can read in the system's folders even without capabilities.
const ROOTS_SECRETS: [&str; 9] = [
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/krb5.keytab",
    "/etc/letsencrypt",
    "/etc/pki/tls/private",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh",
    "/etc/ssl/private",
];
const DEVICES: [&str; 5] = ["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];
/// The rest of `/proc` would show other owners' command lines, and the server's.
const IN_PROC: [&str; 8] =
    ["cpuinfo", "filesystems", "loadavg", "meminfo", "stat", "sys/vm", "uptime", "version"];

pub(crate) fn has_landlock() -> Result<(), &'static str> {
    static WARNING: Once = Once::new();
    let knows = |abi| {
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        strict.handle_access(AccessFs::from_all(abi)).and_then(Ruleset::create).is_ok()
    };
    if !knows(ABI::V1) {
        return Err("this kernel has no Landlock, or the container forbids it");
    }
    if !knows(ABI::V3) {
        let warning =
            "before Linux 6.2, Landlock cannot stop a child from truncating others' files";
        WARNING.call_once(|| tracing::warn!("{warning}"));
    }
    Ok(())
}

/// Confines this process and all that it will start.
pub(crate) fn restrict_files(access: &Access) -> Result<(), BoxError> {
    let mut protected = access.protected.clone();
    if geteuid().is_root() {
        protected.extend(ROOTS_SECRETS.map(|path| real(path.as_ref())));
    }
    let read = PROGRAMS
        .iter()
        .chain(&SYSTEM)
        .map(Path::new)
        .chain(access.read.iter().map(PathBuf::as_path));
    let read =
        read.filter_map(|path| path.canonicalize().ok()).flat_map(|path| around(path, &protected));
    // A link needs no grant of its own, and one would open whatever it points to.
    let read = read.filter(|path| !path.is_symlink()).chain(proc_of(getpid()));
    let write = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(read, AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(DEVICES, write & !AccessFs::Execute))?
        .add_rules(path_beneath_rules(&access.write, write))?
        .restrict_self()?;
    if status.ruleset == RulesetStatus::NotEnforced || !status.no_new_privs {
        return Err("Landlock is not enforced".into());
    }
    Ok(privileges::drop_capabilities()?)
}

fn proc_of(pid: Pid) -> impl Iterator<Item = PathBuf> {
    let names = IN_PROC.map(String::from).into_iter().chain([pid.to_string()]);
    names.map(|name| Path::new("/proc").join(name))
}

/// A grant holds for an inode, and `/proc` makes new ones for entries that nobody keeps open.
pub(crate) fn pin_proc(child: Pid) -> Vec<PathFd> {
    proc_of(child).filter_map(|path| PathFd::new(path).ok()).collect()
}
