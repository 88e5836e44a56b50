//! Bounds what sockets can hold before anyone has signed in on them.
//!
//! Refusing newcomers when it is full would let strangers shut everyone out. So a newcomer always
//! gets in, and whoever has waited longest is dropped. A real client signs in at once.

mod limited;

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Waker,
    time::Duration,
};

pub use limited::LimitedSocket;
use metrics::{counter, gauge};
use partywall_core::{lock::lock, metrics::Counted};

/// How much all strangers together may have sent. A door may be buffering all of it.
const MAX_BYTES: usize = 32 << 20;

tokio::task_local! {
    static CURRENT: SocketHandle;
}

/// Limits a listener's sockets until an [`Entrance`](crate::Entrance) admits someone on them.
///
/// Wrap each accepted socket with [`receive`](Self::receive), and serve it inside its handle's
/// [`scope`](SocketHandle::scope). Clones share the limits.
#[derive(Clone)]
pub struct SocketLimiter {
    anonymous: Arc<Mutex<Anonymous>>,
    send_timeout: Duration,
}

#[derive(Default)]
struct Anonymous {
    capacity: usize,
    /// In order of arrival.
    strangers: BTreeMap<u64, Stranger>,
    arrivals: u64,
    bytes: usize,
}

struct Stranger {
    bytes: usize,
    /// Whoever waits to read from the socket, and to write to it.
    wakers: [Option<Waker>; 2],
    _counted: Counted,
}

/// One socket's place in a [`SocketLimiter`].
#[derive(Clone)]
pub struct SocketHandle(Arc<SocketState>);

struct SocketState {
    anonymous: Arc<Mutex<Anonymous>>,
    /// Its key among the strangers. If they no longer have it, it was dropped.
    place: Mutex<u64>,
    /// Spares signed-in sockets the lock.
    is_signed_in: AtomicBool,
}

impl SocketLimiter {
    /// A limiter for this many anonymous sockets.
    pub fn new(capacity: usize) -> Self {
        let anonymous = Arc::new(Mutex::new(Anonymous { capacity, ..Anonymous::default() }));
        Self { anonymous, send_timeout: Duration::from_secs(60) }
    }

    /// How long any peer, signed in or not, may read nothing of what waits for it before it is
    /// dropped. Default: a minute.
    #[must_use]
    pub fn send_timeout(self, send_timeout: Duration) -> Self {
        Self { send_timeout, ..self }
    }

    /// Takes a new socket in.
    pub fn receive<S>(&self, socket: S) -> LimitedSocket<S> {
        let place = Mutex::new(lock(&self.anonymous).enter());
        let state =
            SocketState { anonymous: self.anonymous.clone(), place, is_signed_in: false.into() };
        LimitedSocket::new(socket, SocketHandle(Arc::new(state)), self.send_timeout)
    }
}

impl SocketHandle {
    /// Runs the future that serves the socket, so that an entrance knows which socket it is on.
    pub fn scope<F: Future>(self, serving: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, serving)
    }

    pub(crate) fn with_current<T>(act: impl FnOnce(&Self) -> T) -> Option<T> {
        CURRENT.try_with(act).ok()
    }

    pub(crate) fn sign_in(&self) {
        if !self.0.is_signed_in.load(Relaxed) {
            let mut anonymous = lock(&self.0.anonymous);
            self.0.is_signed_in.store(true, Relaxed);
            anonymous.leave(*lock(&self.0.place));
        }
    }

    pub(crate) fn sign_out(&self) {
        let mut anonymous = lock(&self.0.anonymous);
        if self.0.is_signed_in.swap(false, Relaxed) {
            *lock(&self.0.place) = anonymous.enter();
        }
    }

    /// Notes a read or a write, and whom to wake. False if the socket has been dropped.
    fn stays(&self, direction: usize, waker: &Waker, received: usize) -> bool {
        if self.0.is_signed_in.load(Relaxed) {
            return true;
        }
        let mut anonymous = lock(&self.0.anonymous);
        let place = *lock(&self.0.place);
        anonymous.charge(place, received);
        let Some(stranger) = anonymous.strangers.get_mut(&place) else {
            return self.0.is_signed_in.load(Relaxed);
        };
        stranger.wakers[direction] = Some(waker.clone());
        true
    }
}

