//! What every door on an HTTP port does before anything else: check where the request comes
//! from, find out who sent it, and otherwise answer 401, 403, 429 or 503.
//!
//! ```
//! use partywall_core::identity::{Gate, Principal};
//! use partywall_http::Entrance;
//!
//! let console = "https://console.example.com".parse()?;
//! let entrance = Entrance::new(Gate::new(Principal::local())).allow_origin(&console);
//! # Ok::<(), url::ParseError>(())
//! ```

mod answers;
mod body;
mod denial;
mod entrance;
mod sockets;
mod waiting;

#[doc(hidden)]
pub use answers::{counted, document, event_stream};
#[doc(hidden)]
pub use body::{Received, read_body};
pub use denial::Denial;
pub use entrance::Entrance;
#[doc(hidden)]
pub use entrance::origin_of;
#[doc(hidden)]
pub use sockets::{LimitedSocket, SocketHandle, SocketLimiter};
#[doc(hidden)]
pub use waiting::{console_link, idempotency_key};
