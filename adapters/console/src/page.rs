//! The page and its files, which are built in and need no credential.

use std::sync::Arc;

use axum::{
    extract::{Path, State},
    http::{
        HeaderMap, StatusCode,
        header::{AUTHORIZATION, CONTENT_TYPE},
    },
    response::{Html, IntoResponse},
};
use partywall_http::Denial;

use crate::door::ConsoleDoor;

const INDEX: &str = include_str!("../page/index.html");

macro_rules! files {
    ($($media_type:literal: $($name:literal),+;)+) => {
        &[$($(($name, $media_type, include_str!(concat!("../page/", $name))),)+)+]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "operations.css", "style.css";
    "text/javascript; charset=utf-8": "api.js", "approvals.js", "chart.js", "chat.js", "conversations.js", "dom.js", "entrance.js", "main.js", "operations.js", "place.js", "tasks.js", "turn.js", "words.js";
};

/// The page is told whether to ask for a token, since trying without one would be audited as a
/// failed sign-in.
pub(crate) async fn index(
    State(door): State<Arc<ConsoleDoor>>,
    headers: HeaderMap,
) -> Result<Html<String>, Denial> {
    door.entrance.screen(&headers)?;
    let token = match door.entrance.gate().takes_tokens() {
        true if headers.contains_key(AUTHORIZATION) => "from-proxy",
        true if door.signs_in_at_issuer => "from-issuer",
        true => "needed",
        false => "unused",
    };
    Ok(Html(INDEX.replacen("{token}", token, 1)))
}

pub(crate) async fn file(
    State(door): State<Arc<ConsoleDoor>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Denial> {
    door.entrance.screen(&headers)?;
    let found = FILES.iter().find(|(known, ..)| *known == name);
    let (_, media_type, text) =
        found.ok_or_else(|| Denial::new(StatusCode::NOT_FOUND, "No such file."))?;
    Ok(([(CONTENT_TYPE, *media_type)], *text))
}
