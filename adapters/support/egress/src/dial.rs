//! Dialling for a child, from the server's own network.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use hyper::Uri;
use hyper_util::client::{
    legacy::connect::{HttpConnector, proxy::Tunnel},
    proxy::matcher::{Intercept, Matcher},
};
use partywall_core::{BoxError, address::is_public};
use tokio::{
    net::{TcpStream, lookup_host},
    time::timeout,
};
use tower_service::Service;

use crate::entry::{Destination, Entry};

const PATIENCE: Duration = Duration::from_secs(30);
/// An address that swallows packets must leave time for the host's others.
const PATIENCE_BEFORE_NEXT: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Undialled {
    #[error("it has no public address")]
    NotPublic,
    #[error("{0}")]
    Failed(BoxError),
}

impl From<io::Error> for Undialled {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.into())
    }
}

pub(crate) struct Dialer {
    proxies: Matcher,
}

impl Dialer {
    /// Honours `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    pub(crate) fn from_env() -> Self {
        Self { proxies: Matcher::from_env() }
    }

    /// Dials a destination that `entry` covers.
    pub(crate) async fn dial(
        &self,
        to: &Destination,
        entry: &Entry,
    ) -> Result<TcpStream, Undialled> {
        let dialled = timeout(PATIENCE, self.connect(to, entry)).await;
        let stream = dialled.map_err(io::Error::from)??;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    async fn connect(&self, to: &Destination, entry: &Entry) -> Result<TcpStream, Undialled> {
        let scheme = if to.port == 80 { "http" } else { "https" };
        let uri = format!("{scheme}://{to}").parse().ok().filter(|_| !to.is_loopback());
        let Some(proxy) = uri.and_then(|uri| self.proxies.intercept(&uri)) else {
            return first_to_answer(&addresses(to, entry).await?, TcpStream::connect).await;
        };
        let by_name = || tunnel(&proxy, to.to_string());
        match entry {
            Entry::Host(..) => Ok(by_name().await?),
            // Behind a proxy the server may have no resolver for the world outside.
            Entry::Domain(_) => match addresses(to, entry).await {
                Err(Undialled::NotPublic) => Err(Undialled::NotPublic),
                _ => Ok(by_name().await?),
            },
            // The child may own the name, and give the proxy another address than it gave us.
            Entry::Public => {
                let by_address = |address: SocketAddr| tunnel(&proxy, address.to_string());
                first_to_answer(&addresses(to, entry).await?, by_address).await
            }
        }
    }
}

/// The addresses that may be dialled. Exactly these are, so a name cannot change in between.
async fn addresses(to: &Destination, entry: &Entry) -> Result<Vec<SocketAddr>, Undialled> {
    let found = lookup_host(to.to_string()).await?;
    if matches!(entry, Entry::Host(..)) {
        return Ok(found.collect());
    }
    let own = Vec::from_iter(if_addrs::get_if_addrs()?.iter().map(if_addrs::Interface::ip));
    let is_outside = |address: IpAddr| is_public(address) && !own.contains(&address);
    let outside = Vec::from_iter(found.filter(|address| is_outside(address.ip())));
    if outside.is_empty() { Err(Undialled::NotPublic) } else { Ok(outside) }
}

async fn first_to_answer<F: Future<Output = io::Result<TcpStream>>>(
    addresses: &[SocketAddr],
    connect: impl Fn(SocketAddr) -> F,
) -> Result<TcpStream, Undialled> {
    let (last, others) = addresses.split_last().ok_or(io::Error::other("it has no address"))?;
    for address in others {
        if let Ok(Ok(stream)) = timeout(PATIENCE_BEFORE_NEXT, connect(*address)).await {
            return Ok(stream);
        }
    }
    Ok(connect(*last).await?)
}

async fn tunnel(proxy: &Intercept, authority: String) -> io::Result<TcpStream> {
    let target: Uri = format!("https://{authority}").parse().map_err(io::Error::other)?;
    let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(tunnel.call(target).await.map_err(io::Error::other)?.into_inner())
}
