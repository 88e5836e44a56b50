//! Making a child's namespaces, and holding it to its limits.
//!
//! The monitor shares every namespace of the child's but that of processes. So it sees what the
//! child sees, and the child can neither see nor signal it.

use std::{
    fs, io,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    path::Path,
    process::{Child, ExitCode},
    time::Duration,
};

use nix::sched::{CloneFlags, unshare};
use partywall_core::BoxError;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fd::AsFd,
    io::retry_on_intr,
    process::{getegid, geteuid},
    system::sethostname,
};

use super::{Doing, disk::Disk, memory::Census, mounts, network, privileges, view};
use crate::{
    launcher::{Command, Namespaces, Report, Stage},
    limits::{Limit, Limits},
};

const TICK: Duration = Duration::from_millis(250);
/// Well past the time that the supervisor gives a child to stop.
const SUPERVISOR_PATIENCE: Duration = Duration::from_millis(2500);

/// Runs `command` in new namespaces, and returns as it did.
pub(crate) fn monitor(command: Command, plan: Namespaces) -> Result<ExitCode, BoxError> {
    let server = io::stdin();
    let view = view::of(&plan, &command);
    separate()?;
    network::open(&plan.listeners, |report| report.send(&server))?;
    mounts::build(&view, plan.limits)?;

    privileges::pass_on().doing("passing capabilities on")?;
    let (supervisor, its_end) = UnixStream::pair()?;
    let init = Stage::Init { command, limits: plan.limits, cgroup: plan.cgroup.clone() };
    let mut init =
        init.to_process()?.stdin(OwnedFd::from(its_end)).spawn().doing("starting process 1")?;
    // From this report on, `/` and `/proc` are the child's here too.
    if let Some(input) = Report::receive(&supervisor)? {
        input.send(&server)?;
        drop(input);
        match watch(&plan, &server, &supervisor)? {
            Some(limit) => {
                init.kill()?;
                Report::Exceeded(limit).send(&server)?;
            }
            None => stop(&mut init, &supervisor)?,
        }
    }
    let status = init.wait()?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX).into())
}

/// What process 1 does before it starts the command: the part that only it can do.
pub(crate) fn enter(limits: Limits, cgroup: Option<&Path>) -> Result<(), BoxError> {
    if let Some(cgroup) = cgroup {
        fs::write(cgroup.join("cgroup.procs"), "0").doing("joining the child's cgroup")?;
    }
    unshare(CloneFlags::CLONE_NEWCGROUP).doing("making a cgroup namespace")?;
    // With one of its own, a child could mount the cgroups that the server's user owns.
    fs::write("/proc/sys/user/max_cgroup_namespaces", "0").doing("writing to /proc/sys")?;
    privileges::cap_processes(limits)?;
    privileges::yield_to_server()?;
    mounts::enter()?;
    privileges::give_up()
}

fn separate() -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let all = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    unshare(all).doing("making namespaces")?;
    let map = |outside| format!("{} {outside} 1", view::USER_ID);
    for (file, text) in
        [("setgroups", "deny".into()), ("uid_map", map(user)), ("gid_map", map(group))]
    {
        fs::write(Path::new("/proc/self").join(file), text)
            .doing(format_args!("writing {file}"))?;
    }
    sethostname(view::HOST_NAME.as_bytes()).doing("naming the host")
}

/// Measures until the child passes a limit, or the server or the supervisor hangs up.
fn watch(plan: &Namespaces, server: impl AsFd, supervisor: impl AsFd) -> io::Result<Option<Limit>> {
    let mut disk = Disk::new(&plan.access.write, plan.limits.disk_bytes());
    let mut census = Census::new(&plan.access.write);
    loop {
        census.take();
        if census.threads() > plan.limits.max_pids.into() {
            return Ok(Some(Limit::Pids));
        }
        if plan.cgroup.is_none() && census.holds_more_than(plan.limits.memory_bytes()) {
            return Ok(Some(Limit::Memory));
        }
        if disk.grew_too_large(census.deleted_bytes()) {
            return Ok(Some(Limit::Disk));
        }
        let pause = if disk.is_walking() { TICK / 4 } else { TICK };
        if any_hangs_up([server.as_fd(), supervisor.as_fd()], pause)? {
            return Ok(None);
        }
    }
}

/// The death of process 1 ends every other.
fn stop(init: &mut Child, supervisor: &UnixStream) -> io::Result<()> {
    supervisor.shutdown(std::net::Shutdown::Write)?;
    if any_hangs_up([supervisor.as_fd()], SUPERVISOR_PATIENCE)? { Ok(()) } else { init.kill() }
}

fn any_hangs_up<const N: usize>(sockets: [impl AsFd; N], within: Duration) -> io::Result<bool> {
    let mut watched = sockets.each_ref().map(|socket| PollFd::new(socket, PollFlags::IN));
    let within = Timespec::try_from(within).map_err(io::Error::other)?;
    Ok(retry_on_intr(|| poll(&mut watched, Some(&within)))? > 0)
}
