//! A call that has been let in.

use axum::http::StatusCode;
use partywall_core::{
    identity::Scope,
    json, offload,
    quota::Share,
    sessions::{Caller, Sessions},
};
use partywall_http::{Denial, Received};
use serde::de::DeserializeOwned;

pub(crate) struct Admitted {
    pub(crate) sessions: Sessions,
    pub(crate) scope: Scope,
    pub(crate) default_agent: Option<String>,
    pub(crate) body: Received,
    /// Held for as long as the answer takes.
    pub(crate) share: Share,
}

impl Admitted {
    pub(crate) fn params<T: DeserializeOwned>(&self) -> Result<T, Denial> {
        let invalid = |why| Denial::new(StatusCode::BAD_REQUEST, format!("Invalid body: {why}."));
        offload(self.body.len(), || {
            json::screen(&self.body).map_err(|unfit| invalid(unfit.to_string()))?;
            serde_json::from_slice(&self.body).map_err(|error| invalid(error.to_string()))
        })
    }

    /// She can see and delete what she has at an agent even once she may no longer use it.
    pub(crate) async fn caller(&self, agent: &str) -> Result<Caller, Denial> {
        self.sessions.past_caller(&self.scope, agent).await?.ok_or_else(Denial::unknown_agent)
    }
}
