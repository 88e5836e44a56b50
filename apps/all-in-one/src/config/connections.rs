//! What agents' connections need of the other sections.

use partywall_core::connection::{Connection, Kind, Method};

use super::{Config, secret_key};
use crate::{
    setting::{self, Node},
    store::Location,
};

impl Config {
    /// Each with its name.
    pub(crate) fn connections(&self) -> impl Iterator<Item = (String, Connection)> {
        self.agents.iter().flat_map(|it| {
            let connections = it.agent.connections().into_iter();
            connections.map(|connection| (connection.name(&it.profile.key), connection))
        })
    }

    pub(crate) fn stores_connections(&self) -> bool {
        self.connections().any(|(_, connection)| connection.method.kind() != Kind::Exchange)
    }

    pub(super) fn check_connections(&self, root: &Node) -> setting::Result<()> {
        let server = root.at("server");
        for (name, connection) in self.connections() {
            match connection.method {
                Method::Exchange { .. }
                    if self.auth.provider().is_none_or(|it| it.exchange.is_none()) =>
                {
                    let reason = format!(
                        "{name} has auth = \"exchange\", which needs this, under the policy \"jwt\""
                    );
                    return Err(root.at("auth").at("jwt").at("client_id").error(reason));
                }
                Method::OAuth { .. } if !self.server.console => {
                    return Err(server
                        .at("console")
                        .error(format!("{name} has auth = \"oauth\", and people consent there")));
                }
                Method::OAuth { client_secret_env: Some(variable), .. } => {
                    let agent = root.at("agents").at(name.split('.').next().unwrap_or_default());
                    agent.variable(&variable)?;
                }
                _ => {}
            }
        }
        if self.stores_connections()
            && self.secret_key.is_none()
            && matches!(self.store, Location::Postgres(_))
        {
            let reason = format!("it is required to keep connections: {}", secret_key::REQUIRED);
            return Err(server.at("secret_key_env").error(reason));
        }
        Ok(())
    }
}
