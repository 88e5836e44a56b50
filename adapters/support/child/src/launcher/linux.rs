//! What the launcher asks of Linux.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Once,
};

use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope, path_beneath_rules,
};
use partywall_core::BoxError;
use rustix::{
    process::{
        Pid, Signal, geteuid, getpgid, getpid, set_child_subreaper, set_parent_process_death_signal,
    },
    thread::{
        CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities,
    },
};

use super::Access;
use crate::paths::real;

/// An older kernel enforces as much of this as it knows.
const NEWEST: ABI = ABI::V9;
/// Programs, libraries and facts about the machine. `resolv.conf` is often a link out of `/etc`.
const SYSTEM: [&str; 13] = [
    "/bin",
    "/etc",
    "/etc/resolv.conf",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/run/current-system",
    "/sbin",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
    "/usr",
];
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

pub(crate) fn can_confine() -> Result<(), &'static str> {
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
pub(super) fn confine(access: &Access) -> Result<(), BoxError> {
    let mut protected = access.protected.clone();
    if geteuid().is_root() {
        protected.extend(ROOTS_SECRETS.map(|path| real(path.as_ref())));
    }
    let read = SYSTEM.iter().map(Path::new).chain(access.read.iter().map(PathBuf::as_path));
    let read = read.flat_map(|path| around(path, &protected)).chain(proc_of(getpid()));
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
    Ok(drop_capabilities()?)
}

/// The real paths that cover all of `path` but what is protected.
fn around(path: &Path, protected: &[PathBuf]) -> Vec<PathBuf> {
    let Ok(path) = path.canonicalize() else { return Vec::new() };
    if protected.iter().any(|secret| path.starts_with(secret)) {
        return Vec::new();
    }
    if !protected.iter().any(|secret| secret.starts_with(&path)) {
        return vec![path];
    }
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    // A link needs no grant of its own, and one would open whatever it points to.
    let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    entries.flat_map(|entry| around(&entry.path(), protected)).collect()
}

/// With `no_new_privs` set, not even root gets them back by running a program.
fn drop_capabilities() -> io::Result<()> {
    for capability in CapabilitySet::all() {
        // This itself takes a capability, which an ordinary user lacks.
        let _ = remove_capability_from_bounding_set(capability);
    }
    let none = CapabilitySet::empty();
    Ok(set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}

fn proc_of(pid: Pid) -> impl Iterator<Item = PathBuf> {
    let names = IN_PROC.map(String::from).into_iter().chain([pid.to_string()]);
    names.map(|name| Path::new("/proc").join(name))
}

/// A grant holds for an inode, and `/proc` makes new ones for entries that nobody keeps open.
pub(super) fn pin_proc(child: Pid) -> Vec<PathFd> {
    proc_of(child).filter_map(|path| PathFd::new(path).ok()).collect()
}

/// This still works once an upgrade has replaced the file.
pub(super) fn own_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub(super) fn die_with_parent() -> io::Result<()> {
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// This process's children that are not in `group`.
pub(super) fn children_outside(group: Pid) -> Vec<Pid> {
    let ours = format!("PPid:\t{}", getpid());
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = fs::read(entry.path().join("status")).ok()?;
        let is_ours = status.split(|byte| *byte == b'\n').any(|line| line == ours.as_bytes());
        (is_ours && getpgid(Some(pid)) != Ok(group)).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
