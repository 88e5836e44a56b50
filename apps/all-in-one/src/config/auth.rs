//! `[auth]`.

use std::collections::HashMap;

use axum::http::HeaderName;
use partywall_auth::{ListedToken, ProxyHeaders, TokenDigest, Tokens, TokensOr};
use partywall_core::identity::{Gate, Name, Principal};
use serde::{Deserialize, de::IgnoredAny};

use super::jwt::{self, Provider};
use crate::setting::{self, Node};

pub(crate) struct Auth {
    pub(crate) policy: Policy,
    pub(crate) allowed_actors: Vec<Name>,
    pub(super) approval_relayers: Vec<Name>,
    pub(crate) max_delegation_depth: u8,
}

pub(crate) enum Policy {
    Tokens {
        tokens: Tokens,
        listed: usize,
    },
    /// With tokens, services keep theirs beside people.
    Jwt {
        provider: Box<Provider>,
        tokens: Option<Tokens>,
    },
    Header {
        secret: Option<TokenDigest>,
        groups: Option<HeaderName>,
    },
    None,
}

#[derive(Deserialize)]
struct Section {
    #[serde(default, rename = "policy")]
    _policy: IgnoredAny,
    #[serde(default, rename = "operators")]
    _operators: IgnoredAny,
    groups_header: Option<String>,
    #[serde(default)]
    allowed_actors: Vec<Name>,
    #[serde(default)]
    approval_relayers: Vec<Name>,
    max_delegation_depth: Option<u8>,
    proxy_secret: Option<String>,
    /// Only checked to be a list: each entry is read where its line is known.
    #[serde(default, rename = "tokens")]
    _tokens: Vec<IgnoredAny>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum PolicyName {
    Tokens,
    Jwt,
    Header,
    None,
}

#[derive(Deserialize)]
struct TokenEntry {
    token: Option<String>,
    token_env: Option<String>,
    sha256: Option<String>,
    subject: Option<Name>,
    subject_header: Option<String>,
    actor: Option<Name>,
    tenant: Option<Name>,
    #[serde(default)]
    groups: Vec<Name>,
}

type Token = (Secret, Principal);

pub(crate) enum Secret {
    Digest(TokenDigest),
    /// The name of the environment variable that holds it.
    Variable(String),
}

impl Auth {
    pub(super) fn read(node: &Node) -> setting::Result<Self> {
        let section: Section = node.without(&["jwt"]).read()?;
        let jwt: jwt::Section = node.at("jwt").read()?;
        let max_delegation_depth = section.max_delegation_depth.unwrap_or(3);
        if !(1..=8).contains(&max_delegation_depth) {
            let reason = "expected a whole number from 1 to 8";
            return Err(node.at("max_delegation_depth").error(reason));
        }
        let tokens = || read_tokens(&node.at("tokens"));
        let provider = || jwt.into_provider(&node.at("jwt"), max_delegation_depth).map(Box::new);
        let policy = match node.at("policy").one_or_more()?[..] {
            [] | [PolicyName::Tokens] => {
                let tokens = tokens()?;
                Policy::Tokens { listed: tokens.entries().len(), tokens }
            }
            [PolicyName::Jwt] => Policy::Jwt { provider: provider()?, tokens: None },
            [PolicyName::Jwt, PolicyName::Tokens] | [PolicyName::Tokens, PolicyName::Jwt] => {
                Policy::Jwt { provider: provider()?, tokens: Some(tokens()?) }
            }
            [PolicyName::Header] => {
                let secret =
                    section.proxy_secret.map(|secret| digest(&node.at("proxy_secret"), &secret));
                let groups = section.groups_header.map(|name| name.trim().parse()).transpose();
                let groups = groups
                    .map_err(|_| node.at("groups_header").error("expected a header's name"))?;
                Policy::Header { secret: secret.transpose()?, groups }
            }
            [PolicyName::None] => Policy::None,
            _ => {
                return Err(node
                    .at("policy")
                    .error("only \"jwt\" and \"tokens\" can be in force together"));
            }
        };
        let Section { allowed_actors, approval_relayers, .. } = section;
        Ok(Self { policy, allowed_actors, approval_relayers, max_delegation_depth })
    }

    pub(crate) fn trusts_anyones_headers(&self) -> bool {
        matches!(self.policy, Policy::Header { secret: None, .. })
    }

    pub(crate) fn provider(&self) -> Option<&Provider> {
        if let Policy::Jwt { provider, .. } = &self.policy { Some(provider) } else { None }
    }

