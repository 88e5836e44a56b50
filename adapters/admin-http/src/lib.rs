//! partywall's routes for running it in a company, as an axum router.
//!
//! Under `/admin/` an operator sees and stops her tenant's work, and never its content. At `/whoami`,
//! `/agents`, `/usage`, `/export`, `/files` and `/connections` anyone gets what is her own.
//!
//! ```
//! use partywall_admin_http::{AdminDoor, Entrance};
//! use partywall_core::{identity::Gate, sessions::Sessions};
//!
//! fn routes(sessions: Sessions, gate: Gate) -> axum::Router {
//!     AdminDoor::new(sessions, Entrance::new(gate)).into_router()
//! }
//! ```

mod connections;
mod door;
mod export;
mod files;
mod operators;
mod own;
mod render;
mod request;

pub use door::AdminDoor;
pub use partywall_http::Entrance;
