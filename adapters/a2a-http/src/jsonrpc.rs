//! The JSON-RPC binding.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use partywall_a2a_wire::{Dialect, Fields, Method};
use partywall_core::{Weigh, json, offload};
use partywall_http::{Received, document};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    calls::{self, Answer},
    envelope::Envelope,
    fault::{Code, Fault},
    request::Admitted,
    stream::Framing,
};

/// The id is kept as it was written, so that an integer of any size comes back unchanged.
#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    jsonrpc: Value,
    id: Option<Box<RawValue>>,
    #[serde(default)]
    method: Value,
    params: Option<Value>,
}

pub(crate) async fn serve(request: Admitted, body: Received) -> Response {
    let mut envelope = Envelope { id: None };
    let (call, held) =
        (offload(body.len(), || read(&request, &body, &mut envelope)), request.caller.memory());
    // From here on, the core counts what it keeps of the request.
    drop(body);
    let answer = match call {
        Ok((dialect, method, params)) => calls::call(request, dialect, method, params).await,
        Err(fault) => Err(fault),
    };
    match answer {
        Ok(Answer::Document(result)) => document(envelope.result(&result), result.weight(), held),
        Ok(Answer::Stream(stream)) => stream.respond(Framing::JsonRpc(envelope), held),
        Err(Fault::Protocol(code, message)) => Json(envelope.error(code, &message)).into_response(),
        Err(Fault::Denied(denial)) => denial.into_response(),
    }
}

fn read(
    request: &Admitted,
    body: &[u8],
    envelope: &mut Envelope,
) -> Result<(Dialect, Method, Fields), Fault> {
    let parsed = parse(body);
    if let Ok(Request { id: Some(id), .. }) = &parsed {
        envelope.id = is_string_or_number(id).then(|| id.clone());
    }
    request.require_json()?;
    let parsed = parsed?;
    let (Some(name), true) =
        (parsed.method.as_str(), parsed.jsonrpc == "2.0" && envelope.id.is_some())
    else {
        return Err(
            Code::NotARequest.because("A request needs jsonrpc \"2.0\", an id and a method")
        );
    };
    let dialect = request.dialect()?.unwrap_or(Dialect::V03);
    let other = dialect.pick(Dialect::V03, Dialect::V1);
    let method = dialect.method(name).ok_or_else(|| match other.method(name) {
        Some(_) => {
            Code::Version.because(format!("This method needs A2A-Version: {}", other.version()))
        }
        None => Code::NoSuchMethod.because("Method not found"),
    })?;
    let params = parsed.params.map(|params| Fields::of("params", params)).transpose()?;
    Ok((dialect, method, params.unwrap_or_default()))
}

fn parse(body: &[u8]) -> Result<Request, Fault> {
    let not_a_request = || Code::NotARequest.because("The body must be one request object");
    screen(body)?;
    // serde would also read a list, as the fields in order.
    let parsed = match body.trim_ascii_start().first() {
        Some(b'{') => serde_json::from_slice(body).map(Some),
        _ => serde_json::from_slice::<serde::de::IgnoredAny>(body).map(|_| None),
    };
    match parsed {
        Ok(request) => request.ok_or_else(not_a_request),
        Err(error) if error.is_data() => Err(not_a_request()),
        Err(error) => Err(not_json(&error)),
    }
}

pub(crate) fn screen(body: &[u8]) -> Result<(), Fault> {
    json::screen(body).map_err(|unfit| Code::NotJson.because(format!("Invalid JSON: {unfit}")))
}

/// A syntax error's text gives a place and never quotes the input.
pub(crate) fn not_json(error: &serde_json::Error) -> Fault {
    Code::NotJson.because(format!("Invalid JSON: {error}"))
}

fn is_string_or_number(id: &RawValue) -> bool {
    id.get().starts_with(|first: char| first == '"' || first == '-' || first.is_ascii_digit())
}
