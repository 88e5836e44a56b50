//! Connections: a user's own credential at a service, with which an agent acts as her.

use serde::{Deserialize, Serialize};

use crate::principal::Principal;

/// A service at which an agent acts with each owner's own credential.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Connection {
    /// The tool server or the variable that it is for, or `None` if it is for the agent itself.
    pub part: Option<String>,
    /// Where the service is.
    pub url: String,
    /// Where else the credential is sent.
    pub other_urls: Vec<String>,
    /// How the credential is got.
    pub method: Method,
    /// Whether a turn goes on without it.
    pub is_optional: bool,
}

/// How a credential is got.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "they are the settings of the same names")]
pub enum Method {
    /// In exchange for her token, at its issuer.
    Exchange { audience: Option<String>, scopes: Vec<String>, grant: GrantType },
    /// By her consent at the service's own authorization server.
    OAuth {
        scopes: Vec<String>,
        issuer: Option<String>,
        client_id: Option<String>,
        client_secret_env: Option<String>,
    },
    /// She pastes it.
    Personal,
}

/// A [`Method`] without its details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "see Method")]
pub enum Kind {
    Exchange,
    OAuth,
    Personal,
}

/// How an issuer is asked for an exchange.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GrantType {
    /// RFC 8693.
    #[default]
    TokenExchange,
    /// Entra's on-behalf-of.
    JwtBearer,
}

/// One owner's connection of one name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ConnectionId {
    /// Whose it is. An actor has only those that its person made for it.
    pub owner: Principal,
    /// `AGENT`, `AGENT.TOOL` or `AGENT.VARIABLE`.
    pub name: String,
}

/// A connection that a turn cannot go on without. It holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Need {
    /// Which.
    pub id: ConnectionId,
    /// How it is made.
    pub kind: Kind,
    /// Where she makes it, if there is a page for that.
    pub link: Option<String>,
    /// The version that was refused, if there was one.
    pub(crate) refused: Option<String>,
}

impl Connection {
    /// Its name at the agent with this key.
    pub fn name(&self, agent: &str) -> String {
        self.part.iter().fold(agent.to_owned(), |agent, part| format!("{agent}.{part}"))
    }
}

impl Method {
    /// The method without its details.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Exchange { .. } => Kind::Exchange,
            Self::OAuth { .. } => Kind::OAuth,
            Self::Personal => Kind::Personal,
        }
    }
}

impl Need {
    /// What she is told, at any door.
    pub fn words(&self) -> String {
        let ConnectionId { owner, name } = &self.id;
        let whose = owner.actor().map(|actor| format!(" for {actor}")).unwrap_or_default();
        let why = match (self.kind, self.refused.is_some()) {
            (Kind::Exchange, false) => format!(
                "{name} needs a live token from the identity provider{whose}. This goes on with the \
                 next request that has one."
            ),
            (Kind::Exchange, true) => format!(
                "A token{whose} was refused for {name}. This goes on with a newer one, or when you \
                 try again."
            ),
            (_, false) => format!("Connect {name}{whose}, and this will go on by itself."),
            (_, true) => format!(
                "The connection {name}{whose} was refused. Connect it again, and this will go on by \
                 itself."
            ),
        };
        match &self.link {
            Some(link) => format!("{why}\n{link}"),
            None => format!("{why}\nUse `partywall connect`."),
        }
    }
}
