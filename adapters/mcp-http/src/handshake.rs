//! Hosts that begin with `initialize`. They cancel a call, and answer an elicitation, in requests of their
//! own, which may reach any replica. So what a session would hold is in its id, and in the store.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use partywall_core::{
    identity::Scope,
    offload,
    sessions::{Error, Sessions},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::elicitation::{Asked, has_forms};

const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const WITH_FORMS: &str = "forms-";

/// It grants nothing: every request is let in by its own credential.
#[derive(Clone)]
pub(crate) struct HostSession {
    id: Uuid,
    pub(crate) has_forms: bool,
}

/// As much of a message as tells whether it is one of theirs.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Envelope {
    id: Value,
    method: Option<String>,
    params: Params,
    result: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params {
    request_id: Value,
    capabilities: Value,
}

impl HostSession {
    pub(crate) fn of(headers: &HeaderMap) -> Option<Self> {
        let given = headers.get(SESSION)?.to_str().ok()?;
        let id = given.trim_start_matches(WITH_FORMS).parse().ok()?;
        Some(Self { id, has_forms: given.starts_with(WITH_FORMS) })
    }

    /// How the id of a call's message begins, so that its task can be found.
    pub(crate) fn label(&self, request: &impl Serialize) -> String {
        format!("{}/{:.64}/", self.id, json!(request).to_string())
    }
}

impl Envelope {
    pub(crate) fn of(body: &[u8]) -> Self {
        offload(body.len(), || serde_json::from_slice(body).unwrap_or_default())
    }

    /// Returns whether the message has been dealt with.
    pub(crate) async fn act_on(
        &self,
        sessions: &Sessions,
        scope: &Scope,
        session: Option<&HostSession>,
    ) -> Result<bool, Error> {
        match (self.method.as_deref(), session, self.id.as_str().and_then(Asked::read)) {
            (Some("notifications/cancelled"), Some(session), _) => {
                let label = session.label(&self.params.request_id);
                for caller in sessions.callers(scope) {
                    caller.cancel_where(|message| message.id.starts_with(&label)).await?;
                }
            }
            (None, _, Some(asked)) => {
                if let Some(caller) = sessions.caller(scope, &asked.agent) {
                    asked.settle(&caller, &self.result).await?;
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(crate) fn session_header(&self) -> Option<(HeaderName, HeaderValue)> {
        self.method.as_ref().filter(|method| *method == "initialize")?;
        let kind = if has_forms(&self.params.capabilities) { WITH_FORMS } else { "" };
        Some((SESSION, format!("{kind}{}", Uuid::new_v4()).try_into().ok()?))
    }
}
