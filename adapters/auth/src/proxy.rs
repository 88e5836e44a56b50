//! The policy `header`: a trusted proxy has signed the caller in.

use partywall_core::{
    async_trait,
    identity::{AuthError, Authenticator, Credential, Grant, Name, Principal},
};

use crate::{TokenDigest, from_outside};

/// Believes `X-User`, `X-Actor` and `X-Tenant`. The proxy must strip those from what it receives,
/// and must be the only way in.
#[derive(Clone, Debug)]
pub struct ProxyHeaders {
    secret: Option<TokenDigest>,
    groups_header: Option<String>,
}

impl ProxyHeaders {
    /// Believes only requests that have this secret in `X-Proxy-Secret`, or with none, whoever can
    /// connect.
    pub fn new(secret: Option<TokenDigest>) -> Self {
        Self { secret, groups_header: None }
    }

    /// Also believes this header's groups, which are separated by commas. The proxy must strip it too.
    #[must_use]
    pub fn groups_header(self, name: &str) -> Self {
        Self { groups_header: Some(name.to_ascii_lowercase()), ..self }
    }
}

#[async_trait]
impl Authenticator for ProxyHeaders {
    async fn authenticate(&self, credential: Credential<'_>) -> Result<Grant, AuthError> {
        let subject = name(credential, "x-user")?.ok_or(AuthError::Missing)?;
        if self.secret.is_some()
            && only(credential, "x-proxy-secret")?.map(TokenDigest::of) != self.secret
        {
            return Err(AuthError::Invalid("the proxy's secret is missing or wrong"));
        }
        let principal = Principal::new(subject)
            .with_tenant(name(credential, "x-tenant")?)
            .with_actor(name(credential, "x-actor")?);
        let listed = self
            .groups_header
            .as_ref()
            .map(|header| only(credential, header))
            .transpose()?
            .flatten();
        let listed = String::from_utf8_lossy(listed.unwrap_or_default());
        let groups = listed.split(',').filter_map(|group| group.trim().parse().ok());
        Ok(Grant::new(from_outside(principal)?).in_groups(groups.collect()))
    }

    fn takes_tokens(&self) -> bool {
        false
    }
}

/// A header sent twice may be the caller's own beside the proxy's.
fn only<'a>(credential: Credential<'a>, header: &str) -> Result<Option<&'a [u8]>, AuthError> {
    match credential.header(header)[..] {
        [] => Ok(None),
        [value] => Ok(Some(value)),
        _ => Err(AuthError::Invalid("an identity header was sent twice")),
    }
}

pub(crate) fn name(credential: Credential<'_>, header: &str) -> Result<Option<Name>, AuthError> {
    let parse = |value| str::from_utf8(value).ok().and_then(|text| text.parse().ok());
    let valid =
        |value| parse(value).ok_or(AuthError::Invalid("an identity header is not a valid name"));
    only(credential, header)?.map(valid).transpose()
}
