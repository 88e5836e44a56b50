//! A workflow's graph, read from its knobs.
//!
//! Every client reads the same JSON for itself, so this accepts only what they all can. That is
//! why it is not derived: serde would also take a list where an object belongs.

use serde_json::Value;

use crate::hub::{AgentId, HubError, Object};

pub(super) struct Graph<'a> {
    pub(super) initial_speaker: AgentId,
    /// In the order that they are tried.
    pub(super) transitions: Vec<(Condition<'a>, Target<'a>)>,
    pub(super) default_target: Target<'a>,
    pub(super) max_turns: Option<i64>,
}

pub(super) enum Condition<'a> {
    Always,
    FromSpeaker(AgentId),
    ToolCalled(&'a str),
    ContextEquals(&'a str, &'a Value),
}

#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    Agent(AgentId),
    RoundRobin,
    StageTimer,
    RevertToInitiator,
    Terminate(&'a str),
}

const TERMINATE: Target<'static> = Target::Terminate("after_work");

impl<'a> Graph<'a> {
    pub(super) fn read(knobs: &'a Object) -> Result<Self, HubError> {
        let graph = Fields(Some(knobs)).required("graph", Fields::of)?;
        let listed = graph.optional("transitions", Value::as_array)?.into_iter().flatten();
        let mut transitions = listed.map(transition).collect::<Result<Vec<_>, _>>()?;
        transitions.sort_by_key(|(priority, _)| *priority);
        Ok(Self {
            initial_speaker: graph.required("initial_speaker", agent)?,
            transitions: transitions.into_iter().map(|(_, transition)| transition).collect(),
            default_target: graph
                .optional("default_target", Fields::of)?
                .map_or(Ok(TERMINATE), target)?,
            max_turns: graph.optional("max_turns", Value::as_i64)?,
        })
    }
}

fn transition(value: &Value) -> Result<(i64, (Condition<'_>, Target<'_>)), HubError> {
    let fields = Fields::of(value).ok_or_else(|| wrong_type("transitions"))?;
    let when = condition(fields.required("when", Fields::of)?)?;
    let then = target(fields.required("then", Fields::of)?)?;
    Ok((fields.defaulted("priority", Value::as_i64)?.unwrap_or(0), (when, then)))
}

fn condition(call: Fields<'_>) -> Result<Condition<'_>, HubError> {
    let (name, args) = (call.required("name", Value::as_str)?, call.nested("args")?);
    let (condition, arity) = match name {
        "always" => (Condition::Always, 0),
        "from_speaker" => (Condition::FromSpeaker(args.required("agent_id", agent)?), 1),
        "tool_called" => (Condition::ToolCalled(args.required("tool_name", Value::as_str)?), 1),
        "context_equals" => {
            let (key, value) =
                (args.required("key", Value::as_str)?, args.required("value", Some)?);
            (Condition::ContextEquals(key, value), 2)
        }
        _ => return Err(needs_python("condition", name)),
    };
    args.at_most(arity, name).map(|()| condition)
}

fn target(call: Fields<'_>) -> Result<Target<'_>, HubError> {
    let (name, args) = (call.required("name", Value::as_str)?, call.nested("args")?);
    let (target, arity) = match name {
        "agent" => (Target::Agent(args.required("agent_id", agent)?), 1),
        "round_robin" => (Target::RoundRobin, 0),
        "stay" => (Target::StageTimer, 0),
        "revert_to_initiator" => (Target::RevertToInitiator, 0),
        "terminate" => match args.defaulted("reason", Value::as_str)? {
            Some(reason) => (Target::Terminate(reason), 1),
            None => (TERMINATE, 0),
        },
        _ => return Err(needs_python("target", name)),
    };
    args.at_most(arity, name).map(|()| target)
}

fn agent(value: &Value) -> Option<AgentId> {
    value.as_str().map(|text| AgentId::parse(text).unwrap_or_default())
}

fn needs_python(what: &str, name: &str) -> HubError {
    HubError::protocol(format!(
        "The workflow {what} '{name:.100}' is not built in, and this hub cannot run Python."
    ))
}

pub(super) fn wrong_type(key: &str) -> HubError {
    HubError::protocol(format!("The workflow's {key} has the wrong type."))
}

/// The fields of an object. One that is absent has none.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub(super) Option<&'a Object>);

impl<'a> Fields<'a> {
    fn of(value: &'a Value) -> Option<Self> {
        value.as_object().map(|object| Self(Some(object)))
    }

    /// A field that may be absent, though not null.
    pub(super) fn defaulted<T>(
        self,
        key: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, HubError> {
        let value = self.0.and_then(|object| object.get(key));
        value.map(|value| read(value).ok_or_else(|| wrong_type(key))).transpose()
    }

    /// A field that may be absent or null.
    pub(super) fn optional<T>(
        self,
        key: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, HubError> {
        let or_null =
            |value: &'a Value| if value.is_null() { Some(None) } else { read(value).map(Some) };
        Ok(self.defaulted(key, or_null)?.flatten())
    }

    pub(super) fn nested(self, key: &str) -> Result<Self, HubError> {
        self.optional(key, Value::as_object).map(Self)
    }

    fn required<T>(
        self,
        key: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<T, HubError> {
        let missing = || HubError::protocol(format!("The workflow's {key} is missing."));
        self.defaulted(key, read)?.ok_or_else(missing)
    }

    fn at_most(self, arity: usize, name: &str) -> Result<(), HubError> {
        if self.0.map_or(0, Object::len) > arity {
            let message = format!("The workflow's {name} has an unknown argument.");
            return Err(HubError::protocol(message));
        }
        Ok(())
    }
}
