//! An issuer's endpoints, and the HTTP that reaches them.

use std::{fmt::Display, pin::Pin, time::Duration};

use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use partywall_core::BoxError;
use partywall_remote::{Guard, LazyClient, Reply};
use reqwest::Client;
use serde::{Deserialize, Serialize};
use tokio::{sync::OnceCell, task::spawn_blocking, time::timeout};
use url::{Origin, Url};

use crate::jwt::issuer::safe_url;

/// For the whole of one request.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;

/// What its OpenID configuration says.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Endpoints {
    pub(crate) issuer: Option<String>,
    pub(crate) authorization_endpoint: Url,
    pub(crate) token_endpoint: Url,
    pub(crate) device_authorization_endpoint: Option<Url>,
    pub(crate) revocation_endpoint: Option<Url>,
    pub(crate) token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

/// It follows no redirect, which could take a code or a secret elsewhere.
pub(crate) struct Http {
    /// The origins that the operator has named.
    trusted: Vec<(Origin, LazyClient)>,
    /// What judges any other. Without it, the first origin is trusted to name them.
    guard: Option<(Guard, OnceCell<Client>)>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unanswered(BoxError);

impl Http {
    pub(crate) fn to(issuer: &Url) -> Self {
        Self::guarded(std::slice::from_ref(issuer), None)
    }

    pub(crate) fn guarded(trusted: &[Url], guard: Option<Guard>) -> Self {
        let trusted = trusted.iter().map(|url| (url.origin(), LazyClient::new(url, TIMEOUT)));
        Self { trusted: trusted.collect(), guard: guard.map(|guard| (guard, OnceCell::new())) }
    }

    async fn client_for(&self, url: &str) -> Result<&Client, BoxError> {
        let origin = Url::parse(url)?.origin();
        let trusted =
            self.trusted.iter().find(|(known, _)| *known == origin || self.guard.is_none());
        match (trusted, &self.guard) {
            (Some((_, client)), _) => Ok(client.get().await?),
            (None, None) => Err("no origin is trusted".into()),
            (None, Some((guard, client))) => {
                let refusal =
                    |why: &dyn Display| format!("{}: {why}", origin.ascii_serialization());
                guard.check(url).map_err(|why| refusal(&why))?;
                safe_url(url).map_err(|why| refusal(&why))?;
                let guard = guard.clone();
                client
                    .get_or_try_init(async || Ok(spawn_blocking(move || guard.client()).await??))
                    .await
            }
        }
    }

    pub(crate) async fn discover(&self, issuer: &str) -> Result<Endpoints, BoxError> {
        let mut request = HttpRequest::default();
        *request.uri_mut() =
            format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')).parse()?;
        let answer = self.call(request).await?;
        if !answer.status().is_success() {
            return Err(format!("its OpenID configuration gave {}", answer.status()).into());
        }
        let found: Endpoints = serde_json::from_slice(answer.body())?;
        if found.issuer.as_deref() != Some(issuer) {
            return Err(format!(
                "{issuer} calls itself {}, and the two must be equal",
                found.issuer.unwrap_or_default()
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
        let url = head.uri.to_string();
        let request = self.client_for(&url).await?.request(head.method, url);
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

/// Sends these encoded fields in place of each request's `grant_type`.
#[cfg(feature = "connections")]
pub(super) struct WithGrant(pub(super) std::sync::Arc<Http>, pub(super) String);

#[cfg(feature = "connections")]
impl<'c> AsyncHttpClient<'c> for WithGrant {
    type Error = Unanswered;
    type Future = <Http as AsyncHttpClient<'c>>::Future;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        self.0.call(request.map(|body| {
            let own = url::form_urlencoded::parse(&body).filter(|(name, _)| name != "grant_type");
            url::form_urlencoded::Serializer::new(self.1.clone()).extend_pairs(own).finish().into()
        }))
    }
}
