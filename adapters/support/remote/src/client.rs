//! An HTTP client that costs nothing until it is used.

use std::time::Duration;

use partywall_core::{BoxError, address::is_loopback};
use reqwest::{Client, redirect::Policy};
use tokio::{sync::OnceCell, task::spawn_blocking};
use url::Url;

use crate::Error;

/// A client for one origin. It follows no redirect, which would carry the credential elsewhere.
pub struct LazyClient {
    client: OnceCell<Client>,
    connect_timeout: Duration,
    is_encrypted: bool,
    is_loopback: bool,
}

impl LazyClient {
    pub fn new(url: &Url, connect_timeout: Duration) -> Self {
        let is_encrypted = url.scheme() == "https";
        let is_loopback = url.host_str().is_some_and(is_loopback);
        Self { client: OnceCell::new(), connect_timeout, is_encrypted, is_loopback }
    }

    pub async fn get(&self) -> Result<&Client, Error> {
        self.client.get_or_try_init(|| self.build()).await.map_err(Error::Client)
    }

    async fn build(&self) -> Result<Client, BoxError> {
        let mut builder = Client::builder()
            .user_agent(concat!("partywall/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(self.connect_timeout)
            .redirect(Policy::none());
        if self.is_loopback {
            builder = builder.no_proxy();
        }
        if !self.is_encrypted {
            builder = builder.tls_certs_only([]);
        }
        // Building reads the system's root certificates from disk.
        Ok(spawn_blocking(|| builder.build()).await??)
    }
}
