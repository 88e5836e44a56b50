//! A key that a child can use and never see.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use hyper::{
    HeaderMap, Method, Request,
    header::{AUTHORIZATION, HeaderValue},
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
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Terms {
    /// The hosts that get it, which are thereby reachable.
    pub hosts: Vec<Entry>,
    /// The paths there that get it, if not all.
    pub paths: Option<Vec<Route>>,
}

impl Terms {
    /// For every path on these hosts.
    pub fn new(hosts: Vec<Entry>) -> Self {
        Self { hosts, paths: None }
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
    pub key: SecretString,
    pub terms: Arc<Terms>,
}

impl Loan {
    pub(crate) fn is_for(&self, destination: &Destination) -> bool {
        self.terms.hosts.iter().any(|entry| entry.covers(destination))
    }

    /// Puts the key where a request to one of its hosts has the stand-in, if the terms allow.
    pub(crate) fn apply<B>(&self, request: &mut Request<B>) {
        // The answer to TRACE is the request itself.
        let is_allowed = request.method() != Method::TRACE
            && self.terms.paths.as_ref().is_none_or(|routes| {
                let path = route::plain(request.uri().path());
                path.is_some_and(|path| routes.iter().any(|route| route.matches(request, &path)))
            });
        if is_allowed {
            self.replace_in(request.headers_mut());
        }
    }

    fn replace_in(&self, headers: &mut HeaderMap) {
        for (name, value) in headers {
            let lent = value.to_str().ok().and_then(|given| match name {
                name if name == AUTHORIZATION => self.in_authorization(given),
                name if KEY_HEADERS.contains(&name.as_str()) => self.key_for(given).map(Into::into),
                _ => None,
            });
            if let Some(mut lent) = lent.and_then(|lent| HeaderValue::try_from(lent).ok()) {
                lent.set_sensitive(true);
                *value = lent;
            }
        }
    }

    fn in_authorization(&self, given: &str) -> Option<String> {
        let (scheme, credential) = given.split_once(' ')?;
        let lent = match scheme.to_ascii_lowercase().as_str() {
            "bearer" => self.key_for(credential.trim())?.to_owned(),
            "basic" => {
                let pair = String::from_utf8(STANDARD.decode(credential.trim()).ok()?).ok()?;
                let (user, password) = pair.split_once(':')?;
                STANDARD.encode(match self.key_for(password) {
                    Some(key) => format!("{user}:{key}"),
                    None => format!("{}:{password}", self.key_for(user)?),
                })
            }
            _ => return None,
        };
        Some(format!("{scheme} {lent}"))
    }

    fn key_for(&self, credential: &str) -> Option<&str> {
        (credential == self.stand_in).then(|| self.key.expose_secret())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(method: Method, header: &str, value: &str) -> String {
        let terms = Arc::new(Terms::new(Vec::new()));
        let request = Request::builder().method(method).header(header, value);
        let mut request = request.body(()).unwrap();
        Loan { stand_in: "hers".into(), key: "KEY".into(), terms }.apply(&mut request);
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
