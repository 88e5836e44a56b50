//! The port in which changes of state wait to be told to their tasks' hooks.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::StoreError;
use crate::{
    access::Owned,
    ambient::Timestamp,
    content::Unknown,
    principal::Principal,
    task::{Position, TaskId, TaskKey},
};

/// One hook's place in its task's log. However much the hook is owed, this is all that waits: what
/// is sent is read from the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Delivery {
    /// Where the task is stored.
    pub key: TaskKey,
    /// Which of its hooks.
    pub hook: Uuid,
    /// Whose the task is.
    pub owner: Principal,
    /// How far the hook has been told.
    pub told: Position,
    pub(crate) agent: String,
    pub(crate) task: TaskId,
    /// How often the next state has been tried.
    pub(crate) tries: usize,
    #[serde(flatten)]
    pub(crate) unknown: Unknown,
}

impl Owned for Delivery {
    fn owner(&self) -> &Principal {
        &self.owner
    }
}

/// A store keeps at most one delivery for each hook of a task, until it has been told up to the
/// last write that [called for it](super::Write::deliveries). Erasing a session erases them.
#[async_trait]
pub trait Deliveries: Send + Sync {
    /// Takes up to `limit` of those that are due, longest due first, but none of these people's.
    /// Each comes with the time, `term` from now, at which it is due again unless it is released.
    async fn claim_deliveries(
        &self,
        except: &[Principal],
        limit: usize,
        term: Duration,
    ) -> Result<Vec<(Delivery, Timestamp)>, StoreError>;

    /// Stores how far a delivery has got, and makes what is left due after `pause`. It does nothing
    /// if the delivery has been claimed again since it was claimed until `claim`.
    async fn release_delivery(
        &self,
        delivery: &Delivery,
        claim: Timestamp,
        pause: Duration,
    ) -> Result<(), StoreError>;
}
