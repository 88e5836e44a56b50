//! The Agent Client Protocol as both of partywall's ends speak it: the door, which is an ACP
//! agent, and the back end, which is an ACP client.
//!
//! The official SDK's connection has unbounded queues and lines, and ends at a line that is not
//! UTF-8. A shared server can afford none of that, so this crate keeps the official types and puts
//! a small loop of its own under them: read [`Lines`], hand each to a [`Peer`], and write out its
//! [`Outbox`].
//!
//! It is not meant to be used directly, and its items may change in any release.
//!
//! ```
//! use partywall_acp_wire::{Line, Lines};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
//! let mut lines = Lines::new(&b"far too long a line\n{}\r\n"[..], 8);
//! assert_eq!(lines.next().await?, Some(Line::TooLong));
//! assert_eq!(lines.next().await?, Some(Line::Whole(b"{}".into())));
//! # Ok(()) }
//! ```
#![doc(hidden)]

pub mod calls;
pub mod content;
mod lines;
mod message;
mod peer;
pub mod work;

pub use agent_client_protocol_schema::{ProtocolVersion, v1 as schema};
pub use lines::{Line, Lines, write_line};
pub use message::{Call, Id, Message, Payload, error, response};
pub use peer::{Outbox, Peer, Pending, RequestError, Unsent, unless_stuck};

/// Whether a path is absolute in POSIX, drive-letter or UNC form. The other end's system may not
/// be this one's.
pub fn is_absolute(path: &str) -> bool {
    match path.as_bytes() {
        [b'/', ..] | [b'\\', b'\\', _, ..] => true,
        [drive, b':', b'/' | b'\\', ..] => drive.is_ascii_alphabetic(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_absolute_in_any_systems_form() {
        for absolute in ["/", "/home/a", r"C:\src", "c:/src", r"\\host\share", r"\\?\C:\src"] {
            assert!(is_absolute(absolute), "{absolute}");
        }
        for relative in ["", "src", "./src", "~/src", "C:src", "C:", r"\src", "1:/src", r"\\"] {
            assert!(!is_absolute(relative), "{relative}");
        }
    }
}
