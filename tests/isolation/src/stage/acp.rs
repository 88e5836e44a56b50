//! An editor.

use std::collections::{BTreeMap, BTreeSet};

use partywall_acp_stdio::Access;
use serde_json::{Value, json};

use super::{Door, ECHO, Play, marks::Kind, merge, positions::List, socket::Socket};
use crate::{
    model::{Line, Reader, Topic},
    story::{Acp, Act, Context, Cwd, Editor, Label, NOBODY, SessionFilter},
};

pub(super) struct Client {
    socket: Socket,
    /// The ids of the permission requests that it has been sent, by prompt.
    questions: BTreeMap<Label, Value>,
    /// The updates since it asked for a load, until that is answered.
    replay: Option<Vec<Value>>,
}

impl Play<'_> {
    pub(super) async fn edit(&mut self, line: Line, act: Acp) {
        if !self.editors.contains_key(&line) && self.connect_editor(line).await.is_none() {
            return;
        }
        let marker = self.marks.marker(self.now);
        let mut on = |context| json!({ "sessionId": self.ids.context(context), "cwd": "/" });
        let (method, mut params) = match act {
            Acp::HangUp => return drop(self.editors.remove(&line)),
            Acp::Permit(prompt, yes) => return self.editors[&line].permit(prompt, yes),
            Acp::Authenticate(who) => ("authenticate", credential(self.token(who))),
            Acp::New => ("session/new", json!({ "cwd": format!("/{marker}"), "mcpServers": [] })),
            Acp::List(filter) => ("session/list", self.session_filter(filter)),
            Acp::Load(context) => ("session/load", on(context)),
            Acp::Resume(context) => ("session/resume", on(context)),
            Acp::Close(context) => ("session/close", on(context)),
            Acp::Delete(context) => ("session/delete", on(context)),
            Acp::Cancel(context) => ("session/cancel", on(context)),
            Acp::CancelRequest(prompt) => ("$/cancel_request", json!({ "requestId": prompt.0 })),
            Acp::SetMode(context) => (
                "session/set_mode",
                json!({ "sessionId": on(context)["sessionId"], "modeId": marker }),
            ),
            Acp::SetOption(context) => {
                let id = &on(context)["sessionId"];
                (
                    "session/set_config_option",
                    json!({ "sessionId": id, "configId": marker, "value": marker }),
                )
            }
            Acp::Prompt(mood, context) => {
                let mut params = on(context);
                params["prompt"] =
                    json!([{ "type": "text", "text": format!("{mood:?} {marker}") }]);
                ("session/prompt", params)
            }
        };
        if let Some([tenant, subject]) = self.others_names() {
            merge(&mut params, json!({ "_meta": { "tenant": tenant, "subject": subject } }));
            if let Acp::New | Acp::Load(_) | Acp::Resume(_) = act {
                let server = json!({ "name": marker, "command": "true", "args": [], "env": [] });
                merge(&mut params, json!({ "cwd": format!("/{marker}"), "mcpServers": [server] }));
            }
        }
        self.editors.get_mut(&line).unwrap().replay = matches!(act, Acp::Load(_)).then(Vec::new);
        if matches!(act, Acp::Cancel(_) | Acp::CancelRequest(_)) {
            self.ask(line, None, method, params);
            self.sync_editor(line);
        } else {
            self.ask(line, Some(self.now.0.into()), method, params);
        }
    }

    fn session_filter(&self, SessionFilter { cwd, page_token }: SessionFilter) -> Value {
        let cwd = cwd.map(|cwd| match cwd {
            Cwd::Root => "/".into(),
            Cwd::Of(step) => format!("/{}", self.marks.marker(step)),
        });
        let cursor = page_token.map(|step| self.positions.page_token(List::Sessions, step));
        json!({ "cwd": cwd, "cursor": cursor })
    }

    pub(super) fn sync_editors(&mut self) {
        Vec::from_iter(self.editors.keys().copied())
            .into_iter()
            .for_each(|it| self.sync_editor(it));
    }

    pub(super) fn hear_editor(&mut self, line: Line, json: &mut Value) -> Option<(Topic, String)> {
        let client = self.editors.get_mut(&line)?;
        let about = |json: &Value| self.marks.within(json).first().copied();
        let (step, gist) = match (json["method"].as_str(), &mut client.replay) {
            _ if json.is_null() => return Some((Topic::Connection, "closed".into())),
            _ if json["id"] == ECHO => return Some((Topic::Connection, ECHO.into())),
            (Some("session/update"), Some(replay)) => {
                replay.push(json.take());
                return None;
            }
            (Some("session/update"), None) => (about(reply(json)?)?, "reply".into()),
            (Some("session/request_permission"), _) => {
                client.questions.insert(about(json)?, json["id"].clone());
                // Its id counts the connection's earlier questions.
                json["id"].take();
                (about(json)?, "permission?".into())
            }
            (Some(_), _) => return None,
            (None, replay) => {
                json["replay"] = replay.take().unwrap_or_default().into();
                let step = Label(json["id"].as_u64()?.try_into().ok()?);
                (step, self.gist_of_response(step, json))
            }
        };
        Some((Topic::Step(step), gist))
    }

    fn gist_of_response(&mut self, step: Label, response: &Value) -> String {
        let result = &response["result"];
        match self.act(step) {
            _ if result.is_null() => return response["error"]["code"].to_string(),
            Some(Act::Acp(_, Acp::Prompt(..))) => {
                return result["stopReason"].to_string().replace('"', "");
            }
            Some(Act::Acp(_, Acp::List(_))) => {
                let sessions = result["sessions"].as_array().into_iter().flatten();
                let contexts = sessions.map(|session| self.context_of(&session["sessionId"]));
                return format!("{:?}", BTreeSet::from_iter(contexts));
            }
            _ => result["sessionId"].as_str().inspect(|id| self.ids.learn(Kind::Context, step, id)),
        };
        let replies = response["replay"].as_array().into_iter().flatten().filter_map(reply);
        format!("ok {:?}", Vec::from_iter(replies.flat_map(|reply| self.marks.within(reply))))
    }

    pub(super) fn context_of(&self, id: &Value) -> Context {
        if let Some(channel) = id.as_str().and_then(|id| id.strip_prefix("hub:")) {
            return Context::Channel(self.ids.label(&channel.into()).unwrap_or(Label(0)));
        }
        let named = Context::NAMES.into_iter().find(|name| id == name).unwrap_or("unheard of");
        self.ids.label(id).map_or(Context::Named(named), Context::Of)
    }

    /// `None` if the upgrade is refused.
    async fn connect_editor(&mut self, line @ (who, editor): Line) -> Option<()> {
        if editor == Editor::Socket {
            self.note(who, Door::Acp, "/acp/{agent}", Value::Null);
        }
        let (token, reader, frames) = (self.token(who), Reader::Editor(line), self.frames.clone());
        let replica = self.world.replica(usize::from(editor != Editor::Socket));
        let place = (replica.address, &*format!("/acp/{}", editor.agent()));
        let socket = match editor {
            Editor::Socket => {
                Socket::dial(place, token.clone(), (reader, self.now), frames).await?
            }
            Editor::Lab => Socket::dial(place, None, (reader, self.now), frames).await?,
            Editor::Pipe => {
                let pipe =
                    replica.acp.connect(editor.agent(), Access::Token(self.world.gate.clone()));
                Socket::over(pipe.unwrap(), reader, frames)
            }
        };
        self.editors.insert(line, Client { socket, questions: BTreeMap::new(), replay: None });
        self.sync_editor(line);
        if editor != Editor::Socket || who == NOBODY {
            self.ask(line, Some(ECHO.into()), "authenticate", credential(token));
            self.expect_echo(reader);
        }
        Some(())
    }

    /// `initialize` may be repeated at any time, to no effect.
    fn sync_editor(&mut self, line: Line) {
        self.ask(line, Some(ECHO.into()), "initialize", json!({ "protocolVersion": 1 }));
        self.expect_echo(Reader::Editor(line));
    }

    fn ask(&mut self, line: Line, id: Option<Value>, method: &str, params: Value) {
        self.note(line.0, Door::Acp, method, params.clone());
        let mut message = json!({ "jsonrpc": "2.0", "method": method, "params": params });
        id.into_iter().for_each(|id| message["id"] = id);
        self.editors[&line].socket.send(&message);
    }
}

impl Client {
    fn permit(&self, prompt: Label, yes: bool) {
        let choice =
            json!({ "outcome": "selected", "optionId": if yes { "allow" } else { "reject" } });
        let id = &self.questions[&prompt];
        self.socket.send(&json!({ "jsonrpc": "2.0", "id": id, "result": { "outcome": choice } }));
    }
}

fn credential(token: Option<String>) -> Value {
    json!({ "methodId": "token", "_meta": { "token": token } })
}

/// The agent's words, if that is what an update holds.
fn reply(notification: &Value) -> Option<&Value> {
    let update = &notification["params"]["update"];
    (update["sessionUpdate"] == "agent_message_chunk").then_some(&update["content"])
}
