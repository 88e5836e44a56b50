//! From a request's headers to a scope.

use axum::http::{
    HeaderMap, StatusCode,
    header::{AUTHORIZATION, HOST, ORIGIN},
    uri::Authority,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use partywall_core::{
    address::is_loopback,
    audit,
    identity::{Credential, Gate, Headers, Scope},
    quota::Rate,
};
use url::Url;

use crate::{Denial, SocketHandle};

/// A [`Gate`], with the checks that keep other people's web pages away from it.
#[derive(Clone)]
pub struct Entrance {
    gate: Gate,
    origins: Vec<String>,
    loopback_only: bool,
    rate: Option<Rate>,
}

impl Entrance {
    /// An entrance that refuses every request that has an `Origin`.
    pub fn new(gate: Gate) -> Self {
        Self { gate, origins: Vec::new(), loopback_only: false, rate: None }
    }

    /// Lets in requests from pages of this URL's origin.
    #[must_use]
    pub fn allow_origin(mut self, url: &Url) -> Self {
        self.origins.push(origin_of(url));
        self
    }

    /// Requires `Host` to be a loopback name. Without it, a server that asks for no credential
    /// is open to any page that rebinds its DNS name to loopback.
    #[must_use]
    pub fn loopback_only(self) -> Self {
        Self { loopback_only: true, ..self }
    }

    /// Answers 429 to a subject who sends requests or upgrades faster than this.
    #[must_use]
    pub fn rate(self, rate: impl Into<Option<Rate>>) -> Self {
        Self { rate: rate.into(), ..self }
    }

    /// This entrance, for the socket whose upgrade is being answered. Whoever its
    /// [gate](Self::gate) admits later frees that socket of the limits on anonymous ones.
    #[must_use]
    #[doc(hidden)]
    pub fn for_this_socket(&self) -> Self {
        let mut entrance = self.clone();
        if let Some(handle) = SocketHandle::with_current(SocketHandle::clone) {
            entrance.gate = entrance.gate.on_admission(move || handle.sign_in());
        }
        entrance
    }

    /// The gate, for credentials that arrive later, inside a protocol.
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// Admits a request, which must carry a credential.
    pub async fn admit(&self, headers: &HeaderMap) -> Result<Scope, Denial> {
        self.screen(headers)?;
        self.identify(headers, bearer_token(headers)).await
    }

    /// Admits a WebSocket upgrade. Not every client can set headers on one, so the token may also
    /// be the password of Basic authentication, or be left for later, which gives `None`: check
    /// that one with [`for_this_socket`](Self::for_this_socket).
    #[doc(hidden)]
    pub async fn admit_upgrade(&self, headers: &HeaderMap) -> Result<Option<Scope>, Denial> {
        self.screen(headers)?;
        if self.gate.takes_tokens() && !headers.contains_key(AUTHORIZATION) {
            // A proxy may have sent someone else's request on this socket before.
            SocketHandle::with_current(SocketHandle::sign_out);
            return Ok(None);
        }
        let password = basic_password(headers);
        Ok(Some(self.identify(headers, password.as_deref().or(bearer_token(headers))).await?))
    }

    /// Checks `Origin` and `Host` alone, for what needs no credential.
    pub fn screen(&self, headers: &HeaderMap) -> Result<(), Denial> {
        let allowed = |origin: &[u8]| {
            self.origins.iter().any(|allowed| allowed.as_bytes().eq_ignore_ascii_case(origin))
        };
        if !headers.get_all(ORIGIN).iter().all(|origin| allowed(origin.as_bytes())) {
            audit::record(None, "sign_in", "origin", "refused");
            let detail = "This origin is not allowed here (server.allowed_origins).";
            return Err(Denial::new(StatusCode::FORBIDDEN, detail));
        }
        if self.loopback_only && !names_loopback(headers) {
            audit::record(None, "sign_in", "host", "refused");
            let detail = "Host must be a loopback name on a server that asks for no credential.";
            return Err(Denial::new(StatusCode::FORBIDDEN, detail));
        }
        Ok(())
    }

    async fn identify(&self, headers: &HeaderMap, token: Option<&str>) -> Result<Scope, Denial> {
        let headers = RequestHeaders(headers);
        let credential = token.map(Credential::bearer).unwrap_or_default().with_headers(&headers);
        let scope = self.gate.admit(credential).await?;
        if let Some(rate) = &self.rate {
            rate.take(scope.principal())?;
        }
        SocketHandle::with_current(SocketHandle::sign_in);
        Ok(scope)
    }
}

/// A URL's origin, as a browser would send it.
pub fn origin_of(url: &Url) -> String {
    match url.origin() {
        origin if origin.is_tuple() => origin.ascii_serialization(),
        // An opaque origin serializes as "null", which any sandboxed page can send.
        _ => url.as_str().trim_end_matches('/').to_owned(),
    }
}

fn names_loopback(headers: &HeaderMap) -> bool {
    let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| is_loopback(authority.host()))
}

