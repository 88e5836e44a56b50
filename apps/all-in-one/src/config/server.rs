//! `[server]`.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs},
    num::NonZeroU32,
    time::Duration,
};

use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

use crate::setting::{self, Node};

pub(crate) const DEFAULT_LISTEN: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7700);

#[derive(Deserialize)]
#[serde(default)]
pub(crate) struct Server {
    #[serde(deserialize_with = "socket_address")]
    pub(crate) listen: SocketAddr,
    pub(crate) public_url: Option<Url>,
    pub(crate) default_agent: Option<String>,
    pub(crate) allowed_origins: Vec<Url>,
    pub(crate) console: bool,
    pub(super) secret_key_env: Option<String>,
    pub(crate) drain_s: u64,
    send_timeout_s: Option<NonZeroU32>,
    #[serde(deserialize_with = "some_socket_address")]
    pub(crate) metrics_listen: Option<SocketAddr>,
    pub(crate) trace_scope: TraceScope,
    pub(crate) log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TraceScope {
    Peers,
    All,
    Off,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LogFormat {
    Text,
    Json,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            listen: DEFAULT_LISTEN,
            public_url: None,
            default_agent: None,
            allowed_origins: Vec::new(),
            console: true,
            secret_key_env: None,
            drain_s: 25,
            send_timeout_s: None,
            metrics_listen: None,
            trace_scope: TraceScope::Peers,
            log_format: LogFormat::Text,
        }
    }
}

impl Server {
    pub(super) fn read(node: &Node) -> setting::Result<Self> {
        let server: Self = node.read()?;
        if !server.public_url.iter().all(is_plain_http) {
            let reason = "expected an http or https URL with no user or query";
            return Err(node.at("public_url").error(reason));
        }
        if !server.allowed_origins.iter().all(Url::has_host) {
            let reason = "expected origins such as https://app.example.com";
            return Err(node.at("allowed_origins").error(reason));
        }
        Ok(server)
    }

    pub(crate) fn send_timeout(&self) -> Duration {
        Duration::from_secs(self.send_timeout_s.map_or(60, NonZeroU32::get).into())
    }
}

pub(crate) fn is_plain_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
        && url.username().is_empty()
        && url.query().or(url.fragment()).or(url.password()).is_none()
}

fn some_socket_address<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SocketAddr>, D::Error> {
    socket_address(from).map(Some)
}

fn socket_address<'de, D: Deserializer<'de>>(from: D) -> Result<SocketAddr, D::Error> {
    let found = String::deserialize(from)?.trim().to_socket_addrs().into_iter().flatten();
    let address = found.min_by_key(SocketAddr::is_ipv6);
    address
        .ok_or_else(|| D::Error::custom("expected an address and a port, such as 127.0.0.1:7700"))
}
