//! A running child, and the task that keeps it.

use std::{
    fmt, io,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use secrecy::{ExposeSecret, SecretString};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader, DuplexStream, copy, duplex},
    process::{self, ChildStderr, ChildStdin, ChildStdout, Command},
    sync::watch,
    time::timeout,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use tracing::Instrument;

use crate::{Error, Pooled, launcher::Plan};

const INPUT_BUFFER: usize = 64 << 10;
const MAX_LOG_LINE: u64 = 4 << 10;
/// Shorter values, such as `1` or `true`, are not secrets and would garble the log.
const MIN_SECRET: usize = 8;
/// Well past the time that the launcher gives a child to stop.
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(10);
const LAST_WORDS_PATIENCE: Duration = Duration::from_secs(1);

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
    status: Option<ExitStatus>,
    last_words: String,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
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

/// The tasks that keep one program's children.
#[derive(Default)]
pub(crate) struct Keepers {
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Keepers {
    pub(crate) fn spawn(
        &self,
        mut launcher: Command,
        plan: &Plan,
        folder: PathBuf,
        name: &str,
        secrets: Vec<SecretString>,
    ) -> Result<Child, Error> {
        if self.closing.is_cancelled() {
            return Err(Error::Closed);
        }
        let failed = |error| Error::Io("start the launcher".into(), error);
        plan.hand_to(launcher.as_std_mut()).map_err(failed)?;
        launcher.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut launcher = launcher.spawn().map_err(failed)?;
        let (Some(pipe), Some(stdout), Some(stderr)) =
            (launcher.stdin.take(), launcher.stdout.take(), launcher.stderr.take())
        else {
            return Err(failed(io::ErrorKind::BrokenPipe.into()));
        };
        // The child outlives the turn that started it, so its span has no parent.
        let span = tracing::error_span!(parent: None, "child", name, launcher = launcher.id());
        let last_words = tokio::spawn(log(stderr, secrets).instrument(span.clone()));
        let ((stdin, input), (ended, exit)) = (duplex(INPUT_BUFFER), watch::channel(None));
        let stopping = self.closing.child_token();
        let kept = keep(launcher, input, pipe, stopping.clone());
        let keeper = async move {
            let status = kept.await;
            let last_words = timeout(LAST_WORDS_PATIENCE, last_words).await;
            tracing::debug!(?status, "a child ended");
            let last_words = last_words.ok().and_then(Result::ok).unwrap_or_default();
            ended.send_replace(Some(Exit { status, last_words }));
        };
        self.tasks.spawn(keeper.instrument(span));
        let _stop_on_drop = Arc::new(stopping.clone().drop_guard());
        Ok(Child { stdin, stdout, process: Process { folder, stopping, exit, _stop_on_drop } })
    }

    pub(crate) async fn shut_down(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Holds the only end of the child's input, because closing that is how the child is stopped.
async fn keep(
    mut launcher: process::Child,
    mut input: DuplexStream,
    mut pipe: ChildStdin,
    stopping: CancellationToken,
) -> Option<ExitStatus> {
    tokio::select! {
        _ = copy(&mut input, &mut pipe) => {}
        _ = launcher.wait() => {}
        () = stopping.cancelled() => {}
    }
    stopping.cancel();
    drop((input, pipe));
    if timeout(LAUNCHER_PATIENCE, launcher.wait()).await.is_err() {
        tracing::warn!("a launcher did not end its child in time, and is killed");
        launcher.start_kill().ok()?;
    }
    launcher.wait().await.ok()
}

/// Drains stderr to the log, and returns its last line.
async fn log(stderr: ChildStderr, secrets: Vec<SecretString>) -> String {
    let secrets = secrets.iter().map(ExposeSecret::expose_secret);
    let secrets: Vec<_> = secrets.filter(|secret| secret.len() >= MIN_SECRET).collect();
    let (mut stderr, mut bytes, mut last) = (BufReader::new(stderr), Vec::new(), String::new());
    let mut starts_line = true;
    while let Ok(1..) = (&mut stderr).take(MAX_LOG_LINE).read_until(b'\n', &mut bytes).await {
        let line = String::from_utf8_lossy(bytes.trim_ascii());
        if starts_line && !line.is_empty() {
            last =
                secrets.iter().fold(line.into(), |line, secret| line.replace(secret, "(hidden)"));
            tracing::info!(stderr = ?last);
        }
        starts_line = bytes.ends_with(b"\n");
        bytes.clear();
    }
    last
}
