//! `partywall send`.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use clap::Args;
use partywall_agent_a2a::client::Method;
use partywall_core::content::Part;

use super::{
    follow::{To, send_and_follow},
    report::EXIT_STATUSES,
    server::ServerFlags,
};
use crate::files;

const EXAMPLES: &str = "\
Examples:
  partywall send Hello
  partywall send --context plans 'And the day after?'
  git diff | partywall send --agent reviewer 'Review this:' -
  partywall send --file sales.xlsx 'Fix the totals'
  PARTYWALL_TOKEN=... partywall send --url https://agents.example.com Hello";

/// The largest request that a server takes by default.
const MAX_INPUT_BYTES: u64 = 8 << 20;
/// Base64 makes a file a third larger.
const MAX_FILE_BYTES: u64 = MAX_INPUT_BYTES / 4 * 3;

#[derive(Args)]
#[command(after_help = format!("{EXAMPLES}\n\n{EXIT_STATUSES}"))]
pub(crate) struct SendMessage {
    /// The message. A dash at its end adds standard input [default: standard input]
    text: Vec<String>,
    /// The conversation to go on with, or to begin under this name [default: a new one]
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// Answer the question that this task has asked
    #[arg(long, value_name = "ID", conflicts_with = "context")]
    task: Option<String>,
    /// Attach this file. Give it once for each
    #[arg(long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the task as JSON once it ends or waits
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerFlags,
}

impl SendMessage {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let text = match &self.text[..] {
            [] if io::stdin().is_terminal() => String::new(),
            [] => read_input()?,
            words => match words.split_last().filter(|(last, _)| *last == "-") {
                Some((_, [])) => read_input()?,
                Some((_, words)) => format!("{}\n\n{}", words.join(" "), read_input()?),
                None => words.join(" "),
            },
        };
        let mut parts = Vec::from_iter((!text.trim().is_empty()).then(|| Part::text(text)));
        for path in &self.files {
            parts.push(attachment(path).with_context(|| format!("--file {}", path.display()))?);
        }
        ensure!(!parts.is_empty(), "there is no message: give it as arguments, or pipe it in");
        let server = self.server.reach().await?;
        let to = match &self.task {
            Some(id) => To::Task(&server.task(Method::Get, id).await?.0),
            None => To::Context(self.context.as_deref()),
        };
        send_and_follow(&server, parts, to, self.json).await
    }
}

fn attachment(path: &Path) -> anyhow::Result<Part> {
    let (mut bytes, mut file) = (Vec::new(), File::open(path)?.take(MAX_FILE_BYTES + 1));
    file.read_to_end(&mut bytes)?;
    ensure!(file.limit() > 0, "it is over {} MiB: use `partywall files put`", MAX_FILE_BYTES >> 20);
    let name = path.file_name().map(|name| name.to_string_lossy().into());
    Ok(Part::file(name, mime_guess::from_path(path).first_raw().unwrap_or_default(), bytes))
}

pub(super) fn read_input() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let mut input = io::stdin().take(MAX_INPUT_BYTES + 1);
    input.read_to_end(&mut bytes).context("cannot read the message")?;
    ensure!(input.limit() > 0, "the message is over {} MiB", MAX_INPUT_BYTES >> 20);
    files::decode(&bytes).context("cannot read the message")
}
