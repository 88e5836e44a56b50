//! The server's log, at its most talkative. Each test runs its servers on its own thread.

use std::{cell::RefCell, io, sync::Once};

use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

thread_local!(static WRITTEN: RefCell<Vec<u8>> = RefCell::default());

struct Recorder;

impl io::Write for Recorder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        WRITTEN.with_borrow_mut(|written| written.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn record() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let levels =
            Targets::new().with_default(Level::INFO).with_target("partywall", Level::TRACE);
        // As in the binary, since it quotes what a tool server says.
        let levels = levels.with_target("rmcp", LevelFilter::OFF);
        let lines = fmt::layer().with_ansi(false).without_time().with_writer(|| Recorder);
        let subscriber = tracing_subscriber::registry().with(levels).with(lines);
        tracing::subscriber::set_global_default(subscriber).unwrap();
    });
}

/// All that was logged on this thread since the last call.
pub(crate) fn take() -> String {
    String::from_utf8_lossy(&WRITTEN.take()).into_owned()
}
