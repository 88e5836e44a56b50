//! A push configuration: on the wire in each dialect, and as a stored hook.

use axum::http::{HeaderMap, HeaderValue};
use partywall_a2a_wire::{Dialect, Fields, Malformed};
use partywall_core::task::{Hook, TaskId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use partywall_remote::Guard;

/// The most that a configuration's fields may hold together, since each write of its task has them.
const MAX_BYTES: usize = 16 * 1024;

/// What a hook's settings hold.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Config {
    pub(super) url: String,
    pub(super) token: Option<String>,
    pub(super) schemes: Vec<String>,
    pub(super) credentials: Option<String>,
    /// The receiver is posted to in the dialect that it was registered in.
    pub(super) speaks_0_3: bool,
}

impl Config {
    pub(crate) fn read(
        dialect: Dialect,
        mut fields: Fields,
        guard: &Guard,
    ) -> Result<Hook, Malformed> {
        let mut authentication = fields.object_or_empty("authentication")?;
        let config = Self {
            url: fields.required("url")?,
            token: fields.string("token")?,
            schemes: match dialect {
                Dialect::V1 => Vec::from_iter(authentication.string("scheme")?),
                Dialect::V03 => authentication.strings("schemes")?,
            },
            credentials: authentication.string("credentials")?,
            speaks_0_3: dialect == Dialect::V03,
        };
        guard.check(&config.url).map_err(|why| Malformed::new("url", why))?;
        config.headers()?;
        let id = fields.string("id")?.unwrap_or_else(|| Uuid::new_v4().to_string());
        let settings = json!(config);
        if id.len() + settings.to_string().len() > MAX_BYTES {
            return Err(Malformed::new("a push configuration", "must be under 16 KiB"));
        }
        Ok(Hook::new(id, Fields::of("settings", settings)?.0))
    }

    pub(super) fn of(hook: &Hook) -> Option<Self> {
        Self::deserialize(&hook.settings).ok()
    }

    /// The receiver's own credentials, which go with each delivery.
    pub(super) fn headers(&self) -> Result<HeaderMap, Malformed> {
        let scheme = self.schemes.first().map_or("Bearer", String::as_str);
        let authorization = self.credentials.as_ref().map(|secret| format!("{scheme} {secret}"));
        let mut headers = HeaderMap::new();
        for (field, name, value) in [
            ("token", "x-a2a-notification-token", self.token.clone()),
            ("authentication", "authorization", authorization),
        ] {
            let Some(value) = value else { continue };
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| Malformed::new(field, "must be fit for an HTTP header"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    pub(crate) fn show(dialect: Dialect, task: TaskId, hook: &Hook) -> Value {
        let Self { url, token, schemes, credentials, .. } = Self::of(hook).unwrap_or_default();
        let mut shown = json!({ "id": hook.id, "url": url });
        if let Some(token) = token {
            shown["token"] = token.into();
        }
        if let Some(scheme) = schemes.first() {
            shown["authentication"] =
                dialect.pick(json!({ "scheme": scheme }), json!({ "schemes": schemes }));
            if let Some(credentials) = credentials {
                shown["authentication"]["credentials"] = credentials.into();
            }
        }
        if dialect == Dialect::V03 {
            shown = json!({ "pushNotificationConfig": shown });
        }
        shown["taskId"] = json!(task);
        shown
    }
}
