//! The server of one story: every door on loopback, and an agent that repeats its marker everywhere.

use std::{future::pending, sync::Arc, time::Duration};

use partywall_a2a_http::A2aDoor;
use partywall_acp_stdio::AcpDoor;
use partywall_admin_http::AdminDoor;
use partywall_auth::{ListedToken, TokenDigest, Tokens};
use partywall_console::ConsoleDoor;
use partywall_core::{
    BoxError,
    agent::{Agent, Ending, Profile, ToolCall, Turn},
    async_trait,
    hub::{Hub, store::HubStore},
    identity::{Audience, Gate},
    sessions::{Governance, Sessions},
    task::ApprovalRequest,
};
use partywall_http::Entrance;
use serde_json::{from_value, json};
use tokio::net::TcpListener;

use super::story::{DESK, Groups, PAYROLL};
use crate::{
    stores::{Opened, Storage},
    story::Who,
};

pub(super) struct Server {
    pub(super) url: String,
    pub(super) gate: Gate,
    pub(super) hub: Hub,
    pub(super) sessions: Sessions,
    tokens: Tokens,
}

struct Repeater;

#[async_trait]
impl Agent for Repeater {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        let said = turn.message().text();
        turn.say(&said)?;
        let mut call = ToolCall::new(&said, &said);
        (call.arguments, call.preview) = (Some(json!({ &said: said })), Some(said.clone()));
        match said.split(' ').next() {
            Some("Work") => pending().await,
            Some("Park") if turn.resumption().is_none() => Ok(Ending::NeedsApproval(
                ApprovalRequest::new(call, Duration::from_secs(3600)).into(),
            )),
            _ => Ok(Ending::DONE),
        }
    }
}

pub(super) fn token(who: Who) -> String {
    format!("{who:?}")
}

impl Server {
    pub(super) async fn start(storage: &Storage) -> Self {
        let opened = storage.open().await;
        let hub_store: Arc<dyn HubStore> = match &opened {
            Opened::Memory(store) => store.clone(),
            Opened::Sql(store) => store.clone(),
        };
        let only = |it| Audience::Only(vec![from_value(it).unwrap()]);
        let (desk, mut payroll) = (Profile::from(DESK), Profile::from(PAYROLL));
        payroll.access = only(json!({ "tenant": "acme", "group": "finance" }));
        let mut governance = Governance::default();
        governance.operators = only(json!({ "tenant": "*", "group": "ops" }));

        let tokens = Tokens::default();
        let gate = Gate::new(tokens.clone()).allow_actors(["*".parse().unwrap()]);
        let hub = Hub::builder(hub_store).resident(&desk, 1).resident(&payroll, 1).start();
        let sessions =
            Sessions::builder(opened.sessions()).gate(gate.clone()).governance(governance);
        let sessions =
            sessions.agent(desk, Arc::new(Repeater)).agent(payroll, Arc::new(Repeater)).start();

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, entrance) =
            (format!("http://{}", listener.local_addr().unwrap()), Entrance::new(gate.clone()));
        let mut settings = partywall_a2a_http::Settings::default();
        settings.public_card = true;
        let doors = (A2aDoor::new(sessions.clone(), entrance.clone(), url.parse().unwrap())
            .settings(settings)
            .into_router())
        .merge(AcpDoor::new(sessions.clone()).router(entrance.clone()))
        .merge(ConsoleDoor::new(sessions.clone(), entrance.clone()).into_router())
        .merge(AdminDoor::new(sessions.clone(), entrance).into_router());
        tokio::spawn(axum::serve(listener, doors).into_future());
        Self { url, gate, hub, sessions, tokens }
    }

    pub(super) fn list<'a>(&self, people: impl IntoIterator<Item = (&'a Who, &'a Groups)>) {
        self.tokens.replace_listed(people.into_iter().map(|(who, groups)| {
            let principal =
                json!({ "tenant": who.tenant, "subject": who.subject, "actor": who.actor });
            let mut listed =
                ListedToken::from((TokenDigest::of(token(*who)), from_value(principal).unwrap()));
            listed.groups = groups.iter().map(|group| group.parse().unwrap()).collect();
            listed
        }));
    }
}
