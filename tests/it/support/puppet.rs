//! An agent whose turns the test plays by hand.

use std::{ops::Deref, sync::Arc};

use partywall_core::{
    BoxError, Signal,
    agent::{Agent, Ending, Turn},
    async_trait,
};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::soon;

type Script = Box<dyn FnOnce() -> Result<Ending, BoxError> + Send>;

pub(crate) struct Puppet {
    started: mpsc::Sender<Played>,
    turns: Mutex<mpsc::Receiver<Played>>,
    resumes: bool,
    pub(crate) was_shut_down: Signal,
}

/// A turn that is running until it is told how to end.
pub(crate) struct Played {
    turn: Turn,
    script: oneshot::Sender<Script>,
    /// Raised once the agent's future has been dropped.
    pub(crate) dropped: Signal,
}

impl Puppet {
    pub(crate) fn new() -> Arc<Self> {
        Self::resuming(false)
    }

    pub(crate) fn resuming(resumes: bool) -> Arc<Self> {
        let (started, turns) = mpsc::channel(1024);
        Arc::new(Self { started, turns: Mutex::new(turns), resumes, was_shut_down: Signal::new() })
    }

    /// Waits for the next turn to start.
    pub(crate) async fn turn(&self) -> Played {
        soon(async { self.turns.lock().await.recv().await.unwrap() }).await
    }

    pub(crate) async fn is_idle(&self) -> bool {
        self.turns.lock().await.is_empty()
    }
}

#[async_trait]
impl Agent for Puppet {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        struct RaiseOnDrop(Signal);
        impl Drop for RaiseOnDrop {
            fn drop(&mut self) {
                self.0.raise();
            }
        }
        let (guard, (script, told)) = (RaiseOnDrop(Signal::new()), oneshot::channel());
        self.started
            .send(Played { turn, script, dropped: guard.0.clone() })
            .await
            .map_err(|_| "gone")?;
        told.await?()
    }

    fn resumes(&self) -> bool {
        self.resumes
    }

    async fn shut_down(&self) {
        self.was_shut_down.raise();
    }
}

impl Played {
    pub(crate) fn end(self, ending: Ending) {
        self.end_by(|| Ok(ending));
    }

    pub(crate) fn reply(self, text: &str) {
        self.say(text).unwrap();
        self.end(Ending::DONE);
    }

    /// Runs `script` as the last thing that the agent does.
    pub(crate) fn end_by(self, script: impl FnOnce() -> Result<Ending, BoxError> + Send + 'static) {
        let _ = self.script.send(Box::new(script));
    }
}

impl Deref for Played {
    type Target = Turn;

    fn deref(&self) -> &Turn {
        &self.turn
    }
}
