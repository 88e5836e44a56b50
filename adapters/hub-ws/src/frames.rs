//! The frames of the protocol, for both of its ends. Each is one JSON object, tagged by `kind`.

use std::sync::Arc;

use partywall_core::{
    hub::{AgentId, ChannelId, EndpointId, Envelope, EnvelopeId, ErrorCode, HubError, Time},
    json, offload,
};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

/// tungstenite's default would cost each idle connection 128 KiB.
pub(crate) const BUFFER_BYTES: usize = 4096;

/// A frame to be sent. AG2's client rejects one with a field that it does not know.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Frame<'a> {
    Request {
        request_id: String,
        op: &'a str,
        params: &'a RawValue,
    },
    Response {
        request_id: &'a RawValue,
        ok: bool,
        result: Option<&'a RawValue>,
        /// An [`ErrorCode`], or `""` for none.
        error_code: Value,
        error_message: &'a str,
    },
    Hello(Hello),
    Welcome {
        endpoint_id: EndpointId,
        hub_time: Time,
    },
    Error {
        code: ErrorCode,
        message: String,
        envelope_id: (),
    },
    Notify(Notify<Arc<Envelope>>),
    Receipt(Receipt),
    Ping,
    Pong,
}

impl Frame<'_> {
    pub(crate) fn encode(&self) -> String {
        // Only a map whose keys are not strings fails to serialize, and no frame has one.
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// Enough of a received frame to tell what it is, and to answer it whatever else is wrong.
#[derive(Deserialize)]
pub(crate) struct Head<'a> {
    pub(crate) kind: Kind,
    #[serde(borrow)]
    pub(crate) request_id: Option<&'a RawValue>,
    #[serde(default)]
    pub(crate) op: Value,
    #[serde(borrow)]
    pub(crate) params: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Request,
    Response,
    Hello,
    Welcome,
    Error,
    Notify,
    Receipt,
    Ping,
    Pong,
}

impl<'a> Head<'a> {
    /// `None` for anything that is not a known frame.
    pub(crate) fn of(text: &'a str) -> Option<Self> {
        json::screen(text.as_bytes()).ok()?;
        serde_json::from_str(text).ok().filter(|_| is_object(text))
    }

    /// The kind and request id of a frame that breaks further on, as one does in which Python has
    /// written `NaN`. Its sender is still waiting for an answer.
    pub(crate) fn salvage(text: &'a str) -> (Option<Kind>, Option<&'a RawValue>) {
        let mut found = Salvaged::default();
        _ = serde_json::Deserializer::from_str(text).deserialize_map(&mut found);
        (found.kind, found.request_id)
    }
}

#[derive(Default)]
struct Salvaged<'a> {
    kind: Option<Kind>,
    request_id: Option<&'a RawValue>,
}

impl<'a> Visitor<'a> for &mut Salvaged<'a> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a frame")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "kind" => self.kind = Some(fields.next_value()?),
                "request_id" => self.request_id = Some(fields.next_value()?),
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) auth_scheme: Value,
    #[serde(default)]
    pub(crate) auth_claim: Value,
    pub(crate) since_envelope_id: Option<EnvelopeId>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Notify<E> {
    pub(crate) envelope: E,
    pub(crate) recipient_id: AgentId,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub(crate) envelope_id: EnvelopeId,
    pub(crate) status: Status,
    pub(crate) recipient_id: AgentId,
    pub(crate) channel_id: ChannelId,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Ack,
    Nack,
}

/// Reads a JSON object. An error names the field and what it should be, and never its value,
/// which may be content or a credential.
pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> Result<T, HubError> {
    let invalid = |why: String| HubError::new(ErrorCode::ProtocolError, why);
    if !is_object(json) {
        return Err(invalid("Expected an object.".into()));
    }
    // Tracking the path costs time, so it is done only to explain a failure.
    offload(json.len(), || serde_json::from_str(json)).or_else(|_| {
        let explained =
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json));
        explained.map_err(|error| {
            let (path, cause) = (error.path().to_string(), error.inner().to_string());
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            let cause = cause.rfind(", expected ").map_or(cause, |at| &cause[at + 2..]);
            let place = if path == "." { "request" } else { &path };
            invalid(format!("Invalid {place:.200}: {cause:.300}."))
        })
    })
}

fn is_object(json: &str) -> bool {
    json.trim_start().starts_with('{')
}

#[cfg(test)]
mod tests {
    use partywall_core::hub::Registration;

    use super::*;

    #[test]
    fn an_error_names_the_field_and_never_its_value() {
        for (json, expected) in [
            (
                r#"{"passport": {"name": "a", "version": "x, expected secret"}}"#,
                "Invalid passport.version: expected u64.",
            ),
            (r#"{"passport": {"name": "a"}}"#, "Invalid request: missing field `resume`."),
            (r#"["secret"]"#, "Expected an object."),
        ] {
            assert_eq!(decode::<Registration>(json).unwrap_err().to_string(), expected);
        }
    }
}
