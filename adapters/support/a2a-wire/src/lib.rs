//! A2A 1.0 and 0.3 as JSON, to and from partywall's core types.
//!
//! This crate exists so that partywall's door, back end and command line write the protocol once.
//! It is not meant to be used directly, and its items may change in any release.
//!
//! ```
//! use partywall_a2a_wire::{Dialect, Fields};
//!
//! let json = serde_json::json!({ "messageId": "1", "parts": [{ "text": "Hello" }] });
//! let incoming = Dialect::V1.read_message(Fields::of("message", json)?)?;
//! assert_eq!(incoming.message.text(), "Hello");
//! # Ok::<(), partywall_a2a_wire::Malformed>(())
//! ```
#![doc(hidden)]

mod fields;
mod names;
pub mod origin;
mod read;
pub mod reply;
mod write;

pub use fields::{Fields, Malformed};
pub use names::{Dialect, Method, Role};
pub use read::Incoming;
pub use write::{Json, Object, Outgoing};

/// In 0.3 data is always an object, so any other value goes under `value`. The official SDKs mark
/// such a part with this in its metadata.
const WRAPPED_DATA: &str = "data_part_compat";
