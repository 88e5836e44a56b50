//! Each op's name and parameters.

use serde_json::{Value, json};

use super::{Play, marks::Kind};
use crate::story::{AGENTS, AgentFilter, Entry, HubTaskFilter, Label, Op, Restriction, Who};

/// No channel type counts this event as a turn, so any participant may post it at any time.
const NOTE: &str = "test.note";

impl Play<'_> {
    pub(super) fn spell(&mut self, who: Who, op: &Op) -> (&'static str, Value) {
        let marker = self.marks.marker(self.now);
        let resume = json!({ "summary": marker, "claimed_capabilities": [marker] });
        let (name, mut params) = match *op {
            Op::Register { name, claim, human } => {
                let auth = json!({ "scheme": "api_key", "claim": self.claim(who, claim) });
                let kind = human.then_some("human");
                let passport = json!({ "name": name, "owner": marker, "auth": auth, "kind": kind });
                ("register", json!({ "passport": passport, "resume": resume, "skill_md": marker }))
            }
            Op::Find(name) => ("find_agent_id", json!({ "name": name })),
            Op::ListAgents(filter) => ("list_agents", self.agent_filter(filter)),
            Op::LookUp(entry, label) => match (entry, self.identity(label)) {
                (Entry::Passport, id) => ("get_agent", json!({ "name_or_id": id })),
                (Entry::Name, id) => ("names_for", json!({ "agent_ids": [id] })),
                (Entry::Resume, id) => ("get_resume", json!({ "agent_id": id })),
                (Entry::Rule, id) => ("get_rule", json!({ "agent_id": id })),
                (Entry::Skill, id) => ("get_skill", json!({ "agent_id": id })),
            },
            Op::Unregister { by } => ("unregister", json!({ "agent_id": self.identity(by) })),
            Op::SetResume { by } => {
                ("set_resume", json!({ "agent_id": self.identity(by), "resume": resume }))
            }
            Op::SetSkill { by } => {
                ("set_skill", json!({ "agent_id": self.identity(by), "skill_md": marker }))
            }
            Op::SetRule { by, restriction } => {
                let rule = json!({ "access": restriction.map_or(json!({}), access) });
                ("set_rule", json!({ "agent_id": self.identity(by), "rule": rule }))
            }
            Op::PendingTurns { by } => {
                ("pending_turns_for", json!({ "agent_id": self.identity(by) }))
            }
            _ => self.spell_about_channels(op, &marker),
        };
        if name == "post_envelope" {
            params = json!({ "envelope": params });
        }
        (name, params)
    }

    fn agent_filter(&self, filter: AgentFilter) -> Value {
        let AgentFilter { capability, summary, human, by_name, limit } = filter;
        let marker = |step| self.marks.marker(step);
        // Any marker: the identities that no step made have none, and must not use up the limit.
        let marked = limit.map(|_| "~".to_owned());
        json!({
            "capability": capability.map(marker),
            "query": summary.map(marker).or(marked),
            "kind": human.map(|human| if human { "human" } else { "agent" }),
            "sort_by": by_name.then_some("name"),
            "limit": limit,
        })
    }

    fn spell_about_channels(&mut self, op: &Op, marker: &str) -> (&'static str, Value) {
        let (name, channel, mut params) = match *op {
            Op::Open { by, ref invitees } => {
                let (by, invitees) = (self.identity(by), self.identities(invitees));
                let terms = json!({
                    "creator_id": by, "participants": invitees,
                    "manifest_type": "discussion", "intent": marker,
                });
                return ("create_channel", terms);
            }
            Op::Consult { by } => {
                let terms = json!({
                "creator_id": self.identity(by), "manifest_type": "conversation", "intent": marker,
                });
                return ("create_channel", terms);
            }
            Op::Ask { by, channel } => {
                let (by, kind, data) =
                    (self.identity(by), "ag2.msg.text", json!({ "text": marker }));
                let text = json!({ "sender_id": by, "event_type": kind, "event_data": data });
                ("post_envelope", channel, text)
            }
            Op::ListChannels { by, limit } => {
                let by = by.map(|by| self.identity(by));
                return ("list_channels", json!({ "agent_id": by, "limit": limit }));
            }
            Op::Accept { by, channel } => {
                let (by, kind) = (self.identity(by), "ag2.channel.invite.ack");
                let ack = json!({ "sender_id": by, "event_type": kind, "event_data": {} });
                ("post_envelope", channel, ack)
            }
            Op::Post { by, channel, ref audience, keyed, cause } => {
                let note = json!({
                    "sender_id": self.identity(by),
                    "audience": audience.as_ref().map(|listed| self.identities(listed)),
                    "event_type": NOTE, "event_data": { "text": marker }, "trace_id": marker,
                    "causation_id": cause, "idempotency_key": keyed.then_some("same"),
                });
                ("post_envelope", channel, note)
            }
            Op::AskToCancel { by, channel, task, owner } => {
                let request = json!({
                    "sender_id": self.identity(by), "audience": [self.identity(owner)],
                    "event_type": "ag2.task.cancel_request", "task_id": task,
                    "event_data": { "task_id": task, "reason": marker },
                });
                ("post_envelope", channel, request)
            }
            Op::Close(channel) => ("close_channel", channel, json!({})),
            Op::GetChannel(channel) => ("get_channel", channel, json!({})),
            Op::ReadLog(channel, None) => ("read_wal", channel, json!({})),
            Op::ReadLog(channel, Some(ref positions)) => {
                ("read_wal", channel, json!({ "since": positions.start, "until": positions.end }))
            }
            Op::FindLatest { channel, sender, cause } => {
                let params = json!({ "sender_id": self.identity(sender), "causation_id": cause });
                ("find_envelope_by_causation", channel, params)
            }
            Op::CanSend { by, channel, turn } => {
                let (by, kind) = (self.identity(by), (!turn).then_some(NOTE));
                ("can_send", channel, json!({ "sender_id": by, "event_type": kind }))
            }
            Op::ReportFailure { by, channel } => {
                let (by, envelope) = (self.identity(by), self.ids.of(Kind::Envelope, self.now));
                let params = json!({ "agent_id": by, "envelope_id": envelope, "error": "stuck" });
                ("report_turn_failure", channel, params)
            }
            _ => return self.spell_about_tasks(op, marker),
        };
        params["channel_id"] = self.ids.of(Kind::Channel, channel).into();
        (name, params)
    }

    fn spell_about_tasks(&mut self, op: &Op, marker: &str) -> (&'static str, Value) {
        let note = json!({ "note": marker });
        match *op {
            Op::Observe { by, task, channel, state } => {
                let task = json!({
                    "task_id": task, "owner_id": self.identity(by),
                    "channel_id": channel.map(|channel| self.ids.of(Kind::Channel, channel)),
                    "spec": { "title": marker }, "state": state, "progress": note,
                });
                ("observe_task", json!({ "metadata": task }))
            }
            Op::Record { by, task } => {
                let observation = json!({
                    "task_id": task, "owner_id": self.identity(by),
                    "capability": "search", "outcome": "completed",
                });
                ("record_observation", observation)
            }
            Op::FireEvent { by, task, kind } => {
                let payload = json!({ "owner_id": self.identity(by) });
                ("fire_task_event", json!({ "task_id": task, "kind": kind, "payload": payload }))
            }
            Op::Update(task, state) => {
                ("update_task", json!({ "task_id": task, "progress": note, "state": state }))
            }
            Op::GetTask(task) => ("get_task", json!({ "task_id": task })),
            Op::ListTasks(HubTaskFilter { owner, channel, state, limit }) => {
                let filter = json!({
                    "agent_id": owner.map(|owner| self.identity(owner)),
                    "channel_id": channel.map(|channel| self.ids.of(Kind::Channel, channel)),
                    "state": state, "limit": limit,
                });
                ("list_tasks", filter)
            }
            Op::Checkpoint(task) => ("checkpoint_task", json!({ "task_id": task, "state": note })),
            Op::ReadCheckpoint(task) => ("read_task_checkpoint", json!({ "task_id": task })),
            _ => unreachable!("{op:?} is not a request"),
        }
    }

    fn identities(&mut self, labels: &[Label]) -> Vec<String> {
        labels.iter().map(|label| self.identity(*label)).collect()
    }
}

fn access(restriction: Restriction) -> Value {
    match restriction {
        Restriction::HearsOnly(name) => json!({ "inbound_from": [name, AGENTS[0]] }),
        Restriction::AddressesOnly(name) => json!({ "outbound_to": [name, AGENTS[0]] }),
        Restriction::OpensNothing => json!({ "channel_types": { "initiate": [] } }),
        Restriction::JoinsNothing => json!({ "channel_types": { "accept": [] } }),
    }
}
