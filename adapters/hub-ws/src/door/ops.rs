//! Each op's params, and the call that it stands for.

use std::collections::BTreeMap;

use partywall_core::{
    Incident,
    hub::{
        AgentId, ChannelId, Envelope, EnvelopeId, ErrorCode, HubError, Object, Opening, Passport,
        Resume, Rule, Task, TaskId, event,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::session::Session;
use crate::frames::decode;

pub(super) enum Answer {
    Now(Box<RawValue>),
    /// The answer is the channel, once it opens.
    Later(Opening),
}

/// Reads the named params from JSON into variables of the same names.
macro_rules! params {
    ($json:expr => $($name:ident: $type:ty),+) => {
        #[derive(Deserialize)]
        struct Params { $($name: $type),+ }
        let Params { $($name),+ } = decode($json)?;
    };
}

type Performed = Result<Box<RawValue>, HubError>;

impl Session {
    pub(super) async fn perform(&self, op: &str, json: &str) -> Result<Answer, HubError> {
        let result = match op {
            "create_channel" => {
                return Ok(Answer::Later(self.connection.create_channel(decode(json)?).await?));
            }
            "post_envelope" => {
                params!(json => envelope: Envelope);
                raw(self.connection.post(envelope).await?)
            }
            // Boxed, so that a post does not pay for the size of every other op.
            _ => Box::pin(self.on_identities(op, json)).await,
        };
        result.map(Answer::Now)
    }

    async fn on_identities(&self, op: &str, json: &str) -> Performed {
        let hub = &self.connection;
        match op {
            "register" => raw(self.register(json).await?),
            "unregister" => raw(hub.unregister(agent_id(json)?).await?),
            "get_resume" => raw(hub.resume(agent_id(json)?).await?),
            "get_rule" => raw(hub.rule(agent_id(json)?).await?),
            "get_skill" => raw(hub.skill(agent_id(json)?).await?),
            "list_agents" => raw(hub.agents(&decode(json)?).await?),
            "names_for" => raw(self.names_for(json).await?),
            "get_agent" => {
                params!(json => name_or_id: String);
                raw(hub.agent(&name_or_id).await?)
            }
            "find_agent_id" => {
                params!(json => name: String);
                raw(hub.find_agent_id(&name).await?)
            }
            "set_resume" => {
                params!(json => agent_id: AgentId, resume: Resume);
                raw(hub.set_resume(agent_id, resume).await?)
            }
            "set_rule" => {
                params!(json => agent_id: AgentId, rule: Rule);
                raw(hub.set_rule(agent_id, rule).await?)
            }
            "set_skill" => {
                params!(json => agent_id: AgentId, skill_md: Option<String>);
                raw(hub.set_skill(agent_id, skill_md).await?)
            }
            _ => self.on_channels(op, json).await,
        }
    }

    async fn on_channels(&self, op: &str, json: &str) -> Performed {
        let hub = &self.connection;
        match op {
            "pending_turns_for" => raw(hub.pending_turns(agent_id(json)?).await?),
            "get_channel" => {
                params!(json => channel_id: ChannelId);
                raw(hub.channel(channel_id).await?)
            }
            "list_channels" => {
                params!(json => agent_id: Option<AgentId>, limit: Option<usize>);
                raw(hub.channels(agent_id, limit).await?)
            }
            "close_channel" => {
                params!(json => channel_id: ChannelId, reason: Option<String>);
                raw(hub.close_channel(channel_id, &reason.unwrap_or_default()).await?)
            }
            "read_wal" => {
                params!(json => channel_id: ChannelId, since: Option<i128>, until: Option<i128>);
                let clamped = |position: i128| u64::try_from(position.max(0)).unwrap_or(u64::MAX);
                let positions = since.map_or(0, clamped)..until.map_or(u64::MAX, clamped);
                raw(hub.read_log(channel_id, positions).await?)
            }
            "find_envelope_by_causation" => {
                params!(json => channel_id: ChannelId, sender_id: AgentId, causation_id: String);
                raw(hub.find_by_causation(channel_id, sender_id, &causation_id).await?)
            }
            "can_send" => {
                params!(json => channel_id: ChannelId, sender_id: AgentId, event_type: Option<String>);
                let event_type = event_type.as_deref().unwrap_or(event::TEXT);
                raw(hub.can_send(channel_id, sender_id, event_type).await?)
            }
            "report_turn_failure" => {
                params!(json => channel_id: ChannelId, agent_id: AgentId, envelope_id: EnvelopeId, error: String);
                raw(hub.report_turn_failure(channel_id, agent_id, envelope_id, &error).await?)
            }
            _ => self.on_tasks(op, json).await,
        }
    }

    async fn on_tasks(&self, op: &str, json: &str) -> Performed {
        let hub = &self.connection;
        match op {
            "get_task" => raw(hub.task(&task_id(json)?).await?),
            "list_tasks" => raw(hub.tasks(&decode(json)?).await?),
            "update_task" => raw(hub.update_task(task_id(json)?, decode(json)?).await?),
            "record_observation" => raw(hub.record_observation(decode(json)?).await?),
            "read_task_checkpoint" => raw(hub.read_checkpoint(&task_id(json)?).await?),
            "observe_task" => {
                params!(json => metadata: Task);
                raw(hub.observe_task(metadata).await?)
            }
            "checkpoint_task" => {
                params!(json => task_id: TaskId, state: Object);
                raw(hub.write_checkpoint(task_id, state).await?)
            }
            "fire_task_event" => {
                params!(json => task_id: TaskId, kind: String, payload: Object);
                let owner =
                    payload.get("owner_id").and_then(Value::as_str).and_then(AgentId::parse);
                raw(hub.report_task_event(&task_id, owner.unwrap_or_default(), &kind).await?)
            }
            _ => Err(HubError::new(ErrorCode::ProtocolError, format!("Unknown op '{op:.100}'."))),
        }
    }

    async fn register(&self, json: &str) -> Result<Passport, HubError> {
        // The core's passport has no room for a claim, so it is read here and goes no further.
        params!(json => passport: Value);
        let claim = self.claim(&passport["auth"]["claim"]).await?;
        let registration = decode(json);
        if let (Err(_), Some(claim)) = (&registration, &claim) {
            // A good credential counts even so, and its bearer is told what is really wrong.
            self.connection.sign_in(claim)?;
        }
        self.connection.register(registration?, claim.as_ref()).await
    }

    async fn names_for(&self, json: &str) -> Result<BTreeMap<String, String>, HubError> {
        params!(json => agent_ids: Vec<String>);
        let ids: Vec<_> = agent_ids.iter().filter_map(|id| AgentId::parse(id)).collect();
        let names = self.connection.names(&ids).await?;
        let name = |id: &str| Some(names.get(&AgentId::parse(id)?)?.to_string());
        Ok(agent_ids.into_iter().map(|id| (id.clone(), name(&id).unwrap_or(id))).collect())
    }
}

fn agent_id(json: &str) -> Result<AgentId, HubError> {
    params!(json => agent_id: AgentId);
    Ok(agent_id)
}

fn task_id(json: &str) -> Result<TaskId, HubError> {
    params!(json => task_id: TaskId);
    Ok(task_id)
}

pub(super) fn raw(result: impl Serialize) -> Performed {
    to_raw_value(&result).map_err(|error| {
        let incident = Incident::report("cannot encode a result", &error);
        HubError::new(ErrorCode::Error, incident.to_string())
    })
}
