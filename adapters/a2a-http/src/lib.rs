//! partywall's A2A door, as an axum router: JSON-RPC in 1.0 and 0.3, REST, streaming and push
//! notifications. It authenticates, translates and calls [`Sessions`](partywall_core::sessions::Sessions),
//! and decides nothing itself.
//!
//! ```no_run
#![doc = include_str!("../examples/shout.rs")]
//! ```

mod calls;
mod card;
mod door;
mod envelope;
mod fault;
mod hooks;
mod jsonrpc;
mod message;
mod push;
mod render;
mod request;
mod rest;
mod routes;
mod stream;

pub use door::{A2aDoor, Settings};
pub use partywall_http::Entrance;
pub use push::Pusher;
