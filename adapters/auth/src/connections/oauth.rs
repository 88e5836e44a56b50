//! MCP's authorization flow. `rmcp` finds the authorization server and registers there. What follows
//! may happen on another replica, so it goes by what is sealed in the store.

use std::{env, sync::Arc, time::Duration};

use oauth2::{AsyncHttpClient, http};
use partywall_core::{
    BoxError,
    agent::{Found, NotConnected, Refusal},
    audit::Entry,
    connection::{Connection, ConnectionId, Method},
};
use rmcp::transport::auth::{
    AuthorizationManager, InMemoryStateStore, OAuthClientConfig, OAuthHttpClient,
    OAuthHttpClientFuture, OAuthHttpRequest, StateStore, WWWAuthenticateParams,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;
use uuid::Uuid;

use super::{Destinations, LIFE, found, key, part, record};
use crate::{
    jwt::issuer::safe_url,
    sign_in::{
        Client, Error, Pending, TokenSet,
        issuer::{Endpoints, Http},
        sealed::{Refreshable, Sealed},
    },
};

const TIME_TO_CONSENT: Duration = Duration::from_secs(900);
const TIME_TO_WIDEN: Duration = Duration::from_secs(7 * 86_400);
const OFFLINE: &str = "offline_access";

/// One owner's dealings with one service.
pub(super) struct Consent {
    pub(super) id: ConnectionId,
    pub(super) connection: Connection,
    pub(super) http: Arc<Http>,
    pub(super) sealed: Sealed,
}

/// Where her tokens come from, and what they are for.
#[derive(Clone, Serialize, Deserialize)]
struct Source {
    /// The service as it was configured. Her tokens go to no other.
    url: String,
    destinations: Destinations,
    resource: String,
    endpoints: Endpoints,
    client_id: String,
    /// The one that registering gave. One that is configured is read each time.
    client_secret: Option<String>,
    scopes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Begun {
    source: Source,
    pending: Pending,
    names_issuer: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    version: Uuid,
    source: Source,
    tokens: TokenSet,
}

impl Grant {
    pub(super) fn version_for(&self, connection: &Connection) -> Option<Uuid> {
        let Source { url, destinations, .. } = &self.source;
        (*url == connection.url && destinations.cover(connection)).then_some(self.version)
    }
}

impl Refreshable for Grant {
    const LIFE: Duration = LIFE;

    fn tokens(&mut self) -> &mut TokenSet {
        &mut self.tokens
    }
}

impl OAuthHttpClient for Http {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move { Ok(self.call(request.request).await?) })
    }
}

impl Consent {
    pub(super) async fn token(&self, refusal: Option<Refusal<'_>>) -> Result<Found, BoxError> {
        let challenge = refusal.and_then(|refusal| refusal.challenge).unwrap_or_default();
        let challenge = WWWAuthenticateParams::parse(challenge, &self.connection.url.parse()?);
        let lacks_scope = challenge.is_insufficient_scope();
        if let Some(scope) = challenge.scope.filter(|_| lacks_scope) {
            self.sealed.put(part("wanted scopes", &self.id), &scope, TIME_TO_WIDEN, None).await?;
        }
        let is_registered = matches!(self.connection.method, Method::OAuth { client_id: None, .. });
        let refresh = |grant: Grant| {
            let client = self.client(grant.source);
            async move {
                match client.refresh(&grant.tokens).await {
                    // Connecting again registers anew. A configured client is the operator's to mend.
                    Err(Error::UnknownClient) if is_registered => {
                        Err(Error::Refused("its registration has ended".into()))
                    }
                    outcome => outcome,
                }
            }
        };
        // A refresh gives no wider scope.
        let refused = refusal.filter(|_| !lacks_scope).map(|refusal| refusal.secret);
        let grant = self.sealed.current(key(&self.id), refused, refresh).await?;
        let credential = grant.and_then(|grant| {
            let version = grant.version_for(&self.connection)?;
            Some(found(grant.tokens.into_access_token(), version))
        });
        Ok(credential.unwrap_or(Found::Missing(None)))
    }

