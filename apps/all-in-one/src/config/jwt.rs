//! `[auth.jwt]`.

use std::{fs, path::PathBuf};

use partywall_auth::{
    connections::Exchange,
    jwt::{Algorithm, ClaimRules, Jwt, Keys},
    sign_in::{Client, Registration, Resource},
};
use serde::{Deserialize, de::IgnoredAny};

use crate::setting::{self, Node};

/// Nothing is required until the policy is in force.
#[derive(Deserialize)]
pub(super) struct Section {
    issuer: Option<String>,
    #[serde(default, rename = "audience")]
    _audience: IgnoredAny,
    public_key_file: Option<PathBuf>,
    jwks_url: Option<String>,
    algorithms: Option<Vec<Algorithm>>,
    subject_claim: Option<String>,
    tenant_claim: Option<String>,
    #[serde(default)]
    direct_clients: Vec<String>,
    groups_claim: Option<String>,
    #[serde(default)]
    required_scopes: Vec<String>,
    client_id: Option<String>,
    client_secret_env: Option<String>,
    cli_client_id: Option<String>,
    scopes: Option<Vec<String>>,
}

/// An identity provider: how its tokens are checked, and how people get them.
pub(crate) struct Provider {
    pub(crate) jwt: Jwt,
    pub(crate) resource: Resource,
    pub(super) console: Option<Client>,
    /// As the same client.
    pub(crate) exchange: Option<Exchange>,
}

impl Section {
    pub(super) fn into_provider(self, node: &Node, max_depth: u8) -> setting::Result<Provider> {
        let text = |key, value: &Option<String>| match value.as_deref().map(str::trim) {
            Some("") => Err(node.at(key).error("it is empty")),
            value => Ok(value.map(str::to_owned)),
        };
        let missing = |key| node.at(key).error("the policy \"jwt\" requires it");
        let issuer = text("issuer", &self.issuer)?.ok_or_else(|| missing("issuer"))?;
        let keys = self.keys(node, &issuer)?;
        let mut audiences = Vec::new();
        for audience in node.at("audience").one_or_more()? {
            audiences.extend(text("audience", &Some(audience))?);
        }
        let (audience, others) = audiences.split_first().ok_or_else(|| missing("audience"))?;
        let (client_id, cli_client_id) =
            (text("client_id", &self.client_id)?, text("cli_client_id", &self.cli_client_id)?);
        let direct = Vec::from_iter(
            self.direct_clients.iter().chain(&client_id).chain(&cli_client_id).cloned(),
        );
        if direct.is_empty() {
            return Err(node.at("direct_clients").error(
                "list the clients with which people sign in for themselves, or an agent's token could \
                 pass for the person's; [\"*\"] says that all clients are such",
            ));
        }
        let mut rules = others
            .iter()
            .fold(ClaimRules::new(&issuer, audience), ClaimRules::or_audience)
            .max_delegation_depth(max_depth.into())
            .required_scopes(self.required_scopes.clone())
            .direct_clients(direct);
        if let Some(claim) = text("subject_claim", &self.subject_claim)? {
            rules = rules.subject_claim(claim);
        }
        if let Some(claim) = text("tenant_claim", &self.tenant_claim)? {
            rules = rules.tenant_claim(claim);
        }
        if let Some(claim) = text("groups_claim", &self.groups_claim)? {
            rules = rules.groups_claim(claim);
        }
        let jwt = match self.algorithms.clone() {
            None => Jwt::new(rules, keys),
            Some(none) if none.is_empty() => {
                return Err(node.at("algorithms").error("it is empty"));
            }
            Some(algorithms) => Jwt::new(rules, keys).algorithms(algorithms),
        };

        let secret = self
            .client_secret_env
            .as_ref()
            .map(|name| node.at("client_secret_env").variable(name))
            .transpose()?;
        if secret.is_some() && client_id.is_none() {
            return Err(node.at("client_secret_env").error("it needs client_id"));
        }
        let registration = |client_id| Registration {
            issuer: issuer.clone(),
            client_id,
            scopes: self.scopes_to_ask_for(),
            audience: Some(audience.clone()),
        };
        let mut resource = Resource::default();
        resource.authorization_servers = vec![issuer.clone()];
        resource.scopes_supported.clone_from(&self.required_scopes);
        resource.partywall_cli =
            cli_client_id.or(client_id.clone().filter(|_| secret.is_none())).map(registration);
        let console = client_id.map(|id| Client::new(registration(id), secret.map(Into::into)));
        let console = console.transpose().map_err(|invalid| node.at("issuer").error(invalid))?;
        Ok(Provider { jwt, resource, exchange: console.clone().map(Exchange::new), console })
    }

    fn scopes_to_ask_for(&self) -> Vec<String> {
        let mut scopes =
            self.scopes.clone().unwrap_or_else(|| vec!["openid".into(), "offline_access".into()]);
        for required in &self.required_scopes {
            // Entra is asked for `api://APP/scope`, and writes `scope` in the token.
            if !scopes
                .iter()
                .any(|asked| asked == required || asked.ends_with(&format!("/{required}")))
            {
                scopes.push(required.clone());
            }
        }
        scopes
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
