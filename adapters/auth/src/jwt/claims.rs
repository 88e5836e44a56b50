//! From a verified token's claims to a principal. These rules are plain functions: those of
//! `jsonwebtoken` read the clock themselves, and take a list for `iss`.

use std::{sync::Once, time::Duration};

use partywall_core::identity::{AuthError, Groups, Name, Principal};
use serde_json::Value;

use crate::from_outside;

/// How far the issuer's clock may be from ours, in seconds.
const LEEWAY: f64 = 60.0;

/// Where issuers name the client that asked for the token, in the order tried.
const CLIENT_CLAIMS: [&str; 4] = ["azp", "client_id", "appid", "cid"];

/// What Keycloak and Cognito call the tokens that are not for a server.
const OTHER_KINDS: [&str; 3] = ["id", "refresh", "offline"];

/// What a token must claim, and which claims say who is calling.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClaimRules {
    issuer: String,
    audiences: Vec<String>,
    required_scopes: Vec<String>,
    groups_claim: String,
    subject_claim: String,
    tenant_claim: Option<String>,
    direct_clients: Vec<String>,
    max_delegation_depth: usize,
}

impl ClaimRules {
    /// Tokens from exactly this issuer, for this audience.
    pub fn new(issuer: impl Into<String>, audience: impl Into<String>) -> Self {
        Self {
            issuer: issuer.into(),
            audiences: vec![audience.into()],
            required_scopes: Vec::new(),
            groups_claim: "groups".into(),
            subject_claim: "sub".into(),
            tenant_claim: None,
            direct_clients: Vec::new(),
            max_delegation_depth: 3,
        }
    }

    /// Also takes tokens for this audience.
    pub fn or_audience(mut self, audience: impl Into<String>) -> Self {
        self.audiences.push(audience.into());
        self
    }

    /// Takes only tokens that have all of these in `scope` or `scp`.
    pub fn required_scopes(self, scopes: impl IntoIterator<Item = String>) -> Self {
        Self { required_scopes: scopes.into_iter().collect(), ..self }
    }

    /// Takes the groups from this claim, and not from `groups`.
    pub fn groups_claim(self, name: impl Into<String>) -> Self {
        Self { groups_claim: name.into(), ..self }
    }

    /// Takes the subject from this claim, and not from `sub`. A claim's name is tried whole, then
    /// as a dotted path.
    pub fn subject_claim(self, name: impl Into<String>) -> Self {
        Self { subject_claim: name.into(), ..self }
    }

    /// Takes the tenant from this claim, which every token must then have.
    pub fn tenant_claim(self, name: impl Into<String>) -> Self {
        Self { tenant_claim: Some(name.into()), ..self }
    }

    /// Names the clients with which people sign in for themselves. A token from any other has the
    /// actor `client:<id>`, unless its `act` claim names one. `"*"` names them all. Default: none.
    pub fn direct_clients(self, clients: impl IntoIterator<Item = String>) -> Self {
        Self { direct_clients: clients.into_iter().collect(), ..self }
    }

    /// How many actors a chain of `act` claims may hold. Default: 3.
    pub fn max_delegation_depth(self, max_delegation_depth: usize) -> Self {
        Self { max_delegation_depth, ..self }
    }

    /// Who is calling and for how much longer, `now` after the epoch.
    pub(super) fn check(
        &self,
        claims: &Value,
        now: Duration,
    ) -> Result<(Principal, Duration), AuthError> {
        self.require_ours(claims)?;
        let lifetime = lifetime(claims, now.as_secs_f64())?;
        let subject = name(find(claims, &self.subject_claim), "the token has no valid subject")?;
        let tenant = |claim: &str| name(find(claims, claim), "the token has no valid tenant");
        let tenant = self.tenant_claim.as_deref().map(tenant).transpose()?;
        let actor = match claims.get("act") {
            Some(act) => Some(self.current_actor(act, 1)?),
            None => self.client_as_actor(claims, &subject)?,
        };
        let principal = Principal::new(subject).with_tenant(tenant).with_actor(actor);
        self.require_scopes(claims)?;
        Ok((from_outside(principal)?, lifetime))
    }

    fn require_ours(&self, claims: &Value) -> Result<(), AuthError> {
        if claims["iss"] != self.issuer {
            return Err(AuthError::Invalid("the token is from another issuer"));
        }
        // Cognito's access tokens have no audience, and name their client instead.
        let named = claims.get("aud").unwrap_or(&claims["client_id"]);
        if !texts(named).any(|named| self.audiences.iter().any(|ours| ours == named)) {
            return Err(AuthError::Invalid("the token is for another audience"));
        }
        let mut kinds = texts(&claims["typ"]).chain(texts(&claims["token_use"]));
        if kinds.any(|kind| OTHER_KINDS.iter().any(|other| kind.eq_ignore_ascii_case(other))) {
            return Err(AuthError::Invalid("the token is not an access token"));
        }
        Ok(())
    }

