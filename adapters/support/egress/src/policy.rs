//! What one child may dial.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use url::Host;

use crate::{
    entry::{Destination, Entry, WEB_PORTS, fixed_address},
    names::AddressBook,
};

/// The entries that hold for one child.
#[derive(Clone, Debug)]
pub struct Policy(Vec<Entry>);

impl Policy {
    /// Where two entries spell one host differently, it is dialled as the earlier does.
    pub fn new(entries: impl IntoIterator<Item = Entry>) -> Self {
        Self(entries.into_iter().collect())
    }

    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// Where the server must listen inside. The web's ports are taken on every address, so that
    /// refusals there are seen. Any other is taken only on its host's, which leaves it to the
    /// child on loopback.
    pub fn listeners(&self) -> BTreeSet<SocketAddr> {
        let anywhere: [IpAddr; 2] = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
        let web = anywhere.into_iter().flat_map(|any| WEB_PORTS.map(|port| (any, port)));
        let mut book = self.address_book();
        let listed = self.with_other_ports().map(|(host, port)| {
            (fixed_address(host).unwrap_or_else(|| book.address(&host.to_string()).into()), port)
        });
        web.chain(listed).map(SocketAddr::from).collect()
    }

    pub(crate) fn address_book(&self) -> AddressBook {
        AddressBook::new(self.with_other_ports().map(|(host, _)| host.to_string()).collect())
    }

    /// The entry that allows the most, of those that cover `destination`.
    pub(crate) fn entry_for(&self, destination: &Destination) -> Option<&Entry> {
        let covering = self.0.iter().filter(|entry| entry.covers(destination));
        covering.min_by_key(|entry| match entry {
            Entry::Host(..) => 0,
            Entry::Domain(_) => 1,
            Entry::Public => 2,
        })
    }

    pub(crate) fn covers_host(&self, host: &Host) -> bool {
        self.0.iter().any(|entry| entry.covers_host(host))
    }

    fn with_other_ports(&self) -> impl Iterator<Item = (&Host, u16)> {
        self.0.iter().filter_map(|entry| match entry {
            Entry::Host(host, Some(port)) if !WEB_PORTS.contains(port) => Some((host, *port)),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::entry::tests::at;

    fn policy(entries: &[&str]) -> Policy {
        Policy::new(entries.iter().map(|entry| entry.parse().unwrap()))
    }

    #[test]
    fn only_a_listed_loopback_port_is_taken_on_loopback() {
        let listeners =
            policy(&["db:5432", "localhost:9", "app.localhost:9", "127.0.0.1:9", "a:443"])
                .listeners();
        let listeners = Vec::from_iter(listeners.iter().map(SocketAddr::to_string)).join(" ");
        assert_eq!(
            listeners,
            "0.0.0.0:80 0.0.0.0:443 127.0.0.1:9 198.18.0.2:5432 [::]:80 [::]:443"
        );
    }

    #[test]
    fn a_host_that_is_named_is_not_taken_for_any_public_one() {
        let policy = policy(&["public", "*.test", "a.test"]);
        let entry = |dialled| policy.entry_for(&at(dialled)).map(Entry::to_string);
        assert_eq!(entry("a.test:443").unwrap(), "a.test");
        assert_eq!(entry("b.test:443").unwrap(), "*.test");
        assert_eq!(entry("b.example:443").unwrap(), "public");
        assert_eq!(entry("a.test:22"), None);
    }
}
