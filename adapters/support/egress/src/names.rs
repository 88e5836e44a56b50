//! Names inside a child's network.
//!
//! Each name that a child looks up gets an address that is made up, so that a connection to it
//! tells which name was meant. No question is passed on, so none can carry data out.

use std::{
    collections::VecDeque,
    net::{Ipv4Addr, SocketAddr},
};

use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE, rdata::RData};
use url::Host;

use crate::entry::{fixed_address, parse_host};

/// Where a child's resolver listens.
pub const RESOLVER: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 53);
/// A child's own address. Without one that is not loopback, some resolvers look nothing up.
pub const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// In a block that is kept for benchmarks. The names that were listed with a port come first.
const FIRST_LISTED: u32 = OWN_ADDRESS.to_bits() + 1;
const FIRST_ASKED: u32 = Ipv4Addr::new(198, 19, 0, 0).to_bits();
/// Older names are forgotten, and their addresses rest until the whole block has been used.
const REMEMBERED: usize = 4096;
const TTL_SECONDS: u32 = 30;

/// The addresses that one child has been given for names.
pub(crate) struct AddressBook {
    listed: Vec<String>,
    asked: VecDeque<(String, Ipv4Addr)>,
    next: u16,
}

impl AddressBook {
    /// The `listed` names keep their addresses, since sockets are bound to them.
    pub(crate) fn new(listed: Vec<String>) -> Self {
        Self { listed, asked: VecDeque::new(), next: 0 }
    }

    pub(crate) fn address(&mut self, name: &str) -> Ipv4Addr {
        if let Some((_, address)) = self.all().find(|(known, _)| *known == name) {
            return address;
        }
        self.next = self.next.wrapping_add(1);
        let address = (FIRST_ASKED + u32::from(self.next)).into();
        self.asked.truncate(REMEMBERED - 1);
        self.asked.push_front((name.to_owned(), address));
        address
    }

    pub(crate) fn name(&self, address: Ipv4Addr) -> Option<&str> {
        self.all().find_map(|(name, given)| (given == address).then_some(name))
    }

    fn all(&self) -> impl Iterator<Item = (&str, Ipv4Addr)> {
        let listed = self.listed.iter().zip(FIRST_LISTED..).map(|(name, at)| (&**name, at.into()));
        listed.chain(self.asked.iter().map(|(name, address)| (&**name, *address)))
    }
}

/// The reply to a DNS query. `look_up` gives a name's address, or `None` if there is no such name.
pub(crate) fn reply(
    query: &[u8],
    look_up: impl FnOnce(&str) -> Option<Ipv4Addr>,
) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok()?;
    let mut reply = Packet::new_reply(query.id());
    let question = query.questions.into_iter().next()?;
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    let address = match parse_host(&question.qname.to_string()) {
        Some(name @ Host::Domain(_)) if fixed_address(&name).is_some() => Some(Ipv4Addr::LOCALHOST),
        Some(Host::Domain(name)) if !name.ends_with(".arpa") => look_up(&name),
        _ => None,
    };
    match address {
        Some(address) if question.qtype == QTYPE::TYPE(TYPE::A) => {
            let (name, data) = (question.qname.clone(), RData::A(address.into()));
            reply.answers.push(ResourceRecord::new(name, CLASS::IN, TTL_SECONDS, data));
        }
        Some(_) => {}
        None => *reply.rcode_mut() = RCODE::NameError,
    }
    reply.questions.push(question);
    reply.build_bytes_vec().ok()
}

#[cfg(test)]
mod tests {
    use simple_dns::{Name, Question};

    use super::*;

    #[test]
    fn a_listed_name_keeps_its_address_and_a_forgotten_one_leads_nowhere() {
        let mut book = AddressBook::new(vec!["db".into()]);
        let (listed, first) = (book.address("db"), book.address("first"));
        assert_eq!((book.address("first"), book.name(first)), (first, Some("first")));
        (0..REMEMBERED).for_each(|n| _ = book.address(&n.to_string()));
        assert_eq!((book.name(listed), book.name(first)), (Some("db"), None));
    }

    #[test]
    fn a_name_has_one_address_or_does_not_exist() {
        let ask = |name, kind: TYPE| {
            let mut query = Packet::new_query(7);
            let name = Name::new_unchecked(name);
            query.questions.push(Question::new(name, kind.into(), CLASS::IN.into(), false));
            let known = |name: &str| (name == "a.test").then_some(OWN_ADDRESS);
            let bytes = reply(&query.build_bytes_vec().unwrap(), known).unwrap();
            let reply = Packet::parse(&bytes).unwrap();
            (reply.id(), reply.rcode(), reply.answers.len())
        };
        assert_eq!(ask("A.Test", TYPE::A), (7, RCODE::NoError, 1));
        assert_eq!(ask("a.test", TYPE::AAAA), (7, RCODE::NoError, 0));
        assert_eq!(ask("b.test", TYPE::A), (7, RCODE::NameError, 0));
        assert_eq!(reply(b"\0\x07 no query", |_| None), None);
    }
}
