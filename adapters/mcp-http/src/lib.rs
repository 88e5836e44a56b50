//! partywall's door for MCP hosts, as an axum router. Each agent is a tool, and each call of it is a
//! task of its caller's. It keeps nothing between requests, so any replica can take any of them.
//!
//! ```
//! use partywall_core::{identity::Gate, sessions::Sessions};
//! use partywall_mcp_http::{Entrance, McpDoor};
//!
//! fn routes(sessions: Sessions, gate: Gate) -> axum::Router {
//!     McpDoor::new(sessions, Entrance::new(gate)).into_router()
//! }
//! ```

mod door;
mod elicitation;
mod handler;
mod handshake;
mod tool;

pub use door::McpDoor;
pub use partywall_http::Entrance;