    /// Where to send her browser.
    pub(super) async fn begin(&self, redirect: Url) -> Result<String, NotConnected> {
        let Method::OAuth { scopes, issuer, client_id, .. } = &self.connection.method else {
            return Err(NotConnected::Invalid("This connection is not made by consent"));
        };
        let prepare = async {
            let (url, states) = (&self.connection.url, InMemoryStateStore::new());
            let mut manager =
                AuthorizationManager::new_with_oauth_http_client(url, self.http.clone()).await?;
            manager.set_state_store(states.clone());
            issuer.iter().try_for_each(|issuer| manager.set_expected_issuer(issuer))?;
            let challenge = self.challenge().await?;
            let metadata =
                manager.resolve_metadata_from_challenge(challenge.as_deref()).await?.metadata;
            let endpoints: Endpoints = serde_json::from_value(json!(metadata))?;
            safe_url(endpoints.authorization_endpoint.as_str())?;
            let lasts = metadata.scopes_supported.iter().flatten().any(|scope| scope == OFFLINE);
            manager.set_metadata(metadata);

            let first = if scopes.is_empty() {
                manager.select_initial_scopes(&[]).await
            } else {
                scopes.clone()
            };
            let scopes = self.widened(first, lasts).await?;
            let asked = Vec::from_iter(scopes.iter().map(String::as_str));
            let is_local = redirect.scheme() == "http";
            let given =
                OAuthClientConfig::new(client_id.clone().unwrap_or_default(), redirect.as_str());
            let mut client = given.with_application_type(if is_local { "native" } else { "web" });
            manager.configure_client(client.clone())?;
            if client_id.is_none() {
                client = manager.register_client("partywall", redirect.as_str(), &asked).await?;
            }

            let mut address: Url = manager.get_authorization_url(&asked).await?.parse()?;
            if asked.contains(&OFFLINE) {
                // OpenID Connect gives no refresh token without it.
                address.query_pairs_mut().append_pair("prompt", "consent");
            }
            let field = |name| {
                address.query_pairs().filter(|(key, _)| key == name).last().map(|(_, it)| it.into())
            };
            let (state, resource): (String, _) =
                field("state").zip(field("resource")).ok_or("rmcp made no state")?;
            let kept = states.load(&state).await?.ok_or("rmcp kept no state")?;
            let OAuthClientConfig { client_id, client_secret, .. } = client;
            let begun = Begun {
                source: Source {
                    url: url.clone(),
                    destinations: Destinations::of(&self.connection),
                    resource,
                    endpoints,
                    client_id,
                    client_secret,
                    scopes,
                },
                pending: Pending { state, verifier: kept.pkce_verifier, redirect },
                names_issuer: kept.require_issuer,
            };
            self.sealed.put(part("consent", &self.id), &begun, TIME_TO_CONSENT, None).await?;
            Ok::<_, BoxError>(address.into())
        };
        Ok(prepare.await?)
    }

    /// What was begun is found by its owner, so a code that comes back in anyone else's browser is not used.
    pub(super) async fn finish(
        &self,
        code: String,
        state: &str,
        issuer: Option<&str>,
        entry: &Entry,
    ) -> Result<(), NotConnected> {
        let begun = self.sealed.find::<Begun>(part("consent", &self.id).key).await?;
        let (secret, Begun { source, pending, names_issuer }) = begun
            .filter(|(_, begun)| begun.pending.state == state)
            .ok_or(NotConnected::Invalid(
                "That consent took too long, or someone else began it. Connect again",
            ))?;
        // RFC 9207.
        if (names_issuer || issuer.is_some()) && issuer != source.endpoints.issuer.as_deref() {
            return Err(NotConnected::Invalid(
                "The answer is not from the service's authorization server",
            ));
        }
        // A code that is sent twice may end the grant that it gave.
        if !self
            .sealed
            .store
            .claim_secret(&secret, TIME_TO_CONSENT)
            .await
            .map_err(BoxError::from)?
        {
            return Err(NotConnected::Invalid("That consent has been used. Connect again"));
        }
        // While it is claimed, it would hold up a change of key.
        self.sealed
            .store
            .remove_secret(&self.id.owner, secret.key, None)
            .await
            .map_err(BoxError::from)?;
        let tokens =
            self.client(source.clone()).redeem(pending, code).await.map_err(
                |error| match error {
                    Error::Refused(_) => NotConnected::Invalid(
                        "The service's authorization server refused. Connect again",
                    ),
                    other => NotConnected::Failed(other.into()),
                },
            )?;
        let grant = Grant { version: Uuid::new_v4(), source, tokens };
        Ok(self.sealed.put(record(&self.id), &grant, LIFE, Some(entry)).await?)
    }

    /// What the service answers a request that has no token. Some name their metadata only there.
    async fn challenge(&self) -> Result<Option<String>, BoxError> {
        let request = http::Request::post(&self.connection.url)
            .header(http::header::CONTENT_TYPE, "application/json")
            .header(http::header::ACCEPT, "application/json, text/event-stream")
            .body(
                json!({ "jsonrpc": "2.0", "id": 0, "method": "tools/list" }).to_string().into(),
            )?;
        let answer = self.http.call(request).await?;
        Ok(answer
            .headers()
            .get(http::header::WWW_AUTHENTICATE)
            .and_then(|it| it.to_str().ok())
            .map(Into::into))
    }

    /// With what she has granted before, and what the service has since found lacking.
    async fn widened(&self, mut scopes: Vec<String>, lasts: bool) -> Result<Vec<String>, BoxError> {
        if let Some((_, wanted)) =
            self.sealed.find::<String>(part("wanted scopes", &self.id).key).await?
        {
            let earlier = self.sealed.find::<Grant>(key(&self.id)).await?;
            scopes.extend(earlier.into_iter().flat_map(|(_, grant)| grant.source.scopes));
            scopes.extend(wanted.split_whitespace().map(Into::into));
        }
        if lasts && !scopes.is_empty() {
            scopes.push(OFFLINE.into());
        }
        scopes.sort_unstable();
        scopes.dedup();
        Ok(scopes)
    }

    fn client(&self, source: Source) -> Client {
        let configured = match &self.connection.method {
            Method::OAuth { client_id: Some(id), client_secret_env: Some(name), .. }
                if *id == source.client_id =>
            {
                env::var(name).ok().map(|secret| secret.trim().into())
            }
            _ => None,
        };
        let client = (source.client_id, source.client_secret.or(configured));
        Client::for_resource(source.resource, client, source.endpoints, self.http.clone())
    }
}
