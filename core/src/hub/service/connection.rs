//! A connection: its credentials, its bindings and its deliveries.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use tokio::{runtime::Handle, task::JoinSet};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    Hub, Shared,
    bridge::is_servers,
    deferred::DeferredWrite,
    mailbox::{Delivery, Mailbox},
};
use crate::{
    Signal,
    access::{Action, Scope, gate::AuthError},
    audience::{Audience, Groups},
    audit,
    hub::{
        AgentId, ChannelId, EndpointId, EnvelopeId, ErrorCode, HubError,
        store::{HubStore, Member, Realm, Receipt, Stored},
    },
    lock::lock,
    principal::Principal,
    quota::Held,
    store::Watch,
};

/// Each credential that a connection has used is watched for as long as it is open.
const MAX_CREDENTIALS: usize = 4096;

/// A client's connection to the hub, in process. Dropping it releases its bindings.
///
/// The store says what is bound to it, so an identity that moves to another connection, on any
/// replica, is out of its reach at once. One task at a time should take its deliveries.
pub struct Connection {
    hub: Hub,
    endpoint: EndpointId,
    /// The first credential, which fixes the tenant.
    own: OnceLock<Scope>,
    credentials: Mutex<JoinSet<()>>,
    /// The groups that each of them named.
    groups: Mutex<HashMap<Principal, Groups>>,
    lapsed: Signal,
    pub(super) mailbox: Arc<Mailbox>,
    hints: Watch,
    has_receipts: AtomicBool,
    dropped_receipts: Arc<AtomicBool>,
    /// Keeps [`Hub::stop`] waiting.
    presence: TaskTrackerToken,
}

/// Why the hub ended a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Closure {
    /// The hub was stopped.
    #[error("The connection is closed: the hub has stopped.")]
    Stopped,
    /// A credential that it used has expired or been revoked.
    #[error("The connection is closed: a credential has lapsed.")]
    Lapsed,
}

impl From<Closure> for HubError {
    fn from(closure: Closure) -> Self {
        let code =
            if closure == Closure::Lapsed { ErrorCode::AuthFailed } else { ErrorCode::Error };
        Self::new(code, closure.to_string())
    }
}

impl Connection {
    pub(super) fn new(hub: Hub) -> Self {
        let shared = &hub.shared;
        let endpoint = shared.endpoint(shared.stamp().random);
        let mailbox = Arc::<Mailbox>::default();
        lock(&shared.mailboxes).insert(endpoint, mailbox.clone());
        Self {
            endpoint,
            own: OnceLock::new(),
            credentials: Mutex::default(),
            groups: Mutex::default(),
            lapsed: Signal::new(),
            mailbox,
            hints: shared.store.wakeups().watch(endpoint.into()),
            has_receipts: AtomicBool::new(false),
            dropped_receipts: Arc::default(),
            presence: shared.connections.token(),
            hub,
        }
    }

    /// Its id, which no other connection has or will have.
    pub fn endpoint(&self) -> EndpointId {
        self.endpoint
    }

    /// Whether it has presented a credential.
    pub fn is_signed_in(&self) -> bool {
        self.own.get().is_some()
    }

    /// Nothing yet of its own subject's [memory](crate::quota::Memory). A door counts with it what it
    /// reads and has yet to send.
    pub fn memory(&self) -> Held {
        let memory = &self.shared().settings.memory;
        self.own.get().map_or_else(|| memory.of(&anonymous()), |own| memory.of(own.principal()))
    }

    /// Presents a credential. The first is the connection's own and fixes its tenant. The
    /// connection closes when any of them lapses.
    pub fn sign_in(&self, scope: &Scope) -> Result<(), HubError> {
        let own = self.own.get_or_init(|| scope.clone());
        if own.principal().tenant() != scope.principal().tenant() {
            audit::record(Some(scope.principal()), "sign_in", "hub connection", "another tenant's");
            return Err(AuthError::Invalid("it is not of this connection's tenant").into());
        }
        let mut credentials = lock(&self.credentials);
        if credentials.len() >= MAX_CREDENTIALS {
            let message =
                format!("A connection may present {MAX_CREDENTIALS} credentials: reconnect.");
            return Err(HubError::new(ErrorCode::AuthFailed, message));
        }
        lock(&self.groups).insert(scope.principal().clone(), scope.groups().clone());
        let (scope, lapsed) = (scope.clone(), self.lapsed.clone());
        if scope.has_lapsed() {
            lapsed.raise();
        }
        credentials.spawn(async move {
            scope.lapsed().await;
            lapsed.raise();
        });
        Ok(())
    }

