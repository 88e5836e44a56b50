//! One reply of a model's, and how it is kept in a turn's output.
//!
//! A step is emitted as its text, then a note, then its calls. The note holds what no door shows
//! and the provider wants back. The images in a call's result are a note of their own. Both are
//! stored formats.

use std::{collections::HashMap, mem};

use partywall_core::{
    agent::{Output, Progress, ToolCall},
    content::Part,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{NO_REPLY, parts, tokens_in};

const NEVER_RAN: &str = "This call was not run: its turn ended first.";
const OUTCOME_LOST: &str = "This call was interrupted, and its outcome is unknown. It may have \
    taken effect, so do not repeat it unless you are asked to.";
const WITHHELD: &str = "This call has been dealt with, but its result is left out.";

/// One reply of a model's, with what became of its calls.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Step {
    #[serde(skip)]
    pub(crate) text: String,
    /// Signatures and the like, in the provider's own form.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub(crate) opaque: Value,
    pub(crate) calls: Vec<Call>,
}

/// A call that a model made.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Call {
    /// The call as doors show it. Its title is the name that the model used.
    #[serde(rename = "id", with = "by_id")]
    pub(crate) shown: ToolCall,
    /// The provider's id for it.
    pub(crate) wire_id: String,
    /// The tool that the name meant when the call was made, to which an approval is bound.
    pub(crate) target: Option<Target>,
    /// The provider's other fields, which it wants back.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub(crate) opaque: Map<String, Value>,
    /// The images in its result.
    #[serde(skip)]
    pub(crate) images: Vec<Part>,
}

/// A tool, by its server's name and its own.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Target {
    pub(crate) server: String,
    pub(crate) tool: String,
}

impl Step {
    /// The steps in a turn's output. What another provider left there is not for this one.
    pub(super) fn read(output: Vec<Output>, provider: &str) -> Vec<Self> {
        let (mut steps, mut text, mut shown) = (Vec::new(), String::new(), HashMap::new());
        let mut images = HashMap::new();
        for output in output {
            match output {
                Output::Text(more) => text.push_str(&more),
                Output::ToolCall(call) => _ = shown.insert(call.id.clone(), *call),
                Output::Note(note) if note["images"].is_array() => {
                    images.extend(
                        note["of"]
                            .as_str()
                            .map(str::to_owned)
                            .zip(Vec::deserialize(&note["images"]).ok()),
                    );
                }
                Output::Note(note) => {
                    let step = Self::from_note(&note, provider);
                    steps.extend(step.map(|step| Self { text: mem::take(&mut text), ..step }));
                }
                _ => {}
            }
        }
        steps.extend((!text.is_empty()).then(|| Self { text, ..Self::default() }));
        for step in &mut steps {
            // A crash may have fallen between the note and its calls.
            step.calls.retain_mut(|call| {
                call.images = images.remove(&call.shown.id).unwrap_or_default();
                shown.remove(&call.shown.id).map(|latest| call.shown = latest).is_some()
            });
        }
        steps
    }

    fn from_note(note: &Value, provider: &str) -> Option<Self> {
        let mut step = Self::deserialize(note.get("step")?).ok()?;
        if note["provider"] != provider {
            step.unsign();
            step.calls.iter_mut().for_each(|call| call.wire_id.clear());
        }
        Some(step)
    }

    /// Drops all that is opaque, and returns whether there was any.
    pub(super) fn unsign(&mut self) -> bool {
        let of_calls =
            self.calls.iter_mut().map(|call| mem::take(&mut call.opaque).len()).sum::<usize>();
        !self.opaque.take().is_null() || of_calls > 0
    }

    /// Leaves only that its calls were made, so that they are not repeated.
    pub(super) fn withhold(&mut self) {
        self.unsign();
        self.drop_images();
        self.text.clear();
        for result in self.calls.iter_mut().filter_map(|call| call.shown.result.as_mut()) {
            *result = WITHHELD.into();
        }
    }

    /// Drops its calls' images, which their results still name, and returns whether there were any.
    pub(super) fn drop_images(&mut self) -> bool {
        self.calls.iter_mut().map(|call| mem::take(&mut call.images).len()).sum::<usize>() > 0
    }

    /// What must be emitted after its text, for it to be read back.
    pub(crate) fn record(&self, provider: &str) -> Vec<Output> {
        let is_only_text = self.calls.is_empty() && self.opaque.is_null();
        let note =
            (!is_only_text).then(|| Output::Note(json!({"provider": provider, "step": self})));
        note.into_iter().chain(self.calls.iter().flat_map(Call::record)).collect()
    }

    /// Its text, or a stand-in if it would otherwise be an empty message.
    pub(crate) fn said(&self) -> Option<&str> {
        let text = Some(self.text.trim_start_matches('\n')).filter(|text| !text.trim().is_empty());
        text.or(self.calls.is_empty().then_some(NO_REPLY))
    }

    pub(super) fn tokens(&self) -> usize {
        let of_call = |call: &Call| {
            tokens_in(&call.arguments().to_string())
                + tokens_in(call.result())
                + call.images.iter().map(parts::tokens).sum::<usize>()
        };
        let opaque = if self.opaque.is_null() { 0 } else { tokens_in(&self.opaque.to_string()) };
        tokens_in(&self.text) + opaque + self.calls.iter().map(of_call).sum::<usize>()
    }
}

impl Call {
    /// Its arguments, or none if they did not parse.
    pub(crate) fn arguments(&self) -> Value {
        self.shown.arguments.clone().filter(Value::is_object).unwrap_or_else(|| json!({}))
    }

    /// Every call has a result, however its turn ended.
    pub(crate) fn result(&self) -> &str {
        let unfinished = if self.is_pending() { NEVER_RAN } else { OUTCOME_LOST };
        self.shown.result.as_ref().and_then(Value::as_str).unwrap_or(unfinished)
    }

    /// What must be emitted for it to be read back as it now stands.
    pub(crate) fn record(&self) -> impl Iterator<Item = Output> + use<> {
        let images = (!self.images.is_empty())
            .then(|| Output::Note(json!({"of": self.shown.id, "images": self.images})));
        images.into_iter().chain([self.shown.clone().into()])
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.shown.progress == Progress::Pending
    }

    pub(crate) fn finish(&mut self, outcome: Result<String, String>) {
        self.shown.progress = if outcome.is_ok() { Progress::Done } else { Progress::Failed };
        self.shown.result = Some(outcome.unwrap_or_else(|failure| failure).into());
    }
}

/// A note names its calls by id, since they are output of their own.
mod by_id {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::ToolCall;

    pub(super) fn serialize<S: Serializer>(call: &ToolCall, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&call.id)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<ToolCall, D::Error> {
        String::deserialize(from).map(|id| ToolCall::new(id, ""))
    }
}
