//! `kind = "hub"`: an identity on the hub, served at the other doors.

use std::{num::NonZeroU64, sync::OnceLock, time::Duration};

use partywall_core::{
    BoxError,
    agent::{Agent, Ending, Turn},
    async_trait,
    hub::{Hub, HubAgent},
    identity::{Name, Principal},
};
use serde::Deserialize;

/// The configuration is read before any store is open, so this gets its hub later.
#[derive(Deserialize)]
pub(crate) struct HubIdentity {
    identity: Name,
    owner: Owner,
    reply_timeout_s: Option<NonZeroU64>,
    #[serde(skip)]
    agent: OnceLock<HubAgent>,
}

#[derive(Clone, Deserialize)]
struct Owner {
    subject: Name,
    tenant: Option<Name>,
    actor: Option<Name>,
}

impl HubIdentity {
    pub(crate) fn connect(&self, hub: &Hub) {
        let Owner { subject, tenant, actor } = self.owner.clone();
        let owner = Principal::new(subject).with_tenant(tenant).with_actor(actor);
        let mut agent = HubAgent::new(hub.clone(), self.identity.clone(), owner);
        if let Some(seconds) = self.reply_timeout_s {
            agent = agent.reply_timeout(Duration::from_secs(seconds.get()));
        }
        self.agent.get_or_init(|| agent);
    }

    fn agent(&self) -> Result<&HubAgent, BoxError> {
        Ok(self.agent.get().ok_or("this process has no hub")?)
    }
}

#[async_trait]
impl Agent for HubIdentity {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        self.agent()?.run(turn).await
    }

    fn serves(&self, caller: &Principal) -> bool {
        self.agent().is_ok_and(|agent| agent.serves(caller))
    }

    async fn forget(&self, memo: &serde_json::Value) {
        if let Ok(agent) = self.agent() {
            agent.forget(memo).await;
        }
    }

    async fn check(&self) -> Result<(), BoxError> {
        self.agent()?.check().await
    }
}