    /// Moves an identity's binding here, on the authority of `claim` or else of the connection's
    /// own credential. With `since`, all that it is owed with a greater id is delivered again;
    /// the default id replays everything.
    pub async fn attach(
        &self,
        name: &str,
        since: Option<EnvelopeId>,
        claim: Option<&Scope>,
    ) -> Result<AgentId, HubError> {
        let (scope, realm) = (self.speaker(claim)?, self.realm()?);
        let member = self.shared().member_named(&realm, name).await?;
        let member = member.ok_or_else(|| HubError::unknown("identity"))?;
        let id = member.id;
        if scope.permit(Action::Attach, &member.owner, &[]).is_err() || is_servers(&member) {
            audit::record(Some(scope.principal()), "attach", id, "refused");
            return Err(HubError::new(ErrorCode::AuthFailed, "That identity has another owner."));
        }
        // Receipts sent before the move must count, or the replay would repeat their envelopes.
        self.shared().deferred.catch_up().await;
        let here = Some(self.endpoint);
        let bind = Box::new(move |member: &mut Member| member.endpoint = here);
        let before = self.store().edit_member(&realm, id, bind).await?;
        let before = before.ok_or_else(|| HubError::unknown("identity"))?;
        if since.is_some() || before.endpoint != here || !self.mailbox.feeds(id) {
            self.mailbox.start(id, before.tally.inbox_end, since);
        }
        if let Some(old) = before.endpoint.filter(|&old| old != self.endpoint) {
            self.store().wakeups().announce(old.into());
        }
        Ok(id)
    }

    /// Waits for deliveries. In each channel, each identity gets them in log order.
    ///
    /// In a `select!`, prefer [`ready`](Self::ready) and then [`take`](Self::take): dropping this
    /// future loses nothing, but can put a delivery off by a second.
    pub async fn receive(&self) -> Result<Vec<Delivery>, Closure> {
        loop {
            tokio::select! {
                biased;
                closure = self.closed() => return Err(closure),
                () = self.ready() => {}
            }
            let deliveries = self.take().await;
            if !deliveries.is_empty() {
                return Ok(deliveries);
            }
        }
    }

    /// Waits until [`take`](Self::take) may have something. Cancel-safe.
    pub async fn ready(&self) {
        tokio::select! {
            () = self.mailbox.has_work() => {}
            () = self.hints.woken() => self.mailbox.doubt(),
        }
    }

    /// The next deliveries, of bounded size. There may be none.
    pub async fn take(&self) -> Vec<Delivery> {
        let ready = self.mailbox.take_ready();
        let Ok(realm) = self.realm() else {
            // Nothing is bound before signing in, and nothing is delivered after closing.
            while self.mailbox.take_doubt().is_some() || self.mailbox.take_behind().is_some() {}
            return Vec::new();
        };
        if !ready.is_empty() {
            return ready;
        }
        if let Err(error) = self.read_ahead(&realm).await {
            tracing::debug!(%error, "deliveries wait for the store");
        }
        self.mailbox.take_ready()
    }

    /// Settles one envelope for one recipient, shortly. It is ignored unless that identity is
    /// bound here.
    pub async fn acknowledge(&self, recipient: AgentId, channel: ChannelId, envelope: EnvelopeId) {
        if self.mailbox.feeds(recipient) {
            self.has_receipts.store(true, Ordering::Relaxed);
            let receipt = Receipt { endpoint: self.endpoint, recipient, channel, envelope };
            let settle = DeferredWrite::Settle(receipt, self.dropped_receipts.clone());
            self.shared().deferred.add(settle).await;
        }
    }

