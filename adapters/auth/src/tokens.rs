//! The policy `tokens`: each listed bearer token names a principal.

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError, RwLock},
};

use partywall_core::{
    Signal, async_trait,
    identity::{AuthError, Authenticator, Credential, Grant, Groups, Principal},
};

use crate::{TokenDigest, from_outside, proxy::name};

const UNKNOWN: AuthError = AuthError::Invalid("unknown token");

/// A list of tokens, which can be replaced while the server runs. Clones share it.
#[derive(Clone, Default)]
pub struct Tokens {
    listed: Arc<RwLock<HashMap<TokenDigest, Entry>>>,
}

/// A token, and whose it is.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedToken {
    /// The token's digest.
    pub digest: TokenDigest,
    /// Whom it names.
    pub principal: Principal,
    /// Her groups.
    pub groups: Groups,
    /// A header, in lower case, that names the subject in place of the principal's. It is for an
    /// application that has one key for all its users, and counts only if the principal is an actor.
    pub subject_header: Option<String>,
}

impl From<(TokenDigest, Principal)> for ListedToken {
    fn from((digest, principal): (TokenDigest, Principal)) -> Self {
        Self { digest, principal, groups: Groups::default(), subject_header: None }
    }
}

struct Entry {
    token: ListedToken,
    revoked: Signal,
}

impl Tokens {
    /// Accepts these tokens.
    pub fn new(tokens: impl IntoIterator<Item = (TokenDigest, Principal)>) -> Self {
        let list = Self::default();
        list.replace(tokens);
        list
    }

    /// The tokens that are accepted now, in no order.
    pub fn entries(&self) -> Vec<ListedToken> {
        let listed = self.listed.read().unwrap_or_else(PoisonError::into_inner);
        listed.values().map(|entry| entry.token.clone()).collect()
    }

    /// [Accepts](Self::replace_listed) these tokens from now on, with no groups.
    pub fn replace(&self, tokens: impl IntoIterator<Item = (TokenDigest, Principal)>) -> bool {
        self.replace_listed(tokens.into_iter().map(Into::into))
    }

    /// Accepts these tokens from now on. The scopes of any that is gone, or that now names someone
    /// else or other groups, lapse. Returns whether anything changed.
    pub fn replace_listed(&self, tokens: impl IntoIterator<Item = ListedToken>) -> bool {
        let mut wanted: HashMap<_, _> = tokens.into_iter().map(|it| (it.digest, it)).collect();
        let mut listed = self.listed.write().unwrap_or_else(PoisonError::into_inner);
        let before = listed.len();
        let removed = listed.extract_if(|digest, entry| wanted.get(digest) != Some(&entry.token));
        removed.for_each(|(_, entry)| entry.revoked.raise());
        let has_changed = listed.len() != before || listed.len() != wanted.len();
        for (digest, token) in wanted.drain() {
            listed.entry(digest).or_insert_with(|| Entry { token, revoked: Signal::new() });
        }
        has_changed
    }
}

#[async_trait]
impl Authenticator for Tokens {
    async fn authenticate(&self, credential: Credential<'_>) -> Result<Grant, AuthError> {
        let token = credential.token().filter(|token| !token.is_empty());
        let digest = TokenDigest::of(token.ok_or(AuthError::Missing)?);
        let listed = self.listed.read().unwrap_or_else(PoisonError::into_inner);
        let entry = listed.get(&digest).ok_or(UNKNOWN)?;
        let ListedToken { principal, groups, subject_header, .. } = &entry.token;
        let principal = match subject_header {
            None => principal.clone(),
            Some(header) => {
                let subject = name(credential, header)?.filter(|_| !principal.is_person());
                let subject =
                    subject.ok_or(AuthError::Invalid("its subject_header names nobody"))?;
                let user = Principal::new(subject).with_tenant(principal.tenant().clone());
                from_outside(user.with_actor(principal.actor().cloned()))?
            }
        };
        Ok(Grant::new(principal).in_groups(groups.clone()).revoked_by(entry.revoked.clone()))
    }
}

/// Listed tokens, and another policy for every credential that is not among them.
#[derive(Clone)]
pub struct TokensOr<A>(pub Tokens, pub A);

#[async_trait]
impl<A: Authenticator> Authenticator for TokensOr<A> {
    async fn authenticate(&self, credential: Credential<'_>) -> Result<Grant, AuthError> {
        match self.0.authenticate(credential).await {
            Err(AuthError::Missing | UNKNOWN) => self.1.authenticate(credential).await,
            listed => listed,
        }
    }
}

#[cfg(test)]
mod tests {
    use partywall_core::identity::Gate;

    use super::*;

    fn entry(token: &str, subject: &str) -> (TokenDigest, Principal) {
        (TokenDigest::of(token), Principal::new(subject.parse().unwrap()))
    }

    #[tokio::test]
    async fn a_token_gets_in_and_its_digest_does_not() {
        let gate = Gate::new(Tokens::new([entry("secret", "alice")]));
        let scope = gate.admit(Credential::bearer("secret")).await.unwrap();
        assert_eq!(scope.principal().subject().as_str(), "alice");
        for wrong in [&*TokenDigest::of("secret").to_string(), "secre", "Secret", ""] {
            assert!(gate.admit(Credential::bearer(wrong)).await.is_err(), "{wrong}");
        }
    }

    #[tokio::test]
    async fn replacing_the_list_revokes_only_what_changed() {
        let tokens = Tokens::new([entry("a", "alice"), entry("b", "bob"), entry("c", "carol")]);
        let gate = Gate::new(tokens.clone());
        let mut scopes = Vec::new();
        for token in ["a", "b", "c"] {
            scopes.push(gate.admit(Credential::bearer(token)).await.unwrap());
        }
        assert!(!tokens.replace_listed(tokens.entries()));
        assert!(tokens.replace([entry("a", "alice"), entry("b", "carol")]));
        assert_eq!(
            Vec::from_iter(scopes.iter().map(|scope| scope.has_lapsed())),
            [false, true, true]
        );
        assert!(gate.admit(Credential::bearer("c")).await.is_err());
    }
}
