//! The gate, which turns a credential into a [`Scope`].

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    credential::Credential,
    scope::{Grant, Scope},
};
use crate::{
    audit,
    principal::{Name, Principal},
};

/// Turns credentials into scopes. Whoever builds a gate decides who gets in.
#[derive(Clone)]
pub struct Gate {
    authenticator: Arc<dyn Authenticator>,
    allowed_actors: Arc<[Name]>,
    on_admission: Option<Arc<dyn Fn() + Send + Sync>>,
}

impl Gate {
    /// A gate that admits people, and no actor.
    pub fn new(authenticator: impl Authenticator) -> Self {
        Self {
            authenticator: Arc::new(authenticator),
            allowed_actors: Arc::new([]),
            on_admission: None,
        }
    }

    /// Also admits these actors. The name `*` stands for any.
    #[must_use]
    pub fn allow_actors(self, actors: impl IntoIterator<Item = Name>) -> Self {
        Self { allowed_actors: actors.into_iter().collect(), ..self }
    }

    /// Calls `tell` whenever it has let someone in.
    #[must_use]
    pub fn on_admission(self, tell: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_admission: Some(Arc::new(tell)), ..self }
    }

    /// Whether callers sign in with a bearer token.
    pub fn takes_tokens(&self) -> bool {
        self.authenticator.takes_tokens()
    }

    /// Finds out who presented the credential, and lets them in.
    pub async fn admit(&self, credential: Credential<'_>) -> Result<Scope, AuthError> {
        let refused = |who, error| {
            audit::record(who, "sign_in", "credential", &error);
            error
        };
        let grant = self.authenticator.authenticate(credential).await;
        let grant = grant.map_err(|error| refused(None, error))?;
        match grant.principal.actor() {
            Some(actor) if !self.allows(actor) => {
                Err(refused(Some(&grant.principal), AuthError::ActorNotAllowed(actor.clone())))
            }
            _ => {
                self.on_admission.iter().for_each(|tell| tell());
                Ok(Scope(Arc::new(grant)))
            }
        }
    }

    fn allows(&self, actor: &Name) -> bool {
        self.allowed_actors.iter().any(|allowed| allowed == actor || allowed.as_str() == "*")
    }
}

/// The port that says who presented a credential.
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// Checks the credential. No part of it may appear in the error or in a log.
    async fn authenticate(&self, credential: Credential<'_>) -> Result<Grant, AuthError>;

    /// Whether callers sign in with a bearer token. Doors advertise this.
    fn takes_tokens(&self) -> bool {
        true
    }
}

/// A principal is the policy that takes everyone to be that principal.
#[async_trait]
impl Authenticator for Principal {
    async fn authenticate(&self, _: Credential<'_>) -> Result<Grant, AuthError> {
        Ok(Grant::new(self.clone()))
    }

    fn takes_tokens(&self) -> bool {
        false
    }
}

/// Why a caller was not let in. Every message is safe to show them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AuthError {
    /// Nothing was presented.
    #[error("A credential is required.")]
    Missing,
    /// The credential failed a check. The reason is a fixed phrase, so it cannot quote one.
    #[error("Invalid credential: {0}.")]
    Invalid(&'static str),
    /// The credential is good, but the operator has not listed its actor.
    #[error("Delegated caller {0} is not allowed here (AUTH_ALLOWED_ACTORS).")]
    ActorNotAllowed(Name),
    /// The credential may be good, but cannot be checked now.
    #[error("The credential cannot be checked now. Try again shortly.")]
    Unavailable,
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn admits(actor: &str, allowed: &[&str]) -> bool {
        let principal = Principal::local().with_actor(actor.parse::<Name>().unwrap());
        let gate = Gate::new(principal).allow_actors(allowed.iter().map(|a| a.parse().unwrap()));
        gate.admit(Credential::default()).await.is_ok()
    }

    #[tokio::test]
    async fn an_actor_gets_in_only_when_listed() {
        assert!(admits("concierge", &["billing", "concierge"]).await);
        assert!(admits("concierge", &["*"]).await);
        assert!(!admits("concierge", &[]).await);
        assert!(!admits("concierge", &["Concierge", "conc*", "concierge2"]).await);
        assert!(!admits("*", &["concierge"]).await);
    }
}
