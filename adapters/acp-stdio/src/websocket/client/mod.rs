//! The other end: joining an editor's stdio to a server's WebSocket.

mod bridge;
mod editor;
mod lasting;

pub use bridge::{BridgeError, bridge};
pub use lasting::lasting_bridge;
