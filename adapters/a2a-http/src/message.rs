//! Checks a message before any task exists, and makes a submission of it.

use partywall_a2a_wire::{Dialect, Fields, Incoming, Malformed, Role, origin};
use partywall_core::{
    agent::Passing,
    content::{Content, Message, Part},
    sessions::{MessageLimits, Submission},
    task::Decision,
};

use crate::{fault::Fault, request::Admitted};

const MAX_ID_CHARS: usize = 256;

pub(crate) fn read(
    request: &Admitted,
    dialect: Dialect,
    mut params: Fields,
) -> Result<Submission, Fault> {
    let settings = &request.door.settings;
    let fields = params.nested("message")?;
    let Incoming { mut message, role, context_id, task_id } = dialect.read_message(fields)?;
    if role != Some(Role::User) {
        return Err(Malformed::new("role", "must be the user's").into());
    }
    check(&message)?;
    let decision = decision(&message.parts)?;

    let mut passing = Passing::default();
    passing.origin = origin::take(&mut message.metadata);
    message.parts.iter_mut().for_each(|part| _ = part.metadata.remove(origin::URI));
    if settings.continue_traces {
        passing.traceparent =
            request.header("traceparent").filter(|it| is_traceparent(it)).map(Into::into);
        let state = request.header("tracestate").filter(|state| state.len() <= 512);
        passing.tracestate = passing.traceparent.as_ref().and(state).map(Into::into);
    }
    let mut limits = MessageLimits::default();
    limits.max_chars = (settings.max_message_chars, "a2a.max_message_chars");
    limits.max_hops = settings.max_delegation_depth;

    Ok(Submission::new(message)
        .in_context(context_id)
        .on_task(task_id)
        .deciding(decision)
        .within(limits)
        .passing(passing)
        .deduplicated(settings.deduplicate))
}

fn check(message: &Message) -> Result<(), Malformed> {
    if !(1..=MAX_ID_CHARS).contains(&message.id.chars().count()) {
        Err(Malformed::new("messageId", "must be 1 to 256 characters"))
    } else if message.parts.is_empty() {
        Err(Malformed::new("parts", "must not be empty"))
    } else if message.parts.iter().any(|part| part.as_text() == Some("")) {
        Err(Malformed::new("text", "must not be empty"))
    } else {
        Ok(())
    }
}

/// A data part that has an `approval_id` is an answer to an approval, and must be a whole one.
fn decision(parts: &[Part]) -> Result<Option<Decision>, Malformed> {
    let mut answers = parts.iter().filter_map(|part| match &part.content {
        Content::Data(data) => data.as_object().filter(|data| data.contains_key("approval_id")),
        _ => None,
    });
    let Some(answer) = answers.next() else { return Ok(None) };
    if answers.next().is_some() {
        return Err(Malformed::new("approval_id", "must be in one part only"));
    }
    let mut answer = Fields(answer.clone());
    let approved = match answer.required("decision")?.as_str() {
        "approve" => true,
        "reject" => false,
        _ => return Err(Malformed::new("decision", "must be \"approve\" or \"reject\"")),
    };
    let mut decision = Decision::new(answer.required("approval_id")?, approved);
    decision.comment = answer.string("comment")?;
    decision.answer = answer.value("answer");
    Ok(Some(decision))
}

/// Version, trace id, parent id and flags, in lower-case hex. Version `ff` and an id of all
/// zeros are invalid.
fn is_traceparent(header: &str) -> bool {
    let fields: Vec<_> = header.split('-').collect();
    let is_hex = |field: &&str| field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    fields.iter().map(|field| field.len()).eq([2, 32, 16, 2])
        && fields.iter().all(is_hex)
        && fields[0] != "ff"
        && fields[1..3].iter().all(|id| id.bytes().any(|byte| byte != b'0'))
}
