//! A flag that is raised once and can be awaited.

use std::{
    future::poll_fn,
    task::{Context, Poll},
};

use tokio_util::sync::CancellationToken;

/// A flag that is raised once, for a cancel, a revocation or a shutdown. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Signal(CancellationToken);

impl Signal {
    /// A signal that has not been raised.
    pub fn new() -> Self {
        Self::default()
    }

    /// Raises the signal. Doing so again is harmless.
    pub fn raise(&self) {
        self.0.cancel();
    }

    /// Whether it has been raised.
    pub fn is_raised(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Waits until it is raised.
    pub async fn raised(&self) {
        self.0.cancelled().await;
    }

    /// Waits until one of them is raised, which with none is never.
    pub(crate) async fn any(signals: &[Self]) {
        let mut waits = Vec::from_iter(signals.iter().map(|signal| Box::pin(signal.raised())));
        let mut is_any_ready =
            |context: &mut Context| waits.iter_mut().any(|it| it.as_mut().poll(context).is_ready());
        poll_fn(|context| if is_any_ready(context) { Poll::Ready(()) } else { Poll::Pending })
            .await;
    }
}
