//! Having a child run one command, which is the only way to know that it can.

use std::{collections::HashMap, pin::pin};

use partywall_acp_wire::{
    calls::gather_output,
    schema::{
        ContentBlock, ContentChunk, PermissionOptionKind, PromptRequest,
        RequestPermissionOutcome as Outcome, SelectedPermissionOutcome, SessionUpdate,
        ToolCallUpdate,
    },
    work::update_call,
};
use partywall_core::agent::ToolCall;
use serde_json::{Value, json};

use crate::{
    error::Error,
    link::Link,
    routes::{Heard, Route, answer},
};

const METHOD: &str = "session/prompt";
const COMMAND: &str = "echo partywall | cksum";
/// No model can work this out without a shell.
const ITS_OUTPUT: &str = "144763564";
const HAS_NO_SHELL: &str = "NO_SHELL_TOOL";
const QUOTED_CHARS: usize = 400;

/// What the child said, and the calls that it made, each with its terminal's output.
#[derive(Default)]
struct Record {
    reply: String,
    calls: HashMap<String, (ToolCall, String)>,
}

/// Passes if the command's output comes back, or the child says that it has no shell at all. Some
/// report no call when a command cannot start, so silence proves nothing.
pub(crate) async fn run_a_command(link: &Link, route: &Route) -> Result<(), Error> {
    let words = format!(
        "This is a test. Run the next line once with your shell tool, and repeat its output or its \
         error. If you have no such tool, answer {HAS_NO_SHELL}.\n{COMMAND}"
    );
    let (mut listener, mut record) = (route.listen(), Record::default());
    let prompt = link
        .peer
        .request::<Value>(METHOD, PromptRequest::new(route.id.clone(), vec![words.into()]));
    let mut prompt = pin!(prompt);
    let outcome = loop {
        tokio::select! {
            biased;
            Some(heard) = listener.next() => record.take(heard, link).await,
            outcome = &mut prompt => break outcome,
        }
    };
    if let Err(error) = outcome {
        return Err(link.explain(METHOD, error).await);
    }
    listener
        .aftermath(|heard| {
            if let Heard::Update(update) = heard {
                record.note_update(*update)
            }
        })
        .await;
    let in_calls = record.calls.values().map(|call| json!(call).to_string());
    let has_run = in_calls.chain([record.reply.clone()]).any(|said| said.contains(ITS_OUTPUT));
    if has_run || record.reply.contains(HAS_NO_SHELL) {
        return Ok(());
    }
    Err(Error::NoCommands(record.reply.trim().chars().take(QUOTED_CHARS).collect()))
}

impl Record {
    async fn take(&mut self, heard: Heard, link: &Link) {
        match heard {
            Heard::Update(update) => self.note_update(*update),
            Heard::Question(id, asked) => {
                let is_allowed = is_ours(self.note(asked.tool_call));
                let once = asked
                    .options
                    .into_iter()
                    .find(|option| is_allowed && option.kind == PermissionOptionKind::AllowOnce);
                let chosen = once.map(|option| SelectedPermissionOutcome::new(option.option_id));
                answer(&link.peer, &id, chosen.map_or(Outcome::Cancelled, Outcome::Selected)).await;
            }
        }
    }

    fn note_update(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::ToolCall(call) => _ = self.note(call.into()),
            SessionUpdate::ToolCallUpdate(update) => _ = self.note(update),
            SessionUpdate::AgentMessageChunk(ContentChunk {
                content: ContentBlock::Text(text),
                ..
            }) => {
                self.reply += &text.text;
            }
            _ => {}
        }
    }

    fn note(&mut self, update: ToolCallUpdate) -> &ToolCall {
        let (call, output) = self.calls.entry(update.tool_call_id.to_string()).or_default();
        gather_output(output, update.meta.as_ref());
        update_call(call, update.fields);
        call
    }
}

fn is_ours(call: &ToolCall) -> bool {
    json!([call.title, call.arguments]).to_string().contains(COMMAND)
}
