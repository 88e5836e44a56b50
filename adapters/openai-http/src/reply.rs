//! A turn as a completion, whole or in chunks. Dropping either cancels the turn.

use std::{convert::Infallible, time::Duration};

use axum::response::{Response, sse::Event};
use futures_util::{StreamExt, stream};
use partywall_core::{
    quota::{Held, Share},
    sessions::{Call, Heard},
    task::{State, StopReason},
};
use partywall_http::{document, event_stream};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{fault::Fault, notice, request::StreamOptions};

/// A stream begins only once the turn has done something, or after this. So a turn that cannot start
/// gets an HTTP status.
const FIRST_CHUNK: Duration = Duration::from_secs(5);

pub(crate) struct Reply {
    pub(crate) call: Call,
    /// To its conversation in the console.
    pub(crate) link: Option<String>,
    /// Whether the same request would join this turn, and not begin another.
    pub(crate) can_rejoin: bool,
    pub(crate) _share: Share,
}

impl Reply {
    pub(crate) async fn whole(mut self, held: Held) -> Result<Response, Fault> {
        let mut reasoning = String::new();
        while let Some(delta) = self.next_delta().await? {
            reasoning += delta["reasoning_content"].as_str().unwrap_or_default();
        }
        let content = self.call.so_far().words();
        let weight = content.len() + reasoning.len();
        let mut message = json!({ "role": "assistant", "content": content, "refusal": null });
        if !reasoning.is_empty() {
            message["reasoning_content"] = reasoning.into();
        }
        let choice = json!({ "index": 0, "message": message, "finish_reason": self.finish_reason()?, "logprobs": null });
        let mut completion = self.object("chat.completion", json!([choice]));
        completion["usage"] = self.usage();
        Ok(document(completion, weight, held))
    }

    pub(crate) async fn stream(
        mut self,
        options: StreamOptions,
        held: Held,
    ) -> Result<Response, Fault> {
        let mut opening = vec![self.chunk(json!({ "role": "assistant", "content": "" }), None)];
        if let Ok(first) = timeout(FIRST_CHUNK, self.next_delta()).await {
            opening.extend(first?.map(|delta| self.chunk(delta, None)));
        }
        let rest = stream::unfold(Some(self), move |reply| async move {
            let mut reply = reply?;
            Some(match reply.next_delta().await {
                Ok(Some(delta)) => (vec![reply.chunk(delta, None)], Some(reply)),
                Ok(None) => (reply.closing(options), None),
                Err(fault) => (vec![fault.body().to_string()], None),
            })
        });
        let data = stream::iter([opening]).chain(rest).flat_map(stream::iter);
        Ok(event_stream(data.map(|data| Ok::<_, Infallible>(Event::default().data(data))), held))
    }

    /// `None` once the turn has ended well.
    async fn next_delta(&mut self) -> Result<Option<Value>, Fault> {
        let heard =
            self.call.next().await.map_err(|error| Fault::of_following(error, self.can_rejoin))?;
        Ok(Some(match heard {
            None => return self.finish_reason().map(|_| None),
            Some(Heard::Words(words)) => json!({ "content": words }),
            Some(Heard::Thought(thought)) => json!({ "reasoning_content": thought }),
            Some(Heard::Tool(line)) => json!({ "reasoning_content": format!("\n\n{line}\n\n") }),
            Some(Heard::Waiting(approval)) => {
                json!({ "content": notice::waiting(&approval, self.link.as_deref()) })
            }
            Some(Heard::Restart) => json!({ "content": notice::restart() }),
            Some(_) => json!({}),
        }))
    }

    fn closing(&self, options: StreamOptions) -> Vec<String> {
        let mut usage = self.object("chat.completion.chunk", json!([]));
        usage["usage"] = self.usage();
        let usage = (options.include_usage == Some(true)).then(|| usage.to_string());
        [self.chunk(json!({}), self.finish_reason().ok())]
            .into_iter()
            .chain(usage)
            .chain(["[DONE]".into()])
            .collect()
    }

    fn finish_reason(&self) -> Result<&'static str, Fault> {
        match self.call.so_far().state {
            State::Completed(StopReason::MaxTokens | StopReason::MaxRequests) => Ok("length"),
            State::Completed(StopReason::Filtered) | State::Rejected(_) => Ok("content_filter"),
            State::Completed(_) | State::Asking(_) => Ok("stop"),
            _ => Err(Fault::of_ending(self.call.so_far())),
        }
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> String {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish_reason });
        self.object("chat.completion.chunk", json!([choice])).to_string()
    }

    fn object(&self, kind: &str, choices: Value) -> Value {
        let task = self.call.task();
        json!({
            "id": format!("chatcmpl-{}", task.id),
            "object": kind,
            "created": task.status.at.as_micros() / 1_000_000,
            "model": task.agent,
            "choices": choices,
        })
    }

    fn usage(&self) -> Value {
        let usage = self.call.so_far().usage();
        json!({
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens.saturating_add(usage.output_tokens),
            "prompt_tokens_details": { "cached_tokens": usage.cached_input_tokens },
        })
    }
}
