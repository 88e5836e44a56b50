//! `partywall send`.

use std::{
    io::{self, IsTerminal, Read},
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
  PARTYWALL_TOKEN=... partywall send --url https://agents.example.com Hello";

/// The largest request that a server takes by default.
const MAX_INPUT_BYTES: u64 = 8 << 20;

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
        ensure!(
            !text.trim().is_empty(),
            "there is no message: give it as arguments, or pipe it in"
        );
        let server = self.server.reach().await?;
        let to = match &self.task {
            Some(id) => To::Task(&server.task(Method::Get, id).await?.0),
            None => To::Context(self.context.as_deref()),
        };
        send_and_follow(&server, Part::text(text), to, self.json).await
    }
}

pub(super) fn read_input() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let mut input = io::stdin().take(MAX_INPUT_BYTES + 1);
    input.read_to_end(&mut bytes).context("cannot read the message")?;
    ensure!(input.limit() > 0, "the message is over {} MiB", MAX_INPUT_BYTES >> 20);
    files::decode(&bytes).context("cannot read the message")
}
