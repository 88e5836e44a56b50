//! A hub client.

use partywall_core::{
    hub::AgentId,
    identity::{Credential, Gate},
};
use serde_json::{Value, json};

use super::{ECHO, Play, marks::Kind, socket::Socket};
use crate::{
    model::{Link, Notice, Reader, Topic, ok},
    story::{AGENTS, ANN, Act, Entry, Label, NOBODY, Op, Who},
};

/// No channel type counts this event as a turn, so any participant may post it at any time.
const NOTE: &str = "test.note";

/// Every post gives this as its cause, and some as their idempotency key.
const SAME: &str = "same";

impl Play<'_> {
    pub(super) async fn operate(&mut self, link @ (who, replica): Link, op: &Op) {
        if !self.links.contains_key(&link) {
            let (place, token) = ((self.world.replica(replica).address, "/hub"), self.token(who));
            let socket = Socket::dial(place, token, Reader::Hub(link), self.frames.clone()).await;
            self.links.insert(link, socket);
        }
        match *op {
            Op::HangUp => drop(self.links.remove(&link)),
            Op::Hello { name, claim, replay } => {
                let (claim, since) = (self.claim(claim), replay.then_some(""));
                let hello =
                    json!({ "name": name, "auth_claim": claim, "since_envelope_id": since });
                self.send(link, "hello", hello);
            }
            Op::Ack { by, channel, envelope } => {
                let receipt = json!({
                    "status": "ack",
                    "recipient_id": self.ids.of(Kind::Identity, by),
                    "channel_id": self.ids.of(Kind::Channel, channel),
                    "envelope_id": self.ids.of(Kind::Envelope, envelope),
                });
                self.send(link, "receipt", receipt);
                self.send(link, "ping", json!({}));
            }
            _ => {
                let (name, mut params) = self.spell(op);
                if let Op::Consult { .. } = op {
                    params["participants"] = json!([self.resident(who).await]);
                }
                self.request(link, &self.now.0.to_string(), name, params);
                if let Op::Open { .. } | Op::Consult { .. } = op {
                    // It is not answered until the handshake is over, and the id is needed for that.
                    self.sync_link(link);
                }
            }
        }
    }

    pub(super) fn sync_links(&mut self) {
        Vec::from_iter(self.links.keys().copied()).into_iter().for_each(|it| self.sync_link(it));
    }

    fn spell(&mut self, op: &Op) -> (&'static str, Value) {
        let marker = self.marks.marker(self.now);
        let (name, mut params) = match *op {
            Op::Register { name, claim } => {
                let auth = json!({ "scheme": "api_key", "claim": self.claim(claim) });
                let passport = json!({ "name": name, "owner": marker, "auth": auth });
                let resume = json!({ "summary": marker });
                ("register", json!({ "passport": passport, "resume": resume, "skill_md": marker }))
            }
            Op::Find(name) => ("find_agent_id", json!({ "name": name })),
            Op::ListAgents => ("list_agents", json!({})),
            Op::LookUp(entry, label) => match (entry, self.identity(label)) {
                (Entry::Passport, id) => ("get_agent", json!({ "name_or_id": id })),
                (Entry::Name, id) => ("names_for", json!({ "agent_ids": [id] })),
                (Entry::Resume, id) => ("get_resume", json!({ "agent_id": id })),
                (Entry::Rule, id) => ("get_rule", json!({ "agent_id": id })),
                (Entry::Skill, id) => ("get_skill", json!({ "agent_id": id })),
            },
            Op::Unregister { by } => ("unregister", json!({ "agent_id": self.identity(by) })),
            Op::SetResume { by } => (
                "set_resume",
                json!({ "agent_id": self.identity(by), "resume": { "summary": marker } }),
            ),
            Op::SetSkill { by } => {
                ("set_skill", json!({ "agent_id": self.identity(by), "skill_md": marker }))
            }
            Op::SetRule { by } => {
                ("set_rule", json!({ "agent_id": self.identity(by), "rule": {} }))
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
            Op::ListChannels { by } => {
                return ("list_channels", json!({ "agent_id": by.map(|by| self.identity(by)) }));
            }
            Op::Accept { by, channel } => {
                let (by, kind) = (self.identity(by), "ag2.channel.invite.ack");
                let ack = json!({ "sender_id": by, "event_type": kind, "event_data": {} });
                ("post_envelope", channel, ack)
            }
            Op::Post { by, channel, ref audience, keyed } => {
                let note = json!({
                    "sender_id": self.identity(by),
                    "audience": audience.as_ref().map(|listed| self.identities(listed)),
                    "event_type": NOTE, "event_data": { "text": marker }, "trace_id": marker,
                    "causation_id": SAME, "idempotency_key": keyed.then_some(SAME),
                });
                ("post_envelope", channel, note)
            }
            Op::Close(channel) => ("close_channel", channel, json!({})),
            Op::GetChannel(channel) => ("get_channel", channel, json!({})),
            Op::ReadLog(channel) => ("read_wal", channel, json!({})),
            Op::FindLatest { channel, sender } => {
                let params = json!({ "sender_id": self.identity(sender), "causation_id": SAME });
                ("find_envelope_by_causation", channel, params)
            }
            Op::CanSend { by, channel } => {
                ("can_send", channel, json!({ "sender_id": self.identity(by), "event_type": NOTE }))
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
            Op::Observe { by, task, channel } => {
                let task = json!({
                    "task_id": task, "owner_id": self.identity(by),
                    "channel_id": channel.map(|channel| self.ids.of(Kind::Channel, channel)),
                    "spec": { "title": marker }, "state": "running", "progress": note,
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
            Op::FireEvent { by } => {
                let (kind, payload) = ("mirror_failed", json!({ "owner_id": self.identity(by) }));
                ("fire_task_event", json!({ "task_id": "job", "kind": kind, "payload": payload }))
            }
            Op::Update(task) => ("update_task", json!({ "task_id": task, "progress": note })),
            Op::GetTask(task) => ("get_task", json!({ "task_id": task })),
            Op::ListTasks => ("list_tasks", json!({})),
            Op::Checkpoint(task) => ("checkpoint_task", json!({ "task_id": task, "state": note })),
            Op::ReadCheckpoint(task) => ("read_task_checkpoint", json!({ "task_id": task })),
            _ => unreachable!("{op:?} is not a request"),
        }
    }

    pub(super) fn hear_link(&mut self, link: Link, json: &Value) -> Option<(Topic, String)> {
        Some(match json["kind"].as_str() {
            None => (Topic::Connection, self.links.remove(&link).map(|_| "closed".into())?),
            Some("notify") => self.gist_of_delivery(json),
            Some("response") if json["request_id"] == ECHO => {
                for channel in json["result"].as_array().into_iter().flatten() {
                    self.learn_channel(channel);
                }
                (Topic::Connection, ECHO.into())
            }
            Some("response") => {
                let step = Label(json["request_id"].as_str()?.parse().ok()?);
                (Topic::Step(step), self.gist_of_answer(step, json))
            }
            Some("error") => (Topic::Step(self.now), json["code"].as_str()?.into()),
            Some(_) => (Topic::Step(self.now), ok([])),
        })
    }

    fn gist_of_delivery(&mut self, notify: &Value) -> (Topic, String) {
        let (envelope, unknown) = (&notify["envelope"], Label(0));
        let notice = match envelope["event_type"].as_str().unwrap_or_default() {
            "ag2.channel.invite" => {
                self.learn_channel(&envelope["event_data"]);
                Notice::Invite
            }
            "ag2.channel.opened" => Notice::Opened,
            "ag2.channel.closed" | "ag2.channel.expired" => Notice::Ended,
            _ => {
                let post = self.marks.within(&envelope["event_data"]).pop().unwrap_or(unknown);
                self.learn(Kind::Envelope, post, &envelope["envelope_id"]);
                Notice::Post(post)
            }
        };
        let ids = [&notify["recipient_id"], &envelope["channel_id"]];
        let [identity, channel] = ids.map(|id| self.ids.label(id).unwrap_or(unknown));
        (Topic::Inbox { identity, channel }, format!("{notice:?}"))
    }

    fn gist_of_answer(&mut self, step: Label, response: &Value) -> String {
        let (result, Some(Act::Hub(_, op))) = (&response["result"], self.act(step)) else {
            return "an answer to no request".into();
        };
        match op {
            _ if response["ok"] != true => {
                return response["error_code"].to_string().replace('"', "");
            }
            Op::Find(_) => return ok(self.ids.label(result)),
            Op::CanSend { .. } => return ok((result == true).then_some(step)),
            Op::LookUp(Entry::Name, identity) => {
                let id = self.identity(*identity);
                return ok((result[&id] != id).then_some(*identity));
            }
            Op::Register { .. } => self.learn(Kind::Identity, step, &result["agent_id"]),
            Op::Post { .. } => self.learn(Kind::Envelope, step, result),
            _ => {}
        }
        ok(self.marks.within(result))
    }

    /// From a channel's record or an invitation, both of which hold its intent.
    fn learn_channel(&mut self, record: &Value) {
        if let Some(label) = self.marks.within(&record["labels"]).pop() {
            self.learn(Kind::Channel, label, &record["channel_id"]);
        }
    }

    fn learn(&mut self, kind: Kind, label: Label, id: &Value) {
        self.ids.learn(kind, label, id.as_str().unwrap_or_default());
    }

    fn identity(&mut self, label: Label) -> String {
        self.ids.of(Kind::Identity, label)
    }

    fn identities(&mut self, labels: &[Label]) -> Vec<String> {
        labels.iter().map(|label| self.identity(*label)).collect()
    }

    /// The id of the agent that is in her tenant's directory.
    async fn resident(&self, who: Who) -> Option<AgentId> {
        let her =
            self.marks.principal(Some(who.person()).filter(|who| *who != NOBODY).unwrap_or(ANN));
        let connection = self.world.replica(0).hub.connect();
        connection.sign_in(&Gate::new(her).admit(Credential::default()).await.ok()?).ok()?;
        connection.find_agent_id(AGENTS[0]).await.ok()?
    }

    fn claim(&mut self, who: Option<Who>) -> Value {
        who.map_or(json!({}), |who| json!({ "token": self.token(who) }))
    }

    fn sync_link(&mut self, link: Link) {
        self.request(link, ECHO, "list_channels", json!({}));
        self.expect_echo(Reader::Hub(link));
    }

    fn request(&mut self, link: Link, id: &str, op: &str, params: Value) {
        self.methods.insert(format!("hub {op}"));
        self.send(link, "request", json!({ "request_id": id, "op": op, "params": params }));
    }

    fn send(&mut self, link: Link, kind: &str, mut frame: Value) {
        self.methods.insert(format!("hub frame {kind}"));
        frame["kind"] = kind.into();
        self.links[&link].send(&frame);
    }
}
