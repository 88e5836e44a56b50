//! A client that hosts any number of identities on one link.

mod dial;
mod driver;
mod identity;
mod inbox;

use std::{sync::Arc, time::Duration};

pub use identity::Identity;
use partywall_core::hub::{ErrorCode, HubError, Passport, Registration};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{json, value::to_raw_value};
use tokio::{sync::oneshot, time::timeout};
use tokio_util::sync::DropGuard;

use self::{
    dial::{Dialer, Target},
    driver::{Command, Driver, Shared},
};
use crate::HubDoor;

/// As long as AG2's client waits, which is longer than the hub's default handshake.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// A link to a hub. Clones share it, and it closes once they and their identities are dropped.
///
/// If the link is lost, the client dials again, attaches its identities and has the hub replay
/// what they are owed. A request that was under way fails with [`ErrorCode::Error`], and may
/// have taken effect: give a post an idempotency key if you will retry it.
#[derive(Clone)]
pub struct HubClient {
    shared: Arc<Shared>,
    _open: Arc<DropGuard>,
}

impl HubClient {
    /// Connects to a URL such as `ws://127.0.0.1:7700/hub`, with a bearer token if it needs one.
    pub async fn connect(url: &str, token: Option<&str>) -> Result<Self, HubError> {
        Self::start(Target::Url(url.into()), token).await
    }

    /// Connects to a door of this process, with no socket. It signs in as any caller would.
    pub async fn in_process(door: &HubDoor, token: Option<&str>) -> Result<Self, HubError> {
        Self::start(Target::Door(door.clone()), token).await
    }

    async fn start(target: Target, token: Option<&str>) -> Result<Self, HubError> {
        let dialer = Dialer { target, token: token.map(String::from) };
        let link = dialer.dial().await?;
        let (shared, driver) = Driver::new(dialer);
        tokio::spawn(driver.run(link));
        Ok(Self { _open: Arc::new(shared.closing.clone().drop_guard()), shared })
    }

    /// Makes a new identity, bound to this client.
    pub async fn register(&self, registration: Registration) -> Result<Identity, HubError> {
        let passport: Passport = self.call("register", registration).await?;
        // Deliveries may have overtaken this task, and be in the inbox already.
        let inbox = self.shared.inbox(passport.agent_id);
        Ok(Identity::new(self.clone(), passport, inbox))
    }

    /// Takes over an identity of the caller's, along with everything that it is owed.
    pub async fn attach(&self, name: &str) -> Result<Identity, HubError> {
        let passport: Passport = self.call("get_agent", json!({ "name_or_id": name })).await?;
        let inbox = self.shared.renew_inbox(passport.agent_id);
        let identity = Identity::new(self.clone(), passport, inbox.clone());
        let (welcomed, welcome) = oneshot::channel();
        self.ask(Command::Hello(inbox, Some(welcomed)), welcome).await.map(|()| identity)
    }

    /// Makes any request of the protocol, such as `read_wal` or `list_agents`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        op: &str,
        params: impl Serialize,
    ) -> Result<T, HubError> {
        let invalid =
            |what: &str| HubError::new(ErrorCode::ProtocolError, format!("{op}: {what}."));
        let params = to_raw_value(&params).map_err(|_| invalid("the params are not JSON"))?;
        let (reply, response) = oneshot::channel();
        let result = self.ask(Command::Request(op.into(), params, reply), response).await?;
        serde_json::from_value(result)
            .map_err(|_| invalid("the result is not of the expected type"))
    }

    /// Sends what is queued and closes the link. Its identities stay registered.
    pub async fn close(&self) {
        self.shared.closing.cancel();
        self.shared.closed.raised().await;
    }

    async fn ask<T>(
        &self,
        command: Command,
        answer: oneshot::Receiver<Result<T, HubError>>,
    ) -> Result<T, HubError> {
        let asked = async {
            self.shared.send(command).await?;
            answer.await.map_err(|_| {
                self.shared.ending().unwrap_or_else(|| failure("The link to the hub was lost."))
            })?
        };
        let answered = timeout(REQUEST_TIMEOUT, asked).await;
        answered.map_err(|_| failure("The hub did not answer in time."))?
    }
}

fn failure(message: impl Into<String>) -> HubError {
    HubError::new(ErrorCode::Error, message)
}
