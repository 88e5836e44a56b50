//! The server's own agents in each tenant's directory.
//!
//! There is no list of tenants, so they are registered in one when somebody there first looks.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
    time::Duration,
};

use tokio::time::Instant;

use super::residence;
use crate::{
    agent::Profile,
    audience::Audience,
    hub::{
        AgentId, ChannelType, Hub, HubError, Patterns, Registration, Resume, Rule, service::Shared,
        store::Realm,
    },
    lock::lock,
    principal::{Name, Principal},
};

/// How long a tenant's directory is taken to be right. Replicas whose configurations differ, as
/// in an upgrade, undo each other's changes, and agree again this long after they are the same.
const TRUSTED_FOR: Duration = Duration::from_secs(60);
const MAX_TRUSTED: usize = 4096;

#[derive(Default)]
pub(in crate::hub::service) struct Residents {
    by_name: Mutex<BTreeMap<String, Resident>>,
    trusted_until: Mutex<HashMap<Name, Instant>>,
}

#[derive(Clone)]
struct Resident {
    summary: String,
    max_answers: usize,
    access: Audience,
}

impl Residents {
    pub(in crate::hub::service) fn add(&self, agent: &Profile, max_answers: usize) {
        lock(&self.by_name).extend([entry((agent, max_answers))]);
    }

    /// How many answers the resident of this name gives in one channel, if there is one.
    pub(in crate::hub::service) fn max_answers(&self, name: &str) -> Option<usize> {
        lock(&self.by_name).get(name).map(|resident| resident.max_answers)
    }

    pub(super) fn is_empty(&self) -> bool {
        lock(&self.by_name).is_empty()
    }
}

fn entry((agent, max_answers): (&Profile, usize)) -> (String, Resident) {
    (
        agent.key.clone(),
        Resident {
            summary: agent.description.clone().unwrap_or_default(),
            max_answers,
            access: agent.access.clone(),
        },
    )
}

impl Hub {
    /// Has these [residents](crate::hub::HubBuilder::resident) in place of all that it had.
    pub fn replace_residents<'a>(&self, agents: impl IntoIterator<Item = (&'a Profile, usize)>) {
        let Residents { by_name, trusted_until } = &self.shared.settings.residents;
        *lock(by_name) = agents.into_iter().map(entry).collect();
        lock(trusted_until).clear();
    }
}

impl Shared {
    /// The residents whose access lists leave the asker out. To her they do not exist.
    pub(in crate::hub::service) async fn hidden_residents(
        &self,
        realm: &Realm,
        is_among: impl Fn(&Audience) -> bool,
    ) -> Result<Vec<AgentId>, HubError> {
        let names = {
            let all = lock(&self.settings.residents.by_name);
            let closed = all
                .iter()
                .filter(|(_, it)| it.access != Audience::Everyone && !is_among(&it.access));
            Vec::from_iter(closed.map(|(name, _)| name.clone()))
        };
        let mut hidden = Vec::new();
        for name in names {
            hidden.extend(self.member_named(realm, &name).await?.map(|member| member.id));
        }
        Ok(hidden)
    }

    /// Makes a tenant's directory hold the configured residents, and no others.
    pub(in crate::hub::service) async fn seat_residents(
        &self,
        realm: &Realm,
    ) -> Result<(), HubError> {
        let Residents { by_name, trusted_until } = &self.settings.residents;
        if lock(trusted_until).get(realm.tenant()).is_some_and(|until| Instant::now() < *until) {
            return Ok(());
        }
        let by_name = &lock(by_name).clone();
        let seated = self.store.bindings(realm, residence(), None).await?;
        let seated = Vec::from_iter(seated.iter().map(|binding| binding.agent));
        for member in self.store.members(realm, &seated).await? {
            if !by_name.contains_key(member.name.as_str()) {
                self.store.unregister(realm, member.id).await?;
            }
        }
        for (name, resident) in by_name {
            self.seat(realm, name, &resident.summary).await?;
        }
        let mut trusted_until = lock(trusted_until);
        if trusted_until.len() >= MAX_TRUSTED {
            trusted_until.clear();
        }
        trusted_until.insert(realm.tenant().clone(), Instant::now() + TRUSTED_FOR);
        Ok(())
    }

    async fn seat(&self, realm: &Realm, name: &str, summary: &str) -> Result<(), HubError> {
        match self.member_named(realm, name).await? {
            Some(seated) if seated.endpoint == Some(residence()) => {
                return self.describe(realm, seated.id, summary).await;
            }
            // It was registered before the name was reserved, and would get the agent's questions.
            Some(holder) => {
                tracing::warn!(name, "an identity gave way to the on_hub agent of its name");
                self.store.unregister(realm, holder.id).await?;
            }
            None => {}
        }
        let resume = Resume { summary: summary.to_owned(), ..Resume::default() };
        let registration = Registration::new(name).with_resume(resume).with_rule(rule()?);
        // The owner is a label, and gives nobody a hold. If another replica wins, that is as good.
        let owner = "partywall".parse().map_or_else(|_| Principal::local(), Principal::new);
        let owner = owner.with_tenant(realm.tenant().clone());
        self.enrol(realm, self.stamp().id(), registration, owner, residence()).await.map(drop)
    }

    async fn describe(&self, realm: &Realm, id: AgentId, summary: &str) -> Result<(), HubError> {
        if self.store.profile(realm, id).await?.is_none_or(|it| it.resume.summary == summary) {
            return Ok(());
        }
        let summary = summary.to_owned();
        let edit = Box::new(|resume: &mut Resume| {
            resume.summary = summary;
            Ok(())
        });
        self.store.edit_resume(realm, id, None, edit).await?
    }
}

/// A resident is everyone's, so it has no limit that one asker could use up for the others.
fn rule() -> Result<Rule, HubError> {
    let kinds = [ChannelType::Consulting, ChannelType::Conversation].map(|kind| kind.name().into());
    let mut rule = Rule::default();
    rule.access.channel_types.accept = Patterns::try_from(Vec::from(kinds))?;
    (rule.limits.inbox.max_pending, rule.limits.delegation_depth) = (0, 0);
    Ok(rule)
}
