//! Prints a reply as it comes, until its task ends or waits.

use std::{mem, process::ExitCode, time::Duration};

use anyhow::{Context, anyhow, bail};
use partywall_agent_a2a::client::{
    Connection, Error, Events, Method,
    reply::{Address, Event, Status, Task},
};
use partywall_core::{
    agent::{ArtifactChunk, SeenArtifacts},
    content::{Artifact, Message, Part, in_words},
    task::Stage,
};
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};
use uuid::Uuid;

use super::{
    report,
    server::{Server, TASK_NOT_FOUND},
};
use crate::terminal::{note, one_line, print, print_json, shell_word};

/// The artifact that holds a task's text.
const REPLY: &str = "response";
/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;
const REJOIN_PAUSE: Duration = Duration::from_millis(500);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a message goes.
pub(super) enum To<'a> {
    Context(Option<&'a str>),
    /// A task that waits for an answer.
    Task(&'a Task),
}

/// Sends a message, and follows its task. With `json`, only the task as it then stands is printed.
pub(super) async fn send_and_follow(
    server: &Server,
    parts: Vec<Part>,
    to: To<'_>,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let mut ctrl_c = signal(SignalKind::interrupt())?;
    let message = Message::new(Uuid::new_v4().to_string(), parts);
    let mut address = None;
    let mut printer = Printer { is_quiet: json, ..Printer::default() };
    let following = async {
        let (task, mut events) =
            open(server.connection().await?, &message, &to).await.map_err(|error| {
                match (error, &to) {
                    (Error::Rpc { code: TASK_NOT_FOUND, .. }, To::Task(_)) => {
                        anyhow!("that task is your actor's: only it can answer, and you can cancel")
                    }
                    (error, _) => server.explain(error),
                }
            })?;
        let earlier = match to {
            To::Task(earlier) if earlier.address == task.address => &earlier.artifacts[..],
            _ => &[],
        };
        let id = &address.insert(task.address).task_id;
        printer.snapshot(&task.artifacts, earlier)?;
        let mut status = task.status;
        while is_under_way(&status) {
            match events.next().await {
                Ok(Some(Event::Artifact(_, chunk))) => printer.chunk(chunk)?,
                Ok(Some(Event::Status(_, next))) => status = next,
                Ok(Some(_)) => continue,
                cut => {
                    let why = cut.map_or_else(
                        |error| server.explain(error),
                        |_| anyhow!("the server hung up"),
                    );
                    let (task, more) = rejoin(server, id).await.map_err(|_| why)?;
                    task.artifacts.into_iter().try_for_each(|it| printer.chunk(it.into()))?;
                    (status, events) = (task.status, more.unwrap_or(events));
                }
            }
            printer.tool_call(&status)?;
        }
        anyhow::Ok(status)
    };
    let outcome = tokio::select! {
        outcome = following => Some(outcome),
        _ = ctrl_c.recv() => None,
    };
    printer.end_line()?;
    match (outcome, address) {
        (Some(Ok(status)), Some(address)) => conclude(server, &address, &status, json).await,
        (Some(Err(error)), Some(Address { task_id, .. })) => {
            let command = format!("partywall tasks get{} {}", server.flags, shell_word(&task_id));
            Err(error.context(format!("the reply was cut short (see `{command}`)")))
        }
        (Some(outcome), None) => outcome.map(|_| ExitCode::FAILURE),
        (None, Some(address)) => {
            let cancelled = timeout(CANCEL_TIMEOUT, server.task(Method::Cancel, &address.task_id));
            let (task, _) = cancelled.await.context("the task was not cancelled in time")??;
            report::tell(server, &address, &task.status);
            Ok(INTERRUPTED.into())
        }
        (None, None) => Ok(INTERRUPTED.into()),
    }
}

async fn open<'a>(
    connection: Connection<'a>,
    message: &Message,
    to: &To<'_>,
) -> Result<(Task, Events<'a>), Error> {
    let send = async |context: Option<&str>, task: Option<&str>| {
        let mut events = connection.send(message, context, task).await?;
        Ok((events.next_task().await?, events))
    };
    match to {
        To::Context(context) => send(*context, None).await,
        To::Task(Task { address, status, .. }) => match send(None, Some(&address.task_id)).await {
            // She can read it but not continue it, so it is her actor's. She answers on the context.
            Err(Error::Rpc { code: TASK_NOT_FOUND, .. })
                if report::Approval::of(status).is_some() =>
            {
                send(address.context_id.as_deref(), None).await
            }
            sent => sent,
        },
    }
}

