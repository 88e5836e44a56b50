//! The bridges between the hub and [sessions](crate::sessions), one for each direction.
//!
//! A [`HubAgent`] serves an identity at the other doors, and speaks for each session through a
//! *session identity*. A *resident* is the identity of one of the server's own agents in one tenant.
//!
//! Both kinds of identity are the server's. They are bound to endpoints that no connection has, so
//! every replica may act as them, and no client can.

mod answering;
mod hub_agent;
mod outcome;
mod residents;
mod responder;

use std::sync::Arc;

pub use answering::Answering;
pub use hub_agent::HubAgent;
pub(super) use residents::Residents;
use uuid::Uuid;

use super::Shared;
use crate::hub::{
    EndpointId, Envelope, EnvelopeId, HubError,
    rules::change::Action,
    store::{Member, Realm, Step},
};

/// How the name of every session's identity begins.
const SESSION_IDENTITY: &str = "partywall:session:";

/// Every name that starts so, and no other.
pub(super) const SESSION_IDENTITIES: std::ops::Range<&str> = SESSION_IDENTITY.."partywall:session;";

/// Where all residents are bound. A connection's endpoint begins with a time, so it is never this.
fn residence() -> EndpointId {
    Uuid::from_u128(1).into()
}

pub(super) fn is_session_identity(name: &str) -> bool {
    name.starts_with(SESSION_IDENTITY)
}

/// Whether the identity is the server's, whoever its owner is.
pub(super) fn is_servers(member: &Member) -> bool {
    is_session_identity(member.name.as_str()) || member.endpoint == Some(residence())
}

impl Shared {
    async fn post_from(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        envelope: Envelope,
    ) -> Result<EnvelopeId, HubError> {
        let channel = envelope.channel_id;
        Ok(self.change(realm, channel, Action::Post(Arc::new(envelope), endpoint)).await?.posted)
    }

    /// A session's identity goes when its channel ends, so that sessions leave nothing behind here.
    pub(super) async fn remove_session_identities(&self, realm: &Realm, step: &Step) {
        let is_left_over = |it: &&Member| step.ends && is_session_identity(it.name.as_str());
        for identity in step.members.iter().filter(is_left_over) {
            if let Err(error) = self.store.unregister(realm, identity.id).await {
                tracing::warn!(%error, "a session's identity outlives its channel");
            }
        }
    }
}
