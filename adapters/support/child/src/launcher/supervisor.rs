//! Stays with a child, and sees to it that nothing is left when it ends.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait},
};

use super::{Report, os};

/// How long a child has to end by itself once its input has closed.
const AFTER_INPUT: Duration = Duration::from_millis(500);
/// How long it has after `SIGTERM`.
const AFTER_TERM: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(10);

/// Runs `command` as the leader of a new process group, and returns as it did.
pub(super) fn supervise(mut command: Command) -> io::Result<ExitCode> {
    os::adopt_orphans()?;
    let (input, to_input) = io::pipe()?;
    Report::Input(to_input.into()).send(io::stdin())?;
    let leader = Pid::from_child(&command.stdin(input).process_group(0).spawn()?);
    drop(command);
    let _pinned = os::pin_proc(leader);
    thread::spawn(move || stop_when_told(leader));
    let code = reap_until(leader)?;
    sweep(leader);
    Ok(u8::try_from(code).unwrap_or(u8::MAX).into())
}

/// Nothing comes after the plan, so the control socket is readable only once it is closed.
fn stop_when_told(leader: Pid) {
    let stdin = io::stdin();
    while poll(&mut [PollFd::new(&stdin, PollFlags::IN)], None) == Err(Errno::INTR) {}
    for (patience, signal) in [(AFTER_INPUT, Signal::TERM), (AFTER_TERM, Signal::KILL)] {
        sleep(patience);
        signal_all(leader, signal);
    }
}

/// Collects orphans until the leader ends, and gives its exit code as a shell would.
fn reap_until(leader: Pid) -> io::Result<i32> {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == leader => {
                let killed = status.terminating_signal().map(|signal| 128 + signal);
                return Ok(status.exit_status().or(killed).unwrap_or(1));
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

fn sweep(leader: Pid) {
    signal_all(leader, Signal::TERM);
    let deadline = Instant::now() + AFTER_TERM;
    while any_left() {
        if Instant::now() > deadline {
            signal_all(leader, Signal::KILL);
        }
        sleep(TICK);
    }
    let _ = kill_process_group(leader, Signal::KILL);
}

fn any_left() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            outcome => return outcome.is_ok(),
        }
    }
}

/// Signals the group, and whatever left the group and has since been orphaned.
fn signal_all(leader: Pid, signal: Signal) {
    // These fail only for what is already gone.
    let _ = kill_process_group(leader, signal);
    for stray in os::children_outside(leader) {
        let _ = kill_process(stray, signal);
    }
}
