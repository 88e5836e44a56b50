//! Calling another server over HTTP: a client, its settings, and replies with a bound on their
//! size and their silences.
//!
//! This crate exists so that partywall's back ends write these once. It is not meant to be used
//! directly, and its items may change in any release.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use partywall_remote::{LazyClient, Reply, settings::http_url};
//!
//! # async fn example() -> Result<(), partywall_core::BoxError> {
//! let (url, patience) = (http_url("url", "https://example.com")?, Duration::from_secs(10));
//! let request = LazyClient::new(&url, patience).get().await?.get(url);
//! let text = Reply::to(request, patience).await?.body(1 << 20).text().await?;
//! # Ok(()) }
//! ```
#![doc(hidden)]

mod client;
mod events;
mod guard;
pub mod headers;
mod reply;
pub mod settings;

pub use client::LazyClient;
pub use events::Events;
pub use guard::Guard;
use partywall_core::BoxError;
pub use reply::{Body, Reply};

/// Why no whole reply came. No variant holds the URL, which may have a secret in it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the HTTP client could not be made")]
    Client(#[source] BoxError),
    #[error("the server was not reached; check its URL and that it is running")]
    Unreached(#[source] reqwest::Error),
    #[error("the server sent nothing for silence_timeout_s")]
    Silent,
    #[error("the connection broke")]
    Broken(#[source] reqwest::Error),
    #[error("the server sent {0}")]
    Unreadable(&'static str),
}
