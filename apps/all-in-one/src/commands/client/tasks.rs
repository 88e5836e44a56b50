//! `partywall tasks`.

use std::{num::NonZeroUsize, process::ExitCode};

use anyhow::ensure;
use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use partywall_agent_a2a::client::{Dialect, Fields, Method, reply::Status};
use partywall_core::{content::in_words, task::Stage};
use serde_json::json;

use super::{
    follow::Printer,
    report::{self, EXIT_STATUSES},
    server::ServerFlags,
};
use crate::terminal::{note, print_json, print_table};

pub(crate) const EXAMPLES: &str = "\
Examples:
  partywall tasks list
  partywall tasks list --state input-required --json
  partywall tasks get TASK
  partywall tasks cancel TASK";

const STAGES: [Stage; 8] = [
    Stage::Submitted,
    Stage::Working,
    Stage::InputRequired,
    Stage::AuthRequired,
    Stage::Completed,
    Stage::Failed,
    Stage::Canceled,
    Stage::Rejected,
];
const MAX_PAGE_SIZE: usize = 100;
const EXCERPT_CHARS: usize = 40;

#[derive(Subcommand)]
pub(crate) enum Tasks {
    /// List your tasks and your actors', the latest first
    #[command(after_help = EXAMPLES)]
    List(List),
    /// Show a task's reply, and how it stands
    #[command(after_help = format!("{EXAMPLES}\n\n{EXIT_STATUSES}"))]
    Get(One),
    /// Stop a task
    #[command(after_help = EXAMPLES)]
    Cancel(One),
}

#[derive(Args)]
pub(crate) struct List {
    /// Only those in this state
    #[arg(long, value_parser = stage())]
    state: Option<Stage>,
    /// Only those of this conversation
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// The most to list
    #[arg(long, value_name = "N", default_value = "50")]
    limit: NonZeroUsize,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(Args)]
pub(crate) struct One {
    /// The task's id
    task: String,
    /// Print the task as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerFlags,
}

impl Tasks {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::List(list) => list.run().await,
            Self::Get(one) => one.run(Method::Get).await.map(|status| report::exit_status(&status)),
            Self::Cancel(one) => {
                let stage = one.run(Method::Cancel).await?.stage;
                ensure!(stage == Stage::Canceled, "too late: the task had already ended");
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

impl One {
    async fn run(self, method: Method) -> anyhow::Result<Status> {
        let server = self.server.reach().await?;
        let (task, json) = server.task(method, &self.task).await?;
        if self.json {
            print_json(&json)?;
        } else {
            if method == Method::Get {
                let mut printer = Printer::default();
                printer.snapshot(&task.artifacts, &[])?;
                printer.end_line()?;
            }
            report::tell(&server, &task.address, &task.status);
        }
        Ok(task.status)
    }
}

impl List {
    async fn run(self) -> anyhow::Result<ExitCode> {
        let server = self.server.reach().await?;
        let status = self.state.map(|stage| Dialect::V1.stage_name(stage));
        let mut params = json!({ "contextId": self.context, "status": status });
        let mut tasks = Vec::new();
        let has_more = loop {
            params["pageSize"] = (self.limit.get() - tasks.len()).min(MAX_PAGE_SIZE).into();
            let mut page = server.call(Method::List, params.clone()).await?;
            let found = page.objects("tasks")?;
            let next = page.string("nextPageToken")?.filter(|_| !found.is_empty());
            tasks.extend(found);
            match next {
                Some(next) if tasks.len() < self.limit.get() => params["pageToken"] = next.into(),
                next => break next.is_some(),
            }
        };
        if self.json {
            print_json(&Vec::from_iter(tasks.into_iter().map(|task| task.0)))?;
        } else if tasks.is_empty() {
            note("No tasks.");
        } else {
            let rows = tasks.into_iter().map(row).collect::<Result<Vec<_>, _>>()?;
            print_table(["ID", "STATE", "UPDATED", "ACTOR", "MESSAGE"], rows)?;
        }
        if has_more {
            note("There are more: raise --limit.");
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn row(mut fields: Fields) -> anyhow::Result<[String; 5]> {
    let actor = fields.object_or_empty("metadata")?.string("actor")?;
    let task = Dialect::V1.read_task(fields)?;
    let time = task.status.timestamp.unwrap_or_default();
    let time = time.split_once('.').map_or(time.clone(), |(seconds, _)| format!("{seconds}Z"));
    let said = task.history.first().map(|it| in_words(&it.message.parts)).unwrap_or_default();
    let said = match said.trim().char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => format!("{}…", &said.trim()[..end]),
        None => said.trim().to_owned(),
    };
    let state = task.status.stage.as_str().into();
    Ok([task.address.task_id, state, time, actor.unwrap_or("-".into()), said])
}

fn stage() -> impl TypedValueParser<Value = Stage> {
    PossibleValuesParser::new(STAGES.map(Stage::as_str))
        .try_map(|name| STAGES.into_iter().find(|it| it.as_str() == name).ok_or("no such state"))
}
