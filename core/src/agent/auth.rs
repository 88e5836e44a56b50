//! The settings by which a back end is told to act as each user.

use super::InvalidSetting;
use crate::connection::{Connection, GrantType, Kind, Method};

/// Gathers [`AuthSettings`] from a table that has fields of the same names. They are not a struct of
/// their own there, because serde cannot both flatten one and name a key that it does not know.
#[doc(hidden)]
#[macro_export]
macro_rules! auth_settings {
    ($table:expr) => {
        $crate::auth_settings!(
            $table; auth, audience, scopes, grant, issuer, client_id, client_secret_env
        )
    };
    ($table:expr; $($field:ident),+) => {
        $crate::agent::AuthSettings { $($field: $table.$field.clone()),+ }
    };
}

#[doc(hidden)]
pub struct AuthSettings {
    pub auth: Option<Kind>,
    pub audience: Option<String>,
    pub scopes: Vec<String>,
    pub grant: Option<GrantType>,
    pub issuer: Option<String>,
    pub client_id: Option<String>,
    pub client_secret_env: Option<String>,
}

impl AuthSettings {
    /// The connection that they describe, if they have `auth`.
    pub fn read(
        self,
        part: Option<&str>,
        url: &str,
        is_optional: bool,
    ) -> Result<Option<Connection>, InvalidSetting> {
        let (exchanges, consents) =
            (self.auth == Some(Kind::Exchange), self.auth == Some(Kind::OAuth));
        let (for_exchange, for_oauth) = (r#"auth = "exchange""#, r#"auth = "oauth""#);
        for (key, is_given, fits, needs) in [
            ("audience", self.audience.is_some(), exchanges, for_exchange),
            ("grant", self.grant.is_some(), exchanges, for_exchange),
            (
                "scopes",
                !self.scopes.is_empty(),
                exchanges || consents,
                r#"auth = "exchange" or "oauth""#,
            ),
            ("issuer", self.issuer.is_some(), consents, for_oauth),
            ("client_id", self.client_id.is_some(), consents, for_oauth),
            (
                "client_secret_env",
                self.client_secret_env.is_some(),
                self.client_id.is_some(),
                "client_id",
            ),
        ] {
            if is_given && !fits {
                return Err(InvalidSetting::secret(key, format!("it needs {needs}")));
            }
        }
        let Self { audience, scopes, grant, issuer, client_id, client_secret_env, .. } = self;
        let method = match (self.auth, grant.unwrap_or_default()) {
            (None, _) => return Ok(None),
            (Some(Kind::Exchange), GrantType::JwtBearer)
                if scopes.is_empty() || audience.is_some() =>
            {
                return Err(InvalidSetting::new(
                    "grant",
                    "jwt-bearer",
                    "it takes scopes, and no audience",
                ));
            }
            // The issuer could answer with a token that opens this server too.
            (Some(Kind::Exchange), _) if audience.is_none() && scopes.is_empty() => {
                return Err(InvalidSetting::new(
                    "auth",
                    "exchange",
                    "it needs an audience, or scopes",
                ));
            }
            (Some(Kind::Exchange), grant) => Method::Exchange { audience, scopes, grant },
            (Some(Kind::OAuth), _) => {
                Method::OAuth { scopes, issuer, client_id, client_secret_env }
            }
            (Some(Kind::Personal), _) => Method::Personal,
        };
        let (part, url) = (part.map(Into::into), url.into());
        Ok(Some(Connection { part, url, other_urls: Vec::new(), method, is_optional }))
    }
}
