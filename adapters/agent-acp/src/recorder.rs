//! Turning what a child says into a turn's output.

use std::{collections::HashMap, time::Duration};

use partywall_acp_wire::{
    Id,
    calls::{gather_output, preview, with_output},
    content::to_part,
    schema::{ContentBlock, ContentChunk, SessionUpdate, ToolCallUpdate},
    work::{to_choice, to_context_use, to_steps, update_call},
};
use partywall_core::{
    agent::{ArtifactChunk, Output, ToolCall, Turn},
    content::Artifact,
    task::ApprovalRequest,
};
use tokio::sync::mpsc;

use crate::routes::{Heard, Route};

/// A running command may be reported thousands of times, with all its output so far. Past this
/// much, a call is passed on only when its status changes, so that the reply's limit is not spent.
const INTERIM_BYTES: usize = 4 << 20;

pub(crate) struct Recorder<'a> {
    turn: &'a Turn,
    route: &'a Route,
    /// Each call as the child last told it, with the output of its terminal.
    calls: HashMap<String, (ToolCall, String)>,
    interim_room: usize,
    attachments: usize,
    questions: mpsc::Sender<(Id, ApprovalRequest)>,
    approval_timeout: Duration,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(
        turn: &'a Turn,
        route: &'a Route,
        questions: mpsc::Sender<(Id, ApprovalRequest)>,
        approval_timeout: Duration,
    ) -> Self {
        let (calls, interim_room) = (HashMap::new(), INTERIM_BYTES);
        Self { turn, route, calls, interim_room, attachments: 0, questions, approval_timeout }
    }

    /// The error is the id of a question for which there is no room.
    pub(crate) fn take(&mut self, heard: Heard) -> Result<(), Id> {
        match heard {
            Heard::Update(update) => self.note(*update),
            Heard::Question(id, asked) => {
                let mut call = self.note_call(asked.tool_call);
                call.preview = preview(&call);
                // Its title may be a command or a path. Its kind is one of the protocol's words.
                let kind = call.details.get("kind").and_then(|kind| kind.as_str()).map(Into::into);
                let mut request = ApprovalRequest::new(call, self.approval_timeout);
                request.tool = kind;
                request.choices = asked.options.into_iter().filter_map(to_choice).collect();
                self.questions.try_send((id, request)).map_err(|full| full.into_inner().0)?;
            }
        }
        Ok(())
    }

    pub(crate) fn note(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => self.note_reply(chunk.content),
            SessionUpdate::AgentThoughtChunk(ContentChunk {
                content: ContentBlock::Text(thought),
                ..
            }) => self.emit(Output::Thought(thought.text)),
            SessionUpdate::ToolCall(call) => _ = self.note_call(call.into()),
            SessionUpdate::ToolCallUpdate(update) => _ = self.note_call(update),
            SessionUpdate::Plan(plan) => self.emit(Output::Plan(to_steps(plan))),
            SessionUpdate::UsageUpdate(usage) => self.emit(Output::Context(to_context_use(usage))),
            SessionUpdate::AvailableCommandsUpdate(_)
            | SessionUpdate::CurrentModeUpdate(_)
            | SessionUpdate::ConfigOptionUpdate(_) => self.note_controls(),
            _ => {}
        }
    }

    pub(crate) fn note_controls(&self) {
        if let Some(news) = self.route.take_news() {
            self.emit(Output::Controls(news.into()));
        }
    }

    fn note_reply(&mut self, block: ContentBlock) {
        match block {
            ContentBlock::Text(text) => self.emit(Output::Text(text.text)),
            other => {
                let Ok(part) = to_part(other) else { return };
                self.attachments += 1;
                let artifact =
                    Artifact::new(format!("attachment-{}", self.attachments), vec![part]);
                self.emit(ArtifactChunk::from(artifact).into());
            }
        }
    }

    /// Returns the call as it now stands.
    fn note_call(&mut self, update: ToolCallUpdate) -> ToolCall {
        let id = update.tool_call_id.to_string();
        let earlier = self.calls.remove(&id);
        let known = earlier.clone().map(|(told, output)| with_output(told, &output));
        let (mut told, mut output) =
            earlier.unwrap_or_else(|| (ToolCall::new(&id, ""), String::new()));
        gather_output(&mut output, update.meta.as_ref());
        update_call(&mut told, update.fields);
        let call = with_output(told.clone(), &output);
        let is_news = match known {
            Some(known) if known.progress == call.progress => known != call && self.afford(&call),
            _ => true,
        };
        if is_news {
            self.emit(call.clone().into());
        }
        if !self.turn.stopped().is_raised() {
            self.calls.insert(id, (told, output));
        }
        call
    }

    fn afford(&mut self, call: &ToolCall) -> bool {
        let size = serde_json::to_vec(call).map_or(usize::MAX, |json| json.len());
        self.interim_room = self.interim_room.saturating_sub(size);
        self.interim_room > 0
    }

    /// A turn that has stopped takes nothing more, but the child is still heard out.
    fn emit(&self, output: Output) {
        let _ = self.turn.emit(output);
    }
}
