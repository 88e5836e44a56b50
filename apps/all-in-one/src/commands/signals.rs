//! How a command that serves is told to stop.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Waits for SIGTERM or Ctrl-C. They are caught from this call on, not from the first poll.
pub(super) fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// SIGHUP, which would otherwise kill. It is caught from this call on.
pub(super) fn hangups() -> io::Result<Signal> {
    signal(SignalKind::hangup())
}