impl Anonymous {
    fn enter(&mut self) -> u64 {
        let oldest = self.strangers.keys().next().copied();
        self.evict(oldest.filter(|_| self.strangers.len() >= self.capacity));
        let _counted = Counted::on(gauge!("partywall_anonymous_sockets"));
        self.arrivals += 1;
        self.strangers.insert(self.arrivals, Stranger { bytes: 0, wakers: [None, None], _counted });
        self.arrivals
    }

    fn charge(&mut self, place: u64, bytes: usize) {
        if let Some(stranger) = self.strangers.get_mut(&place) {
            stranger.bytes += bytes;
            self.bytes += bytes;
        }
        if self.bytes > MAX_BYTES {
            let heaviest = self.strangers.iter().max_by_key(|(_, stranger)| stranger.bytes);
            self.evict(heaviest.map(|(place, _)| *place));
        }
    }

    fn evict(&mut self, place: Option<u64>) {
        if let Some(stranger) = place.and_then(|place| self.leave(place)) {
            counter!("partywall_sockets_dropped_total", "why" => "anonymous").increment(1);
            stranger.wakers.into_iter().flatten().for_each(Waker::wake);
        }
    }

    fn leave(&mut self, place: u64) -> Option<Stranger> {
        self.strangers.remove(&place).inspect(|stranger| self.bytes -= stranger.bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex, empty, repeat};

    use super::*;

    fn stays<S>(limited: &LimitedSocket<S>) -> bool {
        limited.handle().stays(0, Waker::noop(), 0)
    }

    #[test]
    fn the_stranger_who_has_waited_longest_makes_room() {
        let limiter = SocketLimiter::new(2);
        let (member, first) = (limiter.receive(()), limiter.receive(()));
        member.handle().sign_in();
        drop(limiter.receive(()));
        let second = limiter.receive(());
        assert!(stays(&first));
        let third = limiter.receive(());
        assert_eq!([&member, &first, &second, &third].map(stays), [true, false, true, true]);

        member.handle().sign_out();
        assert_eq!([&member, &second, &third].map(stays), [true, false, true]);
        let _later = [limiter.receive(()), limiter.receive(())];
        assert!(!stays(&member));
    }

    #[tokio::test]
    async fn a_dropped_stranger_is_woken_with_an_error() {
        let (limiter, (socket, _peer)) = (SocketLimiter::new(1), duplex(1));
        let mut limited = limiter.receive(socket);
        let reading = tokio::spawn(async move { limited.read_u8().await });
        tokio::task::yield_now().await;
        let _newcomer = limiter.receive(());
        assert_eq!(reading.await.unwrap().unwrap_err().kind(), ErrorKind::ConnectionAborted);
    }

    #[tokio::test]
    async fn the_stranger_who_has_sent_most_goes_when_all_have_sent_too_much() {
        let (limiter, mut buffer) = (SocketLimiter::new(9), vec![0; MAX_BYTES]);
        let quiet = limiter.receive(empty());
        let (mut loud, mut member) = (limiter.receive(repeat(0)), limiter.receive(repeat(0)));
        loud.read_exact(&mut buffer).await.unwrap();
        member.read_u8().await.unwrap();
        assert!(loud.read_u8().await.is_err() && stays(&quiet));
        member.handle().sign_in();
        member.read_exact(&mut buffer).await.unwrap();
        assert_eq!(lock(&limiter.anonymous).bytes, 0);
    }

    #[tokio::test]
    async fn a_peer_that_reads_nothing_is_dropped_even_if_signed_in() {
        let (socket, _peer) = duplex(4);
        let mut limited =
            SocketLimiter::new(1).send_timeout(Duration::from_millis(5)).receive(socket);
        limited.handle().sign_in();
        limited.write_all(b"fits").await.unwrap();
        assert_eq!(limited.write_all(b"more").await.unwrap_err().kind(), ErrorKind::TimedOut);
    }
}
