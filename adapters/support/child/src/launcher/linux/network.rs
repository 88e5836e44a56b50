//! A child's network, in which every address is local and the server holds the ways out.

use std::{
    collections::BTreeSet,
    io,
    net::{IpAddr, SocketAddr, UdpSocket},
    os::fd::OwnedFd,
};

use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::{
    AddressFamily, RouteNetlinkMessage,
    address::{AddressAttribute, AddressMessage},
    link::{LinkFlags, LinkMessage},
    route::{RouteAttribute, RouteHeader, RouteMessage, RouteProtocol, RouteScope, RouteType},
};
use partywall_egress::{OWN_ADDRESS, RESOLVER};
use rustix::net::{
    self, RecvFlags, SendFlags, SocketFlags, SocketType, bind, listen, recv, send, socket_with,
    sockopt::{set_ip_freebind, set_ipv6_v6only},
};

use super::Doing;
use crate::launcher::Report;

const LOOPBACK_INDEX: u32 = 1;
const BACKLOG: i32 = 1024;

/// Sets the network up, and hands each socket over.
pub(super) fn open(
    listeners: &BTreeSet<SocketAddr>,
    hand_over: impl Fn(Report) -> io::Result<()>,
) -> io::Result<()> {
    let kernel =
        socket_with(net::AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)
            .doing("opening netlink")?;
    for request in [loopback_up(), own_address(), all_local(AddressFamily::Inet)] {
        ask(&kernel, request).doing("setting the network up")?;
    }
    let has_ipv6 = ask(&kernel, all_local(AddressFamily::Inet6)).is_ok();
    hand_over(Report::Resolver(UdpSocket::bind(RESOLVER).doing("binding the resolver")?.into()))?;
    for address in listeners.iter().filter(|address| address.is_ipv4() || has_ipv6) {
        hand_over(Report::Listener(
            listener(*address).doing(format_args!("listening on {address}"))?,
        ))?;
    }
    Ok(())
}

fn listener(address: SocketAddr) -> io::Result<OwnedFd> {
    let family =
        if address.is_ipv4() { net::AddressFamily::INET } else { net::AddressFamily::INET6 };
    let socket = socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    set_ip_freebind(&socket, true)?;
    if address.is_ipv6() {
        set_ipv6_v6only(&socket, true)?;
    }
    bind(&socket, &address)?;
    listen(&socket, BACKLOG)?;
    Ok(socket)
}

fn loopback_up() -> RouteNetlinkMessage {
    let mut link = LinkMessage::default();
    link.header.index = LOOPBACK_INDEX;
    (link.header.flags, link.header.change_mask) = (LinkFlags::Up, LinkFlags::Up);
    RouteNetlinkMessage::SetLink(link)
}

fn own_address() -> RouteNetlinkMessage {
    let mut address = AddressMessage::default();
    (address.header.family, address.header.prefix_len) = (AddressFamily::Inet, 32);
    address.header.index = LOOPBACK_INDEX;
    address.attributes.push(AddressAttribute::Local(IpAddr::V4(OWN_ADDRESS)));
    RouteNetlinkMessage::NewAddress(address)
}

/// `ip route add local default dev lo`.
fn all_local(family: AddressFamily) -> RouteNetlinkMessage {
    let mut route = RouteMessage::default();
    (route.header.address_family, route.header.table) = (family, RouteHeader::RT_TABLE_MAIN);
    (route.header.kind, route.header.scope) = (RouteType::Local, RouteScope::Host);
    route.header.protocol = RouteProtocol::Static;
    route.attributes.push(RouteAttribute::Oif(LOOPBACK_INDEX));
    RouteNetlinkMessage::NewRoute(route)
}

fn ask(kernel: &OwnedFd, request: RouteNetlinkMessage) -> io::Result<()> {
    let mut message = NetlinkMessage::from(request);
    message.header.flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE;
    message.finalize();
    let mut buffer = [0; 1024];
    message.serialize(&mut buffer);
    send(kernel, &buffer[..message.buffer_len()], SendFlags::empty())?;
    let (length, _) = recv(kernel, &mut buffer, RecvFlags::empty())?;
    let answer = NetlinkMessage::<RouteNetlinkMessage>::deserialize(&buffer[..length]);
    match answer.map_err(io::Error::other)?.payload {
        NetlinkPayload::Error(error) if error.code.is_some() => Err(error.to_io()),
        _ => Ok(()),
    }
}
