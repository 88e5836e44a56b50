//! This server's cookies, none of which a script can read.

use std::time::Duration;

use axum::http::{
    HeaderMap, HeaderName,
    header::{COOKIE, SET_COOKIE},
};
use cookie::{Cookie, SameSite};
use url::Url;

use crate::TokenDigest;

pub(super) struct Cookies {
    prefix: String,
    path: String,
    is_secure: bool,
}

impl Cookies {
    /// Servers on other ports of a host share its cookies, so the names stand for the whole URL.
    pub(super) fn at(url: &Url) -> Self {
        let is_secure = url.scheme() == "https";
        // With `__Host-`, no other subdomain can set one in our name.
        let guard = match (is_secure, url.path()) {
            (true, "/") => "__Host-",
            (true, _) => "__Secure-",
            (false, _) => "",
        };
        let digest = TokenDigest::of(url.as_str()).to_string();
        Self {
            prefix: format!("{guard}partywall-{digest:.8}-"),
            path: url.path().into(),
            is_secure,
        }
    }

    /// A life of zero removes it.
    pub(super) fn set(&self, name: &str, value: &str, life: Duration) -> (HeaderName, String) {
        let cookie = Cookie::build((format!("{}{name}", self.prefix), value))
            .path(&self.path)
            .secure(self.is_secure)
            .http_only(true)
            .same_site(SameSite::Lax)
            .max_age(life.try_into().unwrap_or_default());
        (SET_COOKIE, cookie.to_string())
    }

    pub(super) fn get(&self, name: &str, headers: &HeaderMap) -> Option<String> {
        let lines =
            headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
        let ours = cookies.find(|cookie| cookie.name().strip_prefix(&self.prefix) == Some(name))?;
        Some(ours.value().into())
    }
}
