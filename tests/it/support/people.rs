//! Principals written as `[actor for ]subject[@tenant]`. That text is also their bearer token, in
//! which ` in group,group` may follow.

use partywall_core::{
    async_trait,
    identity::{AuthError, Authenticator, Credential, Gate, Grant, Name, Principal, Scope},
};

/// The one token that the test gate refuses.
pub(crate) const BAD_TOKEN: &str = "nobody";

pub(crate) fn principal(who: &str) -> Principal {
    let name = |text: &str| text.parse::<Name>().unwrap();
    let (actor, rest) = who.split_once(" for ").map_or((None, who), |(a, rest)| (Some(a), rest));
    let (subject, tenant) = rest.split_once('@').map_or((rest, None), |(s, t)| (s, Some(t)));
    Principal::new(name(subject)).with_tenant(tenant.map(name)).with_actor(actor.map(name))
}

pub(crate) fn gate() -> Gate {
    Gate::new(TokenIsName).allow_actors(["*".parse().unwrap()])
}

pub(crate) async fn scope(who: &str) -> Scope {
    gate().admit(Credential::bearer(who)).await.unwrap()
}

struct TokenIsName;

#[async_trait]
impl Authenticator for TokenIsName {
    async fn authenticate(&self, credential: Credential<'_>) -> Result<Grant, AuthError> {
        match credential.token() {
            None => Err(AuthError::Missing),
            Some(BAD_TOKEN) => Err(AuthError::Invalid("unknown token")),
            Some(token) => {
                let (who, groups) = token.split_once(" in ").unwrap_or((token, ""));
                Ok(Grant::new(principal(who))
                    .in_groups(groups.split(',').flat_map(str::parse).collect()))
            }
        }
    }
}
