//! The core's values as the page reads them. `page/api.js` has the same shapes as types.

use partywall_core::{
    agent::{Output, Profile, ToolCall},
    content::{Message, Part},
    conversation::{Exchange, Session},
    store::SessionPage,
    task::{Approval, Event, State, Task, TaskView},
};
use serde_json::{Value, json};

const REQUEST_CHARS: usize = 200;

pub(crate) fn agent(profile: &Profile, is_usable: bool, latest: &SessionPage) -> Value {
    json!({
        "usable": is_usable,
        "key": profile.key,
        "title": profile.title.as_ref().unwrap_or(&profile.name),
        "description": profile.description,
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

pub(crate) fn task(task: &Task, request: &str) -> Value {
    json!({
        "id": task.id,
        "agent": task.agent,
        "conversation": task.context_id,
        "turn": task.turn,
        "actor": task.owner.actor(),
        "request": request,
        "stage": task.status.state.stage().as_str(),
        "approval": task.approval().map(approval),
        "at": task.status.at.to_string(),
        "revision": task.revision,
    })
}

/// The start of a task's first message.
pub(crate) fn request(view: &TaskView) -> String {
    let first = view.log.iter().find_map(message).map(|message| words(&message.parts));
    first.unwrap_or_default().chars().take(REQUEST_CHARS).collect()
}

pub(crate) fn turn(exchange: &Exchange) -> Value {
    told(
        exchange.turn,
        exchange.message.as_ref(),
        exchange.output.iter(),
        status(&exchange.state, exchange.remark),
    )
}

/// A task takes a new turn with each answer to a question.
pub(crate) fn latest_turn(view: &TaskView) -> Value {
    let log = Vec::from_iter(view.standing());
    let is_answered = |pair: &[&Event]| matches!(pair, [asked, Event::Message(_)] if matches!(asked.state(), Some(State::Asking(_))));
    let events = &log[log.windows(2).rposition(is_answered).unwrap_or_default()..];
    let output = events.iter().copied().filter_map(Event::output);
    told(
        view.task.turn,
        events.iter().copied().find_map(message),
        output,
        status(view.state(), view.task.status.remark()),
    )
}

fn told<'a>(
    number: u64,
    said: Option<&Message>,
    output: impl Iterator<Item = &'a Output>,
    status: Value,
) -> Value {
    json!({
        "number": number,
        "said": said.map(|message| words(&message.parts)).unwrap_or_default(),
        "pieces": Vec::from_iter(output.filter_map(piece)),
        "status": status,
    })
}

pub(crate) fn status(state: &State, remark: Option<&str>) -> Value {
    let note = match state {
        State::Asking(parts) | State::Rejected(parts) => Some(words(parts)),
        State::Failed(failure) => Some(failure.text.clone()),
        _ => state.shortfall().map(|(_, line)| line).or(remark).map(Into::into),
    };
    json!({ "stage": state.stage().as_str(), "note": note })
}

/// Thoughts, plans and an agent's notes to itself are left out.
pub(crate) fn piece(output: &Output) -> Option<Value> {
    Some(match output {
        Output::Text(text) => json!({ "text": text }),
        Output::ToolCall(tool) => json!({ "call": call(tool) }),
        Output::Artifact(chunk) => json!({ "artifact": {
            "id": chunk.artifact.id,
            "name": chunk.artifact.name,
            "text": words(&chunk.artifact.parts),
            "append": chunk.append,
        }}),
        _ => return None,
    })
}

fn approval(approval: &Approval) -> Value {
    let expires = approval.expires_at.to_string();
    json!({ "id": approval.id, "call": call(&approval.call), "expires": expires })
}

/// Its JSON goes as text, since a browser would round a large number.
fn call(call: &ToolCall) -> Value {
    let exact = |json: &Value| format!("{json:#}");
    json!({
        "id": call.id,
        "title": call.title,
        "progress": call.progress,
        "arguments": call.arguments.as_ref().map(exact),
        "details": call.preview.clone().or_else(|| (!call.details.is_empty()).then(|| exact(&json!(call.details)))),
        "result": call.result.as_ref().map(|it| it.as_str().map_or_else(|| exact(it), Into::into)),
    })
}

fn message(event: &Event) -> Option<&Message> {
    match event {
        Event::Message(message) => Some(message),
        _ => None,
    }
}

fn words(parts: &[Part]) -> String {
    Vec::from_iter(parts.iter().map(Part::describe)).join("\n")
}

#[cfg(test)]
mod tests {
    use partywall_core::{
        ambient::Timestamp,
        conversation::SessionKey,
        identity::Principal,
        task::{Status, TaskId},
    };
    use uuid::Uuid;

    use super::*;

    #[test]
    fn a_turn_begins_with_the_answer_to_a_question_and_shows_no_thought_or_note() {
        let (now, her) = (Timestamp::from_micros(0), Principal::local());
        let session =
            Session::new(SessionKey(Uuid::nil()), "c".into(), her.clone(), "a".into(), now);
        let task = Task::new(TaskId(Uuid::nil()), her, &session, Status::new(State::Working, now));
        let said = |text| Event::Message(Message::new("m", vec![Part::text(text)]).into());
        let log = [
            said("Book it"),
            Event::Output(Output::Thought("unsure".into())),
            Event::Output(Output::Note("to self".into())),
            Event::Output(Output::Text("One moment".into())),
            Event::Status(Status::new(State::Asking(vec![Part::text("Which?")]), now)),
            said("The first"),
            Event::Output(Output::Text("Booked".into())),
        ];
        let shown = |events: &[Event]| {
            let turn = latest_turn(&TaskView::new(task.clone(), events.into()));
            json!([turn["said"], turn["pieces"]])
        };
        assert_eq!(shown(&log[..5]), json!(["Book it", [{ "text": "One moment" }]]));
        assert_eq!(shown(&log), json!(["The first", [{ "text": "Booked" }]]));
    }
}