    fn require_scopes(&self, claims: &Value) -> Result<(), AuthError> {
        let granted =
            || texts(&claims["scope"]).chain(texts(&claims["scp"])).flat_map(|it| it.split(' '));
        let has_all = self.required_scopes.iter().all(|scope| granted().any(|it| it == scope));
        if has_all { Ok(()) } else { Err(AuthError::InsufficientScope) }
    }

    pub(super) fn groups(&self, claims: &Value) -> Groups {
        static SAID: Once = Once::new();
        let listed = find(claims, &self.groups_claim);
        // Entra writes these two in place of a list that is too long.
        let is_elsewhere =
            claims["_claim_names"].get(&self.groups_claim).is_some() || claims["hasgroups"] == true;
        if listed.is_none() && is_elsewhere {
            SAID.call_once(|| tracing::warn!(
                "a token only points to its groups, so it has none: have the issuer list fewer, or use roles"
            ));
        }
        listed.into_iter().flat_map(texts).filter_map(|group| group.parse().ok()).collect()
    }

    /// The outermost actor of a chain (RFC 8693), all of which must be well formed.
    fn current_actor(&self, act: &Value, depth: usize) -> Result<Name, AuthError> {
        if depth > self.max_delegation_depth {
            return Err(AuthError::Invalid("there are more actors than auth.max_delegation_depth"));
        }
        if let Some(earlier) = act.get("act") {
            self.current_actor(earlier, depth + 1)?;
        }
        name(act.get("sub"), "the act claim is malformed")
    }

    fn client_as_actor(&self, claims: &Value, subject: &Name) -> Result<Option<Name>, AuthError> {
        let client = CLIENT_CLAIMS.iter().find_map(|claim| claims.get(claim));
        let client = client.and_then(Value::as_str).filter(|client| !client.is_empty());
        // Auth0 writes a service's subject as `ID@clients`.
        let is_itself =
            |client| matches!(subject.as_str().strip_prefix(client), Some("" | "@clients"));
        let is_direct = |client| self.direct_clients.iter().any(|direct| direct == client);
        if is_direct("*") || client.is_some_and(|c| is_direct(c) || is_itself(c)) {
            return Ok(None);
        }
        let actor = format!("client:{}", client.unwrap_or("?")).parse();
        actor.map(Some).map_err(|_| AuthError::Invalid("the token has no valid client"))
    }
}

fn lifetime(claims: &Value, now: f64) -> Result<Duration, AuthError> {
    let has_begun = |start: &Value| start.as_f64().is_some_and(|start| start - LEEWAY <= now);
    if !claims.get("nbf").is_none_or(has_begun) {
        return Err(AuthError::Invalid("the token is not valid yet"));
    }
    let expiry = claims["exp"].as_f64().ok_or(AuthError::Invalid("the token has no expiry"))?;
    match expiry + LEEWAY - now {
        left if left > 0.0 => Ok(Duration::try_from_secs_f64(left).unwrap_or(Duration::MAX)),
        _ => Err(AuthError::Invalid("the token has expired")),
    }
}

/// A claim that may be one text or a list.
fn texts(claim: &Value) -> impl Iterator<Item = &str> {
    claim
        .as_array()
        .map_or(std::slice::from_ref(claim), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}

/// Each step of a path may have dots of its own, as in `kubernetes.io.namespace`.
fn find<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    let below = |(dot, _)| find(claims.get(&name[..dot])?, &name[dot + 1..]);
    claims.get(name).or_else(|| name.match_indices('.').find_map(below))
}

