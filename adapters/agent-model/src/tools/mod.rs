//! An agent's MCP servers, and the tools that they offer each owner.

mod bearer;
mod catalog;
mod connection;
mod elicitation;
mod form;
mod http;
mod outcome;
mod schema;
mod server;
mod settings;
mod transport;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use catalog::{Catalog, Offer, fit_name};
use futures_util::future::{join_all, try_join_all};
use partywall_core::{
    BoxError, Incident,
    agent::{Folders, Turn},
    connection::{Connection, Need},
};
pub(crate) use server::Leased;
use server::{Outcome, Server, need_in};
pub use settings::ToolServer;

use crate::{InvalidSetting, Settings, conversation::Call};

pub(crate) struct Tools(BTreeMap<String, Server>);

#[derive(Debug, thiserror::Error)]
#[error("the tool server {name:?} is not available")]
pub(crate) struct Unavailable {
    name: String,
    source: BoxError,
}

/// Why a turn has no catalog.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NoCatalog {
    #[error("a connection is missing")]
    Needs(Box<Need>),
    #[error(transparent)]
    Unavailable(Unavailable),
}

impl Tools {
    pub(crate) fn new(settings: &Settings) -> Result<Self, InvalidSetting> {
        let server = |(name, table): (&String, _)| match Server::new(name, table, settings) {
            Ok(server) => Ok((name.clone(), server)),
            Err(invalid) => Err(invalid.under(&format!("tools.{name}"))),
        };
        let tools = settings.tools.iter().map(server).collect::<Result<_, _>>().map(Self)?;
        let named = tools.connections();
        for (name, server) in &tools.0 {
            let differs = |own: &Connection| {
                named.iter().any(|it| {
                    it.part == own.part && (&it.method, &it.url) != (&own.method, &own.url)
                })
            };
            if server.connections().iter().any(differs) {
                let reason =
                    "another connection of this agent has the same name, and other settings";
                return Err(InvalidSetting::secret("keys", reason).under(&format!("tools.{name}")));
            }
        }
        Ok(tools)
    }

    /// What the servers offer `owner` now. With no owner it is a check, which no server may fail.
    pub(crate) async fn catalog(&self, turn: Option<&Turn>) -> Result<Catalog, NoCatalog> {
        // The person's answer must become its call's result, whatever has happened to a server.
        let is_answered = turn.and_then(Turn::resumption).is_some_and(|it| it.answer.is_some());
        let listings = self.0.iter().map(|(name, server)| async move {
            let source = match Box::pin(server.list(turn.map(Turn::lender))).await.map_err(need_in)
            {
                Ok(listing) => return Ok(Some((name.clone(), listing))),
                Err(Ok(_)) if server.is_optional => return Ok(None),
                Err(Ok(need)) => return Err(NoCatalog::Needs(need)),
                Err(Err(source)) => source,
            };
            let error = Unavailable { name: name.clone(), source };
            if !(is_answered || (server.is_optional && turn.is_some())) {
                return Err(NoCatalog::Unavailable(error));
            }
            Incident::report("a turn goes on without some of its tools", &error);
            Ok(None)
        });
        Ok(Catalog::new(try_join_all(listings).await?.into_iter().flatten().collect()))
    }

    /// Servers that name one variable share its connection.
    pub(crate) fn connections(&self) -> Vec<Connection> {
        let mut all = Vec::from_iter(self.0.values().flat_map(Server::connections));
        all.sort_by(|one, other| one.part.cmp(&other.part));
        all.dedup_by(|one, other| one.part == other.part);
        all
    }

    /// Its commands share each owner's folder, unless one has a `work_root` of its own.
    pub(crate) fn folders(&self) -> Option<Arc<dyn Folders>> {
        self.0.values().find_map(Server::folders)
    }

    /// Whether the call may run without asking the person.
    pub(crate) fn allows(&self, call: &Call) -> bool {
        self.server_of(call).is_some_and(|(server, tool)| server.allows(tool))
    }

    /// Runs the call once, unless it cannot be sent for want of a connection.
    pub(crate) async fn call(
        &self,
        turn: &Turn,
        call: &Call,
        used: &mut Vec<Leased>,
    ) -> Result<Outcome, Box<Need>> {
        match self.server_of(call) {
            // Boxed, or every turn would hold room for a call while it streams.
            Some((server, tool)) => Box::pin(server.call(turn, (tool, call), used)).await,
            None => Ok(Err("This tool is no longer offered.".into())),
        }
    }

    pub(crate) async fn shut_down(&self) {
        join_all(self.0.values().map(Server::shut_down)).await;
    }

    fn server_of<'a>(&self, call: &'a Call) -> Option<(&Server, &'a str)> {
        let target = call.target.as_ref()?;
        Some((
            self.0.get(&target.server).filter(|server| !server.hides(&target.tool))?,
            &target.tool,
        ))
    }
}
