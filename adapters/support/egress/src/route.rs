//! Which requests to a host may carry its key.

use std::str::FromStr;

use glob::{MatchOptions, Pattern};
use hyper::{Method, Request, header::UPGRADE};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use crate::Invalid;

/// A glob over paths, in a key's `paths`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Route {
    pattern: Pattern,
    verb: Verb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    /// An operator's route, in which `*` also matches `/`.
    Any,
    Get,
    Post,
    WebSocket,
}

impl Route {
    pub(crate) fn new(verb: Verb, glob: &str) -> Result<Self, Invalid> {
        let pattern = Pattern::new(glob).map_err(|error| Invalid(error.msg))?;
        Ok(Self { pattern, verb })
    }

    /// `path` is the request's, [decoded](plain).
    pub(crate) fn matches<B>(&self, request: &Request<B>, path: &str) -> bool {
        let verb_fits = match self.verb {
            Verb::Any => true,
            Verb::Get => request.method() == Method::GET,
            Verb::Post => request.method() == Method::POST,
            Verb::WebSocket => {
                request.method() == Method::GET && request.headers().contains_key(UPGRADE)
            }
        };
        let require_literal_separator = self.verb != Verb::Any;
        let options = MatchOptions { require_literal_separator, ..MatchOptions::new() };
        verb_fits && self.pattern.matches_with(path, options)
    }
}

impl FromStr for Route {
    type Err = Invalid;

    fn from_str(glob: &str) -> Result<Self, Invalid> {
        if !glob.starts_with(['/', '*']) {
            return Err(Invalid(r#"expected a glob over whole paths, such as "/acme/*""#));
        }
        Self::new(Verb::Any, glob)
    }
}

impl TryFrom<String> for Route {
    type Error = Invalid;

    fn try_from(glob: String) -> Result<Self, Invalid> {
        glob.parse()
    }
}

/// A path with its `.` and `..` resolved. This is the one that is sent on.
pub(crate) fn normalised(path: &str) -> Option<String> {
    let url = Url::parse(&format!("http://host/{}", path.strip_prefix('/')?)).ok()?;
    Some(url.path().to_owned())
}

/// A normalised path, decoded. It is `None` if a far end could still read it as another: by
/// decoding twice, by finding a new `..`, or by cutting it short.
pub(crate) fn plain(path: &str) -> Option<String> {
    let decoded = percent_decode_str(path).decode_utf8().ok()?;
    let climbs = |segment: &str| segment.trim_start().starts_with("..");
    let is_ambiguous = decoded.split(['/', '\\']).any(climbs)
        || decoded.contains(|c: char| c.is_control() || "?#;".contains(c))
        || percent_decode_str(&decoded).ne(decoded.bytes());
    (!is_ambiguous).then(|| decoded.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_judged_as_the_far_end_would_read_it() {
        let route: Route = "/acme/*".parse().unwrap();
        let opens = |path| {
            let path = normalised(path).and_then(|path| plain(&path));
            path.is_some_and(|path| route.matches(&Request::new(()), &path))
        };
        for path in
            ["/acme/a.git/info/refs", "/%61cme/a", "/other/../acme/a", "/acme/a%2Fb", "/acme/a...b"]
        {
            assert!(opens(path), "{path}");
        }
        for path in [
            "/acme",
            "/acmex/a",
            "/ACME/a",
            "//other/acme/a",
            "/acme/../other",
            "/acme/%2e%2E/other",
            "/acme/..%2fother",
            "/acme/..%5cother",
            "/acme\\..\\other",
            "/acme/%252e%252e/other",
            "/acme/..;/other",
            "/acme/a%00",
            "/acme/%c0%ae%c0%ae/other",
            "*",
        ] {
            assert!(!opens(path), "{path}");
        }
    }
}
