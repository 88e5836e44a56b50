//! What a bridge remembers of its editor, in order to go on over a new connection. Nothing here does I/O.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt::Display,
    mem,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::{fault, sign_in::RENEWAL_METHOD};

/// How the ids of the bridge's own requests begin.
const OWN: &str = "partywall-bridge:";

/// In place of a session in the id of a renewal. No session's id has a space.
const RENEWAL: &str = "a renewal";

#[derive(Default)]
pub(super) struct Editor {
    /// What it said in `initialize`.
    greeting: Option<Box<RawValue>>,
    /// The folder of each session that it has open.
    sessions: HashMap<String, String>,
    /// How many connections came before. The server numbers its requests afresh on each.
    earlier_connections: usize,
    connection: Connection,
}

#[derive(Default)]
struct Connection {
    is_greeted: bool,
    attached: HashSet<String>,
    /// The sessions whose history is being replayed to the bridge. The editor has it already.
    replaying: HashSet<String>,
    /// The editor's requests that have no answer yet, by their ids as JSON.
    open: BTreeMap<String, (Value, String, Names)>,
}

/// Bodies stay as they were written, so that no number in a call is rounded.
#[derive(Serialize, Deserialize)]
struct Message {
    jsonrpc: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Box<RawValue>>,
}

/// What a message's body says that the bridge needs.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Names {
    session_id: Option<String>,
    cwd: Option<String>,
    request_id: Option<Value>,
}

impl Names {
    fn of(body: Option<&RawValue>) -> Self {
        body.and_then(|body| serde_json::from_str(body.get()).ok()).unwrap_or_default()
    }
}

impl Editor {
    pub(super) fn is_request(line: &[u8]) -> bool {
        serde_json::from_slice(line).is_ok_and(|it: Message| it.id.is_some() && it.method.is_some())
    }

    /// What to send the server for one of the editor's lines. The server takes them in order.
    pub(super) fn upward(&mut self, line: &[u8]) -> Vec<Vec<u8>> {
        let Ok(mut message) = serde_json::from_slice::<Message>(line) else {
            return vec![line.into()];
        };
        match (message.id.take(), message.method.take()) {
            (Some(id), Some(method)) => {
                let names = Names::of(message.params.as_deref());
                let mut messages = self.restore_for(&method, &names, message.params);
                self.connection.open.insert(id.to_string(), (id, method, names));
                messages.push(line.into());
                messages
            }
            // An answer to an earlier connection's question must not pass for one to this one's.
            (Some(id), None) => {
                let own = id.as_str().and_then(|id| id.strip_prefix(&self.prefix()));
                message.id = own.and_then(|id| serde_json::from_str(id).ok());
                Vec::from_iter(message.id.as_ref().and_then(|_| serde_json::to_vec(&message).ok()))
            }
            (None, _) => vec![line.into()],
        }
    }

    /// What the editor had done, and this connection has yet to hear, that a request relies on.
    fn restore_for(
        &mut self,
        method: &str,
        names: &Names,
        params: Option<Box<RawValue>>,
    ) -> Vec<Vec<u8>> {
        let (mut messages, was_greeted) = (Vec::new(), self.connection.is_greeted);
        if method == "initialize" {
            self.greeting = params;
        } else if let Some(greeting) = self.greeting.as_ref().filter(|_| !was_greeted) {
            messages.push(own_request("initialize", "", greeting));
        }
        self.connection.is_greeted = self.greeting.is_some();
        if let Some((id, cwd)) =
            names.session_id.as_ref().and_then(|id| self.sessions.get_key_value(id))
            && !matches!(method, "session/load" | "session/resume")
            && self.connection.attached.insert(id.clone())
        {
            self.connection.replaying.insert(id.clone());
            messages.push(own_request(
                "session/load",
                id,
                json!({ "sessionId": id, "cwd": cwd, "mcpServers": [] }),
            ));
        }
        messages
    }

    /// Whether the server has been sent `initialize`, before which it takes no renewal.
    pub(super) fn is_greeted(&self) -> bool {
        self.connection.is_greeted
    }

    /// The request that brings a new token.
    pub(super) fn renewal(token: &str) -> Vec<u8> {
        own_request(
            "authenticate",
            RENEWAL,
            json!({ "methodId": RENEWAL_METHOD, "_meta": { "token": token } }),
        )
    }

    /// The server's answer to a renewal, if this line is one.
    pub(super) fn renewed(line: &[u8]) -> Option<Result<(), String>> {
        let message: Message = serde_json::from_slice(line).ok()?;
        let refusal = |error: Box<RawValue>| {
            let error: Value = serde_json::from_str(error.get()).unwrap_or_default();
            format!("the server refused your new token: {}", error["message"])
        };
        (message.id? == format!("{OWN}{RENEWAL}"))
            .then(|| message.error.map(refusal).map_or(Ok(()), Err))
    }

