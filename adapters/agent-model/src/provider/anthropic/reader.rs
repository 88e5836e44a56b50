//! Reads the events of a streamed message.

use partywall_core::{
    agent::{Output, Usage},
    task::StopReason,
};
use serde_json::{Map, Value, json};

use crate::{
    error::Error,
    provider::{
        Draft, Reader, Reply, Stage, append, check_count, count, event, fragment, items, some_text,
    },
};

const INPUT_COUNTS: [&str; 3] =
    ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];

#[derive(Default)]
pub(super) struct Blocks {
    stage: Stage,
    reason: Option<String>,
    /// A block has begun, and has not ended.
    is_in_block: bool,
    /// The latest of each count, since they are totals and any event may leave some out.
    counts: Map<String, Value>,
    /// Each block under its index, with its deltas added to its fields.
    blocks: Vec<(Option<u64>, Map<String, Value>)>,
}

impl Reader for Blocks {
    fn read(&mut self, data: &str) -> Result<Vec<Output>, Error> {
        // Gateways end with OpenAI's marker.
        let event = if data == "[DONE]" { json!({"type": "message_stop"}) } else { event(data)? };
        let (index, mut outputs) = (event["index"].as_u64(), Vec::new());
        let kind = event["type"].as_str().unwrap_or_default();
        self.is_in_block =
            kind == "content_block_start" || (self.is_in_block && kind != "content_block_stop");
        match kind {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => outputs.extend(self.start(index, &event["content_block"])),
            "content_block_delta" => outputs.extend(self.extend(index, &event["delta"])),
            "message_delta" => self.conclude(&event["delta"], &event["usage"]),
            "message_stop" => self.stage = Stage::Closed,
            // A server that cannot stream sends the whole message at once.
            "message" => {
                outputs
                    .extend(items(&event["content"]).filter_map(|block| self.start(None, block)));
                self.conclude(&event, &event["usage"]);
                self.stage = Stage::Closed;
            }
            _ => {}
        }
        check_count(self.blocks.len()).map(|()| outputs)
    }

    fn stage(&self) -> Stage {
        self.stage
    }

    fn call_bytes(&self) -> usize {
        self.blocks
            .iter()
            .filter_map(|(_, block)| block.get("partial_json")?.as_str())
            .map(str::len)
            .sum()
    }

    fn usage(&self) -> Option<Usage> {
        let count = |name: &str| self.counts.get(name).map_or(0, count);
        let input = INPUT_COUNTS.map(count).into_iter().fold(0, u64::saturating_add);
        (!self.counts.is_empty()).then(|| {
            Usage::new(input, count("output_tokens")).cached(count("cache_read_input_tokens"))
        })
    }

    fn finish(self: Box<Self>) -> Result<Reply, Error> {
        let (mut calls, mut layout, mut is_signed) = (Vec::new(), Vec::new(), false);
        for block in self.blocks.into_iter().map(|(_, block)| Value::from(block)) {
            let has_signature = some_text(&block["signature"]).is_some();
            if block["type"] == "tool_use" {
                calls.push(draft(&block));
                layout.push(json!({"type": "tool_use"}));
            } else if block["type"] == "text" {
                layout.push(block);
            } else if block["type"] == "redacted_thinking" || has_signature {
                is_signed = true;
                layout.push(block);
            }
        }
        let opaque = if is_signed { layout.into() } else { Value::Null };
        let reply = Reply::new(self.reason.as_deref(), calls, opaque)?;
        if self.is_in_block && reply.stop == StopReason::Finished {
            Err(Error::Unfinished)
        } else {
            Ok(reply)
        }
    }
}

impl Blocks {
    fn start(&mut self, index: Option<u64>, block: &Value) -> Option<Output> {
        self.blocks.push((index, block.as_object()?.clone()));
        shown(block)
    }

    fn extend(&mut self, index: Option<u64>, delta: &Value) -> Option<Output> {
        let mut blocks = self.blocks.iter_mut();
        if let Some((_, block)) = blocks.rfind(|(own, _)| index.is_none() || *own == index) {
            for key in ["text", "thinking", "signature", "partial_json"] {
                delta.get(key).inspect(|more| append(block, key, &fragment(more)));
            }
        }
        shown(delta)
    }

    fn conclude(&mut self, ending: &Value, usage: &Value) {
        self.count(usage);
        if let Some(reason) = some_text(&ending["stop_reason"]) {
            (self.stage, self.reason) = (Stage::Complete, Some(reason.into()));
        }
    }

    fn count(&mut self, usage: &Value) {
        let known = INPUT_COUNTS.into_iter().chain(["output_tokens"]);
        let given = known.filter(|name| usage[name].is_u64());
        self.counts.extend(given.map(|name| (name.to_owned(), usage[name].clone())));
    }
}

fn shown(piece: &Value) -> Option<Output> {
    let thought = some_text(&piece["thinking"]).map(|thought| Output::Thought(thought.into()));
    thought.or_else(|| some_text(&piece["text"]).map(|text| Output::Text(text.into())))
}

fn draft(block: &Value) -> Draft {
    let streamed = some_text(&block["partial_json"]).map(str::to_owned);
    Draft {
        id: fragment(&block["id"]),
        name: fragment(&block["name"]),
        arguments: streamed.unwrap_or_else(|| fragment(&block["input"])),
        opaque: Map::new(),
    }
}