/// What follows the scheme in the one `Authorization` header. Two of them count as none, since a
/// proxy and this server might each believe another.
fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let value = values.next().filter(|_| values.next().is_none())?;
    let (given, rest) = str::from_utf8(value.as_bytes()).ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| rest.trim_matches(' '))
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    authorization(headers, "bearer")
}

fn basic_password(headers: &HeaderMap) -> Option<String> {
    let pair = BASE64_STANDARD.decode(authorization(headers, "basic")?).ok()?;
    Some(String::from_utf8(pair).ok()?.split_once(':')?.1.to_owned())
}

struct RequestHeaders<'a>(&'a HeaderMap);

impl Headers for RequestHeaders<'_> {
    fn values(&self, name: &str) -> Vec<&[u8]> {
        self.0.get_all(name).iter().map(|value| value.as_bytes()).collect()
    }
}

#[cfg(test)]
mod tests {
    use partywall_core::identity::Principal;

    use super::*;

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    fn entrance() -> Entrance {
        Entrance::new(Gate::new(Principal::local()))
    }

    #[test]
    fn only_listed_origins_pass() {
        let entrance = entrance()
            .allow_origin(&"https://app.example.com:443/prefix".parse().unwrap())
            .allow_origin(&"vscode-webview://panel".parse().unwrap());
        let passes = |origin| entrance.screen(&headers(&[("origin", origin)])).is_ok();
        assert!(entrance.screen(&HeaderMap::new()).is_ok());
        assert!(passes("https://app.example.com") && passes("vscode-webview://panel"));
        for foreign in ["http://app.example.com", "https://app.example.com.test", "null", ""] {
            assert!(!passes(foreign), "{foreign}");
        }
    }

    #[test]
    fn an_open_server_answers_to_loopback_names_only() {
        let entrance = entrance().loopback_only();
        let passes = |host| entrance.screen(&headers(&[("host", host)])).is_ok();
        assert!(passes("localhost:7700") && passes("127.0.0.1") && passes("[::1]:7700"));
        assert!(!passes("rebound.example:7700") && !passes("localhost.example"));
        assert!(entrance.screen(&HeaderMap::new()).is_err());
    }

    #[test]
    fn a_token_is_read_from_one_authorization_header_in_any_case() {
        assert_eq!(bearer_token(&headers(&[("authorization", "bEaReR  abc")])), Some("abc"));
        assert_eq!(bearer_token(&headers(&[("authorization", "Basic abc")])), None);
        let twice = headers(&[("authorization", "Bearer a"), ("authorization", "Bearer b")]);
        assert_eq!(bearer_token(&twice), None);
        let basic = headers(&[("authorization", "Basic eDphOmI=")]);
        assert_eq!(basic_password(&basic).as_deref(), Some("a:b"));
    }
}
