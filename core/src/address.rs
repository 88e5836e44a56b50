//! Which addresses the server may dial for somebody else.

use std::{net::IpAddr, sync::LazyLock};

use ipnet::IpNet;

/// The special-purpose blocks that are not globally reachable, and multicast. IPv6 is public only
/// inside `2000::/3`, which leaves out the forms that embed an IPv4 address, apart from the two here.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let blocks = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
                  192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 \
                  198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
                  ::/3 4000::/2 8000::/1 2001::/23 2002::/16 2001:db8::/32 3fff::/20";
    blocks.split(' ').filter_map(|block| block.parse().ok()).collect()
});

/// Whether anyone on the internet could dial it too.
pub fn is_public(address: IpAddr) -> bool {
    !NOT_PUBLIC.iter().any(|block| block.contains(&address))
}

/// Whether a host, as a URL spells it, always means this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_block_parses() {
        assert_eq!(NOT_PUBLIC.len(), 21);
    }

    #[test]
    fn loopback_is_known_by_name_and_by_address() {
        for host in ["localhost", "LOCALHOST", "127.0.0.1", "127.9.9.9", "[::1]", "::1"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["localhost.example.com", "127.0.0.1.example.com", "0.0.0.0", "10.0.0.1", ""] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
