//! The core of partywall: who may do what, and the ports that adapters plug into.
//!
//! A door gets a [`Scope`](identity::Scope) from the [`Gate`](identity::Gate) and calls a
//! service with it: [`Sessions`](sessions::Sessions) for conversations with an
//! [`Agent`](agent::Agent), or the [`hub`]. A service reads facts from a [`store`], asks the
//! [`access`] table and a rule, and writes what they decide.
//!
//! This is an agent, and the service that shares it among users. A store such as
//! `partywall-store-memory` goes under it, and a door such as `partywall-a2a-http` in front.
//!
//! ```
//! use std::sync::Arc;
//!
//! use partywall_core::{
//!     BoxError,
//!     agent::{Agent, Ending, Turn},
//!     async_trait,
//!     sessions::Sessions,
//!     store::SessionStore,
//! };
//!
//! struct Greeter;
//!
//! #[async_trait]
//! impl Agent for Greeter {
//!     async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
//!         turn.say(format!("Hello, {}.", turn.caller().subject()))?;
//!         Ok(Ending::DONE)
//!     }
//! }
//!
//! fn share(store: Arc<dyn SessionStore>) -> Sessions {
//!     Sessions::builder(store).agent("greeter", Arc::new(Greeter)).start()
//! }
//! ```

pub mod access;
#[doc(hidden)]
pub mod address;
pub mod agent;
pub mod ambient;
mod artifacts;
mod audience;
pub mod audit;
pub mod connection;
pub mod content;
pub mod conversation;
pub mod hub;
pub mod identity;
mod incident;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod lock;
#[doc(hidden)]
pub mod metrics;
mod offload;
mod output;
mod principal;
pub mod quota;
mod rules;
mod scrub;
pub mod sessions;
mod signal;
pub mod store;
pub mod task;
pub mod usage;
mod weight;

pub use async_trait::async_trait;
pub use incident::Incident;
#[doc(hidden)]
pub use offload::{offload, offload_each_step};
pub use signal::Signal;
#[doc(hidden)]
pub use weight::Weigh;

/// Any error, as it crosses a port.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
