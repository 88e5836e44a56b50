//! Plays a story, and stops at the first difference or leak.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use partywall_core::{
    hub::{AgentId, AgentQuery, Registration},
    identity::{Credential, Scope},
};
use serde_json::{Value, from_value, json};
use tokio::time::sleep;

use super::{
    model::{Model, Task},
    server::{Server, token},
    story::{Act, DESK, Mood, PAYROLL, Story},
};
use crate::{
    checks::{Checked, MARKER, each_step, markers, same},
    model::reaches,
    soon,
    stage::{Breach, Store},
    story::Who,
};

struct Play {
    server: Server,
    model: Model,
    http: reqwest::Client,
    /// Scopes that were let in earlier, as those of open connections are.
    connected: BTreeMap<Who, Scope>,
    routes: BTreeSet<&'static str>,
    /// The id that payroll has on the hub of `acme`, once anyone has seen it.
    seated: Vec<AgentId>,
}

pub(super) async fn played(store: Store, story: &Story) -> Checked<BTreeSet<&'static str>> {
    let storage = store.create(Arc::default()).await;
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let (server, model) = (Server::start(&storage).await, Model::new());
    server.list(&model.groups);
    let mut play = Play {
        server,
        model,
        http,
        connected: BTreeMap::new(),
        routes: BTreeSet::new(),
        seated: Vec::new(),
    };
    let outcome =
        each_step(story, async |label, &(who, act)| play.take(label, who, act).await).await;
    play.server.sessions.drain(Duration::ZERO).await;
    storage.remove().await;
    outcome.map(|()| play.routes)
}

fn column(list: &Value, key: &str) -> Vec<Value> {
    list["items"].as_array().into_iter().flatten().map(|item| item[key].clone()).collect()
}

fn turns(report: &Value) -> BTreeMap<String, u64> {
    let sums = column(report, "key").into_iter().zip(column(report, "turns"));
    sums.map(|(key, turns)| (key.as_str().unwrap().into(), turns.as_u64().unwrap())).collect()
}

impl Play {
    async fn take(&mut self, label: usize, who: Who, act: Act) -> Checked {
        let count = self.model.tasks.len();
        match act {
            Act::Regroup(groups) => {
                self.model.groups.insert(who, groups);
                self.connected.remove(&who);
                self.server.list(&self.model.groups);
                Ok(())
            }
            _ if self.model.is_suspended(who) => self.turned_away(who).await,
            Act::Approve(_) | Act::Delete(_) | Act::Cancel(_) if count == 0 => Ok(()),
            Act::Send(agent, mood) => self.send(label, who, agent, mood).await,
            Act::Approve(pick) => self.approve(who, pick).await,
            Act::Delete(pick) => self.delete(who, pick % count).await,
            Act::Explore => self.explore(label, who).await,
            Act::Reflect => self.reflect(who).await,
            Act::Look => self.look(who).await,
            Act::Cancel(pick) => self.cancel(who, pick % count).await,
            Act::Suspend(subject) => {
                self.suspend(who, Who { subject, ..who.person() }, "PUT").await
            }
            Act::Reinstate(subject) => {
                self.suspend(who, Who { subject, ..who.person() }, "DELETE").await
            }
        }
    }

    /// `filling` takes the place of the part of the route that is in braces, or else follows it.
    async fn ask(
        &mut self,
        who: Option<Who>,
        method: &str,
        route: &'static str,
        filling: &str,
        body: Value,
    ) -> Checked<(u16, Value)> {
        self.routes.insert(route);
        let (before, rest) = route.split_once('{').unwrap_or((route, "}"));
        let url =
            format!("{}{before}{filling}{}", self.server.url, rest.split_once('}').unwrap().1);
        let request = self.http.request(method.parse().unwrap(), &url).json(&body);
        let request = who.into_iter().fold(request, |request, who| request.bearer_auth(token(who)));
        let response = soon(request.send()).await.unwrap();
        let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
        let may_see = |label: &usize| {
            !route.starts_with("/admin/") && who.is_some_and(|who| self.model.may_see(who, *label))
        };
        match markers(&text).into_iter().find(|label| !may_see(label)) {
            Some(label) => Err(Breach(
                "No leak",
                format!("{who:?} was sent the marker of {label} at {url}: {text}"),
            )),
            None => Ok((status, text.parse().unwrap_or(text.into()))),
        }
    }