    /// Waits until earlier acknowledgements have taken effect, or fails if some were lost.
    pub async fn flush(&self) -> Result<(), HubError> {
        if self.has_receipts.load(Ordering::Relaxed) {
            self.shared().deferred.catch_up().await;
        }
        if self.dropped_receipts.swap(false, Ordering::Relaxed) {
            return Err(HubError::new(ErrorCode::Error, "Some receipts could not be written."));
        }
        Ok(())
    }

    /// Waits until the hub ends this connection. From then on it refuses everything.
    pub async fn closed(&self) -> Closure {
        tokio::select! {
            () = self.shared().stopped.raised() => Closure::Stopped,
            () = self.lapsed.raised() => Closure::Lapsed,
        }
    }

    async fn read_ahead(&self, realm: &Realm) -> Stored<()> {
        if let Some(mark) = self.mailbox.take_doubt() {
            self.mailbox.reconcile(mark, &self.store().bindings(realm, self.endpoint, None).await?);
        }
        if let Some((agent, feed)) = self.mailbox.take_behind() {
            let page = self.store().owed(realm, self.endpoint, agent, feed.cursor).await?;
            self.mailbox.catch_up(agent, feed, page);
        }
        Ok(())
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.hub.shared
    }

    pub(super) fn store(&self) -> &dyn HubStore {
        &*self.shared().store
    }

    /// The connection's own credential, while it is open.
    pub(super) fn scope(&self) -> Result<&Scope, HubError> {
        if self.shared().stopped.is_raised() {
            return Err(Closure::Stopped.into());
        }
        let own = self.own.get().ok_or(AuthError::Missing)?;
        if self.lapsed.is_raised() || own.has_lapsed() {
            return Err(Closure::Lapsed.into());
        }
        Ok(own)
    }

    pub(super) fn realm(&self) -> Result<Realm, HubError> {
        Ok(Realm::of(self.scope()?))
    }

    /// The residents that none of its credentials may use, or none of those that reach `owner`.
    pub(super) async fn hidden(
        &self,
        realm: &Realm,
        owner: Option<&Principal>,
    ) -> Result<Vec<AgentId>, HubError> {
        let counts = |who: &Principal| owner.is_none_or(|owner| who.reaches(owner));
        let is_among = |audience: &Audience| {
            lock(&self.groups)
                .iter()
                .any(|(who, groups)| counts(who) && audience.includes(who, groups))
        };
        self.shared().hidden_residents(realm, is_among).await
    }

    /// The credential that speaks for one request. A claim never falls back to the connection's.
    pub(super) fn speaker<'a>(&'a self, claim: Option<&'a Scope>) -> Result<&'a Scope, HubError> {
        claim.map_or(Ok(()), |claim| self.sign_in(claim))?;
        Ok(claim.unwrap_or(self.scope()?))
    }

    /// The identities that are bound here now: all of them, or those among some.
    pub(super) async fn bound(&self, among: Option<&[AgentId]>) -> Result<Vec<AgentId>, HubError> {
        let bindings = self.store().bindings(&self.realm()?, self.endpoint, among).await?;
        Ok(bindings.into_iter().map(|binding| binding.agent).collect())
    }

    /// The realm, provided that this identity is bound here.
    pub(super) async fn acting_as(&self, agent: AgentId) -> Result<Realm, HubError> {
        if self.bound(Some(&[agent])).await?.is_empty() {
            return Err(HubError::not_bound());
        }
        self.realm()
    }
}

/// All who have not signed in count as this one subject.
pub(super) fn anonymous() -> Principal {
    "partywall:anonymous".parse().map_or_else(|_| Principal::local(), Principal::new)
}

impl Drop for Connection {
    fn drop(&mut self) {
        lock(&self.shared().mailboxes).remove(&self.endpoint);
        // If this is lost, the identities stay bound to an id that nobody will ever hold again.
        if let (true, Ok(runtime)) = (self.is_signed_in(), Handle::try_current()) {
            let (hub, endpoint, presence) =
                (self.hub.clone(), self.endpoint, self.presence.clone());
            runtime.spawn(async move {
                hub.shared.deferred.add(DeferredWrite::Release(endpoint)).await;
                drop(presence);
            });
        }
    }
}