    /// The listed tokens, if they are in force.
    pub(crate) fn tokens(&self) -> Option<&Tokens> {
        match &self.policy {
            Policy::Tokens { tokens, .. } | Policy::Jwt { tokens: Some(tokens), .. } => {
                Some(tokens)
            }
            _ => None,
        }
    }

    pub(crate) fn gate(&self) -> Gate {
        let gate = match &self.policy {
            Policy::Tokens { tokens, .. } => Gate::new(tokens.clone()),
            Policy::Jwt { provider, tokens } => {
                let (tokens, jwt) = (tokens.clone().unwrap_or_default(), provider.jwt.clone());
                match &provider.exchange {
                    Some(exchange) => Gate::new(TokensOr(tokens, exchange.remembering(jwt))),
                    None => Gate::new(TokensOr(tokens, jwt)),
                }
            }
            Policy::Header { secret, groups } => Gate::new(
                groups
                    .iter()
                    .map(HeaderName::as_str)
                    .fold(ProxyHeaders::new(*secret), ProxyHeaders::groups_header),
            ),
            Policy::None => Gate::new(Principal::local()),
        };
        gate.allow_actors(self.allowed_actors.iter().cloned())
    }
}

/// The allowed actors and the listed tokens alone, without looking up any variable that they name.
pub(crate) fn read_listed(node: &Node) -> setting::Result<(Vec<Name>, Vec<Token>)> {
    let Section { allowed_actors, .. } = node.read_part()?;
    let policies = node.at("policy").one_or_more()?;
    if !(policies.is_empty() || policies.contains(&PolicyName::Tokens)) {
        return Err(node.at("policy").error("only \"tokens\" uses listed tokens"));
    }
    let tokens: Result<_, _> = node.at("tokens").items().iter().map(read_token).collect();
    Ok((allowed_actors, tokens?))
}

fn read_tokens(list: &Node) -> setting::Result<Tokens> {
    let mut tokens = HashMap::new();
    for node in list.items() {
        let (secret, principal) = read_token(&node)?;
        let digest = match secret {
            Secret::Digest(digest) => digest,
            Secret::Variable(name) => TokenDigest::of(node.at("token_env").variable(&name)?),
        };
        if digest == TokenDigest::of("") {
            return Err(node.error("sha256 is the digest of an empty secret"));
        }
        let mut token = ListedToken::from((digest, principal));
        let TokenEntry { groups, subject_header, .. } = node.read()?;
        token.groups = groups.into_iter().collect();
        token.subject_header = subject_header.map(|name| name.trim().to_ascii_lowercase());
        if tokens.insert(digest, token).is_some() {
            return Err(node.error("an earlier entry has the same secret"));
        }
    }
    let list = Tokens::default();
    list.replace_listed(tokens.into_values());
    Ok(list)
}

fn read_token(node: &Node) -> setting::Result<Token> {
    let entry: TokenEntry = node.read()?;
    let secret = match (entry.token, entry.token_env, entry.sha256) {
        (Some(token), None, None) => Secret::Digest(digest(&node.at("token"), &token)?),
        (None, Some(name), None) => Secret::Variable(name),
        // Whoever mistakes this key for `token` must not find her token in the log.
        (None, None, Some(hex)) => {
            Secret::Digest(hex.trim().parse().map_err(|e| node.error(format!("sha256: {e}")))?)
        }
        _ => return Err(node.error("give exactly one of token, token_env and sha256")),
    };
    let subject = match (entry.subject, entry.subject_header) {
        (Some(subject), None) => subject,
        (None, Some(_)) if entry.actor.is_none() => {
            return Err(node
                .at("subject_header")
                .error("it needs an actor, or one key would be every person"));
        }
        // Lists show this in place of a subject.
        (None, Some(header)) => (header.trim().parse::<HeaderName>().ok())
            .and_then(|header| format!("<{header}>").parse().ok())
            .ok_or_else(|| node.at("subject_header").error("expected a header's name"))?,
        _ => return Err(node.error("give exactly one of subject and subject_header")),
    };
    Ok((secret, Principal::new(subject).with_tenant(entry.tenant).with_actor(entry.actor)))
}

/// HTTP drops the space around a header's value, so a secret that had any could never match.
fn digest(node: &Node, secret: &str) -> setting::Result<TokenDigest> {
    match secret.trim() {
        "" => Err(node.error("the secret is empty")),
        secret => Ok(TokenDigest::of(secret)),
    }
}
