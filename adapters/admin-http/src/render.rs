//! Facts, as JSON.

use axum::Json;
use partywall_core::{
    audit::Entry,
    identity::Principal,
    sessions::Listed,
    store::{Suspension, Work},
    usage::Spend,
};
use serde_json::{Value, json};

pub(crate) fn list(items: impl IntoIterator<Item = Value>, next: Option<String>) -> Json<Value> {
    Json(json!({ "items": Vec::from_iter(items), "next": next }))
}

pub(crate) fn page<T>(listed: &Listed<T>, item: fn(&T) -> Value) -> Json<Value> {
    list(listed.items.iter().map(item), listed.next.map(|next| next.to_string()))
}

pub(crate) fn work(work: &Work) -> Value {
    json!({
        "id": work.id,
        "subject": work.owner.subject(),
        "actor": work.owner.actor(),
        "agent": work.agent,
        "state": work.stage.as_str(),
        "started_at": work.started_at.to_string(),
    })
}

pub(crate) fn suspension(it: &Suspension) -> Value {
    json!({ "subject": it.person.subject(), "by": it.by.subject(), "at": it.at.to_string() })
}

pub(crate) fn entry(entry: &Entry) -> Value {
    let mut json = json!(entry.deed);
    json["at"] = entry.at.to_string().into();
    json["subject"] = json!(entry.owner.subject());
    json["actor"] = json!(entry.owner.actor());
    json["outcome"] = entry.deed.outcome().into();
    json["by"] = json!(entry.by.as_ref().map(Principal::subject));
    json["by_actor"] = json!(entry.by.as_ref().and_then(Principal::actor));
    json
}

pub(crate) fn spend((key, spend): &(String, Spend)) -> Value {
    let Spend { turns, input_tokens, output_tokens, .. } = spend;
    json!({ "key": key, "turns": turns, "input_tokens": input_tokens, "output_tokens": output_tokens, "cost": spend.cost() })
}
