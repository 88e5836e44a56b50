//! `[auth.jwt]`.

use std::{fs, path::PathBuf};

use partywall_auth::jwt::{Algorithm, ClaimRules, Jwt, Keys};
use serde::Deserialize;

use crate::setting::{self, Node};

/// Nothing is required until the policy is in force.
#[derive(Deserialize)]
pub(super) struct Section {
    issuer: Option<String>,
    audience: Option<String>,
    public_key_file: Option<PathBuf>,
    jwks_url: Option<String>,
    algorithms: Option<Vec<Algorithm>>,
    subject_claim: Option<String>,
    tenant_claim: Option<String>,
    #[serde(default)]
    direct_clients: Vec<String>,
}

impl Section {
    pub(super) fn into_jwt(self, node: &Node, max_depth: u8) -> setting::Result<Jwt> {
        let text = |key, value: &Option<String>| match value.as_deref().map(str::trim) {
            Some("") => Err(node.at(key).error("it is empty")),
            value => Ok(value.map(str::to_owned)),
        };
        let required = |key, value| {
            text(key, value)?.ok_or_else(|| node.at(key).error("the policy \"jwt\" requires it"))
        };
        let issuer = required("issuer", &self.issuer)?;
        let keys = self.keys(node, &issuer)?;
        let audience = required("audience", &self.audience)?;
        if self.direct_clients.is_empty() {
            return Err(node.at("direct_clients").error(
                "list the clients with which people sign in for themselves, or an agent's token could \
                 pass for the person's; [\"*\"] says that all clients are such",
            ));
        }
        let mut rules = ClaimRules::new(issuer, audience)
            .max_delegation_depth(max_depth.into())
            .direct_clients(self.direct_clients);
        if let Some(claim) = text("subject_claim", &self.subject_claim)? {
            rules = rules.subject_claim(claim);
        }
        if let Some(claim) = text("tenant_claim", &self.tenant_claim)? {
            rules = rules.tenant_claim(claim);
        }
        match self.algorithms {
            None => Ok(Jwt::new(rules, keys)),
            Some(none) if none.is_empty() => Err(node.at("algorithms").error("it is empty")),
            Some(algorithms) => Ok(Jwt::new(rules, keys).algorithms(algorithms)),
        }
    }

    fn keys(&self, node: &Node, issuer: &str) -> setting::Result<Keys> {
        if let Some(file) = &self.public_key_file {
            let node = node.at("public_key_file");
            let pem = fs::read(node.resolve(file)).map_err(|error| node.error(error))?;
            return Keys::pem(&pem).map_err(|invalid| node.error(invalid));
        }
        match &self.jwks_url {
            Some(url) => Keys::at(url).map_err(|invalid| node.at("jwks_url").error(invalid)),
            None => Keys::discovered(issuer).map_err(|invalid| node.at("issuer").error(invalid)),
        }
    }
}
