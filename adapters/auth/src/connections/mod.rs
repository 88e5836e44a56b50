//! Users' own credentials for other services: pasted, granted by OAuth, or exchanged for their tokens.

mod destinations;
mod exchange;
mod oauth;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use destinations::Destinations;
pub use exchange::{Exchange, Remembering};
use oauth::{Consent, Grant};
use partywall_core::{
    BoxError,
    access::Permit,
    agent::{Connections, Found, NotConnected, Proof, Refusal},
    async_trait,
    audit::Entry,
    connection::{Connection, ConnectionId, Method},
    identity::{Principal, Scope},
    lock::lock,
    store::{Secret, Secrets},
};
use partywall_remote::Guard;
use serde::{Deserialize, Serialize};
use tokio_util::task::TaskTracker;
use url::{Url, form_urlencoded::Serializer};
use uuid::Uuid;

use crate::sign_in::{
    Sealer,
    issuer::Http,
    sealed::{Sealed, key_of},
};

/// A connection stays until it is removed or refused.
const LIFE: Duration = Duration::from_secs(100 * 365 * 86_400);
const MAX_SECRET_BYTES: usize = 8 << 10;

/// Keeps connections sealed in a store. Give it to [`Sessions`](partywall_core::sessions::Builder::connections).
pub struct SealedConnections {
    store: Arc<dyn Secrets>,
    key: Box<dyn Fn() -> Result<Sealer, BoxError> + Send + Sync>,
    sealer: OnceLock<Sealer>,
    refreshes: TaskTracker,
    console: Option<Url>,
    exchange: Option<Exchange>,
    guard: Guard,
    /// By the origins that each trusts.
    clients: Mutex<HashMap<Vec<Url>, Arc<Http>>>,
}

#[derive(Serialize, Deserialize)]
struct Pasted {
    version: Uuid,
    secret: String,
    destinations: Destinations,
}

impl SealedConnections {
    /// `key` is asked for when a secret is first sealed or opened.
    pub fn new(
        store: Arc<dyn Secrets>,
        key: impl Fn() -> Result<Sealer, BoxError> + Send + Sync + 'static,
    ) -> Self {
        let (sealer, refreshes, console, exchange, clients) = Default::default();
        Self {
            store,
            key: Box::new(key),
            sealer,
            refreshes,
            console,
            exchange,
            guard: Guard::new([]),
            clients,
        }
    }

    /// Sends people to the console at this URL to connect. OAuth needs it.
    #[must_use]
    pub fn console(self, url: &Url) -> Self {
        Self { console: Some(partywall_remote::settings::below(url.clone(), &[""])), ..self }
    }

    /// Exchanges callers' tokens with this.
    #[must_use]
    pub fn exchange(self, exchange: Option<Exchange>) -> Self {
        Self { exchange, ..self }
    }

    /// Lets a service name an authorization server at these hosts, whatever their addresses.
    #[must_use]
    pub fn allow_hosts(self, hosts: impl IntoIterator<Item = String>) -> Self {
        Self { guard: Guard::new(hosts), ..self }
    }

    /// Waits for the refreshes that are under way, whose grants would otherwise be lost. Call it before exiting.
    pub async fn finish(&self) {
        self.refreshes.close();
        self.refreshes.wait().await;
    }

    fn sealed(&self) -> Result<Sealed, BoxError> {
        let sealer = match self.sealer.get() {
            Some(sealer) => sealer,
            None => (self.key)().map(|made| self.sealer.get_or_init(|| made))?,
        };
        Ok(Sealed {
            sealer: sealer.clone(),
            store: self.store.clone(),
            refreshes: self.refreshes.clone(),
        })
    }

    async fn pasted(
        &self,
        id: &ConnectionId,
        connection: &Connection,
    ) -> Result<Option<Pasted>, BoxError> {
        let found = self.sealed()?.find::<Pasted>(key(id)).await?;
        Ok(found.map(|(_, pasted)| pasted).filter(|it| it.destinations.cover(connection)))
    }

    fn consent(&self, id: &ConnectionId, connection: &Connection) -> Result<Consent, BoxError> {
        let issuer = self.exchange.as_ref().and_then(|exchange| exchange.issuer().parse().ok());
        let named = if let Method::OAuth { issuer, .. } = &connection.method {
            issuer.as_deref()
        } else {
            None
        };
        let trusted = Vec::from_iter(
            [connection.url.parse()?]
                .into_iter()
                .chain(issuer)
                .chain(named.and_then(|it| it.parse().ok())),
        );
        let mut clients = lock(&self.clients);
        let http = clients.entry(trusted.clone());
        let http = http
            .or_insert_with(|| Http::guarded(&trusted, Some(self.guard.clone())).into())
            .clone();
        Ok(Consent { id: id.clone(), connection: connection.clone(), http, sealed: self.sealed()? })
    }
}

