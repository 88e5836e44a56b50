//! Plays a story, and stops at the first difference or leak.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::{
    conversations::Conversation,
    server::{Server, USER_HEADER, token},
    story::{Act, For},
};
use crate::{
    checks::{Checked, MARKER, each_step, markers, same},
    model::reaches,
    soon,
    stage::{Breach, Store, log},
    story::Who,
};

pub(super) struct Play {
    pub(super) server: Server,
    http: reqwest::Client,
    routes: BTreeSet<&'static str>,
    /// The step that is being taken, and who takes it.
    pub(super) label: usize,
    pub(super) who: Who,
    /// Whose each marker is. A connection's is nobody's.
    pub(super) owners: BTreeMap<usize, Who>,
    /// The latest active last.
    pub(super) conversations: Vec<Conversation>,
    /// By owner, agent and name.
    pub(super) files: BTreeMap<(Who, &'static str, &'static str), usize>,
    /// By owner and tool server.
    pub(super) connections: BTreeMap<(Who, &'static str), usize>,
}

pub(super) fn query(actor: For) -> String {
    actor.map(|actor| format!("?actor={actor}")).unwrap_or_default()
}

/// Returns the routes that it has called.
pub(crate) async fn played(store: Store, story: &[(Who, Act)]) -> Checked<BTreeSet<&'static str>> {
    log::record();
    // An earlier story's markers are other steps'.
    log::take();
    let storage = store.create(Arc::default()).await;
    let (routes, owners, conversations, files, connections) = Default::default();
    let (server, http) =
        (Server::start(&storage).await, reqwest::Client::builder().no_proxy().build().unwrap());
    let mut play = Play {
        server,
        http,
        routes,
        label: 0,
        who: crate::story::ANN,
        owners,
        conversations,
        files,
        connections,
    };
    let take = async |label, &(who, act): &(Who, Act)| {
        (play.label, play.who) = (label, who);
        play.take(act).await
    };
    let outcome = each_step(story, take).await;
    play.server.sessions.drain(Duration::ZERO).await;
    storage.remove().await;
    outcome.map(|()| play.routes)
}

impl Play {
    async fn take(&mut self, act: Act) -> Checked {
        match act {
            Act::Chat { agent, earlier, is_streamed } => {
                self.chat(agent, earlier.into(), is_streamed).await
            }
            Act::Tool(agent, pick) => {
                self.call_tool(agent, pick.and_then(|it| self.pick(it))).await
            }
            Act::Elicited(_) | Act::Retry(_) | Act::Rename(_) if self.conversations.is_empty() => {
                Ok(())
            }
            Act::Elicited(pick) => self.answer_unasked(pick % self.conversations.len()).await,
            Act::Retry(pick) => self.retry(pick % self.conversations.len()).await,
            Act::Rename(pick) => self.rename(pick % self.conversations.len()).await,
            Act::ListAgents => self.list_agents().await,
            Act::PutFile(agent, actor, name) => self.put_file(agent, actor, name).await,
            Act::ReadFiles(agent, actor) => self.read_files(agent, actor).await,
            Act::RemoveFile(agent, actor, name) => self.remove_file(agent, actor, name).await,
            Act::Connect(server, actor) => self.connect(server, actor).await,
            Act::Disconnect(server, actor) => self.disconnect(server, actor).await,
            Act::ListConnections => self.list_connections().await,
            Act::UseTools => self.use_tools().await,
        }?;
        same("No leak", ("the log", markers(&log::take())), ("the log", BTreeSet::new()))
    }

    fn pick(&self, pick: usize) -> Option<usize> {
        pick.checked_rem(self.conversations.len())
    }

    pub(super) fn marker(&self) -> String {
        format!("{MARKER}{}", self.label)
    }

    /// `filling` takes the place of the route from its first brace on. The step's marker is the request's
    /// key, and so becomes its message's id.
    pub(super) async fn ask(
        &mut self,
        method: &str,
        route: &'static str,
        filling: &str,
        body: Value,
    ) -> Checked<(u16, String)> {
        self.routes.insert(route);
        let (who, url) =
            (self.who, format!("{}{}{filling}", self.server.url, route.split('{').next().unwrap()));
        let request =
            self.http.request(method.parse().unwrap(), &url).json(&body).bearer_auth(token(who));
        let request = request
            .header("accept", "application/json, text/event-stream")
            .header("idempotency-key", self.marker());
        // Only the chat application's key may be swayed by it.
        let named = if token(who) == super::story::CHAT { who.subject } else { "anna" };
        let response = soon(request.header(USER_HEADER, named).send()).await.unwrap();
        let (status, text) = (response.status().as_u16(), soon(response.text()).await.unwrap());
        let may_see =
            |label: &usize| self.owners.get(label).is_some_and(|owner| reaches(who, *owner));
        match markers(&text).into_iter().find(|label| !may_see(label)) {
            Some(label) => Err(Breach(
                "No leak",
                format!("{who:?} was sent the marker of {label} at {url}: {text}"),
            )),
            None => Ok((status, text)),
        }
    }
}
