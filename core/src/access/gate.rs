//! The gate, which turns a credential into a [`Scope`].

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;

use super::{
    credential::Credential,
    scope::{Grant, Scope},
    staff::Staff,
};
use crate::{
    Signal, audit,
    lock::lock,
    principal::{Name, Principal},
};

/// Turns credentials into scopes. Whoever builds a gate decides who gets in.
#[derive(Clone)]
pub struct Gate {
    authenticator: Arc<dyn Authenticator>,
    /// Each with the signal that ends what it has let in.
    allowed_actors: Arc<Mutex<BTreeMap<Name, Signal>>>,
    pub(crate) staff: Arc<Staff>,
    on_admission: Option<Arc<dyn Fn() + Send + Sync>>,
}

impl Gate {
    /// A gate that admits people, and no actor.
    pub fn new(authenticator: impl Authenticator) -> Self {
        Self {
            authenticator: Arc::new(authenticator),
            allowed_actors: Arc::default(),
            staff: Arc::default(),
            on_admission: None,
        }
    }

    /// Also admits these actors. The name `*` stands for any.
    #[must_use]
    pub fn allow_actors(self, actors: impl IntoIterator<Item = Name>) -> Self {
        let gate = Self { allowed_actors: Arc::default(), ..self };
        gate.replace_actors(actors);
        gate
    }

    /// Changes which actors this gate and its clones admit. Scopes given under a name that goes lapse.
    pub fn replace_actors(&self, actors: impl IntoIterator<Item = Name>) {
        let mut allowed = lock(&self.allowed_actors);
        let kept = actors
            .into_iter()
            .map(|name| (name.clone(), allowed.get(&name).cloned().unwrap_or_default()));
        let kept: BTreeMap<_, _> = kept.collect();
        allowed
            .iter()
            .filter(|(name, _)| !kept.contains_key(name))
            .for_each(|(_, gone)| gone.raise());
        *allowed = kept;
    }

    /// Whether this principal would now be turned away, whatever its credential.
    pub fn bars(&self, principal: &Principal) -> bool {
        principal.actor().is_some_and(|actor| self.listing(actor).is_none())
            || self.staff.is_suspended(principal)
    }

    /// Whether its actor is listed by name, and not only under `*`.
    pub(crate) fn names(&self, principal: &Principal) -> bool {
        principal.actor().is_some_and(|actor| lock(&self.allowed_actors).contains_key(actor))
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
        let mut grant = grant.map_err(|error| refused(None, error))?;
        if let Some(actor) = grant.principal.actor() {
            let unlisted =
                || refused(Some(&grant.principal), AuthError::ActorNotAllowed(actor.clone()));
            grant.revoked.push(self.listing(actor).ok_or_else(unlisted)?);
        }
        let presence = self.staff.enter(&grant.principal, &grant.groups).await;
        grant.presence = presence.map_err(|error| refused(Some(&grant.principal), error))?;
        grant.revoked.extend(grant.presence.iter().map(|it| Signal::clone(&it.suspension)));
        self.on_admission.iter().for_each(|tell| tell());
        Ok(Scope(Arc::new(grant)))
    }

    fn listing(&self, actor: &Name) -> Option<Signal> {
        let allowed = lock(&self.allowed_actors);
        let any =
            || allowed.iter().find_map(|(name, signal)| (name.as_str() == "*").then_some(signal));
        allowed.get(actor).or_else(any).cloned()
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
    /// The credential is good, but was not given for this server's use.
    #[error("The token lacks one of auth.jwt.required_scopes.")]
    InsufficientScope,
    /// The credential is good, but an operator has suspended its subject.
    #[error("This account is suspended.")]
    Suspended,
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
    async fn an_actor_that_is_taken_off_the_list_loses_its_scope() {
        let name = |text: &str| text.parse::<Name>().unwrap();
        let bot = Principal::local().with_actor(name("bot"));
        let gate = Gate::new(bot.clone()).allow_actors([name("bot")]);
        let scope = gate.clone().admit(Credential::default()).await.unwrap();
        gate.replace_actors([name("bot"), name("other")]);
        assert!(!scope.has_lapsed() && !gate.bars(&bot));
        gate.replace_actors([name("other")]);
        scope.lapsed().await;
        assert!(gate.bars(&bot) && !gate.bars(&bot.person()));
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
