//! Browsers' sign-ins, sealed in the store so that they hold on every replica.

use std::{sync::Arc, time::Duration};

use partywall_core::{BoxError, Incident, identity::Principal, store::Secret};
use uuid::Uuid;

use super::{
    Client, Sealer, TokenSet,
    sealed::{self, Refreshable, Sealed},
};

pub(super) struct SignIns {
    pub(super) client: Client,
    pub(super) sealed: Sealed,
}

impl Refreshable for TokenSet {
    /// A sign-in that is not used for this long ends.
    const LIFE: Duration = Duration::from_secs(30 * 86_400);

    fn tokens(&mut self) -> &mut TokenSet {
        self
    }
}

impl SignIns {
    /// Returns the ticket for her cookie. The store has only its digest.
    pub(super) async fn begin(
        &self,
        owner: Principal,
        tokens: &TokenSet,
    ) -> Result<String, BoxError> {
        let ticket = Sealer::new_key()?;
        let secret =
            Secret { key: key_of(&ticket), owner, connection: None, sealed: String::new() };
        self.sealed.put(secret, tokens, TokenSet::LIFE, None).await.map(|()| ticket)
    }

    /// Without telling the issuer, which may take a new sign-in of hers for part of the same grant.
    pub(super) async fn remove(
        &self,
        ticket: &str,
    ) -> Result<Option<(Secret, TokenSet)>, BoxError> {
        let Some((secret, tokens)) = self.sealed.find(key_of(ticket)).await? else {
            return Ok(None);
        };
        self.sealed.store.remove_secret(&secret.owner, secret.key, None).await?;
        Ok(Some((secret, tokens)))
    }

    /// Returns whose it was.
    pub(super) async fn end(self: Arc<Self>, ticket: &str) -> Result<Option<Principal>, BoxError> {
        let Some((secret, tokens)) = self.remove(ticket).await? else { return Ok(None) };
        tokio::spawn(async move {
            if let Err(error) = self.client.revoke(&tokens).await {
                Incident::report("a sign-in has ended here, but not at the issuer", &error);
            }
        });
        Ok(Some(secret.owner))
    }

    /// A current access token, or `None` if the sign-in is over. An error leaves it as it was.
    pub(super) async fn access_token(&self, ticket: &str) -> Result<Option<String>, BoxError> {
        let refresh = |tokens| {
            let client = self.client.clone();
            async move { client.refresh(&tokens).await }
        };
        let tokens = self.sealed.current(key_of(ticket), None, refresh).await?;
        Ok(tokens.as_ref().and_then(TokenSet::access_token).map(Into::into))
    }
}

/// A cookie may hold any text, and must not be able to name a secret of another kind.
fn key_of(ticket: &str) -> Uuid {
    sealed::key_of(&format!("sign-in {ticket}"))
}
