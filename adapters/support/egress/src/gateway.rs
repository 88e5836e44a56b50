//! Serving the sockets that the server holds in one child's network.

use std::{
    collections::BTreeSet,
    io, mem,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use partywall_core::{BoxError, lock::lock};
use tokio::{
    io::copy_bidirectional_with_sizes,
    net::{TcpListener, TcpStream, UdpSocket},
    sync::{OnceCell, Semaphore},
    task::{JoinSet, spawn_blocking},
    time::sleep,
};
use tracing::Instrument;
use url::Host;

use crate::{
    Entry, Loan, Policy,
    dial::{Dialer, Undialled},
    entry::Destination,
    lending::{self, Lending},
    names::{self, AddressBook},
    tls::Tls,
};

/// Each costs the server two descriptors and two buffers. Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 256;
const BUFFER_BYTES: usize = 128 << 10;
/// A child chooses what is refused, so only this many different refusals of its are logged.
const MAX_REFUSALS: usize = 64;
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// What the gateways of one server share.
pub struct Egress {
    dialer: Dialer,
    tls: OnceCell<Tls>,
    refused: Mutex<BTreeSet<String>>,
}

impl Default for Egress {
    fn default() -> Self {
        Self { dialer: Dialer::from_env(), tls: OnceCell::new(), refused: Mutex::default() }
    }
}

impl Egress {
    /// The certificates that a child with a loan must trust, in PEM.
    pub async fn certificates(&self) -> Result<&str, BoxError> {
        Ok(&self.tls().await?.bundle)
    }

    /// The entries that would have allowed what has been refused since the last call.
    pub fn take_refusals(&self) -> BTreeSet<String> {
        mem::take(&mut lock(&self.refused))
    }

    async fn tls(&self) -> Result<&Tls, BoxError> {
        self.tls.get_or_try_init(|| async { spawn_blocking(Tls::load).await? }).await
    }
}

/// One child's way out.
pub struct Gateway {
    egress: Arc<Egress>,
    policy: Policy,
    loans: Vec<Loan>,
    book: Mutex<AddressBook>,
    logged: Mutex<BTreeSet<String>>,
    connections: Arc<Semaphore>,
}

impl Gateway {
    /// A child may dial what `network` allows, and the hosts of its loans.
    pub fn new(egress: Arc<Egress>, network: &[Entry], loans: Vec<Loan>) -> Self {
        let lent = loans.iter().flat_map(|loan| &loan.terms.hosts);
        let policy = Policy::new(lent.chain(network).cloned());
        let (book, connections) = (policy.address_book().into(), Semaphore::new(MAX_CONNECTIONS));
        Self {
            egress,
            policy,
            loans,
            book,
            logged: Mutex::default(),
            connections: connections.into(),
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Serves until the future is dropped, which closes every connection.
    pub async fn serve(self, resolver: UdpSocket, listeners: Vec<TcpListener>) -> io::Result<()> {
        let (gateway, mut tasks) = (Arc::new(self), JoinSet::new());
        for listener in listeners {
            tasks.spawn(gateway.clone().accept(listener).in_current_span());
        }
        let mut query = [0; 1500];
        loop {
            let (length, asker) = resolver.recv_from(&mut query).await?;
            if let Some(reply) = names::reply(&query[..length], |name| gateway.look_up(name)) {
                // The asker may have gone.
                let _ = resolver.send_to(&reply, asker).await;
            }
        }
    }

    fn look_up(&self, name: &str) -> Option<Ipv4Addr> {
        let host = Host::Domain(name.to_owned());
        if self.policy.covers_host(&host) {
            return Some(lock(&self.book).address(name));
        }
        self.refuse(&Entry::Host(host, None));
        None
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut open = JoinSet::new();
        loop {
            let Ok((inside, _)) = listener.accept().await else {
                sleep(AFTER_FAILED_ACCEPT).await;
                continue;
            };
            let Ok(permit) = self.connections.clone().acquire_owned().await else { return };
            while open.try_join_next().is_some() {}
            let gateway = self.clone();
            let connection = async move {
                if let Err(error) = gateway.carry(inside).await {
                    tracing::debug!(%error, "a child's connection broke");
                }
                drop(permit);
            };
            open.spawn(connection.in_current_span());
        }
    }

    async fn carry(&self, mut inside: TcpStream) -> Result<(), BoxError> {
        let Some((destination, mut outside)) = self.dial(inside.local_addr()?).await else {
            // A reset, so that no program takes it for an empty answer.
            return Ok(inside.set_zero_linger()?);
        };
        inside.set_nodelay(true)?;
        let loans = Vec::from_iter(self.loans.iter().filter(|loan| loan.is_for(&destination)));
        if !loans.is_empty() {
            let lending = Lending { destination: &destination, loans };
            if lending::is_encrypted(&inside).await {
                return lending.over_tls(self.egress.tls().await?, inside, outside).await;
            }
            if destination.is_loopback() {
                return lending.relay(inside, outside).await;
            }
        }
        let copied =
            copy_bidirectional_with_sizes(&mut inside, &mut outside, BUFFER_BYTES, BUFFER_BYTES);
        if let Err(error) = copied.await {
            inside.set_zero_linger()?;
            return Err(error.into());
        }
        Ok(())
    }

    /// Dials what the child meant by `address`, if it may.
    async fn dial(&self, address: SocketAddr) -> Option<(Destination, TcpStream)> {
        let mut destination =
            Destination { host: self.host_at(address.ip()), port: address.port() };
        let Some(entry) = self.policy.entry_for(&destination) else {
            self.refuse(&destination.entry());
            return None;
        };
        if let Entry::Host(listed, _) = entry {
            destination.host.clone_from(listed);
        }
        match self.egress.dialer.dial(&destination, entry).await {
            Ok(outside) => return Some((destination, outside)),
            Err(Undialled::NotPublic) => self.refuse(&destination.entry()),
            Err(error) if is_news(&self.logged, format!("failed {destination}")) => {
                tracing::info!(%destination, %error, "a host that a child dialled was not reached");
            }
            Err(_) => {}
        }
        None
    }

    fn host_at(&self, address: IpAddr) -> Host {
        match address.to_canonical() {
            IpAddr::V4(address) => lock(&self.book)
                .name(address)
                .map_or(Host::Ipv4(address), |name| Host::Domain(name.into())),
            IpAddr::V6(address) => Host::Ipv6(address),
        }
    }

    fn refuse(&self, wanted: &Entry) {
        is_news(&self.egress.refused, wanted.to_string());
        if is_news(&self.logged, wanted.to_string()) {
            tracing::warn!(
                "a child's connection was refused; \"{wanted}\" in `network` would allow it"
            );
        }
    }
}

fn is_news(known: &Mutex<BTreeSet<String>>, item: String) -> bool {
    let mut known = lock(known);
    known.len() < MAX_REFUSALS && known.insert(item)
}
