//! The ACP door: an editor talks to an agent over version 1 of the Agent Client Protocol.
//!
//! An [`AcpDoor`] serves any pair of byte streams, such as stdio, or a client in the same process.
//! With the feature `websocket` it is also an axum router. It translates and nothing more: who
//! reaches a session, and when a turn runs, is for
//! [`Sessions`](partywall_core::sessions::Sessions) to say.
//!
//! ```no_run
#![doc = include_str!("../examples/stdio.rs")]
//! ```

mod connection;
mod door;
mod fault;
mod open_prompts;
mod prompt;
mod sign_in;
mod streams;
mod updates;
#[cfg(feature = "websocket")]
mod websocket;

pub use door::{Access, AcpDoor, Error};
#[cfg(feature = "websocket")]
pub use partywall_http::Entrance;
#[cfg(feature = "websocket")]
#[doc(hidden)]
pub use websocket::{BridgeError, bridge, lasting_bridge};
