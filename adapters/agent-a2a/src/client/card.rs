//! What a remote agent's card says.

use std::time::Duration;

use partywall_a2a_wire::{Dialect, Fields, Malformed};
use partywall_core::{address, agent::Skill};
use partywall_remote::LazyClient;
use url::{Host, Url};

use super::Error;

pub struct Card {
    pub dialect: Dialect,
    pub streams: bool,
    /// The URIs of the extensions that it declares.
    pub extensions: Vec<String>,
    pub skills: Vec<Skill>,
    pub endpoint: Url,
    /// What each request must carry as its `tenant`.
    pub(super) tenant: Option<String>,
    /// A client for the endpoint, if that is at another origin than the card.
    pub(crate) elsewhere: Option<LazyClient>,
}

struct Interface {
    dialect: Dialect,
    url: String,
    tenant: Option<String>,
}

impl Card {
    /// What is known of a server that speaks 1.0 and streams at `endpoint`.
    pub(super) fn assumed(endpoint: Url) -> Self {
        let (dialect, extensions, skills) = (Dialect::V1, Vec::new(), Vec::new());
        Self { dialect, streams: true, extensions, skills, endpoint, tenant: None, elsewhere: None }
    }

    pub(super) fn read(mut card: Fields, at: &Url, connect: Duration) -> Result<Self, Error> {
        let offered = interfaces(&mut card)?.into_iter();
        let best = offered.min_by_key(|interface| interface.dialect.pick(0, 1));
        let Interface { dialect, url, tenant } = best.ok_or(Error::NoInterface)?;
        let endpoint = endpoint(&url, at).ok_or(Malformed::new("url", "must be http or https"))?;
        let mut capabilities = card.object_or_empty("capabilities")?;
        let extensions = capabilities.objects("extensions")?.into_iter();
        Ok(Self {
            dialect,
            streams: capabilities.boolean("streaming")?.unwrap_or_default(),
            extensions: extensions.filter_map(|mut it| it.required("uri").ok()).collect(),
            skills: card.objects("skills")?.into_iter().filter_map(|it| skill(it).ok()).collect(),
            elsewhere: (endpoint.origin() != at.origin())
                .then(|| LazyClient::new(&endpoint, connect)),
            endpoint,
            tenant,
        })
    }
}

/// The JSON-RPC interfaces in a version that we speak, from either form of card.
fn interfaces(card: &mut Fields) -> Result<Vec<Interface>, Malformed> {
    let mut found = Vec::new();
    let mut offer = |fields: &mut Fields, binding, version: Option<Dialect>| {
        let is_jsonrpc =
            fields.string(binding)?.is_none_or(|it| it.eq_ignore_ascii_case("jsonrpc"));
        if let (true, Some(dialect), Some(url)) = (is_jsonrpc, version, fields.string("url")?) {
            found.push(Interface { dialect, url, tenant: fields.string("tenant")? });
        }
        Ok::<_, Malformed>(())
    };
    for mut fields in card.objects("supportedInterfaces")? {
        let version = fields.string("protocolVersion")?;
        let dialect = version.map_or(Some(Dialect::V1), |version| Dialect::of_version(&version));
        offer(&mut fields, "protocolBinding", dialect)?;
    }
    // Only a card from before 1.0 has these, and many such cards misstate their version.
    offer(card, "preferredTransport", Some(Dialect::V03))?;
    for mut fields in card.objects("additionalInterfaces")? {
        offer(&mut fields, "transport", Some(Dialect::V03))?;
    }
    Ok(found)
}

/// Where to call. Many cards give the address that their server listens on, such as `0.0.0.0` or
/// `localhost`. That means the agent's own machine, and not ours.
fn endpoint(given: &str, card: &Url) -> Option<Url> {
    let url = card.join(given).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let is_unspecified = match url.host()? {
        Host::Ipv4(address) => address.is_unspecified(),
        Host::Ipv6(address) => address.is_unspecified(),
        Host::Domain(_) => false,
    };
    let is_loopback = |url: &Url| url.host_str().is_some_and(address::is_loopback);
    let is_neighbour = is_loopback(card) && url.port() != card.port();
    if !(is_unspecified || (is_loopback(&url) && !is_neighbour) || url.origin() == card.origin()) {
        return Some(url);
    }
    let mut own = card.clone();
    own.set_path(url.path());
    own.set_query(url.query());
    Some(own)
}

fn skill(mut fields: Fields) -> Result<Skill, Malformed> {
    let mut skill = Skill::default();
    skill.id = fields.required("id")?;
    skill.name = fields.string("name")?.unwrap_or_else(|| skill.id.clone());
    skill.description = fields.string("description")?.unwrap_or_else(|| skill.name.clone());
    (skill.tags, skill.examples) = (fields.strings("tags")?, fields.strings("examples")?);
    Ok(skill)
}

/// These only judge text. Nothing is dialled.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_that_names_its_own_machine_is_called_where_its_card_was_found() {
        for (card, given, called) in [
            ("http://a.test:1/c.json", "http://0.0.0.0:9/rpc?v=1", "http://a.test:1/rpc?v=1"),
            ("https://a.test/c.json", "http://localhost:9/", "https://a.test/"),
            ("http://127.0.0.1:1/c.json", "http://localhost:1/rpc", "http://127.0.0.1:1/rpc"),
            ("http://a.test/c.json", "/rpc", "http://a.test/rpc"),
            ("http://127.0.0.1:1/c.json", "http://127.0.0.1:2/rpc", "http://127.0.0.1:2/rpc"),
            ("http://a.test/c.json", "https://b.test/rpc", "https://b.test/rpc"),
        ] {
            assert_eq!(endpoint(given, &card.parse().unwrap()).unwrap().as_str(), called);
        }
        assert_eq!(endpoint("file:///rpc", &"http://a.test".parse().unwrap()), None);
    }
}
