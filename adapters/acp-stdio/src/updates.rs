//! Telling a client about one turn, live or from the history, in messages that it can take.

use std::collections::HashSet;

use partywall_acp_wire::{
    Peer, Pending, Unsent,
    content::to_block,
    schema::{
        self, ContentBlock, ContentChunk, MessageId, RequestPermissionRequest, SessionId,
        SessionNotification, SessionUpdate, ToolCallUpdate,
    },
    work::{show_call, show_choice, show_context_use, show_plan},
};
use partywall_core::{
    agent::{Controls, Output, Progress, SeenArtifacts, ToolCall},
    content::{Content, Part},
    conversation::Exchange,
    task::{Choice, State, StopReason},
};
use serde_json::json;

use crate::door::PORTABLE_MESSAGE_BYTES;

/// Escaping makes text up to six times as long, and the envelope needs room too.
const CHUNK_BYTES: usize = PORTABLE_MESSAGE_BYTES / 8;

const OUTLINE_TITLE_CHARS: usize = 1000;

/// What a client that has gone is not told is still in the store, so nothing here fails.
pub(crate) struct Updates {
    peer: Peer,
    session: SessionId,
    /// The tool calls that the client knows of, and is sent updates for.
    announced: HashSet<String>,
    artifacts: SeenArtifacts,
    has_replied: bool,
    /// Whether text has been sent since the last tool call.
    is_mid_step: bool,
}

#[derive(Clone, Copy)]
enum Voice {
    /// The turn's number tells one message from the next, where no reply came between them.
    User(u64),
    Agent,
    Thought,
}

impl Updates {
    pub(crate) fn new(peer: Peer, session_id: &str) -> Self {
        let session = SessionId::new(session_id);
        Self {
            peer,
            session,
            announced: HashSet::new(),
            artifacts: SeenArtifacts::default(),
            has_replied: false,
            is_mid_step: false,
        }
    }

    pub(crate) fn peer(&self) -> &Peer {
        &self.peer
    }

    /// Replays a stored turn, without its thoughts, plans and what the agent said of itself.
    pub(crate) async fn replay(mut self, exchange: &Exchange) {
        for part in exchange.message.iter().flat_map(|message| &message.parts) {
            self.show(Voice::User(exchange.turn), part).await;
        }
        for output in &exchange.output {
            if !matches!(
                output,
                Output::Thought(_) | Output::Plan(_) | Output::Context(_) | Output::Controls(_)
            ) {
                self.tell(output).await;
            }
        }
        self.tell_ending(&exchange.state, exchange.remark).await;
    }

    /// What an editor has been sent cannot be taken back, so what replaces it is set apart.
    pub(crate) async fn tell_restart(&mut self) {
        if std::mem::take(&mut self.is_mid_step) {
            self.say(Voice::Agent, "\n\n[Starting again:]\n\n").await;
        }
    }

    /// Says something of the server's own, as a paragraph of the reply.
    pub(crate) async fn tell_apart(&mut self, text: &str) {
        let before = if self.has_replied { "\n\n" } else { "" };
        self.say(Voice::Agent, &format!("{before}{text}\n\n")).await;
    }

    pub(crate) async fn tell(&mut self, output: &Output) {
        match output {
            Output::Text(_) => self.is_mid_step = true,
            // A call that has not begun may not have been stored, and then the text before it is said again.
            Output::ToolCall(call) if call.progress != Progress::Pending => {
                self.is_mid_step = false
            }
            _ => {}
        }
        match output {
            Output::Text(text) => self.say(Voice::Agent, text).await,
            Output::Thought(text) => self.say(Voice::Thought, text).await,
            Output::ToolCall(call) => self.tell_call(call).await,
            Output::Plan(steps) => _ = self.send(SessionUpdate::Plan(show_plan(steps))).await,
            Output::Context(context) => {
                let _ = self.send(SessionUpdate::UsageUpdate(show_context_use(context))).await;
            }
            Output::Controls(controls) => self.tell_controls(controls).await,
            Output::Artifact(chunk) => {
                let Some((news, is_revision)) = self.artifacts.unseen((**chunk).clone()) else {
                    return;
                };
                if is_revision {
                    self.say(Voice::Agent, "\n\n[Revised:]\n\n").await;
                }
                for part in &news.artifact.parts {
                    self.show(Voice::Agent, part).await;
                }
            }
            _ => {}
        }
    }