    /// What to tell the editor of one of the server's lines.
    pub(super) fn downward(&mut self, line: Vec<u8>) -> Option<String> {
        let line = String::from_utf8(line).ok()?;
        let Ok(mut message) = serde_json::from_str::<Message>(&line) else { return Some(line) };
        let names = Names::of(message.params.as_deref());
        match (&message.id, &message.method, names.request_id) {
            (Some(id), None, _) => {
                return self.note_answer(id, message.result.as_deref()).then_some(line);
            }
            (Some(id), Some(_), _) => message.id = Some(format!("{}{id}", self.prefix()).into()),
            (None, _, Some(id)) => return Some(withdrawal(&format!("{}{id}", self.prefix()))),
            (None, _, None) => {
                let is_replay =
                    names.session_id.is_some_and(|id| self.connection.replaying.contains(&id));
                return (!is_replay).then_some(line);
            }
        }
        serde_json::to_string(&message).ok()
    }

    /// Returns whether the answer is for the editor.
    fn note_answer(&mut self, id: &Value, result: Option<&RawValue>) -> bool {
        let Connection { attached, replaying, open, .. } = &mut self.connection;
        if let Some(session) = id.as_str().and_then(|id| id.strip_prefix(OWN)) {
            if replaying.remove(session) && result.is_none() {
                attached.remove(session);
            }
            return false;
        }
        if let Some((_, method, names)) = open.remove(&id.to_string()).filter(|_| result.is_some())
            && let Some(session) = names.session_id.or(Names::of(result).session_id)
        {
            // Only the requests that open a session name a folder.
            if let Some(cwd) = names.cwd {
                attached.insert(session.clone());
                self.sessions.insert(session, cwd);
            } else if matches!(&*method, "session/close" | "session/delete") {
                self.sessions.remove(&session);
            }
        }
        true
    }

    /// Forgets the connection, and gives the answers to what was under way on it.
    pub(super) fn cut_off(&mut self, why: &impl Display) -> Vec<String> {
        self.earlier_connections += 1;
        let error = fault::internal(format!("partywall: {why}. Your session is kept."));
        let open = mem::take(&mut self.connection).open.into_values();
        open.map(|(id, ..)| json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string())
            .collect()
    }

    fn prefix(&self) -> String {
        format!("{}:", self.earlier_connections)
    }
}

fn own_request(method: &str, session: &str, params: impl Serialize) -> Vec<u8> {
    let id = format!("{OWN}{session}");
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string().into()
}

fn withdrawal(id: &str) -> String {
    json!({ "jsonrpc": "2.0", "method": "$/cancel_request", "params": { "requestId": id } })
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(mut message: Value) -> Vec<u8> {
        message["jsonrpc"] = "2.0".into();
        message.to_string().into()
    }

    fn up(editor: &mut Editor, message: Value) -> Vec<Value> {
        editor.upward(&line(message)).iter().map(|it| serde_json::from_slice(it).unwrap()).collect()
    }

    fn down(editor: &mut Editor, message: Value) -> Option<Value> {
        editor.downward(line(message)).map(|it| it.parse().unwrap())
    }

    #[test]
    fn a_session_is_loaded_unseen_on_the_next_connection() {
        let editor = &mut Editor::default();
        let prompt = json!({ "id": 3, "method": "session/prompt", "params": { "sessionId": "s" } });
        let update = json!({ "method": "session/update", "params": { "sessionId": "s" } });
        up(editor, json!({ "id": 1, "method": "initialize", "params": {} }));
        down(editor, json!({ "id": 1, "result": {} }));
        up(editor, json!({ "id": 2, "method": "session/new", "params": { "cwd": "/work" } }));
        down(editor, json!({ "id": 2, "result": { "sessionId": "s" } }));
        assert_eq!(up(editor, prompt.clone()).len(), 1);
        let [failed] = &editor.cut_off(&"it broke")[..] else { panic!() };
        assert!(failed.contains(r#""id":3"#) && failed.contains("it broke"), "{failed}");

        let sent = up(editor, prompt);
        assert_eq!(
            Vec::from_iter(sent.iter().map(|it| &it["method"])),
            ["initialize", "session/load", "session/prompt"]
        );
        assert_eq!(down(editor, update.clone()), None);
        assert_eq!(down(editor, json!({ "id": sent[1]["id"], "result": {} })), None);
        assert!(down(editor, update).is_some());
    }

    #[test]
    fn an_answer_to_an_earlier_connection_approves_nothing() {
        let editor = &mut Editor::default();
        let question = json!({ "id": 1, "method": "session/request_permission", "params": {} });
        let stale = down(editor, question.clone()).unwrap();
        editor.cut_off(&"it broke");
        let current = down(editor, question).unwrap();
        assert!(up(editor, json!({ "id": stale["id"], "result": {} })).is_empty());
        assert_eq!(up(editor, json!({ "id": current["id"], "result": {} }))[0]["id"], 1);
    }
}
