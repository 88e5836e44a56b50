//! The task that stays with each child, from its start until nothing of it is left.

use std::{
    convert::Infallible,
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use partywall_egress::Gateway;
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader, DuplexStream, copy, duplex},
    process::{self, ChildStderr, ChildStdout, Command},
    sync::{oneshot, watch},
    task::spawn_blocking,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use crate::{
    Child, Error, Exit, Process,
    cgroup::Cgroup,
    control::Control,
    folders::Folders,
    launcher::{Confinement, Plan},
    limits::Limit,
};

const INPUT_BUFFER: usize = 64 << 10;
const MAX_LOG_LINE: u64 = 4 << 10;
/// Shorter values, such as `1` or `true`, are not secrets and would garble the log.
const MIN_SECRET: usize = 8;
/// Well past the time that the launcher gives a child to stop.
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(10);
const LAST_WORDS_PATIENCE: Duration = Duration::from_secs(1);

/// All that it takes to start one child, and that must last as long as it does.
pub(crate) struct Launch {
    pub(crate) plan: Plan,
    pub(crate) folders: Folders,
    pub(crate) gateway: Option<Gateway>,
    pub(crate) cgroup: Option<Cgroup>,
    /// What its stderr must not put in the log.
    pub(crate) secrets: Vec<SecretString>,
}

/// The tasks that keep one program's children.
#[derive(Default)]
pub(crate) struct Keepers {
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Keepers {
    /// Returns once the child is confined.
    pub(crate) async fn spawn(
        &self,
        launcher: Command,
        name: &str,
        launch: Launch,
    ) -> Result<Child, Error> {
        if self.closing.is_cancelled() {
            return Err(Error::Closed);
        }
        let Launch { plan, folders, gateway, cgroup, secrets } = launch;
        let (mut launcher, control, stdout, stderr) =
            start(launcher).map_err(|error| Error::Io("start the launcher".into(), error))?;
        // The child outlives the turn that started it, so its span has no parent.
        let span =
            tracing::error_span!(parent: None, "child", program = name, launcher = launcher.id());
        let last_words = tokio::spawn(log(stderr, secrets).instrument(span.clone()));
        let ((stdin, input), (ended, exit)) = (duplex(INPUT_BUFFER), watch::channel(None));
        let (stopping, (confined, is_confined)) = (self.closing.child_token(), oneshot::channel());
        let process = Process::new(folders.work.clone(), stopping.clone(), exit);
        let keeper = async move {
            tokio::select! {
                Err(error) = serve(&control, &plan, gateway, input, confined) => {
                    tracing::debug!(%error, "a child cannot be served");
                }
                _ = launcher.wait() => {}
                () = stopping.cancelled() => {}
            }
            stopping.cancel();
            let status = end(&control, launcher).await;
            let killed =
                cgroup.as_ref().is_some_and(Cgroup::ran_out_of_memory).then_some(Limit::Memory);
            let exceeded = match (&plan.confinement, control.exceeded().or(killed)) {
                (Confinement::Namespaces(plan), Some(limit)) => Some(plan.limits.exceeded(limit)),
                _ => None,
            };
            exceeded.inspect(|exceeded| tracing::warn!("a child was stopped: {exceeded}"));
            let last_words = timeout(LAST_WORDS_PATIENCE, last_words).await;
            tracing::debug!(?status, "a child ended");
            let last_words = last_words.ok().and_then(Result::ok).unwrap_or_default();
            let _ = spawn_blocking(|| drop((folders, cgroup))).await;
            ended.send_replace(Some(Exit { status, exceeded, last_words }));
        };
        self.tasks.spawn(keeper.instrument(span));
        match is_confined.await {
            Ok(()) => Ok(Child { stdin, stdout, process }),
            Err(_) if self.closing.is_cancelled() => Err(Error::Closed),
            Err(_) => Err(Error::NotConfined(process.ended().await)),
        }
    }

    pub(crate) async fn shut_down(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// The launcher is not confined, so it gets neither the child's variables nor its folder.
fn start(mut launcher: Command) -> io::Result<(process::Child, Control, ChildStdout, ChildStderr)> {
    let (control, its_end) = Control::pair()?;
    launcher
        .env_clear()
        .current_dir("/")
        .stdin(its_end)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut launcher = launcher.spawn()?;
    let (stdout, stderr) =
        launcher.stdout.take().zip(launcher.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((launcher, control, stdout, stderr))
}

/// Feeds the child's input and carries its connections, until its input is dropped.
async fn serve(
    control: &Control,
    plan: &Plan,
    gateway: Option<Gateway>,
    mut input: DuplexStream,
    confined: oneshot::Sender<()>,
) -> io::Result<Infallible> {
    let mut ends = control.launch(plan).await?;
    // Whoever started it may have stopped waiting, and then it is stopped anyway.
    let _ = confined.send(());
    let carry = async {
        let (gateway, resolver) = gateway.zip(ends.resolver)?;
        gateway.serve(resolver, ends.listeners).await.err()
    };
    tokio::select! {
        copied = copy(&mut input, &mut ends.input) => Err(copied.err().unwrap_or(io::ErrorKind::UnexpectedEof.into())),
        Some(error) = carry => Err(error),
    }
}

async fn end(control: &Control, mut launcher: process::Child) -> Option<ExitStatus> {
    control.stop();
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
