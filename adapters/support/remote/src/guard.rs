//! Keeps callers and other servers from aiming the server at addresses that only it can reach.

use std::{net::SocketAddr, sync::Arc};

use partywall_core::address::is_public;
use reqwest::{
    Client,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use url::{Host, Url};

#[derive(Clone)]
pub struct Guard {
    allowed_hosts: Arc<[String]>,
}

impl Guard {
    pub fn new(allowed_hosts: impl IntoIterator<Item = String>) -> Self {
        Self { allowed_hosts: allowed_hosts.into_iter().map(|host| canonical(&host)).collect() }
    }

    /// Refuses what can be judged without resolving a name.
    pub fn check(&self, url: &str) -> Result<Url, &'static str> {
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = parsed.ok_or("must be an http or https URL")?;
        let may_be_public = match url.host() {
            Some(Host::Ipv4(address)) => is_public(address.into()),
            Some(Host::Ipv6(address)) => is_public(address.into()),
            Some(Host::Domain(name)) => canonical(name).rsplit('.').next() != Some("localhost"),
            None => false,
        };
        if may_be_public || self.allows(url.host_str().unwrap_or_default()) {
            return Ok(url);
        }
        Err("must lead to a public address, or a host in a2a.push_allowed_hosts")
    }

    /// A client for URLs that have been [checked](Self::check). Making it reads the system's certificates.
    pub fn client(&self) -> reqwest::Result<Client> {
        // A proxy would resolve the name itself, past the guard.
        let direct = Client::builder().no_proxy().dns_resolver(self.clone());
        direct.redirect(redirect::Policy::none()).pool_max_idle_per_host(0).build()
    }

    fn allows(&self, host: &str) -> bool {
        self.allowed_hosts.contains(&canonical(host))
    }

    /// The addresses of `host` that may be dialled.
    fn sift(&self, host: &str, found: impl Iterator<Item = SocketAddr>) -> Vec<SocketAddr> {
        let allowed = self.allows(host);
        found.filter(|address| allowed || is_public(address.ip())).collect()
    }
}

/// The client dials exactly what this returns, so a name cannot change between check and use.
impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let addresses =
                guard.sift(name.as_str(), tokio::net::lookup_host((name.as_str(), 0)).await?);
            if addresses.is_empty() {
                return Err("the host has no public address".into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

fn canonical(host: &str) -> String {
    host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
}

/// These only judge text and addresses. Nothing is resolved or dialled.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_inner_address_is_refused_at_once() {
        let guard = Guard::new([]);
        for host in [
            "127.0.0.1",
            "127.1",
            "2130706433",
            "0x7f.0.0.1",
            "0",
            "10.1.2.3",
            "172.31.0.1",
            "192.168.0.1",
            "169.254.169.254",
            "100.64.0.1",
            "255.255.255.255",
            "[::1]",
            "[::]",
            "[::ffff:10.0.0.1]",
            "[64:ff9b::a00:1]",
            "[2002:a00:1::]",
            "[fe80::1]",
            "[fd00::1]",
            "localhost",
            "LOCALHOST.",
            "app.localhost",
            "example.com@127.0.0.1",
        ] {
            assert!(guard.check(&format!("http://{host}/hook")).is_err(), "{host}");
        }
        for url in ["file:///etc/hosts", "ftp://example.com", "example.com", ""] {
            assert!(guard.check(url).is_err(), "{url}");
        }
        for host in ["example.com", "localhost.example.com", "172.32.0.1", "[2606:4700::1]"] {
            assert!(guard.check(&format!("https://{host}/hook")).is_ok(), "{host}");
        }
    }

    #[test]
    fn a_name_keeps_its_inner_addresses_only_if_the_operator_listed_it() {
        let guard = Guard::new(["Hooks.Internal".to_owned(), "::1".to_owned()]);
        let found = ["10.0.0.1:0", "172.32.0.1:0"].map(|address| address.parse().unwrap());
        assert_eq!(guard.sift("hooks.internal", found.into_iter()), found);
        assert_eq!(guard.sift("hooks.internal.example", found.into_iter()), found[1..]);
        assert!(
            guard.check("http://[::1]:9/").is_ok() && guard.check("http://127.0.0.1/").is_err()
        );
    }
}
