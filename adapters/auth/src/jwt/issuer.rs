//! Fetches an issuer's keys over HTTP.

use std::time::Duration;

use partywall_core::{BoxError, address, async_trait};
use reqwest::{Client, redirect::Policy};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{sync::OnceCell, task::spawn_blocking};
use url::Url;

use super::{InvalidKeys, KeySet, keyring::KeySource};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 3;

pub(super) struct Issuer {
    url: Url,
    /// Set if `url` is that of an OpenID configuration, which must be this issuer's.
    name: Option<String>,
    client: OnceCell<Client>,
}

#[derive(Deserialize)]
struct Configuration {
    issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct Jwks {
    keys: Vec<Value>,
}

impl Issuer {
    pub(super) fn with_keys_at(url: &str) -> Result<Self, InvalidKeys> {
        Ok(Self { url: safe_url(url)?, name: None, client: OnceCell::new() })
    }

    pub(super) fn discovered(name: &str) -> Result<Self, InvalidKeys> {
        let url = format!("{}/.well-known/openid-configuration", name.trim_end_matches('/'));
        Ok(Self { name: Some(name.to_owned()), ..Self::with_keys_at(&url)? })
    }

    async fn keys_url(&self) -> Result<Url, BoxError> {
        let Some(name) = &self.name else { return Ok(self.url.clone()) };
        let Configuration { issuer, jwks_uri } = self.get(self.url.clone()).await?;
        if issuer != *name {
            return Err(format!("{name} calls itself {issuer}, and the two must be equal").into());
        }
        safe_url(&jwks_uri).map_err(|unsafe_url| format!("jwks_uri: {unsafe_url}").into())
    }

    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, BoxError> {
        let client = self.client.get_or_try_init(|| client(is_loopback(&self.url))).await?;
        let mut response = client.get(url).send().await?.error_for_status()?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > MAX_BYTES {
                return Err("the issuer's answer is over 1 MiB".into());
            }
            body.extend(chunk);
        }
        Ok(serde_json::from_slice(&body)?)
    }
}

#[async_trait]
impl KeySource for Issuer {
    async fn fetch(&self) -> Result<KeySet, BoxError> {
        let Jwks { keys } = self.get(self.keys_url().await?).await?;
        Ok(KeySet::from_jwks(&keys))
    }
}

async fn client(is_local: bool) -> Result<Client, BoxError> {
    let redirects = Policy::custom(|attempt| match safe_url(attempt.url().as_str()) {
        Ok(_) if attempt.previous().len() <= MAX_REDIRECTS => attempt.follow(),
        Ok(_) => attempt.error("too many redirects"),
        Err(unsafe_url) => attempt.error(unsafe_url),
    });
    let builder = Client::builder()
        .user_agent(concat!("partywall/", env!("CARGO_PKG_VERSION")))
        .timeout(TIMEOUT)
        .redirect(redirects);
    let builder = if is_local { builder.no_proxy() } else { builder };
    // It reads the system's certificates.
    Ok(spawn_blocking(|| builder.build()).await??)
}

pub(crate) fn safe_url(text: &str) -> Result<Url, InvalidKeys> {
    let is_safe = |url: &Url| {
        (url.scheme() == "https" || url.scheme() == "http" && is_loopback(url))
            && url.username().is_empty()
            && url.password().is_none()
    };
    text.parse().ok().filter(is_safe).ok_or(InvalidKeys::UnsafeUrl)
}

fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(address::is_loopback)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_travel_over_tls_or_stay_on_this_machine() {
        for good in ["https://id.test/keys", "http://localhost:1/", "http://[::1]/"] {
            assert!(safe_url(good).is_ok(), "{good}");
        }
        for bad in ["http://id.test/", "http://localhost.test/", "https://a:b@id.test/", "id.test"]
        {
            assert_eq!(safe_url(bad), Err(InvalidKeys::UnsafeUrl), "{bad}");
        }
    }
}
