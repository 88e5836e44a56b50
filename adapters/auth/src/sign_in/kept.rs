//! Browsers' sign-ins, sealed in the store so that they hold on every replica.

use std::{sync::Arc, time::Duration};

use partywall_core::{
    BoxError, Incident,
    identity::Principal,
    store::{Secret, Secrets},
};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use super::{Client, Error, Sealer, TokenSet, issuer::TIMEOUT};

/// A sign-in that is not used for this long ends.
pub(super) const IDLE_LIFE: Duration = Duration::from_secs(30 * 86_400);

/// Longer than a refresh can take, with discovery and the write after it.
const CLAIM: Duration = TIMEOUT.saturating_mul(3);
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct SignIns {
    pub(super) client: Client,
    pub(super) sealer: Sealer,
    pub(super) store: Arc<dyn Secrets>,
    pub(super) refreshes: TaskTracker,
}

impl SignIns {
    /// Returns the ticket for her cookie. The store has only its digest.
    pub(super) async fn begin(
        &self,
        owner: Principal,
        tokens: &TokenSet,
    ) -> Result<String, BoxError> {
        let ticket = Sealer::new_key()?;
        let mut secret = Secret { key: key_of(&ticket), owner, sealed: String::new() };
        secret.sealed = self.sealer.seal(&binding(&secret), tokens)?;
        self.store.put_secret(&secret, IDLE_LIFE).await?;
        Ok(ticket)
    }

    /// Without telling the issuer, which may take a new sign-in of hers for part of the same grant.
    pub(super) async fn remove(
        &self,
        ticket: &str,
    ) -> Result<Option<(Secret, TokenSet)>, BoxError> {
        let Some((secret, tokens)) = self.find(ticket).await? else { return Ok(None) };
        self.store.remove_secret(&secret.owner, secret.key).await?;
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
    pub(super) async fn access_token(
        self: &Arc<Self>,
        ticket: &str,
    ) -> Result<Option<String>, BoxError> {
        let began = Instant::now();
        loop {
            let Some((secret, tokens)) = self.find(ticket).await? else { return Ok(None) };
            let current = tokens.access_token().map(str::to_owned);
            if tokens.is_due() && self.store.claim_secret(&secret, CLAIM).await? {
                // In a task of its own: a new refresh token that is not stored ends the sign-in.
                let refreshing = self.refreshes.spawn(self.clone().refresh(secret, tokens));
                if current.is_none() {
                    return refreshing.await?;
                }
            }
            if current.is_some() {
                return Ok(current);
            }
            if began.elapsed() > TIMEOUT {
                return Err("another replica is still refreshing it".into());
            }
            sleep(PAUSE).await;
        }
    }

    async fn refresh(
        self: Arc<Self>,
        read: Secret,
        tokens: TokenSet,
    ) -> Result<Option<String>, BoxError> {
        let refreshed = match self.client.refresh(&tokens).await {
            Err(refusal @ Error::Refused(_)) => {
                tracing::info!(cause = ?refusal.to_string(), "a sign-in has ended");
                self.store.remove_secret(&read.owner, read.key).await?;
                return Ok(None);
            }
            outcome => outcome,
        };
        // Storing the old ones again ends the claim, so that the next request can try.
        let sealed = self.sealer.seal(&binding(&read), refreshed.as_ref().unwrap_or(&tokens))?;
        let began = Instant::now();
        while let Err(error) = self.store.replace_secret(&read, &sealed, IDLE_LIFE).await {
            if began.elapsed() > CLAIM {
                return Err(error.into());
            }
            sleep(PAUSE).await;
        }
        Ok(refreshed?.access_token().map(str::to_owned))
    }

    async fn find(&self, ticket: &str) -> Result<Option<(Secret, TokenSet)>, BoxError> {
        let Some(secret) = self.store.secret(key_of(ticket)).await? else { return Ok(None) };
        Ok(self.sealer.open(&binding(&secret), &secret.sealed).map(|tokens| (secret, tokens)))
    }
}

fn key_of(ticket: &str) -> Uuid {
    Uuid::from_bytes(Sha256::digest(ticket).first_chunk().copied().unwrap_or_default())
}

fn binding(secret: &Secret) -> String {
    format!("sign-in {} of {}", secret.key, secret.owner.key())
}
