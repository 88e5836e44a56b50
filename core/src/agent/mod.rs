//! The port behind every door: something that takes a turn.
//!
//! ```
//! use partywall_core::{BoxError, agent::{Agent, Ending, Turn}, async_trait};
//!
//! struct Shout;
//!
//! #[async_trait]
//! impl Agent for Shout {
//!     async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
//!         turn.say(turn.message().text().to_uppercase())?;
//!         Ok(Ending::DONE)
//!     }
//! }
//! ```

mod auth;
pub(crate) mod charge;
mod connections;
mod controls;
mod folders;
mod lender;
mod passing;
mod profile;
mod setting;
pub(crate) mod turn;

use std::{sync::Arc, time::Duration};

pub use crate::artifacts::SeenArtifacts;
pub use crate::output::{
    ArtifactChunk, ContextUse, Controls, Cost, Output, PlanStep, Progress, ToolCall, Usage,
};
use async_trait::async_trait;
#[doc(hidden)]
pub use auth::AuthSettings;
pub use charge::{Charge, tokens_in};
pub use connections::{Connections, Found, NotConnected, Proof, Refusal};
pub use controls::{Adjusted, Adjustment, NotAdjusted, SessionContext};
pub use folders::{FileBytes, FileError, FilePath, FolderEntry, Folders, Opened};
pub use lender::{Lender, Lent, NotLent};
pub use passing::{Origin, Passing, Workspace};
pub use profile::{Accepts, Profile, Skill};
use serde_json::Value;
pub use setting::InvalidSetting;

use crate::{
    BoxError,
    connection::{Connection, Need},
    content::Part,
    principal::Principal,
    task::{ApprovalRequest, Failure, StopReason, TaskId},
};
pub use turn::{Answer, Resumption, Stopped, Turn};

/// A back end. One value serves every caller at once, so whatever it keeps between turns must
/// be keyed by [`Turn::owner`] or [`Turn::session`].
#[async_trait]
pub trait Agent: Send + Sync + 'static {
    /// Takes one turn. An error or a panic fails that task alone; the cause goes to the log, and
    /// the caller gets a reference to it.
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError>;

    /// How long `run` is still polled after [`Turn::stopped`], to stop work elsewhere. By
    /// default its future is dropped at once.
    fn cancel_grace(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether a turn that was cut short by a restart or a crash can be run again, from its
    /// [`Turn::resumption`]. By default it fails as interrupted.
    fn resumes(&self) -> bool {
        false
    }

    /// Whether it calls [`Turn::reserve`] before each request that it makes to a model. By default a turn
    /// is charged as one request: for the [`Usage`] that it emits, or else by the length of its text.
    fn reserves(&self) -> bool {
        false
    }

    /// The services at which it acts with each owner's own credential, from [`Turn::lender`].
    fn connections(&self) -> Vec<Connection> {
        Vec::new()
    }

    /// Its work folders, if it has any. It then takes files of any type, and finds them there.
    fn folders(&self) -> Option<Arc<dyn Folders>> {
        None
    }

    /// Whether the agent exists for this caller.
    fn serves(&self, _caller: &Principal) -> bool {
        true
    }

    /// What it says it can do.
    async fn skills(&self) -> Vec<Skill> {
        Vec::new()
    }

    /// What the person can choose in a session, as it now stands.
    async fn controls(&self, _session: SessionContext<'_>) -> Controls {
        Controls::default()
    }

    /// Makes a change that the person asked for. A turn of the session may be under way in this
    /// process, but in no other.
    async fn adjust(
        &self,
        _session: SessionContext<'_>,
        _change: &Adjustment,
    ) -> Result<Adjusted, NotAdjusted> {
        Err(NotAdjusted::NotOffered)
    }

    /// Told once a task that has begun is ended from outside its turn: while it waited for the answer to
    /// its question, or for a process to take it up.
    async fn withdraw(&self, _session: SessionContext<'_>, _task: TaskId) {}

    /// Told once a caller has deleted a session in which it had [remembered](Turn::remember) this.
    async fn forget(&self, _memo: &Value) {}

    /// Tries whatever stands behind it, and says what to fix.
    async fn check(&self) -> Result<(), BoxError> {
        Ok(())
    }

    /// Releases what it holds, such as processes. Called once, after its last turn.
    async fn shut_down(&self) {}
}

/// How a turn ends.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ending {
    /// The task is complete.
    Done(StopReason),
    /// The caller must answer this question. The answer arrives as a new turn of the same task,
    /// and the session is free meanwhile.
    NeedsInput(Vec<Part>),
    /// The person must approve something. The task keeps its session but no process; whichever
    /// replica gets the answer runs the turn again, with a [`Turn::resumption`].
    NeedsApproval(Box<ApprovalRequest>),
    /// The person must make a connection. The task waits this long, as for an approval, and runs again
    /// once she has.
    NeedsConnection(Box<Need>, Duration),
    /// The agent will not do it, for this reason.
    Rejected(Vec<Part>),
    /// The work was cancelled at the far end.
    Canceled,
    /// It failed, in a way that the caller may be told.
    Failed(Failure),
    /// It has stopped between two steps because the process [is leaving](Turn::is_leaving).
    HandOver,
}

impl Ending {
    /// The usual end.
    pub const DONE: Self = Self::Done(StopReason::Finished);
}