/// A stream ends when its token expires or its replica stops, and its task goes on.
async fn rejoin<'a>(server: &'a Server, id: &str) -> anyhow::Result<(Task, Option<Events<'a>>)> {
    sleep(REJOIN_PAUSE).await;
    let connection = server.connection().await?;
    let subscribed = async {
        let mut events = connection.open(Method::Subscribe, json!({ "id": id })).await?;
        Ok::<_, Error>((events.next_task().await?, Some(events)))
    };
    match subscribed.await {
        Ok(following) => Ok(following),
        Err(error) => {
            let task = connection.task(id).await?;
            if is_under_way(&task.status) { Err(error.into()) } else { Ok((task, None)) }
        }
    }
}

fn is_under_way(status: &Status) -> bool {
    matches!(status.stage, Stage::Submitted | Stage::Working)
}

async fn conclude(
    server: &Server,
    address: &Address,
    status: &Status,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let is_refusal =
        |code: &&str| status.stage == Stage::InputRequired && code.starts_with("approval_");
    if let Some(code) = report::error_code(status).filter(is_refusal) {
        report::tell(server, address, status);
        bail!(match code {
            "approval_direct_only" => "only the person may answer an approval, not her agent",
            _ => "nothing was done: that approval must be answered first",
        });
    }
    if json {
        print_json(&server.task(Method::Get, &address.task_id).await?.1)?;
    } else {
        report::tell(server, address, status);
    }
    Ok(report::exit_status(status))
}

#[derive(Default)]
pub(super) struct Printer {
    is_quiet: bool,
    is_mid_line: bool,
    seen: SeenArtifacts,
    last_artifact: String,
    last_call: String,
}

impl Printer {
    /// Prints what a task holds, less what it held `earlier`.
    pub(super) fn snapshot(
        &mut self,
        all: &[Artifact],
        earlier: &[Artifact],
    ) -> anyhow::Result<()> {
        all.iter().for_each(|artifact| _ = self.seen.news(artifact.clone(), false));
        let seen = earlier.iter().find(|it| it.id == REPLY).map(|it| in_words(&it.parts));
        all.iter().filter(|it| !earlier.contains(it)).try_for_each(|artifact| {
            match seen.as_ref().filter(|_| artifact.id == REPLY) {
                Some(seen) => {
                    self.turn_to(artifact, false)?;
                    self.write(in_words(&artifact.parts).get(seen.len()..).unwrap_or(""))
                }
                None => self.artifact(artifact, false),
            }
        })
    }

    /// Prints what is new. What is printed cannot be taken back, so a new version is announced.
    fn chunk(&mut self, chunk: ArtifactChunk) -> anyhow::Result<()> {
        let Some((news, is_revision)) = self.seen.unseen(chunk) else { return Ok(()) };
        if is_revision && !self.is_quiet {
            self.end_line()?;
            note("[revised: what follows replaces the above]");
        }
        self.artifact(&news.artifact, news.append)
    }

    pub(super) fn end_line(&mut self) -> anyhow::Result<()> {
        if self.is_mid_line { self.write("\n") } else { Ok(()) }
    }

    /// Text runs on only from one chunk of an artifact to its next.
    fn turn_to(&mut self, artifact: &Artifact, appends: bool) -> anyhow::Result<()> {
        let last = mem::replace(&mut self.last_artifact, artifact.id.clone());
        if appends && last == artifact.id { Ok(()) } else { self.end_line() }
    }

    /// Data and files get a line each.
    fn artifact(&mut self, artifact: &Artifact, appends: bool) -> anyhow::Result<()> {
        self.turn_to(artifact, appends)?;
        artifact.parts.iter().try_for_each(|part| match part.as_text() {
            Some(text) => self.write(text),
            None => self.end_line().and_then(|()| self.write(&(part.describe() + "\n"))),
        })
    }

    fn tool_call(&mut self, status: &Status) -> anyhow::Result<()> {
        let Some(data) = report::data(status, "tool_call").filter(|_| !self.is_quiet) else {
            return Ok(());
        };
        let [tool, progress] = ["tool", "progress"].map(|key| data["call"][key].as_str());
        let line = format!("[{}: {}]", tool.unwrap_or_default(), progress.unwrap_or_default());
        if line != self.last_call {
            self.end_line()?;
            note(one_line(&line));
            self.last_call = line;
        }
        Ok(())
    }

    fn write(&mut self, text: &str) -> anyhow::Result<()> {
        if self.is_quiet || text.is_empty() {
            return Ok(());
        }
        self.is_mid_line = !text.ends_with('\n');
        print(text)
    }
}
