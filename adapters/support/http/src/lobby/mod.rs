//! Bounds what sockets can hold before anyone has signed in on them.
//!
//! Refusing newcomers when it is full would let strangers shut everyone out. So a newcomer always
//! gets in, and whoever has waited longest is dropped. A real client signs in at once.

mod guest;

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Waker,
    time::Duration,
};

pub use guest::Guest;
use metrics::{counter, gauge};
use partywall_core::{lock::lock, metrics::Counted};

/// How much all strangers together may have sent. A door may be buffering all of it.
const MAX_BYTES: usize = 32 << 20;

tokio::task_local! {
    static CURRENT: Ticket;
}

/// Where a listener's sockets wait until an [`Entrance`](crate::Entrance) admits someone on them.
///
/// Wrap each accepted socket with [`receive`](Self::receive), and serve it inside its ticket's
/// [`scope`](Ticket::scope). Clones share the room.
#[derive(Clone)]
pub struct Lobby {
    room: Arc<Mutex<Room>>,
    send_timeout: Duration,
}

#[derive(Default)]
struct Room {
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

/// One socket's standing in a [`Lobby`].
#[derive(Clone)]
pub struct Ticket(Arc<Standing>);

struct Standing {
    room: Arc<Mutex<Room>>,
    /// Its key among the strangers. If they no longer have it, it was dropped.
    place: Mutex<u64>,
    /// Spares signed-in sockets the lock.
    is_signed_in: AtomicBool,
}

impl Lobby {
    /// A lobby for this many sockets.
    pub fn new(capacity: usize) -> Self {
        let room = Arc::new(Mutex::new(Room { capacity, ..Room::default() }));
        Self { room, send_timeout: Duration::from_secs(60) }
    }

    /// How long any peer, signed in or not, may read nothing of what waits for it before it is
    /// dropped. Default: a minute.
    #[must_use]
    pub fn send_timeout(self, send_timeout: Duration) -> Self {
        Self { send_timeout, ..self }
    }

    /// Takes a new socket in.
    pub fn receive<S>(&self, socket: S) -> Guest<S> {
        let place = Mutex::new(lock(&self.room).enter());
        let standing = Standing { room: self.room.clone(), place, is_signed_in: false.into() };
        Guest::new(socket, Ticket(Arc::new(standing)), self.send_timeout)
    }
}

impl Ticket {
    /// Runs the future that serves the socket, so that an entrance knows which socket it is on.
    pub fn scope<F: Future>(self, serving: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, serving)
    }

    pub(crate) fn with_current<T>(act: impl FnOnce(&Self) -> T) -> Option<T> {
        CURRENT.try_with(act).ok()
    }

    pub(crate) fn sign_in(&self) {
        if !self.0.is_signed_in.load(Relaxed) {
            let mut room = lock(&self.0.room);
            self.0.is_signed_in.store(true, Relaxed);
            room.leave(*lock(&self.0.place));
        }
    }

    pub(crate) fn sign_out(&self) {
        let mut room = lock(&self.0.room);
        if self.0.is_signed_in.swap(false, Relaxed) {
            *lock(&self.0.place) = room.enter();
        }
    }

    /// Notes a read or a write, and whom to wake. False if the socket has been dropped.
    fn stays(&self, direction: usize, waker: &Waker, received: usize) -> bool {
        if self.0.is_signed_in.load(Relaxed) {
            return true;
        }
        let mut room = lock(&self.0.room);
        let place = *lock(&self.0.place);
        room.charge(place, received);
        let Some(stranger) = room.strangers.get_mut(&place) else {
            return self.0.is_signed_in.load(Relaxed);
        };
        stranger.wakers[direction] = Some(waker.clone());
        true
    }
}

impl Room {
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

    fn stays<S>(guest: &Guest<S>) -> bool {
        guest.ticket().stays(0, Waker::noop(), 0)
    }

    #[test]
    fn the_stranger_who_has_waited_longest_makes_room() {
        let lobby = Lobby::new(2);
        let (member, first) = (lobby.receive(()), lobby.receive(()));
        member.ticket().sign_in();
        drop(lobby.receive(()));
        let second = lobby.receive(());
        assert!(stays(&first));
        let third = lobby.receive(());
        assert_eq!([&member, &first, &second, &third].map(stays), [true, false, true, true]);

        member.ticket().sign_out();
        assert_eq!([&member, &second, &third].map(stays), [true, false, true]);
        let _later = [lobby.receive(()), lobby.receive(())];
        assert!(!stays(&member));
    }

    #[tokio::test]
    async fn a_dropped_stranger_is_woken_with_an_error() {
        let (lobby, (socket, _peer)) = (Lobby::new(1), duplex(1));
        let mut guest = lobby.receive(socket);
        let reading = tokio::spawn(async move { guest.read_u8().await });
        tokio::task::yield_now().await;
        let _newcomer = lobby.receive(());
        assert_eq!(reading.await.unwrap().unwrap_err().kind(), ErrorKind::ConnectionAborted);
    }

    #[tokio::test]
    async fn the_stranger_who_has_sent_most_goes_when_all_have_sent_too_much() {
        let (lobby, mut buffer) = (Lobby::new(9), vec![0; MAX_BYTES]);
        let quiet = lobby.receive(empty());
        let (mut loud, mut member) = (lobby.receive(repeat(0)), lobby.receive(repeat(0)));
        loud.read_exact(&mut buffer).await.unwrap();
        member.read_u8().await.unwrap();
        assert!(loud.read_u8().await.is_err() && stays(&quiet));
        member.ticket().sign_in();
        member.read_exact(&mut buffer).await.unwrap();
        assert_eq!(lock(&lobby.room).bytes, 0);
    }

    #[tokio::test]
    async fn a_peer_that_reads_nothing_is_dropped_even_if_signed_in() {
        let (socket, _peer) = duplex(4);
        let mut guest = Lobby::new(1).send_timeout(Duration::from_millis(5)).receive(socket);
        guest.ticket().sign_in();
        guest.write_all(b"fits").await.unwrap();
        assert_eq!(guest.write_all(b"more").await.unwrap_err().kind(), ErrorKind::TimedOut);
    }
}
