//! The agent card.

use axum::{
    http::{
        HeaderMap, StatusCode,
        header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY},
    },
    response::{IntoResponse, Response},
};
use partywall_a2a_wire::{Dialect, origin};
use partywall_core::agent::{Profile, Skill};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::door::A2aDoor;

pub(crate) async fn respond(door: &A2aDoor, profile: &Profile, headers: &HeaderMap) -> Response {
    let url = format!("{}/a2a/{}", door.public_url.as_str().trim_end_matches('/'), profile.key);
    let mut card = card(door, profile, &url, door.sessions.skills(&profile.key).await);
    let version = headers.get("a2a-version").and_then(|v| Dialect::of_version(v.to_str().ok()?));
    if version.map_or(door.settings.card_for_0_3, |version| version == Dialect::V03) {
        add_old_fields(&mut card, &url, discovery_url(door));
    }
    let body = card.to_string();
    let etag = format!("\"{}\"", hex::encode(&Sha256::digest(&body)[..16]));
    let mut known = headers.get_all(IF_NONE_MATCH).iter().filter_map(|tags| tags.to_str().ok());
    let is_known = known.any(|tags| tags.contains(&etag));
    let caching = [(ETAG, &*etag), (CACHE_CONTROL, "private, max-age=300"), (VARY, "A2A-Version")];
    if is_known {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    (caching, [(CONTENT_TYPE, "application/json")], body).into_response()
}

fn card(door: &A2aDoor, profile: &Profile, url: &str, mut skills: Vec<Skill>) -> Value {
    let name = profile.title.as_ref().unwrap_or(&profile.name);
    let description = profile.description.clone().unwrap_or_else(|| format!("The agent {name}."));
    if skills.is_empty() {
        let mut chat = Skill::default();
        (chat.id, chat.name, chat.description) = ("chat".into(), name.clone(), description.clone());
        chat.tags = vec!["chat".into()];
        skills.push(chat);
    }
    let skills = skills.iter().map(|Skill { id, name, description, tags, examples, .. }| {
        json!({ "id": id, "name": name, "description": description, "tags": tags, "examples": examples })
    });
    let interfaces = [("JSONRPC", "1.0"), ("HTTP+JSON", "1.0"), ("JSONRPC", "0.3")].map(|(binding, version)| {
        json!({ "url": url, "protocolBinding": binding, "protocolVersion": version })
    });
    let always = ["text/plain", "application/json"];
    let files = profile.accepts.media_types().filter(|pattern| !always.contains(pattern));
    let mut card = json!({
        "name": name,
        "description": description,
        "version": profile.version,
        "supportedInterfaces": interfaces,
        "capabilities": {
            "streaming": true,
            "pushNotifications": door.pusher().is_ok(),
            "extensions": [{
                "uri": origin::URI,
                "description": "An agent that acts for a person may pass on what she said.",
                "required": false,
            }],
        },
        "defaultInputModes": Vec::from_iter(always.into_iter().chain(files)),
        "defaultOutputModes": ["text/plain"],
        "skills": Vec::from_iter(skills),
    });
    if door.entrance.gate().takes_tokens() {
        card["securitySchemes"] =
            json!({ "bearer": { "httpAuthSecurityScheme": { "scheme": "Bearer" } } });
        card["securityRequirements"] = json!([{ "schemes": { "bearer": { "list": [] } } }]);
    }
    if let Some(url) = discovery_url(door) {
        card["securitySchemes"]["openid"] =
            json!({ "openIdConnectSecurityScheme": { "openIdConnectUrl": url } });
        card["securityRequirements"] =
            json!(["bearer", "openid"].map(|it| json!({ "schemes": { it: { "list": [] } } })));
    }
    card
}

fn discovery_url(door: &A2aDoor) -> Option<String> {
    Some(format!(
        "{}/.well-known/openid-configuration",
        door.settings.issuer.as_ref()?.trim_end_matches('/')
    ))
}

/// A client that does not say that it speaks 1.0 may speak 0.3, whose card needs these.
fn add_old_fields(card: &mut Value, url: &str, discovery_url: Option<String>) {
    card["url"] = url.into();
    card["preferredTransport"] = "JSONRPC".into();
    card["protocolVersion"] = "0.3.0".into();
    if let Some(bearer) = card.pointer_mut("/securitySchemes/bearer") {
        bearer["type"] = "http".into();
        bearer["scheme"] = "Bearer".into();
        card["security"] = json!([{ "bearer": [] }]);
    }
    if let Some(openid) = card.pointer_mut("/securitySchemes/openid") {
        openid["type"] = "openIdConnect".into();
        openid["openIdConnectUrl"] = discovery_url.into();
        card["security"] = json!([{ "bearer": [] }, { "openid": [] }]);
    }
}
