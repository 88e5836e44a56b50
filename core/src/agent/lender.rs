//! How a back end gets its owner's credentials, and nobody else's.

use std::{fmt, mem, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

use super::{Connections, Found, Refusal};
use crate::{
    BoxError,
    access::gate::Gate,
    connection::{Connection, ConnectionId, Need},
    principal::Principal,
};

/// A credential that is refused this soon after it replaced a refused one has not merely expired.
const JUST_RENEWED: Duration = Duration::from_secs(10);

/// Hiding anything shorter would garble every text, and keep nothing from a guesser.
const SHORTEST_HIDDEN: usize = 4;
const HIDDEN: &str = "(hidden)";

/// Gives out one owner's credentials at one agent. It may be kept for as long as her process runs.
#[derive(Clone)]
pub struct Lender {
    pub(crate) owner: Principal,
    pub(crate) agent: Arc<super::Profile>,
    pub(crate) connections: Option<Arc<dyn Connections>>,
    pub(crate) gate: Option<Gate>,
}

/// A credential, for one request. Ask again for the next, since it may expire or be removed.
#[derive(Clone)]
pub struct Lent {
    secret: Arc<str>,
    account: String,
    version: String,
    renewed_at: Option<Instant>,
}

/// Why there is no credential.
#[derive(Debug, thiserror::Error)]
pub enum NotLent {
    /// She has to act. End the turn with [`NeedsConnection`](super::Ending::NeedsConnection).
    #[error("the connection {} is missing or was refused", .0.id.name)]
    Missing(Box<Need>),
    /// There may be one later.
    #[error("a connection cannot be used")]
    Unavailable(#[source] BoxError),
}

impl Lender {
    /// Whose credentials it gives.
    pub fn owner(&self) -> &Principal {
        &self.owner
    }

    /// Her credential for this connection.
    pub async fn lend(&self, connection: &Connection) -> Result<Lent, NotLent> {
        self.find(connection, None).await
    }

    /// Another, after the service has answered `refused` with this `WWW-Authenticate` header.
    pub async fn renew(
        &self,
        connection: &Connection,
        refused: &Lent,
        challenge: Option<&str>,
    ) -> Result<Lent, NotLent> {
        let lent =
            self.find(connection, Some(Refusal { secret: &refused.secret, challenge })).await?;
        let is_in_vain = refused.renewed_at.is_some_and(|at| at.elapsed() < JUST_RENEWED);
        if lent.secret == refused.secret || (is_in_vain && lent.version == refused.version) {
            return Err(self.missing(connection, Some(lent.version)));
        }
        Ok(Lent { renewed_at: Some(Instant::now()), ..lent })
    }

    async fn find(
        &self,
        connection: &Connection,
        refusal: Option<Refusal<'_>>,
    ) -> Result<Lent, NotLent> {
        let unavailable = |why: &str| NotLent::Unavailable(why.into());
        if self.gate.as_ref().is_some_and(|gate| gate.bars(&self.owner)) {
            return Err(unavailable("its owner is barred"));
        }
        let connections =
            self.connections.as_ref().ok_or_else(|| unavailable("this process keeps none"))?;
        match connections.find(&self.id(connection), connection, refusal).await {
            Ok(Found::Credential { secret, account, version }) => {
                Ok(Lent { secret: secret.into(), account, version, renewed_at: None })
            }
            Ok(Found::Missing(refused)) => Err(self.missing(connection, refused)),
            Err(cause) => Err(NotLent::Unavailable(cause)),
        }
    }

    fn id(&self, connection: &Connection) -> ConnectionId {
        ConnectionId { owner: self.owner.clone(), name: connection.name(&self.agent.key) }
    }

    fn missing(&self, connection: &Connection, refused: Option<String>) -> NotLent {
        let (id, kind) = (self.id(connection), connection.method.kind());
        let link = self.connections.as_ref().and_then(|connections| connections.link(&id));
        NotLent::Missing(Box::new(Need { id, kind, link, refused }))
    }
}

impl Lent {
    /// What is sent to the service, and nowhere else.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// What was opened at the service under one account must not be used under another.
    pub fn account(&self) -> &str {
        &self.account
    }

    /// Takes it out of a text that the service sent.
    pub fn hide(&self, text: &mut String) {
        if self.secret.len() >= SHORTEST_HIDDEN && text.contains(&*self.secret) {
            *text = text.replace(&*self.secret, HIDDEN);
        }
    }

    /// Takes it out of every key and string.
    pub fn hide_in(&self, json: &mut Value) {
        match json {
            Value::String(text) => self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(fields) => {
                for (mut key, mut value) in mem::take(fields) {
                    self.hide(&mut key);
                    self.hide_in(&mut value);
                    fields.insert(key, value);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

impl fmt::Debug for Lent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lent").finish_non_exhaustive()
    }
}
