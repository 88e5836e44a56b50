//! An agent's MCP servers, and the tools that they offer each owner.

mod catalog;
mod connection;
mod http;
mod outcome;
mod schema;
mod server;
mod settings;
mod transport;

use std::collections::BTreeMap;

pub(crate) use catalog::{Catalog, Offer, fit_name};
use futures_util::future::{join_all, try_join_all};
use partywall_core::{BoxError, Incident, agent::Turn, content::Part, identity::Principal};
pub(crate) use server::Leased;
use server::Server;
pub use settings::ToolServer;

use crate::{InvalidSetting, Settings, conversation::Call};

pub(crate) struct Tools(BTreeMap<String, Server>);

#[derive(Debug, thiserror::Error)]
#[error("the tool server {name:?} is not available")]
pub(crate) struct Unavailable {
    name: String,
    source: BoxError,
}

impl Tools {
    pub(crate) fn new(settings: &Settings) -> Result<Self, InvalidSetting> {
        let server = |(name, table): (&String, _)| match Server::new(table, settings) {
            Ok(server) => Ok((name.clone(), server)),
            Err(invalid) => Err(invalid.under(&format!("tools.{name}"))),
        };
        settings.tools.iter().map(server).collect::<Result<_, _>>().map(Self)
    }

    /// What the servers offer `owner` now. With no owner it is a check, which no server may fail.
    pub(crate) async fn catalog(&self, turn: Option<&Turn>) -> Result<Catalog, Unavailable> {
        let owner = turn.map(Turn::owner);
        // The person's answer must become its call's result, whatever has happened to a server.
        let is_answered = turn.and_then(Turn::resumption).is_some_and(|it| it.answer.is_some());
        let listings = self.0.iter().map(|(name, server)| async move {
            let listing = server.list(owner).await;
            match listing.map_err(|source| Unavailable { name: name.clone(), source }) {
                Err(error) if is_answered || (server.is_optional && owner.is_some()) => {
                    Incident::report("a turn goes on without some of its tools", &error);
                    Ok(None)
                }
                listing => listing.map(|listing| Some((name.clone(), listing))),
            }
        });
        Ok(Catalog::new(try_join_all(listings).await?.into_iter().flatten().collect()))
    }

    /// Whether the call may run without asking the person.
    pub(crate) fn allows(&self, call: &Call) -> bool {
        self.server_of(call).is_some_and(|(server, tool)| server.allows(tool))
    }

    /// Runs the call once. Either way, the text is for the model and the caller to read.
    /// The images are for the model.
    pub(crate) async fn call(
        &self,
        owner: &Principal,
        call: &Call,
        used: &mut Vec<Leased>,
    ) -> Result<(String, Vec<Part>), String> {
        let (server, tool) = self.server_of(call).ok_or("This tool is no longer offered.")?;
        server.call(owner, tool, call.arguments(), used).await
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
