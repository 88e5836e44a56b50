//! A running child.

use std::{
    fmt,
    path::{Path, PathBuf},
    process::ExitStatus,
    sync::Arc,
};

use tokio::{io::DuplexStream, process::ChildStdout, sync::watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Exceeded, Pooled};

/// A child that has just been started. Its stderr goes to the log.
#[non_exhaustive]
pub struct Child {
    /// Its input. Dropping this stops it.
    pub stdin: DuplexStream,
    /// Its output, which ends when it does, whatever it had started.
    pub stdout: ChildStdout,
    /// The means to stop it.
    pub process: Process,
}

/// A handle on a child. Dropping the last clone stops it.
#[derive(Clone)]
pub struct Process {
    folder: PathBuf,
    stopping: CancellationToken,
    exit: watch::Receiver<Option<Exit>>,
    _stop_on_drop: Arc<DropGuard>,
}

impl Process {
    pub(crate) fn new(
        folder: PathBuf,
        stopping: CancellationToken,
        exit: watch::Receiver<Option<Exit>>,
    ) -> Self {
        Self { folder, _stop_on_drop: Arc::new(stopping.clone().drop_guard()), stopping, exit }
    }

    /// Its owner's private working folder, as a real and absolute path.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// False once it has ended or been told to, or its folder has been erased.
    pub fn is_alive(&self) -> bool {
        !self.stopping.is_cancelled() && self.folder.exists()
    }

    /// Closes its input, then terminates and finally kills it and all that it started. This takes
    /// under three seconds, and goes on if the future is dropped.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.ended().await;
    }

    /// Waits until it, and all that it started, is gone.
    pub async fn ended(&self) -> Exit {
        let mut exit = self.exit.clone();
        let ended = exit.wait_for(Option::is_some).await;
        ended.ok().and_then(|exit| exit.clone()).unwrap_or_default()
    }
}

impl Pooled for Process {
    fn is_alive(&self) -> bool {
        self.is_alive()
    }

    async fn stop(&self) {
        self.stop().await;
    }
}

/// How a child ended. It displays with the last line of its stderr, so it is for the log alone.
#[derive(Clone, Debug, Default, thiserror::Error)]
pub struct Exit {
    pub(crate) status: Option<ExitStatus>,
    pub(crate) exceeded: Option<Exceeded>,
    pub(crate) last_words: String,
}

impl Exit {
    /// The limit that it was stopped for, if it was.
    pub fn exceeded(&self) -> Option<Exceeded> {
        self.exceeded
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(exceeded) = self.exceeded {
            return write!(f, "the child was stopped: {exceeded}");
        }
        f.write_str("the child ended")?;
        if let Some(status) = self.status {
            write!(f, " ({status})")?;
        }
        if self.last_words.is_empty() {
            Ok(())
        } else {
            write!(f, ", saying {:?}", self.last_words)
        }
    }
}
