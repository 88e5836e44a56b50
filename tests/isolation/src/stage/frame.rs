//! Whatever leaves the server, on its way to be checked.

use serde_json::Value;
use tokio::sync::mpsc;

use crate::{
    model::{Reader, Topic},
    story::Label,
};

pub(super) struct Frame {
    pub(super) reader: Reader,
    pub(super) text: String,
    pub(super) json: Value,
    /// What it comes to, if its sender can tell.
    pub(super) gist: Option<(Topic, String)>,
}

#[derive(Clone)]
pub(super) struct Frames(pub(super) mpsc::Sender<Frame>);

impl Frame {
    pub(super) fn new(reader: Reader, json: Value) -> Self {
        Self { reader, text: json.to_string(), json, gist: None }
    }

    pub(super) fn parse(reader: Reader, text: &str) -> Self {
        let json = serde_json::from_str(text).unwrap_or_else(|_| text.into());
        Self { reader, text: text.into(), json, gist: None }
    }

    pub(super) fn meaning(self, step: Label, gist: impl Into<String>) -> Self {
        Self { gist: Some((Topic::Step(step), gist.into())), ..self }
    }
}

impl Frames {
    /// A frame is dropped only once its play is over.
    pub(super) fn put(&self, frame: Frame) {
        let sent = self.0.try_send(frame);
        assert!(sent.is_ok() || self.0.is_closed(), "the server sends without end");
    }
}
