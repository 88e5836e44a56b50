//! The workloads that peers can run too. Each sees its server only over the wire.

pub(crate) mod a2a;
pub(crate) mod a2a_client;
pub(crate) mod acp;
pub(crate) mod chat;
pub(crate) mod hub;
pub(crate) mod hub_client;
pub(crate) mod model;

use std::net::SocketAddr;

use tokio::net::TcpStream;
use uuid::Uuid;

/// How many connections, or channels, are busy at once.
pub(crate) const WORKERS: usize = 32;

/// A message of 64 bytes that is like no other.
pub(crate) fn text() -> String {
    format!("{:.<64}", Uuid::new_v4().to_string())
}

pub(crate) async fn connect(address: SocketAddr) -> std::io::Result<TcpStream> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true).map(|()| socket)
}
