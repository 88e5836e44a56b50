//! What each JSON-RPC reply to one request is wrapped in.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::fault::Code;

pub(crate) struct Envelope {
    pub(crate) id: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct Reply<'a, T> {
    jsonrpc: &'static str,
    id: Option<&'a RawValue>,
    #[serde(flatten)]
    outcome: Outcome<T>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome<T> {
    Result(T),
    Error(T),
}

impl Envelope {
    pub(crate) fn result<'a>(&'a self, result: impl Serialize + 'a) -> impl Serialize + 'a {
        Reply { jsonrpc: "2.0", id: self.id.as_deref(), outcome: Outcome::Result(result) }
    }

    pub(crate) fn error(&self, code: Code, message: &str) -> impl Serialize + use<'_> {
        Reply {
            jsonrpc: "2.0",
            id: self.id.as_deref(),
            outcome: Outcome::Error(code.jsonrpc(message)),
        }
    }
}
