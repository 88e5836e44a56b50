//! What anyone may ask about herself.

use axum::{Json, http::StatusCode};
use partywall_core::sessions::Caller;
use partywall_http::Denial;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    render,
    request::{Admitted, Params, days},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Between {
    from: Option<String>,
    to: Option<String>,
}

pub(crate) async fn whoami(her: Admitted) -> Json<Value> {
    let who = her.scope.principal();
    Json(json!({
        "tenant": who.tenant(),
        "subject": who.subject(),
        "actor": who.actor(),
        "groups": her.scope.groups(),
        "operator": her.sessions.operator(&her.scope).is_some(),
    }))
}

pub(crate) async fn agents(her: Admitted) -> Json<Value> {
    let describe = |caller: &Caller| {
        let it = caller.profile();
        json!({ "name": it.key, "title": it.title.as_ref().unwrap_or(&it.name), "description": it.description })
    };
    render::list(her.sessions.callers(&her.scope).iter().map(describe), None)
}

pub(crate) async fn usage(
    her: Admitted,
    Params(between): Params<Between>,
) -> Result<Json<Value>, Denial> {
    let sums = her.sessions.usage(&her.scope, days(between.from, between.to)?).await?;
    let sums = sums.ok_or_else(|| {
        Denial::new(StatusCode::FORBIDDEN, "Usage is the person's, not her actor's.")
    })?;
    Ok(render::list(sums.into_iter().map(|sum| render::spend(&sum)), None))
}