fn name(claim: Option<&Value>, reason: &'static str) -> Result<Name, AuthError> {
    claim.and_then(|claim| claim.as_str()?.parse().ok()).ok_or(AuthError::Invalid(reason))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rules() -> ClaimRules {
        ClaimRules::new("issuer", "us").direct_clients(["*".into()])
    }

    /// The principal, as `tenant/subject/actor`, and its seconds left at the time 1000.
    fn checked(rules: &ClaimRules, changes: Value) -> Option<(String, u64)> {
        let mut claims = json!({"iss": "issuer", "aud": "us", "sub": "alice", "exp": 1000});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let (principal, left) = rules.check(&claims, Duration::from_secs(1000)).ok()?;
        Some((principal.key().replace('\u{1f}', "/"), left.as_secs()))
    }

    fn check<const N: usize>(rules: ClaimRules, cases: [(Value, Option<&str>); N]) {
        for (changes, expected) in cases {
            let who = checked(&rules, changes.clone()).map(|(who, _)| who);
            assert_eq!(who.as_deref(), expected, "{changes}");
        }
    }

    #[test]
    fn times_get_a_minute_of_leeway() {
        let left = |changes| checked(&rules(), changes).map(|(_, left)| left);
        assert_eq!(left(json!({"exp": 941})), Some(1));
        assert_eq!(left(json!({"exp": 1000.5, "nbf": 1060})), Some(60));
        assert_eq!(left(json!({"exp": 1e300})), Some(u64::MAX));
        for bad in
            [json!({"exp": 940}), json!({"exp": "2000"}), json!({"nbf": 1061}), json!({"nbf": "0"})]
        {
            assert_eq!(left(bad.clone()), None, "{bad}");
        }
    }

    #[test]
    fn issuer_and_audience_are_compared_whole() {
        check(
            rules(),
            [
                (json!({"aud": ["them", "us"]}), Some("default/alice/")),
                (json!({"aud": "us them"}), None),
                (json!({"aud": []}), None),
                (json!({"iss": "issuer/"}), None),
                (json!({"iss": ["issuer"]}), None),
            ],
        );
    }

    #[test]
    fn only_a_token_with_no_audience_is_for_the_client_that_it_names() {
        let is_ours = |claims| rules().require_ours(&claims).is_ok();
        assert!(is_ours(json!({"iss": "issuer", "client_id": "us"})));
        assert!(!is_ours(json!({"iss": "issuer", "client_id": "them"})));
        assert!(!is_ours(json!({"iss": "issuer", "client_id": "us", "aud": "them"})));
    }

    #[test]
    fn nobody_outside_is_the_local_user() {
        check(
            rules(),
            [(json!({"sub": "local"}), None), (json!({"sub": "local", "act": {"sub": "a"}}), None)],
        );
        check(
            rules().tenant_claim("t"),
            [(json!({"sub": "local", "t": "acme"}), Some("acme/local/"))],
        );
    }

    #[test]
    fn a_malformed_act_is_never_read_as_the_person() {
        check(
            rules().max_delegation_depth(2),
            [
                (json!({"act": {"sub": "a", "act": {"sub": "b"}}}), Some("default/alice/a")),
                (json!({"act": {"sub": "a", "act": {"sub": "b", "act": {"sub": "c"}}}}), None),
                (json!({"act": null}), None),
                (json!({"act": {"sub": "a", "act": null}}), None),
                (json!({"act": [{"sub": "a"}]}), None),
            ],
        );
    }

    #[test]
    fn a_claim_is_found_whole_and_then_by_path() {
        check(
            rules().tenant_claim("k8s.io.ns"),
            [
                (json!({"k8s.io.ns": "a", "k8s.io": {"ns": "b"}}), Some("a/alice/")),
                (json!({"k8s.io": {"ns": "b"}}), Some("b/alice/")),
                (json!({"k8s": {"io": {"ns": "c"}}}), Some("c/alice/")),
                (json!({"k8s.io.ns": null, "k8s.io": {"ns": "b"}}), None),
                (json!({}), None),
            ],
        );
    }

    #[test]
    fn a_client_that_is_not_direct_is_an_actor() {
        check(rules(), [(json!({"azp": "bot"}), Some("default/alice/"))]);
        check(
            ClaimRules::new("issuer", "us"),
            [(json!({"azp": "bot"}), Some("default/alice/client:bot"))],
        );
        check(
            rules().direct_clients(["web".into()]),
            [
                (json!({"cid": "web"}), Some("default/alice/")),
                (json!({"azp": "bot", "client_id": "web"}), Some("default/alice/client:bot")),
                (json!({"azp": 7, "appid": "web"}), Some("default/alice/client:?")),
                (json!({"azp": "ali"}), Some("default/alice/client:ali")),
                (json!({"azp": "bot", "act": {"sub": "a"}}), Some("default/alice/a")),
                (json!({"azp": "cron", "sub": "cron@clients"}), Some("default/cron@clients/")),
                (json!({"azp": "a\n"}), None),
            ],
        );
        check(
            rules().direct_clients(["web".into()]).subject_claim("uid"),
            [(json!({"azp": "bot", "sub": "bot", "uid": "7"}), Some("default/7/client:bot"))],
        );
    }
}
