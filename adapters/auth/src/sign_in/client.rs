//! Getting tokens from an issuer: by authorization code with PKCE, by device code, and by refreshing.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken,
    DeviceAuthorizationUrl, EndpointNotSet, EndpointSet, ErrorResponseType, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, RevocationUrl, Scope,
    StandardDeviceAuthorizationResponse, StandardErrorResponse, TokenResponse, TokenUrl,
    basic::{BasicClient, BasicTokenResponse},
};
use partywall_core::BoxError;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use url::Url;

use super::issuer::{Endpoints, Http, Unanswered};
use crate::jwt::{InvalidKeys, issuer::safe_url};

/// How long a token is taken to last if the issuer does not say.
const USUAL_LIFE: Duration = Duration::from_secs(300);

/// A token is renewed this long before it expires, or halfway if that is later. Its last moments are not
/// used, since its life began before it got here.
const MARGIN: Duration = Duration::from_secs(60);

/// The errors after which only signing in again helps.
const REFUSALS: &str = "invalid_grant invalid_scope access_denied expired_token interaction_required \
    login_required consent_required";

const GITHUB_REFUSAL: &str = "bad_refresh_token";

type Prepared =
    BasicClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

/// Who a client is at an issuer, and what it asks for there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    /// The issuer's URL, exactly as its tokens have it.
    pub issuer: String,
    /// The client's id.
    pub client_id: String,
    /// The scopes to ask for.
    pub scopes: Vec<String>,
    /// The audience to ask for. Some issuers need it, and the rest ignore it.
    pub audience: Option<String>,
}

/// One client of one issuer. Making it opens nothing.
#[derive(Clone)]
pub struct Client {
    registration: Registration,
    secret: Option<String>,
    /// What its tokens are for (RFC 8707).
    resource: Option<String>,
    http: Arc<Http>,
    endpoints: Arc<OnceCell<Endpoints>>,
}

/// What one sign-in gave, or its latest refresh.
#[derive(Clone, Serialize, Deserialize)]
pub struct TokenSet {
    access: String,
    refresh: Option<String>,
    renew_at: SystemTime,
    expires_at: SystemTime,
}

/// What must be kept, and kept secret, while a browser is at the issuer.
#[derive(Serialize, Deserialize)]
pub struct Pending {
    /// What the browser must bring back.
    pub state: String,
    pub(crate) verifier: String,
    pub(crate) redirect: Url,
}

/// A code that the person confirms on another device.
pub struct DeviceCode(StandardDeviceAuthorizationResponse);

/// Why there is no token. No message holds one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The code or the sign-in is no good, and never will be.
    #[error("the issuer refused: {0}")]
    Refused(String),
    /// The issuer does not take this client, or not for this grant. A sign-in may still be good.
    #[error("the issuer does not take this client")]
    UnknownClient,
    /// The issuer is away, or at fault. A sign-in may still be good.
    #[error("the issuer cannot be used: {0}")]
    Unavailable(BoxError),
}

impl TokenSet {
    /// The access token, unless it has expired.
    pub fn access_token(&self) -> Option<&str> {
        (SystemTime::now() < self.expires_at).then_some(&self.access)
    }

    /// Even if it has expired since it was found good. Its service will say so, and it is then renewed.
    #[cfg(feature = "connections")]
    pub(crate) fn into_access_token(self) -> String {
        self.access
    }

    /// Whether it is time to [refresh](Client::refresh).
    pub fn is_due(&self) -> bool {
        SystemTime::now() >= if self.refresh.is_some() { self.renew_at } else { self.expires_at }
    }

    fn new(answer: &BasicTokenResponse, earlier: Option<&Self>) -> Self {
        let refresh = answer.refresh_token().map(|token| token.secret().clone());
        let refresh = refresh.or_else(|| earlier?.refresh.clone());
        // Some tokens never expire. One that cannot be refreshed is used until it is refused.
        let usual = if refresh.is_some() { USUAL_LIFE } else { Duration::MAX };
        let life = answer.expires_in().unwrap_or(usual).min(Duration::from_secs(u32::MAX.into()));
        let expires_at = SystemTime::now() + life;
        Self {
            access: answer.access_token().secret().clone(),
            refresh,
            renew_at: expires_at - MARGIN.min(life / 2),
            expires_at: expires_at - (MARGIN / 4).min(life / 5 * 2),
        }
    }
}

