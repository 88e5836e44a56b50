//! `[acp]`.

use std::num::NonZeroUsize;

use partywall_acp_stdio::AcpDoor;
use partywall_core::sessions::Sessions;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    pub(crate) require_auth: bool,
    manage_sessions: bool,
    max_message_bytes: Option<NonZeroUsize>,
}

impl Settings {
    pub(crate) fn door(&self, sessions: Sessions) -> AcpDoor {
        let door = AcpDoor::new(sessions).manage_sessions(self.manage_sessions);
        match self.max_message_bytes {
            Some(bytes) => door.max_message_bytes(bytes.get()),
            None => door,
        }
    }
}
