//! JSON-RPC envelopes. What is inside one is parsed only once its method is known.

use partywall_core::{json, offload};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::value::RawValue;

use crate::schema::{Error, ErrorCode};

/// An id is echoed, and an answer must stay small.
const MAX_ID_BYTES: usize = 4096;

/// What is stored must read back from inside its wrappers, within serde_json's limit of 128.
const MAX_NESTING: usize = 64;

/// One JSON-RPC message.
pub enum Message {
    Call(Call),
    Response { id: Id, outcome: Result<Payload, Error> },
}

/// A request or a notification.
pub struct Call {
    /// What the answer must carry. A notification has none.
    pub id: Option<Id>,
    pub method: String,
    pub params: Payload,
}

/// A request's id, exactly as it was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Id(Box<RawValue>);

/// Parameters or a result, not yet parsed. It may hold secrets, so it has no `Debug`.
pub struct Payload(Option<Box<RawValue>>);

impl Message {
    /// Reads one message. The error is the answer that a peer is owed, under [`Id::null`].
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let not_json = || error(ErrorCode::ParseError, "The message is not JSON in UTF-8.");
        let text = str::from_utf8(bytes).map_err(|_| not_json())?;
        let message = offload(text.len(), || match serde_json::from_str(text) {
            // serde would also read a list, as the fields in order.
            Ok(envelope) if text.trim_start().starts_with('{') => {
                Ok(Self::from_envelope(&envelope))
            }
            _ => serde_json::from_str(text).map(|IgnoredAny| None).map_err(|_| not_json()),
        })?;
        message.ok_or_else(|| {
            error(ErrorCode::InvalidRequest, "The message is not one JSON-RPC 2.0 message.")
        })
    }

    fn from_envelope(envelope: &Envelope) -> Option<Self> {
        let text = |field: Option<&RawValue>| serde_json::from_str::<String>(field?.get()).ok();
        let payload = |field: Option<&RawValue>| Payload(field.map(ToOwned::to_owned));
        let id = envelope.id.map(|id| Id(id.to_owned()));
        if envelope.method.is_none() {
            let outcome = match envelope.error {
                None => Ok(payload(Some(envelope.result?))),
                error => Err(payload(error).parse().unwrap_or_else(|_| Error::internal_error())),
            };
            return Some(Self::Response { id: id.unwrap_or_else(Id::null), outcome });
        }
        let call = Call { id, method: text(envelope.method)?, params: payload(envelope.params) };
        let is_valid = text(envelope.jsonrpc)? == "2.0" && call.id.iter().all(Id::is_valid);
        is_valid.then_some(Self::Call(call))
    }
}

/// Other fields are passed over, and take no memory.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    #[serde(deserialize_with = "even_null")]
    id: Option<&'a RawValue>,
    #[serde(deserialize_with = "even_null")]
    method: Option<&'a RawValue>,
    #[serde(deserialize_with = "even_null")]
    result: Option<&'a RawValue>,
}

fn even_null<'a, D: Deserializer<'a>>(from: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

impl Id {
    /// The id under which a message that could not be read is answered.
    pub fn null() -> Self {
        Self(RawValue::NULL.to_owned())
    }

    pub(crate) fn as_number(&self) -> Option<u64> {
        self.0.get().parse().ok()
    }

    fn is_valid(&self) -> bool {
        let text = self.0.get();
        text.len() <= MAX_ID_BYTES && !text.starts_with(['{', '[', 't', 'f'])
    }
}

/// A string can be spelled in many ways, with and without escapes.
impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        let text = |id: &Self| serde_json::from_str::<String>(id.0.get()).ok();
        self.0.get() == other.0.get() || text(self).is_some_and(|it| Some(it) == text(other))
    }
}

impl Payload {
    /// Parses it. Absent or null counts as `{}`. The error names a field, never its value.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let invalid =
            |why: &str| error(ErrorCode::InvalidParams, format!("Invalid params: {why}."));
        let text = self.0.as_deref().map(RawValue::get).filter(|text| *text != "null");
        let text = text.unwrap_or("{}");
        if !text.starts_with('{') {
            return Err(invalid("expected an object"));
        }
        offload(text.len(), || {
            if nesting(text) > MAX_NESTING {
                return Err(invalid(&format!("nested more than {MAX_NESTING} deep")));
            }
            json::screen(text.as_bytes()).map_err(|unfit| invalid(&unfit.to_string()))?;
            let parsed =
                serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text));
            parsed.map_err(|fault| invalid(&describe(&fault)))
        })
    }

    /// About what it takes in memory once parsed. If it is too large for that, its length.
    pub fn weight(&self) -> usize {
        let text = self.0.as_deref().map_or("", RawValue::get);
        offload(text.len(), || json::weight(text.as_bytes())).unwrap_or(text.len())
    }
}

fn describe(fault: &serde_path_to_error::Error<serde_json::Error>) -> String {
    let path: String = fault.path().to_string().escape_debug().take(100).collect();
    let cause = fault.inner().to_string();
    match cause.strip_prefix("missing field `").and_then(|rest| rest.split_once('`')) {
        Some((field, _)) if path == "." => format!("{field} is missing"),
        Some((field, _)) => format!("{path}.{field} is missing"),
        None => format!("{path} has the wrong form"),
    }
}

