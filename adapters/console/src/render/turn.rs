//! A turn, as numbered pieces that the page can be sent again one at a time.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use partywall_core::{
    agent::Output,
    content::{Content, Part},
    conversation::Exchange,
};
use serde_json::{Value, json};

use super::{Paths, call::call, markdown, status};

/// Writes the turns of one conversation.
pub(crate) struct Turns {
    paths: Paths,
    /// The blocks that the page has of each text of the latest turn.
    sent: HashMap<usize, Vec<u64>>,
    code_room: usize,
}

impl Turns {
    pub(crate) fn new(paths: Paths) -> Self {
        Self { paths, sent: HashMap::new(), code_room: markdown::CODE_BYTES }
    }

    pub(crate) fn whole(&mut self, turn: &Exchange) -> Value {
        self.sent.clear();
        let said = turn.message.iter().flat_map(|message| &message.parts);
        let (files, words): (Vec<_>, Vec<_>) =
            said.partition(|part| matches!(part.content, Content::Bytes(_)));
        let mut whole = self.pieces(turn, 0..turn.output.len());
        whole["said"] = Vec::from_iter(words.into_iter().map(Part::describe)).join("\n").into();
        whole["files"] = Vec::from_iter(files.into_iter().map(|part| file(part, None))).into();
        whole
    }

    /// The pieces of the latest turn that have changed, with its status.
    pub(crate) fn changes(
        &mut self,
        turn: &Exchange,
        changed: impl IntoIterator<Item = usize>,
    ) -> Value {
        self.code_room = markdown::CODE_BYTES;
        self.pieces(turn, changed)
    }

    fn pieces(&mut self, turn: &Exchange, indexes: impl IntoIterator<Item = usize>) -> Value {
        let last_words = turn.state.last_words().map(Output::Text);
        let output = indexes.into_iter().filter_map(|at| Some((at, turn.output.get(at)?)));
        let output = output.chain(last_words.iter().map(|words| (turn.output.len(), words)));
        let pieces = Vec::from_iter(output.filter_map(|(at, output)| self.piece(turn, at, output)));
        json!({ "number": turn.turn, "pieces": pieces, "status": status(&turn.state, turn.remark) })
    }

    fn piece(&mut self, turn: &Exchange, at: usize, output: &Output) -> Option<Value> {
        let mut piece = match output {
            Output::Text(text) => self.text(at, text),
            Output::Thought(thought) => json!({ "thought": thought }),
            Output::ToolCall(tool) => {
                json!({ "call": call(tool, turn.state_of(tool), &self.paths) })
            }
            Output::Plan(steps) => json!({ "plan": steps }),
            Output::Artifact(chunk) => {
                let (name, parts) = (chunk.artifact.name.as_deref(), &chunk.artifact.parts);
                let is_prose = |it: &&Part| {
                    matches!(it.media_type.as_deref(), None | Some("text/markdown" | "text/plain"))
                };
                let prose =
                    String::from_iter(parts.iter().filter(is_prose).filter_map(Part::as_text));
                let mut piece = self.text(at, &prose);
                piece["files"] = Vec::from_iter(parts.iter().map(|part| file(part, name))).into();
                piece
            }
            _ => return None,
        };
        piece["at"] = at.into();
        Some(piece)
    }

    fn text(&mut self, at: usize, text: &str) -> Value {
        let (from, blocks) = markdown::blocks(
            text,
            self.sent.entry(at).or_default(),
            &self.paths,
            &mut self.code_room,
        );
        json!({ "from": from, "blocks": blocks })
    }
}

/// A part as something to download.
fn file(part: &Part, artifact: Option<&str>) -> Value {
    let by_uri = part.uri.as_deref().and_then(|uri| uri.rsplit('/').next());
    let name = part.name.as_deref().or(by_uri).or(artifact);
    match &part.content {
        Content::Bytes(bytes) => {
            json!({ "name": name.unwrap_or("file"), "type": part.media_type, "base64": BASE64_STANDARD.encode(bytes) })
        }
        Content::Url(url) => json!({ "name": name.unwrap_or(url), "url": url }),
        Content::Data(data) => {
            json!({ "name": name.unwrap_or("data.json"), "text": format!("{data:#}") })
        }
        _ => json!({ "name": name.unwrap_or("text.txt"), "text": part.as_text() }),
    }
}
