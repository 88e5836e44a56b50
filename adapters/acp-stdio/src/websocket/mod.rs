//! ACP over WebSocket: one message in each text frame.

mod client;
mod meter;
mod router;
mod socket;

pub use client::{BridgeError, bridge, lasting_bridge};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

/// tungstenite's default buffers would cost an idle connection 132 KiB.
const BUFFER_BYTES: usize = 4 << 10;

/// `max_sent_bytes` also bounds the pongs that pile up for a peer that pings and never reads.
fn config(max_message_bytes: usize, max_sent_bytes: usize) -> WebSocketConfig {
    WebSocketConfig::default()
        .max_write_buffer_size(max_sent_bytes + 4 * BUFFER_BYTES)
        .read_buffer_size(BUFFER_BYTES)
        .write_buffer_size(BUFFER_BYTES)
        .max_message_size(Some(max_message_bytes))
        .max_frame_size(Some(max_message_bytes))
}