    pub(crate) async fn tell_controls(&self, Controls { modes, options, commands, .. }: &Controls) {
        let updates = [
            ("available_commands_update", "availableCommands", commands.as_ref()),
            ("config_option_update", "configOptions", options.as_ref()),
            (
                "current_mode_update",
                "currentModeId",
                modes.as_ref().and_then(|it| it.get("currentModeId")),
            ),
        ];
        for (kind, field, value) in updates.into_iter().filter(|(.., value)| value.is_some()) {
            if let Ok(update) =
                serde_json::from_value(json!({ "sessionUpdate": kind, field: value }))
            {
                let _ = self.send(update).await;
            }
        }
    }

    /// Says the question that a turn ended with, why it was turned down, or that it was empty.
    pub(crate) async fn tell_ending(&mut self, state: &State, remark: Option<&str>) {
        if let Some(remark) = remark {
            self.say(Voice::Agent, &format!("\n\n[{remark}]")).await;
        }
        // ACP has no stop reason for this, and a thought is no part of the answer.
        if let Some((_, line)) =
            state.shortfall().filter(|_| *state == State::Completed(StopReason::Empty))
        {
            self.say(Voice::Thought, line).await;
        }
        let (State::Asking(parts) | State::Rejected(parts)) = state else { return };
        for part in parts {
            if self.has_replied {
                self.say(Voice::Agent, "\n\n").await;
            }
            self.show(Voice::Agent, part).await;
        }
    }

    /// Asks whether a call may run. One that is too large to show is not asked about in outline,
    /// since nobody should approve what they cannot see.
    pub(crate) async fn ask(
        &mut self,
        call: &ToolCall,
        choices: &[Choice],
    ) -> Result<Pending, Unsent> {
        if !self.announced.contains(&call.id) {
            self.tell_call(call).await;
        }
        let options = choices.iter().map(show_choice).collect();
        let request =
            RequestPermissionRequest::new(self.session.clone(), show_call(call).into(), options);
        self.peer.ask("session/request_permission", request).await
    }

    async fn tell_call(&mut self, call: &ToolCall) {
        let is_new = self.announced.insert(call.id.clone());
        let update = |shown: schema::ToolCall| match is_new {
            true => SessionUpdate::ToolCall(shown),
            false => SessionUpdate::ToolCallUpdate(ToolCallUpdate::from(shown)),
        };
        if let Err(Unsent::TooLarge) = self.send(update(show_call(call))).await {
            let _ = self.send(update(outline(call))).await;
        }
    }

    async fn show(&mut self, voice: Voice, part: &Part) {
        if let Err(Unsent::TooLarge) = self.chunk(voice, to_block(part)).await {
            let words = match (&part.content, &part.uri) {
                (Content::Text(text), Some(uri)) => {
                    format!("[attachment: {uri}, {} bytes]", text.len())
                }
                _ => part.describe(),
            };
            self.say(voice, &words).await;
        }
    }

    async fn say(&mut self, voice: Voice, mut text: &str) {
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(CHUNK_BYTES));
            let _ = self.chunk(voice, piece.into()).await;
            text = rest;
        }
    }

    async fn chunk(&mut self, voice: Voice, block: ContentBlock) -> Result<(), Unsent> {
        let chunk = ContentChunk::new(block);
        self.has_replied |= matches!(voice, Voice::Agent);
        let update = match voice {
            Voice::User(turn) => SessionUpdate::UserMessageChunk(
                chunk.message_id(MessageId::new(format!("turn-{turn}"))),
            ),
            Voice::Agent => SessionUpdate::AgentMessageChunk(chunk),
            Voice::Thought => SessionUpdate::AgentThoughtChunk(chunk),
        };
        self.send(update).await
    }

    async fn send(&self, update: SessionUpdate) -> Result<(), Unsent> {
        self.peer
            .notify("session/update", SessionNotification::new(self.session.clone(), update))
            .await
    }
}

/// A call without whatever made it too large.
fn outline(call: &ToolCall) -> schema::ToolCall {
    let title: String = call.title.chars().take(OUTLINE_TITLE_CHARS).collect();
    let mut outline = ToolCall::new(&call.id, title);
    outline.progress = call.progress;
    show_call(&outline).content(vec!["[too large to show]".into()])
}
