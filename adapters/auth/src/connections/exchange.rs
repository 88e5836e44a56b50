//! Exchanging a caller's token at its issuer. Hers and what it gives are kept in this process alone.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use partywall_core::{
    BoxError,
    agent::{Found, Refusal},
    async_trait,
    connection::{ConnectionId, GrantType, Method},
    identity::{AuthError, Authenticator, Credential, Grant, Principal},
    lock::lock,
};

use crate::{
    jwt::Jwt,
    sign_in::{Client, Error, TokenSet},
};

const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

/// Exchanges the tokens that a policy of its own [has let in](Self::remembering). Clones share them.
#[derive(Clone)]
pub struct Exchange {
    client: Client,
    known: Arc<Mutex<Known>>,
}

/// The policy `jwt`, which also keeps each caller's longest-lived token until that expires.
pub struct Remembering(Jwt, Exchange);

#[derive(Default)]
struct Known {
    presented: HashMap<Principal, Presented>,
    presenters: BTreeSet<Principal>,
}

struct Presented {
    token: String,
    /// Since the epoch. It is the same on every replica, and so serves as the token's version.
    expires: Duration,
    /// By the connection's name, with the method that each was got by.
    exchanged: HashMap<String, (Method, TokenSet)>,
    /// The versions of hers that the issuer would not exchange.
    refused: BTreeSet<Duration>,
}

impl Known {
    /// Keeps the longest-lived, but one that was refused gives way: it may have been revoked.
    fn present(&mut self, who: Principal, token: &str, expires: Duration) {
        let earlier = self.presented.get_mut(&who);
        let rank = |it: &Presented, expires| (!it.refused.contains(&expires), expires);
        if earlier.as_deref().is_none_or(|it| rank(it, it.expires) < rank(it, expires)) {
            let mut refused = earlier.map(|it| mem::take(&mut it.refused)).unwrap_or_default();
            refused.retain(|expires| *expires > now());
            let presented =
                Presented { token: token.into(), expires, exchanged: HashMap::new(), refused };
            self.presented.insert(who.clone(), presented);
        }
        self.presenters.insert(who);
    }
}

impl Exchange {
    /// It exchanges as this client.
    pub fn new(client: Client) -> Self {
        Self { client, known: Arc::default() }
    }

    /// The policy to put in the gate, in place of `jwt`.
    pub fn remembering(&self, jwt: Jwt) -> Remembering {
        Remembering(jwt, self.clone())
    }

    pub(super) fn issuer(&self) -> &str {
        self.client.issuer()
    }

    pub(super) fn take_presenters(&self) -> Vec<Principal> {
        let (mut known, now) = (lock(&self.known), now());
        known.presented.retain(|_, it| it.expires > now);
        mem::take(&mut known.presenters).into_iter().collect()
    }

    pub(super) fn has_token_besides(&self, owner: &Principal, refused: Option<&str>) -> bool {
        let is_untried = |it: &Presented| {
            let is_other = refused != Some(&it.expires.as_secs().to_string());
            is_other && !it.refused.contains(&it.expires) && it.expires > now()
        };
        lock(&self.known).presented.get(owner).is_some_and(is_untried)
    }

    pub(super) async fn token(
        &self,
        id: &ConnectionId,
        method: &Method,
        refusal: Option<Refusal<'_>>,
    ) -> Result<Found, BoxError> {
        let (hers, expires, version) = {
            let known = lock(&self.known);
            let live = known.presented.get(&id.owner).filter(|it| it.expires > now());
            let Some(Presented { token, expires, exchanged, .. }) = live else {
                return Ok(Found::Missing(None));
            };
            let version = expires.as_secs().to_string();
            let kept = exchanged
                .get(&id.name)
                .filter(|(by, _)| by == method)
                .and_then(|(_, it)| it.access_token());
            match kept.filter(|kept| refusal.is_none_or(|refusal| refusal.secret != *kept)) {
                Some(kept) => return Ok(credential(kept, version)),
                None => (token.clone(), *expires, version),
            }
        };
        let tokens = match self.exchange(&hers, method).await {
            Err(refusal @ Error::Refused(_)) => {
                tracing::info!(connection = id.name, cause = ?refusal.to_string(), "a token was not exchanged");
                if let Some(presented) = lock(&self.known).presented.get_mut(&id.owner) {
                    presented.refused.insert(expires);
                }
                return Ok(Found::Missing(Some(version)));
            }
            outcome => outcome?,
        };
        let secret = tokens.access_token().filter(|given| *given != hers);
        let found = credential(
            secret.ok_or("the issuer gave her own token back, or one that has expired")?,
            version,
        );
        if let Some(presented) = lock(&self.known).presented.get_mut(&id.owner) {
            presented.refused.remove(&expires);
            presented.exchanged.insert(id.name.clone(), (method.clone(), tokens));
        }
        Ok(found)
    }

    async fn exchange(&self, hers: &str, method: &Method) -> Result<TokenSet, Error> {
        let Method::Exchange { audience, scopes, grant } = method else {
            return Err(Error::Unavailable("the connection is not made by exchange".into()));
        };
        let mut fields = Vec::from(match grant {
            GrantType::TokenExchange => [
                ("grant_type", TOKEN_EXCHANGE),
                ("subject_token", hers),
                ("subject_token_type", ACCESS_TOKEN),
            ],
            GrantType::JwtBearer => [
                ("grant_type", JWT_BEARER),
                ("assertion", hers),
                ("requested_token_use", "on_behalf_of"),
            ],
        });
        let scope = scopes.join(" ");
        fields.extend(audience.as_deref().map(|audience| ("audience", audience)));
        fields.extend((!scope.is_empty()).then_some(("scope", &*scope)));
        self.client.grant(&fields).await
    }
}

#[async_trait]
impl Authenticator for Remembering {
    async fn authenticate(&self, credential: Credential<'_>) -> Result<Grant, AuthError> {
        let (grant, who, expires) = self.0.verify(credential).await?;
        lock(&self.1.known).present(who, credential.token().unwrap_or_default(), expires);
        Ok(grant)
    }
}

/// It is her own account at the service, whichever token stood for it.
fn credential(secret: &str, version: String) -> Found {
    Found::Credential { secret: secret.into(), account: String::new(), version }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_lived_token_is_kept_until_it_is_refused() {
        let (mut known, her, start) = (Known::default(), Principal::local(), now());
        let hours = |count: u64| start + Duration::from_secs(count * 3600);
        let kept_after = |known: &mut Known, token, life| {
            known.present(her.clone(), token, hours(life));
            known.presented[&her].token.clone()
        };
        assert_eq!(kept_after(&mut known, "long", 24), "long");
        assert_eq!(kept_after(&mut known, "short", 1), "long");
        known.presented.get_mut(&her).unwrap().refused.insert(hours(24));
        assert_eq!(kept_after(&mut known, "short", 1), "short");
        assert_eq!(kept_after(&mut known, "long", 24), "short");
    }
}
