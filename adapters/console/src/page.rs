//! The page and its files, which are built in and need no credential.

use std::sync::Arc;

use axum::{
    extract::{Path, RawQuery, State},
    http::{
        HeaderMap, StatusCode,
        header::{AUTHORIZATION, CONTENT_TYPE},
    },
    response::{Html, IntoResponse, Redirect},
};
use partywall_http::Denial;
use url::form_urlencoded::{Serializer, parse};

use crate::door::ConsoleDoor;

const INDEX: &str = include_str!("../page/index.html");

macro_rules! files {
    ($($media_type:literal: $($name:literal),+;)+) => {
        &[$($(($name, $media_type, include_str!(concat!("../page/", $name))),)+)+]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
        "image/svg+xml": "icon.svg", "icon-waiting.svg";
    "text/css; charset=utf-8": "base.css", "chat.css", "frame.css", "operations.css";
    "text/javascript; charset=utf-8":
        "alerts.js", "api.js", "approvals.js", "attachments.js", "call.js", "chart.js", "chat.js",
        "composer.js", "connections.js", "conversations.js", "dom.js", "entrance.js", "files.js",
        "link.js", "main.js", "markdown.js", "operations.js", "place.js", "question.js", "scrolling.js", "tasks.js",
        "turn.js", "words.js";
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

/// Where a service sends her back with its code. Only the page can say who she is, so it does the rest.
pub(crate) async fn connected(Path(name): Path<String>, RawQuery(query): RawQuery) -> Redirect {
    let mut fields = Serializer::new(String::new());
    fields
        .append_pair("connected", &name)
        .extend_pairs(parse(query.unwrap_or_default().as_bytes()));
    Redirect::to(&format!("../#{}", fields.finish()))
}