    async fn get(&mut self, who: Who, route: &'static str, filling: &str) -> Checked<(u16, Value)> {
        self.ask(Some(who), "GET", route, filling, Value::Null).await
    }

    async fn at_console(&mut self, who: Who, call: &str, params: Value) -> Checked<(u16, Value)> {
        self.ask(Some(who), "POST", "/console/calls/", call, params).await
    }

    async fn turned_away(&mut self, who: Who) -> Checked {
        for route in ["/a2a/desk/tasks", "/acp/desk", "/agents", "/export", "/admin/tasks"] {
            same("Suspension", self.get(who, route, "").await?.0, 403)?;
        }
        same("Suspension", self.at_console(who, "list", json!({ "agent": DESK })).await?.0, 403)
    }

    async fn send(&mut self, label: usize, who: Who, agent: &'static str, mood: Mood) -> Checked {
        let (marker, open) =
            (format!("{MARKER}{label}"), Some(mood).filter(|it| *it != Mood::Reply));
        let message = json!({ "messageId": marker, "contextId": marker, "role": "ROLE_USER", "parts": [{ "text": format!("{mood:?} {marker}") }] });
        let body = json!({ "message": message, "configuration": { "returnImmediately": mood == Mood::Work } });
        let mut task =
            Task { label, id: String::new(), owner: who, agent, open, is_deleted: false };
        self.model.tasks.push(Task { id: String::new(), ..task });
        let (status, answer) =
            self.ask(Some(who), "POST", "/a2a/{agent}/message:send", agent, body).await?;
        self.model.tasks.pop();
        same("Access", status, if self.model.agents(who).contains(&agent) { 200 } else { 404 })?;
        if let Some(id) = answer["task"]["id"].as_str() {
            task.id = id.into();
            self.model.tasks.push(task);
        }
        Ok(())
    }

    /// She tries one that waits. To a stranger, and so to an operator, it is not there.
    async fn approve(&mut self, who: Who, pick: usize) -> Checked {
        let (who, tasks) = (who.person(), &self.model.tasks);
        let waiting =
            Vec::from_iter((0..tasks.len()).filter(|at| tasks[*at].open == Some(Mood::Park)));
        let Some(&at) = waiting.get(pick % waiting.len().max(1)) else { return Ok(()) };
        let Task { owner, agent, ref id, .. } = tasks[at];
        let (id, scope) = (id.clone(), self.scope(owner).await);
        let caller = self.server.sessions.past_caller(&scope, agent).await.unwrap().unwrap();
        let stored = async || caller.task(id.parse().unwrap()).await.unwrap().task;
        let approval = stored().await.approval().unwrap().id;
        let params = json!({ "agent": agent, "task": id, "approval": approval, "approved": true });
        for who in [who, owner.person()] {
            let (status, _) = self.at_console(who, "decide", params.clone()).await?;
            same("Agreement", status, if reaches(who, owner) { 200 } else { 404 })?;
            if status == 200 {
                break;
            }
        }
        self.model.audit.push((owner, "approval", owner.person()));
        self.model.tasks[at].open = None;
        soon(async {
            while !stored().await.status.state.has_ended() {
                sleep(Duration::from_millis(1)).await;
            }
        })
        .await;
        Ok(())
    }

    async fn delete(&mut self, who: Who, at: usize) -> Checked {
        let Task { label, owner, agent, is_deleted, .. } = self.model.tasks[at];
        let params = json!({ "agent": agent, "conversation": format!("{MARKER}{label}") });
        let deletes = reaches(who.person(), owner) && !is_deleted;
        same(
            "Agreement",
            self.at_console(who.person(), "delete", params).await?.0,
            if deletes { 200 } else { 404 },
        )?;
        if deletes {
            (self.model.tasks[at].is_deleted, self.model.tasks[at].open) = (true, None);
            self.model.audit.push((owner, "delete", who.person()));
        }
        Ok(())
    }

