//! The REST binding. It only turns a route into a method and its parameters.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use partywall_a2a_wire::{Dialect, Fields, Method};
use partywall_core::{Weigh, offload};
use partywall_http::{Received, document};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::{
    calls::{self, Answer},
    fault::{Code, Fault},
    jsonrpc::{not_json, screen},
    request::Admitted,
    stream::Framing,
};

const PUSH: &str = "pushNotificationConfigs";

/// A method, and the parameters that its path gives.
type Route<'a> = (Method, Vec<(&'static str, &'a str)>);

pub(crate) async fn serve(request: Admitted, path: &str, body: Received) -> Response {
    let (call, held) =
        (offload(body.len(), || read(&request, path, &body)), request.caller.memory());
    drop(body);
    let answer = match call {
        Ok((method, params)) => calls::call(request, Dialect::V1, method, params).await,
        Err(fault) => Err(fault),
    };
    match answer {
        Ok(Answer::Document(result)) => document(&result, result.weight(), held),
        Ok(Answer::Stream(stream)) => stream.respond(Framing::Bare, held),
        Err(Fault::Protocol(code, message)) => {
            let (status, body) = code.rest(&message);
            (status, Json(body)).into_response()
        }
        Err(Fault::Denied(denial)) => denial.into_response(),
    }
}

fn read(request: &Admitted, path: &str, body: &[u8]) -> Result<(Method, Fields), Fault> {
    let decoded: Vec<_> =
        path.split('/').map(|s| percent_decode_str(s).decode_utf8_lossy()).collect();
    let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
    let verb = request.head.method.as_str();
    // Any route may follow a tenant, which is ignored: the credential alone gives the tenant.
    let found = route(verb, &segments).or_else(|| route(verb, segments.get(1..)?));
    let (method, in_path) = found.ok_or_else(|| Code::NoSuchMethod.because("No such route"))?;
    if request.dialect()? == Some(Dialect::V03) {
        return Err(Code::Version.because("REST needs A2A-Version: 1.0"));
    }

    let mut params = Fields::default();
    if !body.trim_ascii().is_empty() {
        request.require_json()?;
        screen(body)?;
        let json: Value = serde_json::from_slice(body).map_err(|error| not_json(&error))?;
        params = Fields::of("the body", json)?;
    }
    params.0.extend(request.query().map(|(name, value)| (name.into_owned(), value.into())));
    params.0.extend(in_path.into_iter().map(|(name, value)| (name.to_owned(), value.into())));
    Ok((method, params))
}

fn route<'a>(verb: &str, segments: &[&'a str]) -> Option<Route<'a>> {
    Some(match (verb, segments) {
        ("POST", ["message:send"]) => (Method::Send, vec![]),
        ("POST", ["message:stream"]) => (Method::Stream, vec![]),
        ("GET", ["extendedAgentCard"]) => (Method::ExtendedCard, vec![]),
        ("GET", ["tasks"]) => (Method::List, vec![]),
        (_, ["tasks", task]) => match (verb, task.rsplit_once(':')) {
            ("POST", Some((id, "cancel"))) => (Method::Cancel, vec![("id", id)]),
            ("GET" | "POST", Some((id, "subscribe"))) => (Method::Subscribe, vec![("id", id)]),
            ("GET", _) => (Method::Get, vec![("id", task)]),
            _ => return None,
        },
        ("POST", ["tasks", task, PUSH]) => (Method::SetPush, vec![("taskId", task)]),
        ("GET", ["tasks", task, PUSH]) => (Method::ListPush, vec![("taskId", task)]),
        ("GET", ["tasks", task, PUSH, id]) => (Method::GetPush, vec![("taskId", task), ("id", id)]),
        ("DELETE", ["tasks", task, PUSH, id]) => {
            (Method::DeletePush, vec![("taskId", task), ("id", id)])
        }
        _ => return None,
    })
}
