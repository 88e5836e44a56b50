//! A hub client.

use partywall_core::{
    hub::AgentId,
    identity::{Credential, Gate},
};
use serde_json::{Value, json};

use super::{Door, ECHO, Play, marks::Kind, merge, socket::Socket};
use crate::{
    model::{Link, Notice, Reader, Topic, ok},
    story::{AGENTS, ANN, Act, Entry, Label, Op, Replay, Who},
};

impl Play<'_> {
    pub(super) async fn operate(&mut self, link @ (who, _): Link, op: &Op) {
        if !self.links.contains_key(&link) && self.connect_link(link).await.is_none() {
            return;
        }
        match *op {
            Op::HangUp => drop(self.links.remove(&link)),
            Op::Hello { name, claim, replay } => {
                let since = match replay {
                    Replay::Nothing => None,
                    Replay::All => Some(String::new()),
                    Replay::After(post) => Some(self.ids.of(Kind::Envelope, post)),
                };
                let hello = json!({
                    "name": name, "since_envelope_id": since,
                    "auth_claim": self.claim(who, claim), "auth_scheme": self.extras.map(|_| "none"),
                });
                self.send(link, "hello", hello);
            }
            Op::Receipt { by, channel, envelope, ack } => {
                let receipt = json!({
                    "status": if ack { "ack" } else { "nack" },
                    "recipient_id": self.ids.of(Kind::Identity, by),
                    "channel_id": self.ids.of(Kind::Channel, channel),
                    "envelope_id": self.ids.of(Kind::Envelope, envelope),
                });
                self.send(link, "receipt", receipt);
                self.send(link, "ping", json!({}));
            }
            _ => {
                let (name, mut params) = self.spell(who, op);
                self.extras.inspect(|extras| merge(&mut params, self.extras_of(op, *extras)));
                if let Op::Consult { .. } = op {
                    params["participants"] = json!([self.resident(who).await]);
                }
                self.note(who, Door::Hub, name, params.clone());
                self.request(link, &self.now.0.to_string(), name, params);
                if let Op::Open { .. } | Op::Consult { .. } = op {
                    // It is not answered until the handshake is over, and the id is needed for that.
                    self.sync_link(link);
                }
            }
        }
    }

    /// `None` if the upgrade is refused. Whoever must be turned away shows her token in a frame on
    /// her second connection, so as to get as far as the ops.
    async fn connect_link(&mut self, link @ (who, replica): Link) -> Option<()> {
        let in_frame = who.is_turned_away() && replica == 1;
        if !in_frame {
            self.note(who, Door::Hub, "/hub", Value::Null);
        }
        let token = self.token(who).filter(|_| !in_frame);
        let (place, reader) = ((self.world.replica(replica).address, "/hub"), Reader::Hub(link));
        let socket = Socket::dial(place, token, (reader, self.now), self.frames.clone()).await?;
        self.links.insert(link, socket);
        if in_frame {
            let passport =
                json!({ "name": "intruder", "auth": { "claim": self.claim(who, None) } });
            self.request(link, ECHO, "register", json!({ "passport": passport, "resume": {} }));
            self.expect_echo(reader);
        }
        Some(())
    }

    pub(super) fn sync_links(&mut self) {
        Vec::from_iter(self.links.keys().copied()).into_iter().for_each(|it| self.sync_link(it));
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
            Op::Post { .. } | Op::AskToCancel { .. } => self.learn(Kind::Envelope, step, result),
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

    pub(super) fn identity(&mut self, label: Label) -> String {
        self.ids.of(Kind::Identity, label)
    }

    /// The id of the agent that is in her tenant's directory.
    async fn resident(&self, who: Who) -> Option<AgentId> {
        let her = self
            .marks
            .principal(Some(who.person()).filter(|who| !who.is_turned_away()).unwrap_or(ANN));
        let connection = self.world.replica(0).hub.connect();
        connection.sign_in(&Gate::new(her).admit(Credential::default()).await.ok()?).ok()?;
        connection.find_agent_id(AGENTS[0]).await.ok()?
    }

    /// The credential in a frame: a lent one, or her own if it is one that must be refused.
    pub(super) fn claim(&mut self, who: Who, lender: Option<Who>) -> Value {
        lender
            .or(who.is_turned_away().then_some(who))
            .map_or(json!({}), |who| json!({ "token": self.token(who) }))
    }

    fn sync_link(&mut self, link: Link) {
        self.request(link, ECHO, "list_channels", json!({}));
        self.expect_echo(Reader::Hub(link));
    }

    fn request(&mut self, link: Link, id: &str, op: &str, params: Value) {
        self.send(link, "request", json!({ "request_id": id, "op": op, "params": params }));
    }

    fn send(&mut self, link: Link, kind: &str, mut frame: Value) {
        frame["kind"] = kind.into();
        self.note(link.0, Door::Hub, format!("frame {kind}"), frame.clone());
        self.links[&link].send(&frame);
    }
}