impl DeviceCode {
    /// Where she goes.
    pub fn address(&self) -> &str {
        self.0.verification_uri()
    }

    /// What she enters there.
    pub fn user_code(&self) -> &str {
        self.0.user_code().secret()
    }
}

impl Client {
    /// With no secret, it is a public client.
    pub fn new(registration: Registration, secret: Option<String>) -> Result<Self, InvalidKeys> {
        let http = Http::to(&safe_url(&registration.issuer)?);
        Ok(Self {
            registration,
            secret,
            resource: None,
            http: http.into(),
            endpoints: Arc::default(),
        })
    }

    /// A client of an authorization server that was found by way of this resource.
    #[cfg(feature = "connections")]
    pub(crate) fn for_resource(
        resource: String,
        (client_id, secret): (String, Option<String>),
        endpoints: Endpoints,
        http: Arc<Http>,
    ) -> Self {
        let registration =
            Registration { issuer: String::new(), client_id, scopes: Vec::new(), audience: None };
        Self {
            registration,
            secret,
            resource: Some(resource),
            http,
            endpoints: Arc::new(endpoints.into()),
        }
    }

    /// Its issuer's URL.
    pub fn issuer(&self) -> &str {
        &self.registration.issuer
    }

    /// Where to send a browser, which then comes to `redirect`. With `afresh`, the issuer is to ask who
    /// she is even if it remembers.
    pub async fn authorize(&self, redirect: Url, afresh: bool) -> Result<(Url, Pending), Error> {
        let client =
            self.prepared().await?.set_redirect_uri(RedirectUrl::from_url(redirect.clone()));
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let mut request = client
            .authorize_url(CsrfToken::new_random)
            .add_scopes(self.scopes())
            .set_pkce_challenge(challenge);
        for (name, value) in
            self.audience().into_iter().chain(afresh.then_some(("prompt", "login")))
        {
            request = request.add_extra_param(name, value);
        }
        let (url, state) = request.url();
        Ok((
            url,
            Pending { state: state.into_secret(), verifier: verifier.into_secret(), redirect },
        ))
    }

