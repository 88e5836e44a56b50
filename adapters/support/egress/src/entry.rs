//! How an operator spells what a child may dial.

use std::{fmt, net::IpAddr, num::NonZeroU16, str::FromStr};

use partywall_core::address::is_loopback;
use serde::Deserialize;
use url::Host;

use crate::Invalid;

/// The ports of an entry that names none.
pub(crate) const WEB_PORTS: [u16; 2] = [80, 443];

const SPELLING: Invalid = Invalid(
    r#"expected "public", "HOST", "*.DOMAIN" or "HOST:PORT", with no scheme, path or mask, and an IPv6 address in brackets"#,
);

/// One entry of `network`, or of a key's `hosts`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Entry {
    /// Any public address.
    Public,
    /// Any name under this domain, at its public addresses.
    Domain(String),
    /// This host, at whatever address it has.
    Host(Host, Option<u16>),
}

/// What a child dialled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

impl Entry {
    pub(crate) fn ports(&self) -> &[u16] {
        match self {
            Self::Host(_, Some(port)) => std::slice::from_ref(port),
            _ => &WEB_PORTS,
        }
    }

    pub(crate) fn covers(&self, destination: &Destination) -> bool {
        self.ports().contains(&destination.port) && self.covers_host(&destination.host)
    }

    pub(crate) fn covers_host(&self, dialled: &Host) -> bool {
        match (self, dialled) {
            (Self::Public, _) => true,
            (Self::Domain(domain), Host::Domain(name)) => {
                name.strip_suffix(domain).is_some_and(|start| start.ends_with('.'))
            }
            (Self::Domain(_), _) => false,
            (Self::Host(host, _), _) => is_same(host, dialled),
        }
    }
}

impl FromStr for Entry {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("public") {
            return Ok(Self::Public);
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port)),
            None => (text, None),
        };
        let (domain, host) = (host.starts_with("*."), host.strip_prefix("*.").unwrap_or(host));
        let host = parse_host(host).filter(|_| !text.contains('/')).ok_or(SPELLING)?;
        let port = port.map(|port| port.parse().map(NonZeroU16::get)).transpose();
        match (domain, host, port.map_err(|_| Invalid("expected a port from 1 to 65535"))?) {
            (true, Host::Domain(domain), None) => Ok(Self::Domain(domain)),
            (true, Host::Domain(_), _) => Err(Invalid("only a single host can have a port")),
            (true, ..) => Err(SPELLING),
            (_, Host::Domain(name), _) if name == "public" => Err(Invalid(
                r#""public" has only ports 80 and 443; list each host that has another"#,
            )),
            (_, host, _) if address_of(&host).is_some_and(|address| address.is_unspecified()) => {
                Err(Invalid("that address is no host's; this machine is 127.0.0.1"))
            }
            (_, host, port) => Ok(Self::Host(host, port)),
        }
    }
}

impl TryFrom<String> for Entry {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Public => f.write_str("public"),
            Self::Domain(domain) => write!(f, "*.{domain}"),
            Self::Host(host, None) => write!(f, "{host}"),
            Self::Host(host, Some(port)) => write!(f, "{host}:{port}"),
        }
    }
}

impl Destination {
    /// The narrowest entry that would allow it.
    pub(crate) fn entry(&self) -> Entry {
        let is_implied = WEB_PORTS.contains(&self.port) && !self.is_loopback();
        Entry::Host(self.host.clone(), (!is_implied).then_some(self.port))
    }

    pub(crate) fn is_loopback(&self) -> bool {
        is_loopback(&self.host.to_string())
    }

    /// The host as a certificate names it.
    pub(crate) fn name(&self) -> String {
        address_of(&self.host).map_or_else(|| self.host.to_string(), |address| address.to_string())
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// A name in lower case and with no last dot, or an address in its one spelling.
pub(crate) fn parse_host(text: &str) -> Option<Host> {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    let host = Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()?;
    (!matches!(&host, Host::Domain(name) if !name.split('.').all(is_label))).then_some(host)
}

/// The address that a program inside dials for this host, unless it must ask the resolver.
pub(crate) fn fixed_address(host: &Host) -> Option<IpAddr> {
    let is_localhost =
        matches!(host, Host::Domain(name) if name.rsplit('.').next() == Some("localhost"));
    address_of(host).or(is_localhost.then_some([127, 0, 0, 1].into()))
}

/// Inside, `localhost` is `127.0.0.1`, so nothing tells which of the two was dialled.
pub(crate) fn is_same(one: &Host, other: &Host) -> bool {
    one == other || fixed_address(one).is_some_and(|address| Some(address) == fixed_address(other))
}

pub(crate) fn address_of(host: &Host) -> Option<IpAddr> {
    match *host {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn at(text: &str) -> Destination {
        let Ok(Entry::Host(host, Some(port))) = text.parse() else { panic!("{text}") };
        Destination { host, port }
    }

    #[test]
    fn an_entry_has_one_spelling_however_it_was_typed() {
        for (typed, meant) in [
            (" Public ", "public"),
            ("API.Example.com.", "api.example.com"),
            ("*.Example.com", "*.example.com"),
            ("bücher.example:8443", "xn--bcher-kva.example:8443"),
            ("127.1:80", "127.0.0.1:80"),
            ("[::1]", "[::1]"),
            ("[FD00:0::1]:5432", "[fd00::1]:5432"),
        ] {
            assert_eq!(typed.parse::<Entry>().unwrap().to_string(), meant);
        }
    }

    #[test]
    fn what_is_not_an_entry_is_refused() {
        let wrong = "|*|*.|*example.com|a.*.com|*.10.0.0.1|*.example.com:22|public:22|https://example.com\
                     |example.com/a|10.0.0.0/8|::1|a:0|a:65536|a:|a:b|:80|a b|a,b|a..b|me@a|0.0.0.0:80";
        for text in wrong.split('|') {
            assert!(text.parse::<Entry>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn an_entry_covers_its_hosts_and_ports_and_no_others() {
        for (entry, covered, others) in [
            ("public", "a.test:443", &["a.test:22"][..]),
            ("a.test", "a.test:80", &["a.test:8080", "b.a.test:80", "aa.test:80"]),
            ("a.test:22", "a.test:22", &["a.test:443"]),
            ("*.a.test", "c.b.a.test:443", &["a.test:443", "ba.test:443", "b.a.test.evil:443"]),
            ("localhost:9", "127.0.0.1:9", &["127.0.0.2:9", "127.0.0.1:80", "[::1]:9"]),
        ] {
            let entry: Entry = entry.parse().unwrap();
            assert!(entry.covers(&at(covered)), "{entry}");
            assert!(!others.iter().any(|other| entry.covers(&at(other))), "{entry}");
        }
    }
}
