//! The policy `jwt`: an identity provider has signed a token that says who is calling.

mod algorithm;
mod claims;
mod error;
pub(crate) mod issuer;
mod keyring;
mod keys;
#[cfg(test)]
mod tests;
mod token;

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

pub use algorithm::Algorithm;
pub use claims::ClaimRules;
pub use error::InvalidKeys;
use issuer::Issuer;
use keyring::{Keyring, Timing};
use keys::KeySet;
use partywall_core::{
    async_trait,
    identity::{AuthError, Authenticator, Credential, Grant, Principal},
};
use token::Token;

/// Accepts the access tokens of one issuer. Clones share its keys.
///
/// ```
/// use partywall_auth::jwt::{ClaimRules, Jwt, Keys};
/// use partywall_core::identity::Gate;
///
/// let issuer = "https://id.example.com";
/// let rules = ClaimRules::new(issuer, "partywall").direct_clients(["web".into()]);
/// let gate = Gate::new(Jwt::new(rules, Keys::discovered(issuer)?));
/// # Ok::<(), partywall_auth::jwt::InvalidKeys>(())
/// ```
#[derive(Clone, Debug)]
pub struct Jwt {
    rules: Arc<ClaimRules>,
    keys: Keys,
    algorithms: Arc<[Algorithm]>,
}

/// Where an issuer's public keys come from.
#[derive(Clone)]
pub struct Keys(Source);

#[derive(Clone)]
enum Source {
    Fixed(Arc<KeySet>),
    Fetched(Arc<Keyring>),
}

impl Keys {
    /// The one public key in a PEM file.
    pub fn pem(text: &[u8]) -> Result<Self, InvalidKeys> {
        let keys = KeySet::from_pem(text).ok_or(InvalidKeys::NotPublicKey)?;
        Ok(Self(Source::Fixed(Arc::new(keys))))
    }

    /// The JSON Web Key Set at a URL, fetched when it is first needed and then kept fresh.
    pub fn at(jwks_url: &str) -> Result<Self, InvalidKeys> {
        Issuer::with_keys_at(jwks_url).map(Self::fetched)
    }

    /// The same, at the URL that the issuer's OpenID configuration gives.
    pub fn discovered(issuer: &str) -> Result<Self, InvalidKeys> {
        Issuer::discovered(issuer).map(Self::fetched)
    }

    fn fetched(issuer: Issuer) -> Self {
        Self(Source::Fetched(Arc::new(Keyring::new(issuer, Timing::STANDARD))))
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").finish_non_exhaustive()
    }
}

impl Jwt {
    /// Accepts tokens that follow `rules`, signed with RS256 or ES256 by one of `keys`.
    pub fn new(rules: ClaimRules, keys: Keys) -> Self {
        let algorithms = Arc::new([Algorithm::RS256, Algorithm::ES256]);
        Self { rules: Arc::new(rules), keys, algorithms }
    }

    /// Accepts these algorithms instead.
    #[must_use]
    pub fn algorithms(self, algorithms: impl IntoIterator<Item = Algorithm>) -> Self {
        Self { algorithms: algorithms.into_iter().collect(), ..self }
    }

    /// Starts fetching keys now, so that the first caller need not wait and a wrong URL is
    /// logged at once. Call it inside a Tokio runtime.
    pub fn prefetch(&self) {
        if let Source::Fetched(keyring) = &self.keys.0 {
            keyring.start();
        }
    }
}

#[async_trait]
impl Authenticator for Jwt {
    async fn authenticate(&self, credential: Credential<'_>) -> Result<Grant, AuthError> {
        Ok(self.verify(credential).await?.0)
    }
}

impl Jwt {
    /// The grant, whom it is for, and when it lapses, to the nearest second after the epoch.
    pub(crate) async fn verify(
        &self,
        credential: Credential<'_>,
    ) -> Result<(Grant, Principal, Duration), AuthError> {
        let text = credential.token().filter(|text| !text.is_empty());
        let token = Token::parse(text.ok_or(AuthError::Missing)?, &self.algorithms)?;
        let claims = match &self.keys.0 {
            // A file gives its key no id, so whichever the token names, that key is meant.
            Source::Fixed(keys) => token.verify(keys, None)?,
            Source::Fetched(keyring) => {
                let key_id = token.key_id.as_deref();
                token.verify(&*keyring.holding(key_id).await?, key_id)?
            }
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().map_err(|_| AuthError::Unavailable)?;
        let (principal, lifetime) = self.rules.check(&claims, now)?;
        let grant = Grant::new(principal.clone()).in_groups(self.rules.groups(&claims));
        let lapses = now.saturating_add(lifetime).saturating_add(Duration::from_millis(500));
        Ok((grant.valid_for(lifetime), principal, Duration::from_secs(lapses.as_secs())))
    }
}
