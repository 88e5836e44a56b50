//! A socket that its limiter can end, whoever holds it by then.

use std::{
    io::{self, ErrorKind, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use metrics::{counter, gauge};
use partywall_core::{lock::lock, metrics::Counted};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Sleep, sleep},
};

use super::SocketHandle;

const READING: usize = 0;
const WRITING: usize = 1;

/// A socket that came through a [`SocketLimiter`](crate::SocketLimiter). Once it is dropped from there, or its
/// peer has stopped reading, using it is an error. That holds after an upgrade too.
pub struct LimitedSocket<S> {
    socket: S,
    handle: SocketHandle,
    send_timeout: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
    _counted: Counted,
}

impl<S> LimitedSocket<S> {
    pub(super) fn new(socket: S, handle: SocketHandle, send_timeout: Duration) -> Self {
        let _counted = Counted::on(gauge!("partywall_sockets"));
        Self { socket, handle, send_timeout, stalled: None, _counted }
    }

    /// Its state in the limiter.
    pub fn handle(&self) -> &SocketHandle {
        &self.handle
    }

    fn require_stay(&self, direction: usize, cx: &Context<'_>, received: usize) -> io::Result<()> {
        let stays = self.handle.stays(direction, cx.waker(), received);
        if stays { Ok(()) } else { Err(ErrorKind::ConnectionAborted.into()) }
    }

    fn watch_write(
        &mut self,
        cx: &mut Context<'_>,
        written: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        self.require_stay(WRITING, cx, 0)?;
        let stalled = self.stalled.get_or_insert_with(|| Box::pin(sleep(self.send_timeout)));
        ready!(stalled.as_mut().poll(cx));
        counter!("partywall_sockets_dropped_total", "why" => "not_reading").increment(1);
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }
}

impl<S> Drop for LimitedSocket<S> {
    fn drop(&mut self) {
        let state = &self.handle.0;
        lock(&state.anonymous).leave(*lock(&state.place));
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for LimitedSocket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.socket).poll_read(cx, buffer);
        match self.require_stay(READING, cx, buffer.filled().len() - before) {
            Ok(()) => read,
            dropped => {
                buffer.set_filled(before);
                Poll::Ready(dropped)
            }
        }
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for LimitedSocket<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.watch_write(cx, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(cx, slices);
        self.watch_write(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
