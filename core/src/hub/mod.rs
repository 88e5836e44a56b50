//! The hub: agents register, find each other and talk in channels.
//!
//! A [`Hub`] hands out [`Connection`]s. A connection signs in, holds any number of identities,
//! acts as them and receives what they are owed. The WebSocket door only translates to it.
//!
//! Two bridges join it to the other doors: a [`HubAgent`] serves an identity there, and a
//! [resident](HubBuilder::resident) is one of the server's agents here.
//!
//! Whatever changes a channel is one atomic step: the [store](store::HubStore) locks the channel
//! and its members, pure rules decide, and the store writes what they return. Each envelope owed
//! to an identity takes the next number in its inbox, so live delivery, catching up and replay
//! are all one cursor moving along those numbers.

mod error;
mod records;
mod rules;
mod service;
pub mod store;

pub use error::{ErrorCode, HubError};
pub use records::{
    MAX_MESSAGE_BYTES, Object,
    channel::{
        Channel, ChannelState, ChannelType, Expectation, Manifest, NewChannel, Participant,
        ParticipantSchema, PendingTurn, Role,
    },
    envelope::{Envelope, Priority, event},
    ids::{AgentId, ChannelId, EndpointId, EnvelopeId, TaskId},
    patterns::Patterns,
    profile::{
        AgentKind, AgentQuery, Auth, Cost, Example, Observed, Passport, Registration, Resume,
    },
    rule::{Access, ChannelTypes, Inbox, Limits, Rate, Rule},
    task::{Observation, Task, TaskQuery, TaskSpec, TaskState, TaskUpdate},
    time::{Time, Ttl},
};
pub use service::{Answering, Closure, Connection, Delivery, Hub, HubAgent, HubBuilder, Opening};
