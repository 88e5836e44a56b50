//! A small A2A client: JSON-RPC, in 1.0 or 0.3 as the card says.
//!
//! It is public for partywall's command line alone, and may change in any release.

mod card;
mod connection;
mod error;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

pub use card::Card;
pub use connection::{Connection, Events};
pub use error::Error;
pub use partywall_a2a_wire::{Dialect, Fields, Method, reply};
use partywall_core::{agent::InvalidSetting, lock::lock};
use partywall_remote::{
    LazyClient, Reply,
    headers::redact,
    settings::{below, headers, http_url, with_token},
};
use reqwest::{RequestBuilder, header::HeaderMap};
use tokio::time::Instant;
use url::Url;

use crate::Settings;

const CARD_LIFETIME: Duration = Duration::from_secs(300);
const MAX_CARD_BYTES: usize = 1 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// One remote agent. Making it opens nothing.
pub struct Client {
    url: Url,
    card_url: Url,
    http: LazyClient,
    credentials: HeaderMap,
    connect_timeout: Duration,
    silence: Duration,
    /// The last card read, and until when it is good.
    card: Mutex<Option<(Arc<Card>, Instant)>>,
}

impl Client {
    pub fn new(settings: &Settings) -> Result<Self, InvalidSetting> {
        let url = http_url("url", &settings.url)?;
        let card_url = if url.path().ends_with(".json") {
            url.clone()
        } else {
            below(url.clone(), &[".well-known", "agent-card.json"])
        };
        let connect_timeout =
            InvalidSetting::seconds("connect_timeout_s", settings.connect_timeout_s)?;
        let Settings { token, token_env, .. } = settings;
        let headers = headers(&settings.headers, &settings.headers_env)?;
        Ok(Self {
            http: LazyClient::new(&card_url, connect_timeout),
            url,
            card_url,
            credentials: with_token(headers, token.as_ref(), token_env.as_deref())?,
            connect_timeout,
            silence: InvalidSetting::seconds("silence_timeout_s", settings.silence_timeout_s)?,
            card: Mutex::default(),
        })
    }

    /// Reads the card, unless a recent one is at hand.
    pub async fn connect(&self) -> Result<Connection<'_>, Error> {
        let fresh = lock(&self.card).clone().filter(|(_, until)| Instant::now() < *until);
        let card = match fresh {
            Some((card, _)) => card,
            None => self.read_card().await?,
        };
        Ok(Connection::new(self, card))
    }

    /// Reads no card, and calls 1.0 at this path below the URL of the settings.
    pub fn connect_below(&self, path: &[&str]) -> Connection<'_> {
        Connection::new(self, Arc::new(Card::assumed(below(self.url.clone(), path))))
    }

    /// The last card that was read, however long ago.
    pub(crate) fn last_card(&self) -> Option<Arc<Card>> {
        lock(&self.card).as_ref().map(|(card, _)| card.clone())
    }

    /// Has the card read again at next use, since the agent may have moved or changed.
    pub(crate) fn doubt_card(&self) {
        lock(&self.card).iter_mut().for_each(|(_, until)| *until = Instant::now());
    }

    /// The start of what the agent said, without the credentials that it may have quoted.
    pub(crate) fn redact(&self, said: &str) -> String {
        redact(said, &self.card_url, &self.credentials)
    }

    /// Whether the card points to another origin, so that the credentials are kept back.
    pub(crate) fn withholds_credentials(&self, card: &Card) -> bool {
        card.elsewhere.is_some() && !self.credentials.is_empty()
    }

    async fn read_card(&self) -> Result<Arc<Card>, Error> {
        let request = self.http.get().await?.get(self.card_url.clone());
        let request = request.header("a2a-version", Dialect::V1.version());
        let reply = self.send(request.headers(self.credentials.clone())).await?;
        let json = error::object(&reply.body(MAX_CARD_BYTES).text().await?)?;
        let card = Arc::new(Card::read(json, &self.card_url, self.connect_timeout)?);
        *lock(&self.card) = Some((card.clone(), Instant::now() + CARD_LIFETIME));
        Ok(card)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reply, Error> {
        let reply = Reply::to(request, self.silence).await?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let said = self.redact(&reply.body(MAX_ERROR_BYTES).text().await.unwrap_or_default());
        Err(Error::Status { status, said })
    }
}
