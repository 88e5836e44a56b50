//! What is told in headers, and keeping their secrets out of the log.

use partywall_core::identity::Principal;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::{
    StatusCode,
    header::{HeaderMap, HeaderValue},
};
use url::Url;

const MAX_COMPLAINT_CHARS: usize = 500;

/// Names `who` in `X-Tenant`, `X-User` and `X-Actor`, in place of whatever those held.
pub fn name_principal(headers: &mut HeaderMap, who: &Principal) {
    let parts = [Some(who.tenant()), Some(who.subject()), who.actor()];
    for (header, name) in ["x-tenant", "x-user", "x-actor"].into_iter().zip(parts) {
        match name.and_then(|name| escaped(name.as_str())) {
            Some(name) => headers.insert(header, name),
            None => headers.remove(header),
        };
    }
}

/// Percent-encodes what a header would garble. It would trim `" alice"` into somebody else.
fn escaped(name: &str) -> Option<HeaderValue> {
    const GARBLED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
    utf8_percent_encode(name, GARBLED).to_string().try_into().ok()
}

/// Whether an answer with this status and `WWW-Authenticate` header turns the credential itself away.
pub fn is_refusal(status: StatusCode, challenge: Option<&str>) -> bool {
    let lacks_scope = challenge.is_some_and(|it| it.contains("insufficient_scope"));
    status == StatusCode::UNAUTHORIZED || (status == StatusCode::FORBIDDEN && lacks_scope)
}

/// The start of what a server said, without anything in `url` or `headers` that may be a secret.
pub fn redact(said: &str, url: &Url, headers: &HeaderMap) -> String {
    let values = headers.values().filter(|value| value.is_sensitive());
    let values = values.filter_map(|value| str::from_utf8(value.as_bytes()).ok());
    let query: Vec<_> = url.query_pairs().map(|(_, value)| value).collect();
    let secrets = values.filter_map(|value| value.split(' ').next_back());
    let secrets = secrets.chain(query.iter().map(AsRef::as_ref)).chain(url.password());
    let said = (secrets.filter(|secret| secret.len() > 3))
        .fold(said.to_owned(), |said, secret| said.replace(secret, "(hidden)"));
    said.chars().take(MAX_COMPLAINT_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_differ_are_told_apart() {
        let mut headers = HeaderMap::new();
        headers.insert("x-actor", HeaderValue::from_static("earlier"));
        name_principal(&mut headers, &Principal::new(" zoë%20|1".parse().unwrap()));
        assert_eq!(headers["x-user"], "%20zo%C3%AB%2520|1");
        assert_eq!(headers["x-tenant"], "default");
        assert!(!headers.contains_key("x-actor"));
    }
}
