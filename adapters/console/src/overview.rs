//! Who she is, her agents, her conversations and her tasks, again whenever any of it changes.

use std::{collections::HashMap, mem};

use axum::response::Response;
use futures_util::{StreamExt, stream};
use partywall_core::{
    sessions::{Caller, Changes, Error},
    store::{SessionQuery, TaskQuery},
    task::{Stage, Task, TaskId},
};
use partywall_http::Denial;
use serde_json::{Value, json};

use crate::{render, request::Admitted, stream::respond};

pub(crate) const CONVERSATIONS_PER_PAGE: usize = 50;

/// At each agent: the latest tasks, and besides those, the latest at each unfinished stage.
const LATEST_TASKS: usize = 50;
const UNFINISHED_TASKS: usize = 200;

struct Watcher {
    changes: Changes,
    /// What does not change while it watches.
    about: Value,
    callers: Vec<Caller>,
    /// What each listed task was asked to do, so that its log is read only once.
    requests: HashMap<TaskId, String>,
}

pub(crate) async fn watch(request: Admitted) -> Result<Response, Denial> {
    let Admitted { sessions, scope, default_agent, .. } = &request;
    let about = json!({
        "you": scope.principal(),
        "operator": sessions.operator(scope).is_some(),
        "hasConnections": sessions.connector(scope).is_ok_and(|it| it.offers_any()),
        "defaultAgent": default_agent.as_ref().filter(|agent| sessions.caller(scope, agent).is_some()),
    });
    let mut watcher = Watcher {
        changes: sessions.changes(scope)?,
        about,
        callers: sessions.past_callers(scope).await?,
        requests: HashMap::new(),
    };
    let first = watcher.look().await?;
    let later = stream::try_unfold((watcher, first.clone()), async |(mut watcher, last)| {
        let next = watcher.change_from(&last).await?;
        Ok(Some((next.clone(), (watcher, next))))
    });
    Ok(respond(request, stream::iter([Ok(first)]).chain(later)))
}

impl Watcher {
    async fn change_from(&mut self, last: &Value) -> Result<Value, Error> {
        loop {
            self.changes.next().await?;
            let now = self.look().await?;
            if now != *last {
                return Ok(now);
            }
        }
    }

    async fn look(&mut self) -> Result<Value, Error> {
        let mut known = mem::take(&mut self.requests);
        let (mut agents, mut tasks) = (Vec::new(), Vec::new());
        for caller in &self.callers {
            let page = caller.sessions(SessionQuery::first(CONVERSATIONS_PER_PAGE)).await?;
            agents.push(render::agent(caller, &page));
            for task in tasks_to_show(caller).await? {
                let request = match known.remove(&task.id) {
                    Some(request) => request,
                    None => match caller.task(task.id).await {
                        Err(Error::TaskNotFound) => continue,
                        // She must be able to see it, to cancel it.
                        Err(Error::OverQuota(_)) => String::new(),
                        view => render::request(&view?),
                    },
                };
                tasks.push(render::task(caller, &task, &request));
                if !request.is_empty() {
                    self.requests.insert(task.id, request);
                }
            }
        }
        let mut overview = self.about.clone();
        overview["agents"] = agents.into();
        overview["tasks"] = tasks.into();
        Ok(overview)
    }
}

/// A flood of short tasks must not push a running one, or an approval, out of sight.
async fn tasks_to_show(caller: &Caller) -> Result<Vec<Task>, Error> {
    let latest = caller.tasks(TaskQuery::first(LATEST_TASKS)).await?;
    let mut tasks = Vec::from_iter(latest.tasks.into_iter().map(|view| view.task));
    if latest.next.is_some() {
        for stage in [Stage::Submitted, Stage::Working, Stage::InputRequired, Stage::AuthRequired] {
            let mut query = TaskQuery::first(UNFINISHED_TASKS);
            query.stage = Some(stage);
            for view in caller.tasks(query).await?.tasks {
                tasks.retain(|listed| listed.id != view.task.id);
                tasks.push(view.task);
            }
        }
    }
    // It would show the other task's approval a second time.
    tasks.retain(|task| !task.is_mirror());
    Ok(tasks)
}
