//! A person's connections. No answer holds a secret.

use axum::{
    Json,
    body::Body,
    extract::Path,
    http::{HeaderMap, StatusCode},
};
use partywall_core::{
    agent::Proof,
    identity::Name,
    sessions::{Connected, Connector},
};
use partywall_http::{Denial, read_body};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    render,
    request::{Admitted, Params, Whose, invalid},
};

const MAX_BODY_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Given {
    actor: Option<Name>,
    secret: Option<String>,
    code: Option<String>,
    state: Option<String>,
    iss: Option<String>,
}

pub(crate) async fn list(her: Admitted) -> Result<Json<Value>, Denial> {
    let describe = |Connected { id, connection, is_connected, .. }| {
        json!({
            "name": id.name,
            "kind": connection.as_ref().map(|it| it.method.kind()),
            "actor": id.owner.actor(),
            "connected": is_connected,
        })
    };
    Ok(render::list(connector(&her)?.list().await?.into_iter().map(describe), None))
}

pub(crate) async fn connect(
    her: Admitted,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, Denial> {
    let connector = connector(&her)?;
    let body = read_body(body, &headers, MAX_BODY_BYTES, her.sessions.memory(&her.scope)).await?;
    // A parser's complaint may quote the secret.
    let malformed =
        |_| invalid("Expected a JSON object with `secret`, and perhaps an actor's name in `actor`");
    let Given { actor, secret, code, state, iss } =
        serde_json::from_slice(&body).map_err(malformed)?;
    let proof = match (secret, code.zip(state)) {
        (Some(secret), _) => Proof::Secret(secret),
        (None, Some((code, state))) => Proof::Code { code, state, issuer: iss },
        (None, None) => Proof::None,
    };
    connector.connect(&name, actor, proof).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) async fn authorize(
    her: Admitted,
    Path(name): Path<String>,
    Params(Whose { actor }): Params<Whose>,
) -> Result<Json<Value>, Denial> {
    Ok(Json(json!({ "url": connector(&her)?.authorize(&name, actor).await? })))
}

pub(crate) async fn disconnect(
    her: Admitted,
    Path(name): Path<String>,
    Params(Whose { actor }): Params<Whose>,
) -> Result<StatusCode, Denial> {
    connector(&her)?.disconnect(&name, actor).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn connector(her: &Admitted) -> Result<Connector, Denial> {
    let forbidden =
        |why: partywall_core::sessions::Error| Denial::new(StatusCode::FORBIDDEN, why.to_string());
    her.sessions.connector(&her.scope).map_err(forbidden)
}
