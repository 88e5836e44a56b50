//! Workflows. Each client replays these rules over the log, and must reach the same result.

use std::sync::Arc;

use serde_json::Value;

use super::{
    channel::{ChannelRecord, Course, Terms},
    graph::{Condition, Fields, Graph, Target, wrong_type},
};
use crate::hub::{
    AgentId, Envelope, HubError, event,
    records::size::{MAX_RECORD, measure},
};

pub(super) fn begin(terms: &Terms) -> Result<Course, HubError> {
    let speaker = Graph::read(&terms.knobs)?.initial_speaker;
    if !terms.participants.contains(&speaker) {
        return Err(HubError::protocol("The workflow's initial_speaker is not a participant."));
    }
    let context = Fields(Some(&terms.knobs)).defaulted("context_vars", Value::as_object)?;
    let context = Arc::new(context.cloned().unwrap_or_default());
    Ok(Course { speaker: Some(speaker), context, ..Course::default() })
}

/// Applies an envelope whose turn has been counted. If it ends the workflow, returns the reason.
pub(super) fn advance(
    channel: &mut ChannelRecord,
    envelope: &Envelope,
) -> Result<Option<String>, HubError> {
    let data = Fields(Some(&envelope.event_data));
    match &*envelope.event_type {
        event::CONTEXT_SET => change_context(channel, envelope, data).map(|()| None),
        event::TEXT => take_turn(channel, envelope.sender_id, Fields(None)),
        event::PACKET => {
            data.optional("body", Value::as_str)?;
            change_context(channel, envelope, data.nested("context_updates")?)?;
            take_turn(channel, envelope.sender_id, data.nested("routing")?)
        }
        _ => Ok(None),
    }
}

fn change_context(
    channel: &mut ChannelRecord,
    envelope: &Envelope,
    change: Fields<'_>,
) -> Result<(), HubError> {
    let delete = change.optional("delete", Value::as_array)?.map_or(&[][..], Vec::as_slice);
    let set = change.nested("set")?.0.filter(|set| !set.is_empty());
    if delete.is_empty() && set.is_none() {
        return Ok(());
    }
    if !channel.participants().iter().all(|&reader| envelope.is_readable_by(reader)) {
        return Err(HubError::protocol("A context change must be readable by every participant."));
    }
    let context = Arc::make_mut(&mut channel.course.context);
    for key in delete {
        context.remove(key.as_str().ok_or_else(|| wrong_type("delete"))?);
    }
    context.extend(set.cloned().unwrap_or_default());
    measure("workflow's context", context, MAX_RECORD).map(drop)
}

fn take_turn(
    channel: &mut ChannelRecord,
    sender: AgentId,
    routing: Fields<'_>,
) -> Result<Option<String>, HubError> {
    let terms = channel.terms.clone();
    let graph = Graph::read(&terms.knobs)?;
    let next = match route(&graph, channel, sender, routing)? {
        Target::Terminate("") => return Ok(Some("workflow_terminated".into())),
        Target::Terminate(reason) => return Ok(Some(reason.into())),
        Target::Agent(agent) => Some(agent).filter(|&agent| channel.has(agent)),
        Target::RoundRobin => channel.after(sender),
        Target::StageTimer => Some(sender),
        Target::RevertToInitiator => Some(terms.creator),
    };
    let outsider = || HubError::protocol("The workflow's next speaker is not a participant.");
    channel.course.speaker = Some(next.ok_or_else(outsider)?);
    let spent = graph.max_turns.is_some_and(|most| i128::from(channel.course.turns) >= most.into());
    Ok(spent.then(|| "max_turns".into()))
}

fn route<'a>(
    graph: &Graph<'a>,
    channel: &ChannelRecord,
    sender: AgentId,
    routing: Fields<'a>,
) -> Result<Target<'a>, HubError> {
    let text = |key| routing.optional(key, Value::as_str);
    let (tool, target, reason) = (text("tool")?, text("target")?, text("reason")?);
    let holds = |condition: &Condition<'_>| match *condition {
        Condition::Always => true,
        Condition::FromSpeaker(agent) => agent == sender,
        Condition::ToolCalled(name) => tool == Some(name),
        Condition::ContextEquals(key, value) => {
            equal_in_python(channel.course.context.get(key).unwrap_or(&Value::Null), value)
        }
    };
    Ok(match (text("kind")?, target) {
        (Some("finish"), _) => {
            Target::Terminate(reason.filter(|r| !r.is_empty()).unwrap_or("finished"))
        }
        (Some("handoff"), Some(target)) if !target.is_empty() => {
            Target::Agent(AgentId::parse(target).unwrap_or_default())
        }
        _ => {
            let first = graph.transitions.iter().find(|(when, _)| holds(when));
            first.map_or(graph.default_target, |(_, then)| *then)
        }
    })
}

pub(super) fn equal_in_python(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal_in_python(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            let matched = |(key, a)| b.get::<String>(key).is_some_and(|b| equal_in_python(a, b));
            a.len() == b.len() && a.iter().all(matched)
        }
        _ => a == b || whole(a).is_some_and(|a| Some(a) == whole(b)),
    }
}

/// The exact whole number that a value stands for. Python counts `True` and `1.0` as 1.
fn whole(value: &Value) -> Option<i128> {
    match value {
        Value::Bool(truth) => Some(i128::from(*truth)),
        Value::Number(number) => number.as_i128().or_else(|| {
            let float = number.as_f64().filter(|float| float.fract() == 0.0)?;
            format!("{float:.0}").parse().ok()
        }),
        _ => None,
    }
}
