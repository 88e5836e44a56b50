//! Whose a connection is. Once it has a principal, that never changes.

use std::future::pending;

use partywall_acp_wire::{
    Payload,
    schema::{AuthenticateRequest, Error, ErrorCode},
};
use partywall_core::{
    agent::Profile,
    identity::{Credential, Gate, Scope},
    quota::{Held, Share},
    sessions::{self, Caller},
};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{Access, AcpDoor, fault};

pub(crate) const TOKEN_METHOD: &str = "token";

/// Not offered, since editors show what is. It is how our own bridge brings the next token.
pub(crate) const RENEWAL_METHOD: &str = "renewal";

pub(crate) struct SignIn {
    /// Who checks a later token of someone who came signed in.
    pub(crate) renewals: Option<Gate>,
    /// Who checks `authenticate`, if that is offered.
    pub(crate) gate: Option<Gate>,
    is_launcher: bool,
    member: Option<Member>,
    refusals: usize,
}

struct Member {
    /// Replaced when the same principal brings a fresh token, which open prompts must see.
    caller: watch::Sender<Caller>,
    _share: Option<Share>,
}

impl Member {
    fn admit(door: &AcpDoor, agent: &str, scope: &Scope) -> Result<Self, crate::Error> {
        let caller = door.sessions.caller(scope, agent).ok_or(crate::Error::UnknownAgent)?;
        let share = door.quota.as_ref().map(|quota| quota.take(scope.principal())).transpose()?;
        Ok(Self { caller: watch::Sender::new(caller), _share: share })
    }

    fn scope(&self) -> Scope {
        self.caller.borrow().scope().clone()
    }
}

impl SignIn {
    pub(crate) fn new(door: &AcpDoor, agent: &str, access: Access) -> Result<Self, crate::Error> {
        let is_launcher = matches!(access, Access::Launcher(_));
        let (gate, member) = match access {
            Access::Token(gate) => (Some(gate), None),
            Access::Launcher(scope) | Access::Admitted(scope) => {
                (None, Some(Member::admit(door, agent, &scope)?))
            }
        };
        Ok(Self { renewals: None, gate, is_launcher, member, refusals: 0 })
    }

    pub(crate) fn is_launcher(&self) -> bool {
        self.is_launcher
    }

    /// The memory of whoever has signed in, if anyone ever has.
    pub(crate) fn memory(&self) -> Option<Held> {
        self.member.as_ref().map(|member| member.caller.borrow().memory())
    }

    /// How many tokens have been refused since the last that was taken.
    pub(crate) fn refusals(&self) -> usize {
        self.refusals
    }

    /// The caller, while its credential holds.
    pub(crate) fn caller(&self) -> Result<Caller, Error> {
        Ok(self.watch_caller()?.borrow().clone())
    }

    /// The same, for what must know of a later credential.
    pub(crate) fn watch_caller(&self) -> Result<watch::Receiver<Caller>, Error> {
        match &self.member {
            None => Err(fault::unauthenticated("Authentication required.")),
            Some(member) if member.scope().has_lapsed() => {
                Err(fault::from_service(sessions::Error::Lapsed))
            }
            Some(member) => Ok(member.caller.subscribe()),
        }
    }

    /// The caller even if its credential has lapsed, for stopping what it began.
    pub(crate) fn last_caller(&self) -> Option<Caller> {
        self.member.as_ref().map(|member| member.caller.borrow().clone())
    }

    pub(crate) async fn lapsed(&self) {
        match &self.member {
            Some(member) => member.scope().lapsed().await,
            None => pending().await,
        }
    }

    pub(crate) async fn suspended(&self) {
        match &self.member {
            Some(member) => member.scope().suspended().await,
            None => pending().await,
        }
    }

    pub(crate) async fn authenticate(
        &mut self,
        door: &AcpDoor,
        profile: &Profile,
        params: &Payload,
    ) -> Result<Value, Error> {
        let no_need = || fault::invalid_request("This connection offers no way to authenticate.");
        let is_renewal = |it: AuthenticateRequest| &*it.method_id.0 == RENEWAL_METHOD;
        let (gate, method) = match (&self.gate, &self.renewals) {
            (Some(gate), _) => (gate, TOKEN_METHOD),
            (None, Some(gate)) if params.parse().is_ok_and(is_renewal) => (gate, RENEWAL_METHOD),
            _ => return Err(no_need()),
        };
        let checked = check(gate, method, &params.parse()?).await;
        let refused = checked.as_ref().is_err_and(|error| error.code == ErrorCode::AuthRequired);
        self.refusals += usize::from(refused);
        self.enter(door, &profile.key, &checked?)?;
        self.refusals = 0;
        Ok(json!({}))
    }

    fn enter(&mut self, door: &AcpDoor, agent: &str, scope: &Scope) -> Result<(), Error> {
        let refused = |error: crate::Error| fault::invalid_request(error.to_string());
        match &self.member {
            None => self.member = Some(Member::admit(door, agent, scope).map_err(refused)?),
            Some(member) if member.scope().principal() == scope.principal() => {
                let caller = door.sessions.caller(scope, agent).ok_or(crate::Error::UnknownAgent);
                member.caller.send_replace(caller.map_err(refused)?);
            }
            Some(_) => {
                return Err(fault::invalid_request("This connection belongs to someone else."));
            }
        }
        Ok(())
    }
}

async fn check(gate: &Gate, method: &str, request: &AuthenticateRequest) -> Result<Scope, Error> {
    if &*request.method_id.0 != method {
        return Err(fault::unauthenticated("The only method is \"token\"."));
    }
    let token = request.meta.as_ref().and_then(|meta| meta.get("token")?.as_str());
    let credential = token.map(Credential::bearer).unwrap_or_default();
    gate.admit(credential).await.map_err(|refusal| fault::from_gate(&refusal))
}
