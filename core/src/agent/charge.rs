//! Counting the tokens of one request to a model.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio::sync::oneshot;

use super::Stopped;
use crate::{
    Signal, Weigh,
    lock::lock,
    output::{Output, Usage},
};

/// Tokenizers differ; this errs towards too many tokens for prose and is about right for code.
const BYTES_PER_TOKEN: usize = 3;

/// About how many tokens a text of this length is.
pub fn tokens_in(bytes: usize) -> usize {
    bytes.div_ceil(BYTES_PER_TOKEN)
}

/// A request's place in its subject's budget. What it has used counts once, however its turn ends.
/// Dropping it settles it as cut short.
#[must_use]
pub struct Charge {
    pub(crate) reading: Reading,
    pub(crate) open: oneshot::Sender<()>,
    pub(crate) settled: Signal,
}

/// What gives a turn its charges.
#[async_trait]
pub(crate) trait Meter: Send + Sync {
    async fn reserve(&self, input_tokens: u64) -> Result<Charge, Stopped>;
}

/// What a request has used so far.
#[derive(Clone)]
pub(crate) struct Reading(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    estimated_input: u64,
    written_bytes: usize,
    reported: Usage,
    is_whole: bool,
}

impl Charge {
    /// Takes what the model says that the request has used so far.
    pub fn report(&self, usage: Usage) {
        lock(&self.reading.0).reported = usage;
    }

    /// Takes the length of more that the model has written, in case it reports nothing.
    pub fn wrote(&self, bytes: usize) {
        lock(&self.reading.0).written_bytes += bytes;
    }

    /// Says that the request was never taken, and so used nothing.
    pub fn waive(&self) {
        lock(&self.reading.0).estimated_input = 0;
    }

    /// Returns once it is counted, so that the subject's next request goes by it. A reply that is not
    /// whole may have gone on past its last report.
    pub async fn settle(self, is_whole: bool) {
        lock(&self.reading.0).is_whole = is_whole;
        drop(self.open);
        self.settled.raised().await;
    }
}

impl Reading {
    pub(crate) fn new(estimated_input: u64) -> Self {
        Self(Arc::new(Mutex::new(Seen { estimated_input, ..Seen::default() })))
    }

    /// For a turn that is charged as a whole.
    pub(crate) fn add(&self, output: &Output) {
        let mut seen = lock(&self.0);
        match output {
            Output::Usage(usage) => seen.reported = seen.reported.plus(*usage),
            Output::Text(text) | Output::Thought(text) => seen.written_bytes += text.len(),
            Output::Artifact(chunk) => {
                let texts = chunk.artifact.parts.iter().filter(|part| part.as_text().is_some());
                seen.written_bytes += texts.map(Weigh::weight).sum::<usize>();
            }
            // All of its context was read at least once.
            Output::Context(context) => {
                seen.estimated_input = seen.estimated_input.max(context.used)
            }
            _ => {}
        }
    }

    /// What was reported, with an estimate for what was not.
    pub(crate) fn usage(&self) -> Usage {
        let Seen { estimated_input, written_bytes, reported: mut usage, is_whole } = *lock(&self.0);
        if usage.input_tokens == 0 {
            usage.input_tokens = estimated_input;
        }
        if usage.output_tokens == 0 || !is_whole {
            usage.output_tokens = usage.output_tokens.max(tokens_in(written_bytes) as u64);
        }
        usage
    }
}