    async fn scope(&mut self, who: Who) -> Scope {
        let scope = self.server.gate.admit(Credential::bearer(&token(who))).await.unwrap();
        self.connected.insert(who, scope.clone());
        scope
    }

    /// An agent that is not for her gets exactly the answer of one that does not exist.
    async fn explore(&mut self, label: usize, who: Who) -> Checked {
        let agents = self.model.agents(who);
        let has_payroll = agents.contains(&PAYROLL);
        same(
            "Access",
            json!(column(&self.get(who, "/agents", "").await?.1, "name")),
            json!(agents),
        )?;
        let has_past = self.model.conversations(who).any(|task| task.agent == PAYROLL);
        for (who, route, exists) in [
            (Some(who), "/a2a/{agent}/.well-known/agent-card.json", has_payroll),
            (Some(who), "/a2a/{agent}/tasks", has_payroll),
            (Some(who), "/acp/{agent}", has_payroll),
            (Some(who), "/export?agent={agent}", has_payroll || has_past),
            (None, "/a2a/{agent}/.well-known/agent-card.json", false),
            (None, "/acp/{agent}", false),
        ] {
            let absent = self.ask(who, "GET", route, "nowhere", Value::Null).await?;
            let differs = self.ask(who, "GET", route, PAYROLL, Value::Null).await? != absent;
            same("Access", (route, differs), (route, exists))?;
        }
        if who.is_person() {
            let absent = self.at_console(who, "list", json!({ "agent": "nowhere" })).await?;
            let differs =
                self.at_console(who, "list", json!({ "agent": PAYROLL })).await? != absent;
            same("Access", differs, has_payroll || has_past)?;
        }
        if who.is_person() && !has_payroll {
            let sent =
                self.at_console(who, "send", json!({ "agent": PAYROLL, "text": "hello" })).await?.0;
            same("Access", sent, if has_past { 400 } else { 404 })?;
        }
        self.explore_hub(label, who, has_payroll).await
    }

    async fn explore_hub(&mut self, label: usize, who: Who, has_payroll: bool) -> Checked {
        let (scope, connection) = (self.scope(who).await, self.server.hub.connect());
        connection.sign_in(&scope).unwrap();
        let listed = connection.agents(&AgentQuery::default()).await.unwrap();
        let payroll = listed.iter().find(|it| it.name == PAYROLL).map(|it| it.agent_id);
        let found = connection.find_agent_id(PAYROLL).await.unwrap();
        same("Access", [payroll.is_some(), found.is_some()], [has_payroll; 2])?;
        self.seated.extend(payroll);
        // Someone may have told her its id.
        let Some(&id) = self.seated.first().filter(|_| who.tenant == "acme") else { return Ok(()) };
        let asker = connection
            .register(Registration::new(format!("asker-{label}")), None)
            .await
            .unwrap()
            .agent_id;
        let request =
            json!({ "creator_id": asker, "manifest_type": "consulting", "participants": [id] });
        let known = [
            connection.create_channel(from_value(request).unwrap()).await.is_ok(),
            connection.resume(id).await.is_ok(),
            connection.rule(id).await.is_ok(),
            connection.names(&[id]).await.unwrap().contains_key(&id),
        ];
        connection.unregister(asker).await.unwrap();
        same("Access", known, [has_payroll; 4])
    }

