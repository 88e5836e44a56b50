//! Reading what an operator says about a server.

use std::{collections::BTreeMap, env};

use partywall_core::{agent::InvalidSetting, connection::Connection};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

/// A secret that is either given as `key`, or held by the variable that `{key}_env` names.
pub fn secret(
    key: &str,
    given: Option<&SecretString>,
    holder: Option<&str>,
) -> Result<Option<SecretString>, InvalidSetting> {
    let holder_key = format!("{key}_env");
    match (given, holder) {
        (Some(_), Some(name)) => {
            Err(InvalidSetting::new(&holder_key, name, format_args!("{key} is set too")))
        }
        (None, Some(name)) => variable(&holder_key, name).map(Some),
        (given, None) => Ok(given.map(|secret| secret.expose_secret().trim().into())),
    }
}

pub fn http_url(key: &str, text: &str) -> Result<Url, InvalidSetting> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        let after_password = text.rsplit('@').next().unwrap_or_default();
        let shown = after_password.split('?').next().unwrap_or_default();
        InvalidSetting::new(key, shown, "expected an http or https URL")
    })
}

/// `url` with these segments added to its path.
pub fn below(mut url: Url, path: &[&str]) -> Url {
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}

/// The headers of a `headers` table and of a `headers_env` table.
pub fn headers(
    given: &BTreeMap<String, SecretString>,
    from_env: &BTreeMap<String, String>,
) -> Result<HeaderMap, InvalidSetting> {
    let given = given.iter().map(|(name, value)| ("headers", name, Ok(value.clone())));
    let from_env = from_env.iter().map(|(name, holder)| {
        ("headers_env", name, variable(&format!("headers_env.{name}"), holder))
    });
    let header = |(table, name, value): (_, &String, Result<SecretString, _>)| {
        let header = HeaderName::try_from(name)
            .map_err(|_| InvalidSetting::new(table, name, "not a header's name"))?;
        Ok((header, header_value(&format!("{table}.{name}"), value?.expose_secret())?))
    };
    given.chain(from_env).map(header).collect()
}

/// Adds the bearer token of a `token` or a `token_env`, if there is one.
pub fn with_token(
    mut headers: HeaderMap,
    given: Option<&SecretString>,
    holder: Option<&str>,
) -> Result<HeaderMap, InvalidSetting> {
    if let Some(token) = secret("token", given, holder)? {
        let bearer = format!("Bearer {}", token.expose_secret());
        headers.insert(AUTHORIZATION, header_value("token", &bearer)?);
    }
    Ok(headers)
}

/// Refuses a credential for everybody beside each owner's own, since nothing may fall back to it.
pub fn require_no_token(
    headers: &HeaderMap,
    own: Option<&Connection>,
) -> Result<(), InvalidSetting> {
    match own.filter(|_| headers.contains_key(AUTHORIZATION)) {
        Some(_) => Err(InvalidSetting::secret(
            "auth",
            "it cannot go with a token, or an Authorization header, that all would share",
        )),
        None => Ok(()),
    }
}

pub fn header_value(key: &str, text: &str) -> Result<HeaderValue, InvalidSetting> {
    let mut value = HeaderValue::from_str(text)
        .map_err(|_| InvalidSetting::secret(key, "a header can hold only printable ASCII"))?;
    value.set_sensitive(true);
    Ok(value)
}

fn variable(key: &str, name: &str) -> Result<SecretString, InvalidSetting> {
    let value = env::var(name).ok().filter(|value| !value.trim().is_empty());
    let unset = || InvalidSetting::new(key, name, "that environment variable is not set");
    value.map(|value| value.trim().into()).ok_or_else(unset)
}
