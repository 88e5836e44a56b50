//! The core's values as the page reads them. `page/api.js` has the same shapes as types.

mod call;
mod code;
mod markdown;
mod paths;
mod turn;

use partywall_core::{
    conversation::{CallState, Session},
    sessions::Caller,
    store::SessionPage,
    task::{Approval, Event, State, Task, TaskView, Wanted},
};
pub(crate) use paths::Paths;
use serde_json::{Value, json};
pub(crate) use turn::Turns;

const REQUEST_CHARS: usize = 200;

pub(crate) fn agent(caller: &Caller, latest: &SessionPage) -> Value {
    let profile = caller.profile();
    json!({
        "usable": caller.has_access(),
        "key": profile.key,
        "title": profile.title.as_ref().unwrap_or(&profile.name),
        "description": profile.description,
        "hasFolder": caller.folder(None).is_some(),
        "latest": conversations(latest),
    })
}

pub(crate) fn conversations(page: &SessionPage) -> Value {
    let conversations = Vec::from_iter(page.sessions.iter().map(conversation));
    json!({ "conversations": conversations, "next": page.next.map(|next| next.to_string()) })
}

pub(crate) fn conversation(session: &Session) -> Value {
    json!({
        "id": session.context_id,
        "title": session.title,
        "actor": session.owner.actor(),
        "personSpoke": session.person_spoke,
        "at": session.active_at.to_string(),
    })
}

pub(crate) fn task(caller: &Caller, task: &Task, request: &str) -> Value {
    json!({
        "id": task.id,
        "agent": task.agent,
        "conversation": task.context_id,
        "turn": task.turn,
        "actor": task.owner.actor(),
        "request": request,
        "stage": task.status.state.stage().as_str(),
        "approval": task.approval().map(|it| approval(it, &Paths::of(caller, &task.owner))),
        "at": task.status.at.to_string(),
        "revision": task.revision,
    })
}

/// The start of a task's first message.
pub(crate) fn request(view: &TaskView) -> String {
    let first = view.log.iter().find_map(|event| match event {
        Event::Message(message) => Some(message.headline().unwrap_or_default()),
        _ => None,
    });
    first.unwrap_or_default().chars().take(REQUEST_CHARS).collect()
}

pub(crate) fn status(state: &State, remark: Option<&str>) -> Value {
    let (headline, note) = match (state, state.wants()) {
        (State::Failed(failure), _) => (Some(failure.kind().words()), Some(failure.detail())),
        (_, Some(Wanted::Leave)) => (Some("Waiting for an approval"), None),
        (_, Some(Wanted::Connection(_))) => (Some("Waiting for a connection"), None),
        _ if state.is_question() => (Some("Waiting for an answer"), None),
        _ => (None, state.shortfall().map(|(_, line)| line).or(remark)),
    };
    json!({ "stage": state.stage().as_str(), "headline": headline, "note": note })
}

fn approval(approval: &Approval, paths: &Paths) -> Value {
    let wants = match &approval.wants {
        Wanted::Leave => {
            json!({ "call": call::call(&approval.call, CallState::Waiting, paths), "choices": approval.choices })
        }
        Wanted::Answer(question) => json!({ "question": question.text, "schema": question.schema }),
        Wanted::Connection(need) => {
            json!({ "connection": need.id.name, "actor": need.id.owner.actor() })
        }
    };
    json!({ "id": approval.id, "expires": approval.expires_at.to_string(), "wants": wants })
}
