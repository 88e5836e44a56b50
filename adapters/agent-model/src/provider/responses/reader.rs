//! Reads the events of a streamed response.

use partywall_core::agent::{Output, Usage};
use serde_json::{Map, Value};

use crate::{
    error::Error,
    provider::{
        Draft, Reader, Reply, Stage, check_count, check_for_error, count, event, fragment, items,
        some_text,
    },
};

#[derive(Default)]
pub(super) struct Items {
    /// The whole response, which its last event holds.
    last: Option<Value>,
    done: Vec<Value>,
    has_spoken: bool,
    call_bytes: usize,
    /// Text that follows is another message's.
    is_after_message: bool,
}

impl Reader for Items {
    fn read(&mut self, data: &str) -> Result<Vec<Output>, Error> {
        if data == "[DONE]" {
            return Err(Error::Unfinished);
        }
        let mut event = event(data)?;
        let (kind, delta) =
            (fragment(&event["type"]), some_text(&event["delta"]).map(str::to_owned));
        let output = match kind.trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => delta.map(|text| self.say(text)),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => delta.map(Output::Thought),
            "function_call_arguments.delta" => {
                self.call_bytes += delta.map_or(0, |more| more.len());
                None
            }
            "output_item.done" => {
                self.is_after_message |= event["item"]["type"] == "message";
                self.done.push(event["item"].take());
                None
            }
            "completed" | "incomplete" | "failed" => self.conclude(event["response"].take()),
            // A server that cannot stream sends the whole response at once.
            _ if event["object"] == "response" => self.conclude(event),
            _ => None,
        };
        check_count(self.done.len()).map(|()| Vec::from_iter(output))
    }

    fn stage(&self) -> Stage {
        if self.last.is_some() { Stage::Closed } else { Stage::Open }
    }

    fn call_bytes(&self) -> usize {
        self.call_bytes
    }

    fn usage(&self) -> Option<Usage> {
        let usage = self.last.as_ref()?.get("usage").filter(|usage| usage.is_object())?;
        let cached = count(&usage["input_tokens_details"]["cached_tokens"]);
        Some(
            Usage::new(count(&usage["input_tokens"]), count(&usage["output_tokens"]))
                .cached(cached),
        )
    }

    fn finish(self: Box<Self>) -> Result<Reply, Error> {
        let last = self.last.as_ref().ok_or(Error::Unfinished)?;
        check_for_error(last)?;
        let refusal = self.parts().any(|part| part["type"] == "refusal").then_some("refusal");
        let reason = refusal
            .or(some_text(&last["incomplete_details"]["reason"]))
            .or(some_text(&last["status"]));
        let calls =
            self.done.iter().filter(|item| item["type"] == "function_call").map(draft).collect();
        // Reasoning that is not encrypted could go back only by an id, which names nothing.
        let has = |item: &Value, field: &str| some_text(&item[field]).is_some();
        let kept = self
            .done
            .iter()
            .filter(|item| item["type"] != "reasoning" || has(item, "encrypted_content"));
        let is_needed =
            self.done.iter().any(|item| has(item, "encrypted_content") || has(item, "phase"));
        Reply::new(reason, calls, if is_needed { kept.cloned().collect() } else { Value::Null })
    }
}

impl Items {
    fn say(&mut self, text: String) -> Output {
        let gap = if self.has_spoken && self.is_after_message { "\n\n" } else { "" };
        (self.has_spoken, self.is_after_message) = (true, false);
        Output::Text(format!("{gap}{text}"))
    }

    /// Gives the text, if none was streamed.
    fn conclude(&mut self, response: Value) -> Option<Output> {
        if self.done.is_empty() {
            self.done.extend(items(&response["output"]).cloned());
        }
        self.last = Some(response);
        let texts = self
            .parts()
            .filter_map(|part| some_text(&part["text"]).or(some_text(&part["refusal"])));
        let text = Vec::from_iter(texts).join("\n\n");
        (!self.has_spoken && !text.is_empty()).then_some(Output::Text(text))
    }

    fn parts(&self) -> impl Iterator<Item = &Value> {
        self.done
            .iter()
            .filter(|item| item["type"] == "message")
            .flat_map(|item| items(&item["content"]))
    }
}

fn draft(item: &Value) -> Draft {
    Draft {
        id: fragment(&item["call_id"]),
        name: fragment(&item["name"]),
        arguments: fragment(&item["arguments"]),
        opaque: Map::new(),
    }
}
