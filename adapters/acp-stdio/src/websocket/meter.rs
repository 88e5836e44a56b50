//! A limit on what is read from a stream, which can be changed while it is in use.

use std::{
    io,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
};

use partywall_core::{
    lock::lock,
    quota::{Held, Purpose},
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::door::PORTABLE_MESSAGE_BYTES;

/// What a [`Metered`] stream may still read.
#[derive(Clone, Default)]
pub(super) struct Allowance(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    /// The last read may go past it.
    left: usize,
    this_message: usize,
    /// The socket's buffer grows to the largest message, and does not shrink.
    largest_message: usize,
    sender: Option<Held>,
}

impl Allowance {
    pub(super) fn set(&self, bytes: usize, sender: Option<Held>) {
        let mut counts = lock(&self.0);
        (counts.left, counts.sender) = (bytes, counts.sender.take().or(sender));
    }

    pub(super) fn end_message(&self) {
        lock(&self.0).this_message = 0;
    }

    fn is_spent(&self) -> bool {
        lock(&self.0).left == 0
    }

    fn spend(&self, bytes: usize) -> io::Result<()> {
        let counts = &mut *lock(&self.0);
        counts.left = counts.left.saturating_sub(bytes);
        counts.this_message += bytes;
        counts.largest_message = counts.largest_message.max(counts.this_message);
        let Some(sender) = &mut counts.sender else { return Ok(()) };
        let counted = counts.largest_message.saturating_sub(PORTABLE_MESSAGE_BYTES);
        sender.resize(counted, Purpose::Request).map_err(|_| io::ErrorKind::OutOfMemory.into())
    }
}

pub(super) struct Metered<S> {
    pub(super) stream: S,
    pub(super) allowance: Allowance,
}

impl<S: AsyncRead + Unpin> AsyncRead for Metered<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.allowance.is_spent() {
            return Poll::Ready(Err(io::ErrorKind::QuotaExceeded.into()));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        Poll::Ready(self.allowance.spend(buffer.filled().len() - before))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Metered<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
