//! An issuer's endpoints, and the HTTP that reaches them.

use std::{pin::Pin, time::Duration};

use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use partywall_core::BoxError;
use partywall_remote::{LazyClient, Reply};
use serde::Deserialize;
use tokio::time::timeout;
use url::Url;

use crate::jwt::issuer::safe_url;

/// For the whole of one request.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;

/// What its OpenID configuration says.
#[derive(Deserialize)]
pub(super) struct Endpoints {
    issuer: String,
    pub(super) authorization_endpoint: Url,
    pub(super) token_endpoint: Url,
    pub(super) device_authorization_endpoint: Option<Url>,
    pub(super) revocation_endpoint: Option<Url>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

/// It follows no redirect, which could take a code or a secret elsewhere.
pub(super) struct Http(LazyClient);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unanswered(BoxError);

impl Http {
    pub(super) fn to(issuer: &Url) -> Self {
        Self(LazyClient::new(issuer, TIMEOUT))
    }

    pub(super) async fn discover(&self, issuer: &str) -> Result<Endpoints, BoxError> {
        let mut request = HttpRequest::default();
        *request.uri_mut() =
            format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')).parse()?;
        let answer = self.call(request).await?;
        if !answer.status().is_success() {
            return Err(format!("its OpenID configuration gave {}", answer.status()).into());
        }
        let found: Endpoints = serde_json::from_slice(answer.body())?;
        if found.issuer != issuer {
            return Err(format!(
                "{issuer} calls itself {}, and the two must be equal",
                found.issuer
            )
            .into());
        }
        let optional = found.device_authorization_endpoint.iter().chain(&found.revocation_endpoint);
        for endpoint in optional.chain([&found.authorization_endpoint, &found.token_endpoint]) {
            safe_url(endpoint.as_str())?;
        }
        Ok(found)
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, BoxError> {
        let (head, body) = request.into_parts();
        let request = self.0.get().await?.request(head.method, head.uri.to_string());
        let reply = Reply::to(request.headers(head.headers).body(body), TIMEOUT).await?;
        let mut answer = HttpResponse::default();
        (*answer.status_mut(), *answer.headers_mut()) = (reply.status(), reply.headers().clone());
        *answer.body_mut() = reply.body(MAX_BYTES).text().await?.into();
        Ok(answer)
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = Unanswered;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, Unanswered>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async {
            let answer = timeout(TIMEOUT, self.send(request)).await;
            answer.unwrap_or_else(|late| Err(late.into())).map_err(Unanswered)
        })
    }
}
