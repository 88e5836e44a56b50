//! `partywall approve`.

use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;
use partywall_agent_a2a::client::Method;
use partywall_core::content::{Content, Part};
use serde_json::json;

use super::{
    follow::{To, send_and_follow},
    report::{Approval, EXIT_STATUSES},
    server::ServerFlags,
};
use crate::terminal::note;

const EXAMPLES: &str = "\
Examples:
  partywall tasks list --state input-required
  partywall tasks get TASK
  partywall approve TASK
  partywall approve TASK --reject --comment 'Not on a Friday'";

#[derive(Args)]
#[command(after_help = format!("{EXAMPLES}\n\n{EXIT_STATUSES}"))]
pub(crate) struct Approve {
    /// The task that waits: yours, or one of your actors'
    task: String,
    /// Answer only if this approval is still the one that waits
    approval: Option<String>,
    /// Say no
    #[arg(long)]
    reject: bool,
    /// Words for the agent
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    /// Print the task as JSON once it ends or waits again
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerFlags,
}

impl Approve {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let server = self.server.reach().await?;
        let (task, _) = server.task(Method::Get, &self.task).await?;
        let waiting = Approval::of(&task.status).with_context(|| {
            format!("the task waits for no approval: it is {}", task.status.stage.as_str())
        })?;
        let (call, id) = (waiting.call(), waiting.approval_id);
        ensure!(
            self.approval.is_none_or(|meant| meant == id),
            "nothing was answered: the task now waits for another approval, to run: {call}"
        );
        let (decision, doing) =
            if self.reject { ("reject", "Rejecting") } else { ("approve", "Approving") };
        note(format!("{doing}: {call}"));
        let answer = json!({ "approval_id": id, "decision": decision, "comment": self.comment });
        send_and_follow(&server, vec![Part::new(Content::Data(answer))], To::Task(&task), self.json)
            .await
    }
}
