//! partywall's door for chat applications, as an axum router. Each agent is a model of OpenAI's Chat
//! Completions API, and each completion is a task of its caller's.
//!
//! ```
//! use partywall_core::{identity::Gate, sessions::Sessions};
//! use partywall_openai_http::{Entrance, OpenAiDoor};
//!
//! fn routes(sessions: Sessions, gate: Gate) -> axum::Router {
//!     OpenAiDoor::new(sessions, Entrance::new(gate)).into_router()
//! }
//! ```

mod door;
mod fault;
mod notice;
mod reply;
mod request;

pub use door::OpenAiDoor;
pub use partywall_http::Entrance;