/// How deep the brackets of well-formed JSON go.
fn nesting(json: &str) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0_usize, 0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

pub fn error(code: ErrorCode, message: impl Into<String>) -> Error {
    Error::new(code.into(), message)
}

/// The text of a response.
pub fn response(id: &Id, outcome: Result<impl Serialize, Error>) -> serde_json::Result<String> {
    #[derive(Serialize)]
    #[serde(rename_all = "lowercase")]
    enum Outcome<T> {
        Result(T),
        Error(Error),
    }
    #[derive(Serialize)]
    struct Response<'a, T> {
        jsonrpc: &'static str,
        id: &'a Id,
        #[serde(flatten)]
        outcome: Outcome<T>,
    }
    let outcome = outcome.map_or_else(Outcome::Error, Outcome::Result);
    serde_json::to_string(&Response { jsonrpc: "2.0", id, outcome })
}

/// The text of a request, or with no id of a notification.
pub(crate) fn call(
    id: Option<u64>,
    method: &str,
    params: impl Serialize,
) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Call<'a, T> {
        jsonrpc: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<u64>,
        method: &'a str,
        params: T,
    }
    serde_json::to_string(&Call { jsonrpc: "2.0", id, method, params })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::schema::PromptRequest;

    fn kind(bytes: &[u8]) -> Result<&'static str, ErrorCode> {
        Ok(match Message::parse(bytes).map_err(|error| error.code)? {
            Message::Call(Call { id: Some(_), .. }) => "request",
            Message::Call(_) => "notification",
            Message::Response { outcome: Ok(_), .. } => "result",
            Message::Response { .. } => "error",
        })
    }

    fn payload(json: &str) -> Payload {
        Payload(Some(RawValue::from_string(json.into()).unwrap()))
    }

    #[test]
    fn messages_are_told_apart_by_their_envelope_alone() {
        for (text, expected) in [
            (r#"{"jsonrpc":"2.0","id":"a","method":"m","params":7,"more":1}"#, Ok("request")),
            (r#"{"jsonrpc":"2.0","method":"m","params":[]}"#, Ok("notification")),
            (r#"{"jsonrpc":"2.0","id":1,"result":null}"#, Ok("result")),
            (r#"{"id":{},"error":"of no known form"}"#, Ok("error")),
            (r#"{"jsonrpc":"1.0","id":1,"method":"m"}"#, Err(ErrorCode::InvalidRequest)),
            (r#"{"jsonrpc":"2.0","id":[1],"method":"m"}"#, Err(ErrorCode::InvalidRequest)),
            (r#"{"jsonrpc":"2.0","method":1}"#, Err(ErrorCode::InvalidRequest)),
            (r#"[{"jsonrpc":"2.0","id":1,"method":"m"}]"#, Err(ErrorCode::InvalidRequest)),
            ("{}", Err(ErrorCode::InvalidRequest)),
            ("[1,", Err(ErrorCode::ParseError)),
            ("{} {}", Err(ErrorCode::ParseError)),
        ] {
            assert_eq!(kind(text.as_bytes()), expected, "{text}");
        }
        assert_eq!(kind(b"\"\xff\""), Err(ErrorCode::ParseError));
    }

    #[test]
    fn an_id_comes_back_as_it_was_written() {
        for written in ["0", "\"0\"", "-7", "123456789012345678901234567890"] {
            let id: Id = serde_json::from_str(written).unwrap();
            let expected = format!(r#"{{"jsonrpc":"2.0","id":{written},"result":true}}"#);
            assert_eq!(response(&id, Ok(true)).unwrap(), expected);
        }
    }

    #[test]
    fn bad_parameters_are_named_and_never_quoted() {
        for (params, why) in [
            ("null", "sessionId is missing"),
            (r#"["s", []]"#, "expected an object"),
            (r#"{"sessionId":"s","prompt":"secret"}"#, "prompt has the wrong form"),
            (r#"{"sessionId":"s","prompt":[{"type":"text"}]}"#, "prompt[0].text is missing"),
        ] {
            let error = payload(params).parse::<PromptRequest>().unwrap_err();
            assert_eq!(error.message, format!("Invalid params: {why}."));
        }
    }

    #[test]
    fn nesting_is_bounded_and_brackets_in_text_do_not_count() {
        let nested = |depth| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        assert!(payload(&nested(MAX_NESTING - 1)).parse::<Value>().is_ok());
        assert!(payload(&nested(MAX_NESTING)).parse::<Value>().is_err());
        assert_eq!(nesting(r#"{"a":"[[\"{{\\","b":[]}"#), 2);
    }

    #[test]
    fn an_id_is_the_same_however_it_is_spelled() {
        let id = |json: &str| Id(RawValue::from_string(json.into()).unwrap());
        assert!(id(r#""\u00e9""#) == id(r#""é""#));
        assert!(id("1") != id(r#""1""#) && id("1") != id("2"));
    }
}
