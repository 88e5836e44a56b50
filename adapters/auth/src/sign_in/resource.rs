//! Telling clients how to sign in (RFC 9728).

use axum::{
    Json, Router,
    http::{HeaderValue, header::WWW_AUTHENTICATE},
    middleware::map_response,
    response::Response,
    routing::get,
};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Registration;

/// A server's protected resource metadata.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Resource {
    /// The server's public URL.
    pub resource: String,
    /// Its issuer.
    pub authorization_servers: Vec<String>,
    /// The scopes that it requires.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes_supported: Vec<String>,
    /// The public client as which `partywall login` signs in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partywall_cli: Option<Registration>,
}

impl Resource {
    /// Where it is served, below the server's URL.
    pub const PATH: &str = "/.well-known/oauth-protected-resource";

    /// Serves it at this URL beside these routes, and names it in each of their challenges.
    pub fn around(mut self, public_url: &Url, routes: Router) -> Router {
        self.resource = public_url.as_str().trim_end_matches('/').into();
        let pointer = format!("resource_metadata=\"{}{}\"", self.resource, Self::PATH);
        let point = move |mut answer: Response| {
            if let Some(challenge) = answer.headers_mut().get_mut(WWW_AUTHENTICATE) {
                let given = challenge.to_str().unwrap_or("Bearer");
                let longer =
                    format!("{given}{} {pointer}", if given.contains('=') { "," } else { "" });
                *challenge = HeaderValue::try_from(longer).unwrap_or(challenge.clone());
            }
            std::future::ready(answer)
        };
        routes.layer(map_response(point)).route(Self::PATH, get(Json(self)))
    }
}
