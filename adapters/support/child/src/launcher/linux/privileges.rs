//! What a child gives up before its command runs.

use std::{collections::BTreeMap, env::consts::ARCH, fs, io};

use partywall_core::BoxError;
use rustix::{
    process::{
        DumpableBehavior, Resource, Rlimit, getrlimit, nice, set_dumpable_behavior, setrlimit,
    },
    system::uname,
    thread::{
        CapabilitySet, CapabilitySets, capabilities, configure_capability_in_ambient_set,
        remove_capability_from_bounding_set, set_capabilities, set_no_new_privs,
    },
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Doing;
use crate::limits::Limits;

const NICENESS: i32 = 10;
/// Once a namespace's process ids have wrapped round, those below this are not given out again.
const RESERVED_PIDS: u64 = 300;
const MAX_PID_MAX: u64 = 1 << 22;

/// Calls that no namespace divides, or that are more use to an exploit than to a program. A ring
/// could also open the sockets that are refused below.
const REFUSED_CALLS: [i64; 7] = [
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_io_uring_setup,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
];
/// On x86-64, each call has a second number with this bit set.
const X32: i64 = 1 << 30;

/// Lets process 1 keep what it needs across `exec`, which only root otherwise would.
pub(super) fn pass_on() -> io::Result<()> {
    let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::SYS_RESOURCE | CapabilitySet::SETPCAP;
    set_capabilities(None, CapabilitySets { inheritable: needed, ..capabilities(None)? })?;
    Ok(needed.iter().try_for_each(|one| configure_capability_in_ambient_set(one, true))?)
}

/// Has the kernel stop a fork bomb before the monitor next looks. On older kernels these two
/// settings would count, or change, the whole machine.
pub(super) fn cap_processes(limits: Limits) -> io::Result<()> {
    if is_linux(5, 14) {
        let most = limits.hard_pids().min(getrlimit(Resource::Nproc).maximum.unwrap_or(u64::MAX));
        setrlimit(Resource::Nproc, Rlimit { current: Some(most), maximum: Some(most) })?;
    }
    // That limit does not hold for root.
    if is_linux(6, 14) {
        let most = (limits.hard_pids() + RESERVED_PIDS).min(MAX_PID_MAX);
        fs::write("/proc/sys/kernel/pid_max", most.to_string()).doing("setting pid_max")?;
    }
    Ok(())
}

/// When the machine is short of processors or memory, the server comes first.
pub(super) fn yield_to_server() -> io::Result<()> {
    nice(NICENESS)?;
    // Some kernels share the processor out by session first. Others have no such file.
    let _ = fs::write("/proc/self/autogroup", NICENESS.to_string());
    fs::write("/proc/self/oom_score_adj", "1000").doing("setting oom_score_adj")
}

/// For good, and for all that this process starts.
pub(super) fn give_up() -> Result<(), BoxError> {
    set_no_new_privs(true)?;
    drop_capabilities()?;
    seccompiler::apply_filter(&call_filter()?)?;
    // Or the command could trace this process, and read its environment and sockets.
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// With `no_new_privs` set, not even root gets them back by running a program.
pub(super) fn drop_capabilities() -> io::Result<()> {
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

fn call_filter() -> Result<BpfProgram, BoxError> {
    // A virtual machine's sockets to its host belong to no network namespace.
    let family = libc::AF_VSOCK.unsigned_abs().into();
    let is_vsock = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, family)?;
    let mut rules = BTreeMap::from(REFUSED_CALLS.map(|call| (call, Vec::new())));
    rules.insert(libc::SYS_socket, vec![SeccompRule::new(vec![is_vsock])?]);
    rules.extend(rules.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    let absent = SeccompAction::Errno(libc::ENOSYS.unsigned_abs());
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, absent, ARCH.try_into()?)?.try_into()?)
}

fn is_linux(major: u32, minor: u32) -> bool {
    let release = uname().release().to_string_lossy().into_owned();
    let numbers =
        release.split(|c: char| !c.is_ascii_digit()).map_while(|number| number.parse::<u32>().ok());
    numbers.take(2).ge([major, minor])
}