#[async_trait]
impl Connections for SealedConnections {
    async fn find(
        &self,
        id: &ConnectionId,
        connection: &Connection,
        refusal: Option<Refusal<'_>>,
    ) -> Result<Found, BoxError> {
        match (&connection.method, &self.exchange) {
            (Method::Personal, _) => Ok(match self.pasted(id, connection).await? {
                Some(Pasted { version, secret, .. }) => found(secret, version),
                None => Found::Missing(None),
            }),
            (Method::OAuth { .. }, _) => self.consent(id, connection)?.token(refusal).await,
            (method, Some(exchange)) => exchange.token(id, method, refusal).await,
            (_, None) => Err("there is no client to exchange tokens as".into()),
        }
    }

    async fn is_renewed(
        &self,
        id: &ConnectionId,
        connection: &Connection,
        refused: Option<&str>,
    ) -> Result<bool, BoxError> {
        let version = match &connection.method {
            Method::Exchange { .. } => {
                return Ok(self
                    .exchange
                    .as_ref()
                    .is_some_and(|it| it.has_token_besides(&id.owner, refused)));
            }
            Method::Personal => self.pasted(id, connection).await?.map(|it| it.version),
            Method::OAuth { .. } => self
                .sealed()?
                .find::<Grant>(key(id))
                .await?
                .and_then(|(_, it)| it.version_for(connection)),
        };
        Ok(version.is_some_and(|version| refused != Some(&version.to_string())))
    }

    async fn made(&self, scope: &Scope) -> Result<Vec<ConnectionId>, BoxError> {
        Ok(self.store.connections(scope).await?)
    }

    async fn authorize(
        &self,
        _: &Permit,
        id: &ConnectionId,
        connection: &Connection,
    ) -> Result<String, NotConnected> {
        let console =
            self.console.clone().ok_or(NotConnected::Invalid("Consent needs the console"))?;
        // One for each connection, so that no authorization server can be passed off as another.
        let redirect = partywall_remote::settings::below(console, &["connected", &id.name]);
        self.consent(id, connection)?.begin(redirect).await
    }

    async fn connect(
        &self,
        _: &Permit,
        id: &ConnectionId,
        connection: &Connection,
        proof: Proof,
        entry: &Entry,
    ) -> Result<(), NotConnected> {
        let invalid = |why| Err(NotConnected::Invalid(why));
        match (&connection.method, proof) {
            (Method::Personal, Proof::Secret(pasted)) => {
                let secret = pasted.trim().trim_start_matches('\u{feff}').to_owned();
                if !(1..=MAX_SECRET_BYTES).contains(&secret.len())
                    || !secret.bytes().all(|it| it.is_ascii_graphic())
                {
                    return invalid(
                        "A secret is 1 to 8,192 printable ASCII characters, with no space",
                    );
                }
                let pasted = Pasted {
                    version: Uuid::new_v4(),
                    secret,
                    destinations: Destinations::of(connection),
                };
                Ok(self.sealed()?.put(record(id), &pasted, LIFE, Some(entry)).await?)
            }
            (Method::OAuth { .. }, Proof::Code { code, state, issuer }) => {
                self.consent(id, connection)?.finish(code, &state, issuer.as_deref(), entry).await
            }
            (Method::Exchange { .. }, Proof::None) => Ok(()),
            (Method::Personal, _) => invalid("This connection needs a `secret`"),
            (Method::OAuth { .. }, _) => {
                invalid("This connection is made in the console, and takes no secret")
            }
            (Method::Exchange { .. }, _) => {
                invalid("This connection is made from your sign-in, and takes no secret")
            }
        }
    }

    async fn disconnect(
        &self,
        _: &Permit,
        id: &ConnectionId,
        entry: &Entry,
    ) -> Result<(), BoxError> {
        Ok(self.store.remove_secret(&id.owner, key(id), Some(entry)).await?)
    }

    fn link(&self, ConnectionId { owner, name }: &ConnectionId) -> Option<String> {
        let mut fields = Serializer::new(String::new());
        fields.append_pair("connect", name).append_pair("for", owner.subject().as_str());
        fields.append_pair("tenant", owner.tenant().as_str());
        fields.extend_pairs(owner.actor().map(|actor| ("actor", actor.as_str())));
        Some(format!("{}#{}", self.console.as_ref()?, fields.finish()))
    }

    fn take_presenters(&self) -> Vec<Principal> {
        self.exchange.as_ref().map(Exchange::take_presenters).unwrap_or_default()
    }
}

fn found(secret: String, version: Uuid) -> Found {
    Found::Credential { secret, account: version.to_string(), version: version.to_string() }
}

fn key(id: &ConnectionId) -> Uuid {
    part("connection", id).key
}

fn record(id: &ConnectionId) -> Secret {
    Secret { connection: Some(id.name.clone()), ..part("connection", id) }
}

/// Something that is kept for a connection, yet to be sealed.
fn part(kind: &str, ConnectionId { owner, name }: &ConnectionId) -> Secret {
    let key = key_of(&format!("{kind}\0{name}\0{}", owner.key()));
    Secret { key, owner: owner.clone(), connection: None, sealed: String::new() }
}
