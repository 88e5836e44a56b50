//! Where a task stands: in words, and as an exit status.

use std::process::ExitCode;

use partywall_agent_a2a::client::reply::{Address, Status};
use partywall_core::{
    content::{Content, Part},
    task::{Stage, StopReason},
};
use serde::Deserialize;
use serde_json::Value;

use super::server::Server;
use crate::terminal::{note, one_line, shell_word};

pub(super) const EXIT_STATUSES: &str = "\
Exit status:
  0 completed    3 failed       5 rejected by the agent    7 queued or running
  1 an error     4 cancelled    6 waiting for you          8 cut off, refused or empty";

/// A call that waits for the person.
#[derive(Deserialize)]
pub(super) struct Approval {
    pub(super) approval_id: String,
    tool: String,
    #[serde(default)]
    arguments: Value,
    preview: Option<String>,
}

impl Approval {
    pub(super) fn of(status: &Status) -> Option<Self> {
        Self::deserialize(&data(status, "approval_request")?["approval"]).ok()
    }

    /// A preview's lines are set off, so that none can pass for one of ours.
    pub(super) fn call(&self) -> String {
        let call = match &self.arguments {
            Value::Null => one_line(&self.tool),
            arguments => one_line(&format!("{} {arguments}", self.tool)),
        };
        let lines = self.preview.iter().flat_map(|preview| preview.lines());
        lines.fold(call, |all, line| all + "\n  | " + line)
    }
}

/// The data part of this type in a status's message.
pub(super) fn data<'a>(status: &'a Status, kind: &str) -> Option<&'a Value> {
    status.message.as_ref()?.parts.iter().find_map(|part| match &part.content {
        Content::Data(data) if data["type"] == kind => Some(data),
        _ => None,
    })
}

/// Why the task failed, or why a message left it waiting.
pub(super) fn error_code(status: &Status) -> Option<&str> {
    data(status, "error")?["code"].as_str()
}

/// Says how the task stands, and what to run next.
pub(super) fn tell(server: &Server, address: &Address, status: &Status) {
    let (id, flags) = (shell_word(&address.task_id), &server.flags);
    let context = shell_word(address.context_id.as_deref().unwrap_or_default());
    let code = error_code(status).map(|code| format!(" ({})", one_line(code))).unwrap_or_default();
    note(format!("{}{code}: task {id}, context {context}", status.stage.as_str()));
    // A question may be nothing but data. Any other status has only our own.
    let is_for_her = |part: &&Part| {
        let is_the_agents = matches!(status.stage, Stage::InputRequired | Stage::Rejected);
        part.as_text().is_some() || (is_the_agents && data(status, "question").is_none())
    };
    let said = status.message.iter().flat_map(|message| &message.parts).filter(is_for_her);
    let said = said.map(|part| one_line(&part.describe()));
    if let Some(approval) = Approval::of(status) {
        let (call, approval) = (approval.call(), shell_word(&approval.approval_id));
        note(format!("It asks to run: {call}"));
        note(format!("Answer with: partywall approve{flags} {id} {approval} [--reject]"));
    } else {
        said.filter(|said| !said.is_empty()).for_each(note);
        if status.stage == Stage::InputRequired {
            note(format!("Answer with: partywall send{flags} --task {id} TEXT"));
        }
    }
}

pub(super) fn exit_status(status: &Status) -> ExitCode {
    ExitCode::from(match status.stage {
        Stage::Completed if status.stop_reason() == StopReason::Finished => 0,
        Stage::Completed => 8,
        Stage::Failed => 3,
        Stage::Canceled => 4,
        Stage::Rejected => 5,
        Stage::InputRequired | Stage::AuthRequired => 6,
        _ => 7,
    })
}
