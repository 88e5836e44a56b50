//! Steps in conversations, each with what its answer must be.

use std::collections::BTreeSet;

use partywall_core::identity::Credential;
use serde_json::{Value, json};

use super::{
    server::{CLERK, REPLY, token},
    stage::Play,
    story::AGENTS,
};
use crate::{
    checks::{Checked, markers, same},
    model::reaches,
    soon,
    story::Who,
};

pub(super) struct Conversation {
    owner: Who,
    agent: &'static str,
    id: String,
    /// Its latest task, and who sent that.
    last: (String, Who),
    /// The steps that its agent remembers.
    labels: BTreeSet<usize>,
    /// How many turns a chat application must replay in order to go on in it, if one can.
    replayed: Option<usize>,
}

/// The first document of an answer that may be a stream.
pub(super) fn document(text: &str) -> Value {
    let data =
        text.lines().find_map(|line| line.strip_prefix("data:").filter(|it| it.contains('{')));
    data.unwrap_or(text).parse().unwrap_or_default()
}

impl Play {
    pub(super) async fn chat(
        &mut self,
        agent: &'static str,
        earlier: usize,
        is_streamed: bool,
    ) -> Checked {
        let said = json!({ "role": "user", "content": "Chat" });
        let mut messages =
            vec![[said.clone(), json!({ "role": "assistant", "content": REPLY })]; earlier]
                .concat();
        messages.push(said);
        let is_it = |it: &Conversation| {
            (it.owner, it.agent, it.replayed) == (self.who, agent, Some(earlier))
        };
        let at = self.conversations.iter().rposition(is_it);
        self.owners.insert(self.label, self.who);
        let body = json!({ "model": agent, "messages": messages, "stream": is_streamed });
        let (status, answer) = self.ask("POST", "/v1/chat/completions", "", body).await?;
        same("Agreement", status, 200)?;
        let conversation = self.advance(at, agent).await;
        conversation.replayed = Some(earlier + 1);
        same("Agreement", &markers(&answer), &conversation.labels)
    }

    pub(super) async fn call_tool(&mut self, agent: &'static str, at: Option<usize>) -> Checked {
        let named = at.map(|at| &self.conversations[at]);
        let is_allowed = named.is_none_or(|it| reaches(self.who, it.owner) && it.agent == agent);
        let arguments = json!({ "message": "Tool", "conversation": named.map(|it| &it.id) });
        self.owners.insert(self.label, named.map_or(self.who, |it| it.owner));
        let result =
            self.over_mcp("tools/call", json!({ "name": agent, "arguments": arguments })).await?;
        same("Agreement", &result["isError"], &json!(!is_allowed))?;
        let expected =
            if is_allowed { self.advance(at, agent).await.labels.clone() } else { BTreeSet::new() };
        same("Agreement", markers(&result.to_string()), expected)
    }

    /// It gets the result again if the task is its own, and nothing otherwise.
    pub(super) async fn answer_unasked(&mut self, at: usize) -> Checked {
        let Conversation { agent, last: (ref task, sender), .. } = self.conversations[at];
        let state = format!("{task}/{}/{agent}", uuid::Uuid::nil());
        let params = json!({ "name": agent, "requestState": state, "inputResponses": { "answer": { "action": "accept" } } });
        let result = self.over_mcp("tools/call", params).await?;
        same("Agreement", &result["isError"], &json!(sender != self.who))
    }

    pub(super) async fn retry(&mut self, at: usize) -> Checked {
        let Conversation { owner, agent, ref id, .. } = self.conversations[at];
        let (id, her) = (id.clone(), self.caller(owner, agent).await);
        let turn =
            her.transcript(&her.session(&id).await.unwrap()).latest().await.unwrap().unwrap().turn;
        let params = json!({ "agent": agent, "conversation": id, "turn": turn });
        let (status, sent) = self.at_console("retry", params.clone()).await?;
        same("Agreement", status, self.status_at_console(owner))?;
        if status != 200 {
            return Ok(());
        }
        same("Agreement", &self.at_console("retry", params).await?.1, &sent)?;
        let task = document(&sent)["task"].as_str().unwrap().parse().unwrap();
        if let Ok(running) = her.subscribe(task).await {
            soon(running.settled()).await.unwrap();
        }
        let label = self.label;
        self.advance(Some(at), agent).await.labels.remove(&label);
        Ok(())
    }

    /// She then finds it by its new title, which does not keep a chat application from going on in it.
    pub(super) async fn rename(&mut self, at: usize) -> Checked {
        let Conversation { owner, agent, ref id, .. } = self.conversations[at];
        let params = json!({ "agent": agent, "conversation": id, "title": self.marker() });
        self.owners.insert(self.label, owner);
        let (status, _) = self.at_console("rename", params).await?;
        same("Agreement", status, self.status_at_console(owner))?;
        self.who = owner.person();
        let (_, found) = self
            .at_console("list", json!({ "agent": agent, "search": self.marker().to_uppercase() }))
            .await?;
        same("Agreement", markers(&found).contains(&self.label), status == 200)
    }

    pub(super) async fn list_agents(&mut self) -> Checked {
        let names = |list: &Value, key| {
            Vec::from_iter(list.as_array().unwrap().iter().map(|it: &Value| json!(it[key])))
        };
        let expected = Vec::from([CLERK, AGENTS[0], AGENTS[1]].map(Value::from));
        let models = document(&self.ask("GET", "/v1/models", "", Value::Null).await?.1);
        same("Agreement", &names(&models["data"], "id"), &expected)?;
        same(
            "Agreement",
            &names(&self.over_mcp("tools/list", json!({})).await?["tools"], "name"),
            &expected,
        )?;
        same("Agreement", self.ask("GET", "/v1/models/{model}", CLERK, Value::Null).await?.0, 200)?;
        same("Agreement", self.ask("GET", "/v1/{*other}", "files", Value::Null).await?.0, 404)
    }

    pub(super) async fn over_mcp(&mut self, method: &str, params: Value) -> Checked<Value> {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        Ok(document(&self.ask("POST", "/mcp", "", request).await?.1)["result"].take())
    }

    async fn at_console(&mut self, call: &str, params: Value) -> Checked<(u16, String)> {
        self.ask("POST", "/console/calls/{call}", call, params).await
    }

    fn status_at_console(&self, owner: Who) -> u16 {
        match self.who {
            who if !who.is_person() => 403,
            who if reaches(who, owner) => 200,
            _ => 404,
        }
    }

    /// The person behind an owner, who reaches all that it has.
    async fn caller(&self, owner: Who, agent: &str) -> partywall_core::sessions::Caller {
        let scope =
            self.server.gate.admit(Credential::bearer(&token(owner.person()))).await.unwrap();
        self.server.sessions.caller(&scope, agent).unwrap()
    }

    /// Notes that this step was a turn of that conversation, or else of a new one, and learns its ids.
    async fn advance(&mut self, at: Option<usize>, agent: &'static str) -> &mut Conversation {
        let earlier = at.map(|at| self.conversations.remove(at));
        let (owner, mut labels) =
            earlier.map_or((self.who, BTreeSet::new()), |it| (it.owner, it.labels));
        labels.insert(self.label);
        let latest =
            self.caller(owner, agent).await.tasks(partywall_core::store::TaskQuery::first(1)).await;
        let task = latest.unwrap().tasks.remove(0).task;
        let last = (task.id.to_string(), self.who);
        self.conversations.push(Conversation {
            owner,
            agent,
            id: task.context_id,
            last,
            labels,
            replayed: None,
        });
        self.conversations.last_mut().unwrap()
    }
}
