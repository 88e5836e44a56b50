//! A small A2A client: JSON-RPC, in 1.0 or 0.3 as the card says.
//!
//! It is public for partywall's command line alone, and may change in any release.

mod card;
mod connection;
mod error;
mod own;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

pub use card::Card;
pub use connection::{Connection, Events};
pub use error::Error;
use own::Own;
pub use partywall_a2a_wire::{Dialect, Fields, Method, reply};
use partywall_core::{agent::InvalidSetting, lock::lock};
use partywall_remote::{
    LazyClient,
    headers::redact,
    settings::{below, headers, http_url, with_token},
};
use reqwest::{StatusCode, header::HeaderMap};
use tokio::time::Instant;
use url::Url;

use crate::Settings;

const CARD_LIFETIME: Duration = Duration::from_secs(300);
const MAX_CARD_BYTES: usize = 1 << 20;

/// One remote agent. Making it opens nothing.
pub struct Client {
    url: Url,
    card_url: Url,
    http: LazyClient,
    pub(crate) credentials: HeaderMap,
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
        self.connect_as(None).await
    }

    /// The same, for calls with her own credential. A card that is given only for that is hers alone,
    /// and is not kept.
    pub(crate) async fn connect_as<'a>(
        &'a self,
        own: Option<Own<'a>>,
    ) -> Result<Connection<'a>, Error> {
        if let Some((card, _)) =
            lock(&self.card).clone().filter(|(_, until)| Instant::now() < *until)
        {
            return Ok(Connection::new(self, card, own));
        }
        let card = match self.read_card(None).await {
            Err(Error::Status {
                status: StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, ..
            }) if own.is_some() => self.read_card(own).await?,
            card => card.inspect(|card| {
                *lock(&self.card) = Some((card.clone(), Instant::now() + CARD_LIFETIME))
            })?,
        };
        Ok(Connection::new(self, card, own))
    }

    /// Reads no card, and calls 1.0 at this path below the URL of the settings.
    pub fn connect_below(&self, path: &[&str]) -> Connection<'_> {
        Connection::new(self, Arc::new(Card::assumed(below(self.url.clone(), path))), None)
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

    async fn read_card(&self, own: Option<Own<'_>>) -> Result<Arc<Card>, Error> {
        let http = self.http.get().await?;
        let request = || {
            let request =
                http.get(self.card_url.clone()).header("a2a-version", Dialect::V1.version());
            request.headers(self.credentials.clone())
        };
        let (reply, lent) = self.send(request, own).await?;
        let json = error::object(&reply.body(MAX_CARD_BYTES).text().await?, lent.as_ref())?;
        Ok(Arc::new(Card::read(json, &self.card_url, self.connect_timeout)?))
    }
}
