//! The owner's own credential on one connection, and keeping it out of what comes back.

use std::{
    collections::VecDeque,
    error::Error,
    iter::successors,
    sync::{Arc, Mutex},
};

use partywall_core::{agent::Lent, lock::lock};
use partywall_remote::headers::is_refusal;
use reqwest::StatusCode;
use rmcp::{
    ServiceError, service::ClientInitializeError,
    transport::streamable_http_client::StreamableHttpError,
};
use serde::{Serialize, de::DeserializeOwned};

/// A server may quote a token that it had earlier in the session.
const REMEMBERED: usize = 8;

/// The credentials that a connection has sent, the latest first. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Bearer(Arc<Mutex<VecDeque<Lent>>>);

/// The server has turned the credential away, with this challenge, and so has not acted on the request.
#[derive(Debug, thiserror::Error)]
#[error("the server refused the credential")]
pub(super) struct Refused(pub(super) Option<String>);

impl Bearer {
    /// Sends this from now on.
    pub(super) fn present(&self, lent: Option<&Lent>) {
        let mut sent = lock(&self.0);
        if let Some(lent) =
            lent.filter(|lent| sent.front().is_none_or(|it| it.secret() != lent.secret()))
        {
            sent.push_front(lent.clone());
            sent.truncate(REMEMBERED);
        }
    }

    /// The same, unless she has connected another account since the session was opened.
    pub(super) fn renew(&self, lent: &Lent) {
        let is_same = lock(&self.0).front().is_some_and(|it| it.account() == lent.account());
        self.present(is_same.then_some(lent));
    }

    pub(super) fn token(&self) -> Option<String> {
        lock(&self.0).front().map(|lent| lent.secret().into())
    }

    pub(super) fn hide(&self, mut text: String) -> String {
        lock(&self.0).iter().for_each(|lent| lent.hide(&mut text));
        text
    }

    pub(super) fn hide_in<T: Serialize + DeserializeOwned>(
        &self,
        value: T,
    ) -> serde_json::Result<T> {
        let sent = lock(&self.0).clone();
        if sent.is_empty() {
            return Ok(value);
        }
        let mut json = serde_json::to_value(value)?;
        sent.iter().for_each(|lent| lent.hide_in(&mut json));
        serde_json::from_value(json)
    }
}

impl Refused {
    /// The refusal that caused this error, if one did.
    pub(super) fn behind(error: &(dyn Error + 'static)) -> Option<Self> {
        successors(Some(error), |error| cause_of(*error)).find_map(|error| {
            if let Some(Self(challenge)) = error.downcast_ref() {
                return Some(Self(challenge.clone()));
            }
            let (status, challenge) =
                match error.downcast_ref::<StreamableHttpError<reqwest::Error>>()? {
                    StreamableHttpError::AuthRequired(it) => {
                        (StatusCode::UNAUTHORIZED, Some(&it.www_authenticate_header))
                    }
                    StreamableHttpError::InsufficientScope(it) => {
                        (StatusCode::FORBIDDEN, Some(&it.www_authenticate_header))
                    }
                    StreamableHttpError::UnexpectedServerResponse(said)
                        if said.starts_with("HTTP 401") =>
                    {
                        (StatusCode::UNAUTHORIZED, None)
                    }
                    _ => return None,
                };
            is_refusal(status, challenge.map(String::as_str)).then(|| Self(challenge.cloned()))
        })
    }
}

/// `rmcp` does not give a transport's error as the source of its own.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(ServiceError::TransportSend(sent)), _)
        | (_, Some(ClientInitializeError::TransportError { error: sent, .. })) => {
            Some(&*sent.error)
        }
        _ => error.source(),
    }
}
