//! Values that are sealed in the store, and changed by one replica at a time.

use std::{sync::Arc, time::Duration};

use partywall_core::{
    BoxError, Incident,
    audit::Entry,
    store::{Secret, Secrets},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use super::{Error, Sealer, TokenSet, issuer::TIMEOUT};

/// Longer than a refresh can take, with discovery and the write after it.
const CLAIM: Duration = TIMEOUT.saturating_mul(3);
const PAUSE: Duration = Duration::from_millis(100);

const RESEALED_AT_ONCE: usize = 256;
const RESEAL_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Sealed {
    pub(crate) sealer: Sealer,
    pub(crate) store: Arc<dyn Secrets>,
    pub(crate) refreshes: TaskTracker,
}

/// A sealed value that holds tokens.
pub(crate) trait Refreshable:
    Clone + Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// How long it is kept after a refresh.
    const LIFE: Duration;

    fn tokens(&mut self) -> &mut TokenSet;
}

impl Sealed {
    pub(crate) async fn put(
        &self,
        mut secret: Secret,
        value: &impl Serialize,
        life: Duration,
        entry: Option<&Entry>,
    ) -> Result<(), BoxError> {
        secret.sealed = self.sealer.seal(&binding(&secret), value)?;
        Ok(self.store.put_secret(&secret, life, entry).await?)
    }

    /// What no key opens, or is of another type, is not there.
    pub(crate) async fn find<T: DeserializeOwned>(
        &self,
        key: Uuid,
    ) -> Result<Option<(Secret, T)>, BoxError> {
        let Some(secret) = self.store.secret(key).await? else { return Ok(None) };
        Ok(self.sealer.open(&binding(&secret), &secret.sealed).map(|value| (secret, value)))
    }

    /// The value with a current access token, refreshed if it is due or is the one that was `refused`.
    /// It is `None` once its issuer has ended it. An error leaves it as it was.
    pub(crate) async fn current<T: Refreshable, F>(
        &self,
        key: Uuid,
        refused: Option<&str>,
        refresh: impl Fn(T) -> F,
    ) -> Result<Option<T>, BoxError>
    where
        F: Future<Output = Result<TokenSet, Error>> + Send + 'static,
    {
        let began = Instant::now();
        loop {
            let Some((secret, mut value)) = self.find::<T>(key).await? else { return Ok(None) };
            let is_good = value.tokens().access_token().is_some_and(|token| Some(token) != refused);
            if (!is_good || value.tokens().is_due())
                && self.store.claim_secret(&secret, CLAIM).await?
            {
                // In a task of its own: a new refresh token that is not stored ends the grant.
                let storing =
                    self.clone().store_refreshed(secret, value.clone(), refresh(value.clone()));
                let refreshing = self.refreshes.spawn(storing);
                if !is_good {
                    return refreshing.await?;
                }
            }
            if is_good {
                return Ok(Some(value));
            }
            if began.elapsed() > TIMEOUT {
                return Err("another replica is still refreshing it".into());
            }
            sleep(PAUSE).await;
        }
    }

    async fn store_refreshed<T: Refreshable>(
        self,
        read: Secret,
        mut value: T,
        refreshing: impl Future<Output = Result<TokenSet, Error>>,
    ) -> Result<Option<T>, BoxError> {
        let refreshed = match refreshing.await {
            Err(refusal @ Error::Refused(_)) => {
                tracing::info!(connection = read.connection, cause = ?refusal.to_string(), "a grant has ended");
                // A replacement, so that a grant which she has made meanwhile stays.
                self.store.replace_secret(&read, "", Some(Duration::ZERO)).await?;
                return Ok(None);
            }
            outcome => outcome.map(|tokens| *value.tokens() = tokens),
        };
        // Storing the old ones again ends the claim, so that the next request can try.
        let (sealed, began) = (self.sealer.seal(&binding(&read), &value)?, Instant::now());
        while let Err(error) = self.store.replace_secret(&read, &sealed, Some(T::LIFE)).await {
            if began.elapsed() > CLAIM {
                return Err(error.into());
            }
            sleep(PAUSE).await;
        }
        Ok(refreshed.map(|()| Some(value))?)
    }

    /// Returns how many only a later key opened.
    async fn reseal_once(&self, first: &Sealer) -> Result<usize, BoxError> {
        let (mut after, mut found) = (Uuid::nil(), 0);
        loop {
            let page = self.store.secrets_after(after, RESEALED_AT_ONCE).await?;
            let Some(last) = page.last() else { return Ok(found) };
            after = last.key;
            for secret in &page {
                let open = |sealer: &Sealer| sealer.open::<Value>(&binding(secret), &secret.sealed);
                let Some(value) = open(&self.sealer).filter(|_| open(first).is_none()) else {
                    continue;
                };
                found += 1;
                // Changing one that is being refreshed would make its new tokens unstorable.
                if self.store.claim_secret(secret, CLAIM).await? {
                    self.store
                        .replace_secret(secret, &first.seal(&binding(secret), &value)?, None)
                        .await?;
                }
            }
        }
    }
}

/// While there are several keys, seals every secret again with the first, and logs when that is done. It
/// goes on looking, since a replica that has another first key may still be writing.
pub async fn reseal(sealer: Sealer, store: Arc<dyn Secrets>) {
    let Some(first) = sealer.first_of_several() else { return };
    let (sealed, mut was_done) = (Sealed { sealer, store, refreshes: TaskTracker::new() }, false);
    loop {
        let found = sealed.reseal_once(&first).await;
        let found = found
            .inspect_err(|error| _ = Incident::report("secrets cannot be sealed again", &**error));
        let is_done = matches!(found, Ok(0));
        if is_done && !was_done {
            tracing::info!("every secret is sealed with the first key");
        }
        was_done = is_done;
        sleep(if is_done { RESEAL_EVERY } else { Duration::from_secs(1) }).await;
    }
}

fn binding(secret: &Secret) -> String {
    format!("{} of {}", secret.key, secret.owner.key())
}

/// The key of the secret that this text names.
pub(crate) fn key_of(text: &str) -> Uuid {
    Uuid::from_bytes(Sha256::digest(text).first_chunk().copied().unwrap_or_default())
}
