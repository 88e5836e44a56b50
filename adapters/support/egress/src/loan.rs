//! A key that a child can use and never see.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use hyper::{
    HeaderMap, Method, Request,
    header::{AUTHORIZATION, HeaderValue},
};
use partywall_core::{
    Incident,
    agent::{Lender, NotLent},
    connection::{Connection, GrantType, Kind},
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::{
    Invalid,
    entry::{Destination, Entry},
    route::{self, Route},
};

/// The headers whose whole value is a key. A far end may quote any other back.
const KEY_HEADERS: [&str; 3] = ["x-api-key", "x-goog-api-key", "api-key"];

/// Where a key may go.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Terms {
    /// The hosts that get it, which are thereby reachable.
    pub hosts: Vec<Entry>,
    /// The paths there that get it, if not all.
    pub paths: Option<Vec<Route>>,
    /// Has each owner's own credential lent, which is got in this way.
    pub auth: Option<Kind>,
    /// The audience that her token is exchanged for.
    pub audience: Option<String>,
    /// The scopes to ask for.
    pub scopes: Vec<String>,
    /// How the issuer is asked for an exchange.
    pub grant: Option<GrantType>,
    /// The only authorization server that it may name.
    pub issuer: Option<String>,
    /// The client that is registered there, in place of registering one.
    pub client_id: Option<String>,
    /// The environment variable that holds that client's secret.
    pub client_secret_env: Option<String>,
    /// Whether a turn goes on without hers, where it would otherwise wait.
    pub optional: bool,
}

impl Terms {
    /// For every path on these hosts.
    pub fn new(hosts: Vec<Entry>) -> Self {
        Self { hosts, ..Self::default() }
    }

    /// Refuses terms under which the key would go nowhere, or anywhere. The error names the field.
    pub fn check(&self) -> Result<(), (&'static str, Invalid)> {
        if self.hosts.is_empty() {
            Err(("hosts", Invalid("expected the hosts that may have the key")))
        } else if self.hosts.contains(&Entry::Public) {
            Err((
                "hosts",
                Invalid(r#""public" would let a child send the key to a host of its own"#),
            ))
        } else if self.paths.as_ref().is_some_and(Vec::is_empty) {
            Err(("paths", Invalid("expected some paths; leave it out for all")))
        } else {
            Ok(())
        }
    }
}

/// One key, as it is lent to one child.
#[derive(Clone)]
pub struct Loan {
    /// What the child holds in its place.
    pub stand_in: String,
    pub key: Key,
    pub terms: Arc<Terms>,
}

#[derive(Clone)]
pub enum Key {
    /// The server's, which is the same for everyone.
    Shared(SecretString),
    /// Its owner's. It is got for each request, since it may expire or be removed while the child runs.
    Own(Lender, Arc<Connection>),
}

impl Loan {
    pub(crate) fn is_for(&self, destination: &Destination) -> bool {
        self.terms.hosts.iter().any(|entry| entry.covers(destination))
    }

    /// Puts the key where a request to one of its hosts has the stand-in, if the terms allow.
    pub(crate) async fn apply<B>(&self, request: &mut Request<B>) {
        // The answer to TRACE is the request itself.
        let is_allowed = request.method() != Method::TRACE
            && self.terms.paths.as_ref().is_none_or(|routes| {
                let path = route::plain(request.uri().path());
                path.is_some_and(|path| routes.iter().any(|route| route.matches(request, &path)))
            });
        if !is_allowed {
            return;
        }
        match &self.key {
            Key::Shared(key) => _ = self.replace_in(request.headers_mut(), key.expose_secret()),
            // Without hers the stand-in goes, and the host refuses it.
            Key::Own(lender, connection)
                if self.replace_in(request.headers_mut(), &self.stand_in) =>
            {
                match lender.lend(connection).await {
                    Ok(lent) => _ = self.replace_in(request.headers_mut(), lent.secret()),
                    Err(NotLent::Unavailable(cause)) => {
                        _ = Incident::report("a key was not lent", &*cause)
                    }
                    Err(NotLent::Missing(_)) => {}
                }
            }
            Key::Own(..) => {}
        }
    }

    /// Returns whether the stand-in was there.
    fn replace_in(&self, headers: &mut HeaderMap, key: &str) -> bool {
        let mut was_there = false;
        for (name, value) in headers {
            let lent = value.to_str().ok().and_then(|given| match name {
                name if name == AUTHORIZATION => self.in_authorization(given, key),
                name if KEY_HEADERS.contains(&name.as_str()) => {
                    (given == self.stand_in).then(|| key.into())
                }
                _ => None,
            });
            if let Some(mut lent) = lent.and_then(|lent| HeaderValue::try_from(lent).ok()) {
                lent.set_sensitive(true);
                (*value, was_there) = (lent, true);
            }
        }
        was_there
    }

    fn in_authorization(&self, given: &str, key: &str) -> Option<String> {
        let key_for = |credential: &str| (credential == self.stand_in).then_some(key);
        let (scheme, credential) = given.split_once(' ')?;
        let lent = match scheme.to_ascii_lowercase().as_str() {
            "bearer" => key_for(credential.trim())?.to_owned(),
            "basic" => {
                let pair = String::from_utf8(STANDARD.decode(credential.trim()).ok()?).ok()?;
                let (user, password) = pair.split_once(':')?;
                STANDARD.encode(match key_for(password) {
                    Some(key) => format!("{user}:{key}"),
                    None => format!("{}:{password}", key_for(user)?),
                })
            }
            _ => return None,
        };
        Some(format!("{scheme} {lent}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(method: Method, header: &str, value: &str) -> String {
        let terms = Arc::new(Terms::new(Vec::new()));
        let request = Request::builder().method(method).header(header, value);
        let mut request = request.body(()).unwrap();
        let loan = Loan { stand_in: "hers".into(), key: Key::Shared("KEY".into()), terms };
        tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap()
            .block_on(loan.apply(&mut request));
        request.headers()[header].to_str().unwrap().to_owned()
    }

    fn basic(pair: &str) -> String {
        format!("Basic {}", STANDARD.encode(pair))
    }

    #[test]
    fn the_stand_in_is_replaced_where_it_is_the_credential() {
        for (header, given, lent) in [
            ("authorization", "Bearer hers", "Bearer KEY"),
            ("authorization", "bearer  hers", "bearer KEY"),
            ("authorization", &basic("git:hers"), &basic("git:KEY")),
            ("authorization", &basic("hers:"), &basic("KEY:")),
            ("x-api-key", "hers", "KEY"),
            ("x-goog-api-key", "hers", "KEY"),
            ("api-key", "hers", "KEY"),
        ] {
            assert_eq!(sent(Method::GET, header, given), lent);
            assert_eq!(sent(Method::TRACE, header, given), given);
        }
    }

    #[test]
    fn it_is_replaced_nowhere_else_and_nothing_else_is() {
        for (header, given) in [
            ("authorization", "Bearer his"),
            ("authorization", "Bearer hers hers"),
            ("authorization", "Digest hers"),
            ("authorization", "hers"),
            ("authorization", &basic("git:hers!")),
            ("x-api-key", "see hers"),
            ("user-agent", "hers"),
            ("cookie", "hers"),
        ] {
            assert_eq!(sent(Method::GET, header, given), given);
        }
    }
}
