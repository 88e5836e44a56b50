//! `[auth]`.

use std::collections::HashMap;

use partywall_auth::{ProxyHeaders, TokenDigest, Tokens, jwt::Jwt};
use partywall_core::identity::{Gate, Name, Principal};
use serde::{Deserialize, de::IgnoredAny};

use super::jwt;
use crate::setting::{self, Node};

pub(crate) struct Auth {
    pub(crate) policy: Policy,
    pub(crate) allowed_actors: Vec<Name>,
    pub(super) approval_relayers: Vec<Name>,
    pub(crate) max_delegation_depth: u8,
}

pub(crate) enum Policy {
    Tokens { tokens: Tokens, listed: usize },
    Jwt(Jwt),
    Header { secret: Option<TokenDigest> },
    None,
}

#[derive(Deserialize)]
struct Section {
    policy: Option<PolicyName>,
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

#[derive(Deserialize)]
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
    subject: Name,
    actor: Option<Name>,
    tenant: Option<Name>,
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
        let policy = match section.policy.unwrap_or(PolicyName::Tokens) {
            PolicyName::Tokens => {
                let tokens = read_tokens(&node.at("tokens"))?;
                Policy::Tokens { listed: tokens.len(), tokens: Tokens::new(tokens) }
            }
            PolicyName::Jwt => Policy::Jwt(jwt.into_jwt(&node.at("jwt"), max_delegation_depth)?),
            PolicyName::Header => {
                let secret =
                    section.proxy_secret.map(|secret| digest(&node.at("proxy_secret"), &secret));
                Policy::Header { secret: secret.transpose()? }
            }
            PolicyName::None => Policy::None,
        };
        let Section { allowed_actors, approval_relayers, .. } = section;
        Ok(Self { policy, allowed_actors, approval_relayers, max_delegation_depth })
    }

    pub(crate) fn trusts_anyones_headers(&self) -> bool {
        matches!(self.policy, Policy::Header { secret: None })
    }

    pub(crate) fn gate(&self) -> Gate {
        let gate = match &self.policy {
            Policy::Tokens { tokens, .. } => Gate::new(tokens.clone()),
            Policy::Jwt(jwt) => Gate::new(jwt.clone()),
            Policy::Header { secret } => Gate::new(ProxyHeaders::new(*secret)),
            Policy::None => Gate::new(Principal::local()),
        };
        gate.allow_actors(self.allowed_actors.iter().cloned())
    }
}

/// The allowed actors and the listed tokens alone, without looking up any variable that they name.
pub(crate) fn read_listed(node: &Node) -> setting::Result<(Vec<Name>, Vec<Token>)> {
    let Section { policy, allowed_actors, .. } = node.read_part()?;
    if !matches!(policy, None | Some(PolicyName::Tokens)) {
        return Err(node.at("policy").error("only \"tokens\" uses listed tokens"));
    }
    let tokens: Result<_, _> = node.at("tokens").items().iter().map(read_token).collect();
    Ok((allowed_actors, tokens?))
}

fn read_tokens(list: &Node) -> setting::Result<HashMap<TokenDigest, Principal>> {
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
        if tokens.insert(digest, principal).is_some() {
            return Err(node.error("an earlier entry has the same secret"));
        }
    }
    Ok(tokens)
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
    Ok((secret, Principal::new(entry.subject).with_tenant(entry.tenant).with_actor(entry.actor)))
}

/// HTTP drops the space around a header's value, so a secret that had any could never match.
fn digest(node: &Node, secret: &str) -> setting::Result<TokenDigest> {
    match secret.trim() {
        "" => Err(node.error("the secret is empty")),
        secret => Ok(TokenDigest::of(secret)),
    }
}
