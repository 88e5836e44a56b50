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
    process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, setsid, wait},
};

use super::os;

/// How long a child has to end by itself once its input has closed.
const AFTER_INPUT: Duration = Duration::from_millis(500);
/// How long it has after `SIGTERM`.
const AFTER_TERM: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(10);

/// Runs `command` as the leader of a new process group, and returns as it did.
pub(super) fn supervise(command: &mut Command) -> io::Result<ExitCode> {
    // Away from the server's terminal, Ctrl-C reaches only the server, which then drains.
    setsid()?;
    os::adopt_orphans()?;
    let leader = Pid::from_child(&command.process_group(0).spawn()?);
    let _pinned = os::pin_proc(leader);
    thread::spawn(move || stop_when_input_closes(leader));
    let code = reap_until(leader)?;
    sweep(leader);
    Ok(u8::try_from(code).unwrap_or(u8::MAX).into())
}

/// The pipe hangs up when the server closes it, and equally when the server dies.
fn stop_when_input_closes(leader: Pid) {
    let stdin = io::stdin();
    while poll(&mut [PollFd::new(&stdin, PollFlags::HUP)], None) == Err(Errno::INTR) {}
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