    /// Redeems the code that the browser brought back.
    pub async fn redeem(&self, pending: Pending, code: String) -> Result<TokenSet, Error> {
        let client =
            self.prepared().await?.set_redirect_uri(RedirectUrl::from_url(pending.redirect));
        let request = client.exchange_code(AuthorizationCode::new(code));
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(pending.verifier));
        let request =
            self.resource.iter().fold(request, |it, url| it.add_extra_param("resource", url));
        Ok(TokenSet::new(&request.request_async(&*self.http).await?, None))
    }

    /// Asks for a code that the person confirms elsewhere.
    pub async fn device_code(&self) -> Result<DeviceCode, Error> {
        let endpoint = self.endpoints().await?.device_authorization_endpoint.clone();
        let endpoint =
            endpoint.ok_or_else(|| Error::Unavailable("it offers no device codes".into()))?;
        let client = self
            .prepared()
            .await?
            .set_device_authorization_url(DeviceAuthorizationUrl::from_url(endpoint));
        let mut request = client.exchange_device_code().add_scopes(self.scopes());
        if let Some((name, value)) = self.audience() {
            request = request.add_extra_param(name, value);
        }
        Ok(DeviceCode(request.request_async(&*self.http).await?))
    }

    /// Waits until she has confirmed the code, or it has expired.
    pub async fn await_device(&self, code: &DeviceCode) -> Result<TokenSet, Error> {
        let client = self.prepared().await?;
        let answer = client.exchange_device_access_token(&code.0).request_async(
            &*self.http,
            tokio::time::sleep,
            None,
        );
        Ok(TokenSet::new(&answer.await?, None))
    }

    /// The next tokens. A refresh token may work only once, so do this in one place at a time.
    pub async fn refresh(&self, tokens: &TokenSet) -> Result<TokenSet, Error> {
        let token = tokens
            .refresh
            .clone()
            .ok_or_else(|| Error::Refused("it gave no refresh token".into()))?;
        let (client, token) = (self.prepared().await?, RefreshToken::new(token));
        let request = client.exchange_refresh_token(&token);
        let request =
            self.resource.iter().fold(request, |it, url| it.add_extra_param("resource", url));
        Ok(TokenSet::new(&request.request_async(&*self.http).await?, Some(tokens)))
    }

    /// Asks for a grant that `oauth2` has no method for. It builds a request for client credentials,
    /// whose `grant_type` these fields replace.
    #[cfg(feature = "connections")]
    pub(crate) async fn grant(&self, fields: &[(&str, &str)]) -> Result<TokenSet, Error> {
        let fields =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let send = super::issuer::WithGrant(self.http.clone(), fields);
        match self.prepared().await?.exchange_client_credentials().request_async(&send).await {
            // RFC 8693 gives these for a token or an audience that will not do.
            Err(RequestTokenError::ServerResponse(answer))
                if ["invalid_request", "invalid_target", "unauthorized_client"]
                    .contains(&answer.error().as_ref()) =>
            {
                Err(Error::Refused(answer.error().to_string()))
            }
            answer => Ok(TokenSet::new(&answer?, None)),
        }
    }

    /// Ends a sign-in at the issuer too, if that offers a way over https.
    pub async fn revoke(&self, tokens: &TokenSet) -> Result<(), Error> {
        let endpoint = self.endpoints().await?.revocation_endpoint.clone();
        let Some((endpoint, token)) = endpoint.zip(tokens.refresh.clone()) else { return Ok(()) };
        let client = self.prepared().await?.set_revocation_url(RevocationUrl::from_url(endpoint));
        let Ok(request) = client.revoke_token(RefreshToken::new(token).into()) else {
            return Ok(());
        };
        Ok(request.request_async(&*self.http).await?)
    }

    async fn endpoints(&self) -> Result<&Endpoints, Error> {
        let discover = || self.http.discover(&self.registration.issuer);
        self.endpoints.get_or_try_init(discover).await.map_err(Error::Unavailable)
    }

    async fn prepared(&self) -> Result<Prepared, Error> {
        let endpoints = self.endpoints().await?;
        let client = BasicClient::new(ClientId::new(self.registration.client_id.clone()))
            .set_auth_uri(AuthUrl::from_url(endpoints.authorization_endpoint.clone()))
            .set_token_uri(TokenUrl::from_url(endpoints.token_endpoint.clone()));
        let methods = endpoints.token_endpoint_auth_methods_supported.as_ref();
        let takes_none = methods.is_some_and(|all| all.iter().all(|it| it == "none"));
        let Some(secret) = self.secret.as_ref().filter(|_| !takes_none) else { return Ok(client) };
        let takes_basic =
            methods.is_none_or(|all| all.iter().any(|it| it == "client_secret_basic"));
        let client = client.set_client_secret(ClientSecret::new(secret.clone()));
        Ok(client.set_auth_type(if takes_basic {
            AuthType::BasicAuth
        } else {
            AuthType::RequestBody
        }))
    }

    fn scopes(&self) -> impl Iterator<Item = Scope> {
        self.registration.scopes.iter().cloned().map(Scope::new)
    }

    fn audience(&self) -> Option<(&'static str, &str)> {
        Some(("audience", self.registration.audience.as_deref()?))
    }
}

impl<T> From<RequestTokenError<Unanswered, StandardErrorResponse<T>>> for Error
where
    T: ErrorResponseType + AsRef<str> + std::fmt::Display + 'static,
{
    fn from(error: RequestTokenError<Unanswered, StandardErrorResponse<T>>) -> Self {
        match error {
            RequestTokenError::ServerResponse(answer) => match answer.error().as_ref() {
                // Its description may quote a token.
                code if REFUSALS.split(' ').any(|it| it == code) => Self::Refused(code.into()),
                "invalid_client" | "unauthorized_client" => Self::UnknownClient,
                code => Self::Unavailable(format!("{code:.64}").into()),
            },
            RequestTokenError::Request(cause) => Self::Unavailable(cause.into()),
            // GitHub says so with the status 200.
            RequestTokenError::Parse(_, body)
                if serde_json::from_slice(&body)
                    .is_ok_and(|it: serde_json::Value| it["error"] == GITHUB_REFUSAL) =>
            {
                Self::Refused(GITHUB_REFUSAL.into())
            }
            // A parser's complaint may quote a token.
            RequestTokenError::Parse(..) => Self::Unavailable("its answer cannot be read".into()),
            RequestTokenError::Other(cause) => Self::Unavailable(cause.into()),
        }
    }
}
