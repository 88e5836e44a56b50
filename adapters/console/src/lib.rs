//! partywall's web console, as an axum router: one page on which a person chats, and sees and
//! stops what agents do in her name. It is a door like the others, and holds no privilege.
//! For files, connections, exports and operators, the page needs `partywall-admin-http` beside it.
//!
//! ```
//! use partywall_console::{ConsoleDoor, Entrance};
//! use partywall_core::{identity::Gate, sessions::Sessions};
//!
//! fn console(sessions: Sessions, gate: Gate) -> Result<axum::Router, partywall_core::BoxError> {
//!     // The page's calls carry its origin, so the entrance must allow that.
//!     let entrance = Entrance::new(gate).allow_origin(&"http://localhost:7700".parse()?);
//!     Ok(ConsoleDoor::new(sessions, entrance).into_router())
//! }
//! ```
//!
//! The routes under `/console/` are the page's own. They are not a public API, and any release
//! may change them.

mod calls;
mod door;
mod following;
mod overview;
mod page;
mod render;
mod request;
mod routes;
mod sending;
mod stream;

pub use door::ConsoleDoor;
pub use partywall_http::Entrance;