    async fn reflect(&mut self, who: Who) -> Checked {
        let her = self.get(who, "/whoami", "").await?.1;
        same("Operators", &her["operator"], &json!(self.model.is_operator(who)))?;
        let hers = BTreeSet::from_iter(self.model.conversations(who).map(|task| task.label));
        for query in ["", "?format=markdown"] {
            same(
                "Agreement",
                &markers(&self.get(who, "/export", query).await?.1.to_string()),
                &hers,
            )?;
        }
        let (status, usage) = self.get(who, "/usage", "").await?;
        same("Agreement", status, if who.is_person() { 200 } else { 403 })?;
        same(
            "Agreement",
            turns(&usage),
            self.model.turns(|owner| owner.person() == who, |task| task.agent),
        )
    }

    async fn look(&mut self, who: Who) -> Checked {
        let mut lists = Vec::new();
        for (route, query) in [
            ("/admin/tasks", ""),
            ("/admin/suspensions", ""),
            ("/admin/audit", "?limit=1000"),
            ("/admin/usage", "?by=subject"),
            ("/admin/usage", "?by=agent"),
            ("/admin/usage", "?by=group"),
            ("/admin/usage", "?by=day"),
            ("/admin/audit", "?subject=ann"),
        ] {
            let (status, list) = self.get(who, route, query).await?;
            same("Operators", status, if self.model.is_operator(who) { 200 } else { 403 })?;
            lists.push(list);
        }
        let (model, is_own) = (&self.model, |other: Who| other.tenant == who.tenant);
        if !model.is_operator(who) {
            return Ok(());
        }
        let unfinished =
            model.unfinished(who.tenant).into_iter().map(|at| json!(model.tasks[at].id));
        same("Operators", column(&lists[0], "id"), unfinished.collect())?;
        let suspended =
            model.suspended.iter().filter(|it| is_own(**it)).map(|it| json!(it.subject));
        same("Operators", sorted(column(&lists[1], "subject")), sorted(suspended))?;
        let entries = model.audit.iter().filter(|(owner, ..)| is_own(*owner));
        let entries = entries
            .map(|(owner, action, by)| json!([owner.subject, owner.actor, action, by.subject]));
        let told = lists[2]["items"].as_array().into_iter().flatten();
        same(
            "Audit",
            sorted(told.map(|it| json!(["subject", "actor", "action", "by"].map(|key| &it[key])))),
            sorted(entries),
        )?;
        same("Operators", turns(&lists[3]), model.turns(is_own, |task| task.owner.subject))?;
        same("Operators", turns(&lists[4]), model.turns(is_own, |task| task.agent))
    }

    async fn cancel(&mut self, who: Who, at: usize) -> Checked {
        let (id, is_open) =
            (self.model.tasks[at].id.clone(), self.model.unfinished(who.tenant).contains(&at));
        let (status, _) =
            self.ask(Some(who), "POST", "/admin/tasks/{id}/cancel", &id, Value::Null).await?;
        let expected = match (self.model.is_operator(who), is_open) {
            (false, _) => 403,
            (true, false) => 404,
            (true, true) => 200,
        };
        if expected == 200 {
            self.model.cancel(at, who);
        }
        same("Operators", status, expected)
    }

    async fn suspend(&mut self, who: Who, person: Who, method: &str) -> Checked {
        let (status, _) = self
            .ask(Some(who), method, "/admin/suspensions/{subject}", person.subject, Value::Null)
            .await?;
        let expected = match method {
            _ if !self.model.is_operator(who) => 403,
            "PUT" if person == who => 400,
            _ => 200,
        };
        same("Operators", status, expected)?;
        match (expected, method) {
            (200, "PUT") => self.model.suspend(person, who),
            (200, _) if self.model.suspended.remove(&person) => {
                self.model.audit.push((person, "reinstate", who))
            }
            _ => {}
        }
        for (who, scope) in &self.connected {
            same("Suspension", (who, scope.has_lapsed()), (who, self.model.is_suspended(*who)))?;
        }
        self.connected.retain(|_, scope| !scope.has_lapsed());
        // What waits in the store has no run to be stopped.
        if (expected, method) == (200, "PUT") { self.look(who).await } else { Ok(()) }
    }
}

fn sorted(values: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut texts = Vec::from_iter(values.into_iter().map(|value| value.to_string()));
    texts.sort();
    texts
}
