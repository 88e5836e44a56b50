//! Registering identities, and finding them.

use std::{collections::HashMap, sync::Arc};

use super::{
    CHUNK, Connection, Shared, at_limit,
    bridge::{SESSION_IDENTITIES, is_session_identity},
    connection::anonymous,
    limit_or_default,
    reply::Reply,
};
use crate::{
    access::Scope,
    hub::{
        AgentId, AgentKind, AgentQuery, EndpointId, HubError, Passport, Registration, Resume, Rule,
        records::size::{MAX_RECORD, measure},
        store::{After, Member, Profile, Realm, Stored, Tally},
    },
    principal::{Name, Principal},
};

/// Small enough that nobody can make a default listing too large for everyone else.
const MAX_PASSPORT: usize = 16 << 10;
pub(super) const MAX_RESUME: usize = 256 << 10;
const MAX_RULE: usize = 64 << 10;
/// Every post reads its participants' limits while others wait.
const MAX_LIMITS: usize = 1 << 10;

impl Connection {
    /// Makes an identity and binds it here. Its owner is `claim`, or else the connection's own
    /// credential.
    pub async fn register(
        &self,
        registration: Registration,
        claim: Option<&Scope>,
    ) -> Result<Passport, HubError> {
        let (owner, realm) = (self.speaker(claim)?.principal().clone(), self.realm()?);
        let (hub, name) = (self.shared(), registration.passport.name.clone());
        let limit = hub.settings.max_identities;
        if hub.store.owned_by(&realm, owner.subject(), SESSION_IDENTITIES).await? >= limit {
            return Err(at_limit(&owner, "limits.identities_per_subject", limit));
        }
        let is_reserved =
            is_session_identity(&name) || hub.settings.residents.max_answers(&name).is_some();
        let passport = if is_reserved {
            None
        } else {
            hub.enrol(&realm, hub.stamp().id(), registration, owner, self.endpoint()).await?
        };
        let taken = || HubError::protocol(format!("The name {name:.256} is already registered."));
        let passport = passport.ok_or_else(taken)?;
        self.mailbox.start(passport.agent_id, 0, None);
        Ok(passport)
    }

    /// Removes an identity, frees its name and drops what it is owed.
    pub async fn unregister(&self, agent: AgentId) -> Result<(), HubError> {
        self.store().unregister(&self.acting_as(agent).await?, agent).await?;
        self.mailbox.stop(agent);
        Ok(())
    }

    /// The passport of the identity with this name or id.
    pub async fn agent(&self, name_or_id: &str) -> Result<Passport, HubError> {
        let id = match AgentId::parse(name_or_id) {
            Some(id) => id,
            None => self.find_agent_id(name_or_id).await?.ok_or_else(unknown)?,
        };
        Ok(self.profile(id).await?.passport)
    }

    /// The id of the identity with this name.
    pub async fn find_agent_id(&self, name: &str) -> Result<Option<AgentId>, HubError> {
        let (realm, hidden) = self.directory().await?;
        let member = self.shared().member_named(&realm, name).await?;
        Ok(member.map(|member| member.id).filter(|id| !hidden.contains(id)))
    }

    /// The names of those of these identities that are registered.
    pub async fn names(&self, agents: &[AgentId]) -> Result<HashMap<AgentId, Name>, HubError> {
        let ((realm, hidden), mut names) = (self.directory().await?, HashMap::new());
        for chunk in agents.chunks(CHUNK) {
            let members = self.store().members(&realm, chunk).await?;
            names.extend(members.into_iter().map(|member| (member.id, member.name)));
        }
        names.retain(|id, _| !hidden.contains(id));
        Ok(names)
    }

    /// Searches the directory.
    pub async fn agents(&self, query: &AgentQuery) -> Result<Vec<Passport>, HubError> {
        let ((realm, hidden), limit) = (self.directory().await?, limit_or_default(query.limit));
        let by_name = query.sort_by.as_deref() == Some("name");
        let after = |last: &Passport| {
            if by_name { After::Name(last.name.clone()) } else { After::Id(last.agent_id) }
        };
        let mut next = Some(after(&Passport::default()));
        let (mut found, matches) =
            (Reply::new(self.memory(), "ask for a smaller limit"), query.matcher());
        while let Some(start) = next.filter(|_| found.items.len() < limit) {
            let page = self.store().profiles(&realm, start, CHUNK).await?;
            next = page.last().map(|last| after(&last.passport));
            let listed = page.into_iter().filter(|p| {
                !is_session_identity(&p.passport.name) && !hidden.contains(&p.passport.agent_id)
            });
            let matching = listed.filter(|p| matches(&p.passport, &p.resume));
            matching.take(limit - found.items.len()).try_for_each(|p| found.push(p.passport))?;
        }
        Ok(found.items)
    }

    /// An identity's resume.
    pub async fn resume(&self, agent: AgentId) -> Result<Resume, HubError> {
        Ok(self.profile(agent).await?.resume)
    }

    /// An identity's rule.
    pub async fn rule(&self, agent: AgentId) -> Result<Rule, HubError> {
        let found = self
            .store()
            .rules(&self.showing(agent).await?.ok_or_else(unknown)?, &[agent])
            .await?
            .pop();
        Ok(Arc::unwrap_or_clone(found.ok_or_else(unknown)?.1))
    }

    /// An identity's skill, in Markdown.
    pub async fn skill(&self, agent: AgentId) -> Result<Option<String>, HubError> {
        let Some(realm) = self.showing(agent).await? else { return Ok(None) };
        Ok(self.store().skill(&realm, agent).await?)
    }

    /// Replaces the resume of an identity that is bound here.
    pub async fn set_resume(&self, agent: AgentId, resume: Resume) -> Result<(), HubError> {
        let realm = self.acting_as(agent).await?;
        let last_updated = self.shared().now().to_string();
        let replace = Box::new(|stored: &mut Resume| {
            *stored = Resume { version: stored.version.saturating_add(1), last_updated, ..resume };
            measure("resume", stored, MAX_RESUME).map(drop)
        });
        self.store().edit_resume(&realm, agent, None, replace).await?
    }

    /// Replaces the rule of an identity that is bound here.
    pub async fn set_rule(&self, agent: AgentId, rule: Rule) -> Result<(), HubError> {
        let realm = self.acting_as(agent).await?;
        check_rule(&rule)?;
        let replace = Box::new(|member: &mut Member| member.replace_rule(rule));
        self.store().edit_member(&realm, agent, replace).await?.map(drop).ok_or_else(unknown)
    }

    /// Replaces or deletes the skill of an identity that is bound here.
    pub async fn set_skill(&self, agent: AgentId, skill: Option<String>) -> Result<(), HubError> {
        let realm = self.acting_as(agent).await?;
        measure("skill", &skill, MAX_RECORD)?;
        Ok(self.store().set_skill(&realm, agent, skill).await?)
    }

    async fn profile(&self, agent: AgentId) -> Result<Profile, HubError> {
        self.store()
            .profile(&self.showing(agent).await?.ok_or_else(unknown)?, agent)
            .await?
            .ok_or_else(unknown)
    }

    /// The realm in which to look this identity up, unless it is hidden.
    async fn showing(&self, agent: AgentId) -> Result<Option<Realm>, HubError> {
        let (realm, hidden) = self.directory().await?;
        Ok((!hidden.contains(&agent)).then_some(realm))
    }

    /// The realm whose directory this connection may read, and who is hidden from it there.
    async fn directory(&self) -> Result<(Realm, Vec<AgentId>), HubError> {
        let realm = if !self.is_signed_in() && self.shared().settings.public_directory {
            Realm::on_behalf_of(&anonymous())
        } else {
            self.realm()?
        };
        self.shared().seat_residents(&realm).await?;
        let hidden = self.hidden(&realm, None).await?;
        Ok((realm, hidden))
    }
}

impl Shared {
    /// Stores an identity, unless its name is taken.
    pub(super) async fn enrol(
        &self,
        realm: &Realm,
        id: AgentId,
        registration: Registration,
        owner: Principal,
        endpoint: EndpointId,
    ) -> Result<Option<Passport>, HubError> {
        let Registration { mut passport, resume, skill_md, rule } = registration;
        let rule = Arc::new(rule.unwrap_or_default());
        (passport.agent_id, passport.created_at) = (id, self.now());
        let name = check_passport(&passport)?;
        measure("resume", &resume, MAX_RESUME)?;
        measure("skill", &skill_md, MAX_RECORD)?;
        check_rule(&rule)?;
        let (endpoint, tally) = (Some(endpoint), Tally::default());
        let member = Member { id, name, owner, rule, endpoint, tally };
        let profile = Profile { passport: passport.clone(), resume };
        Ok(self.store.register(realm, member, profile, skill_md).await?.then_some(passport))
    }

    pub(super) async fn member_named(&self, realm: &Realm, name: &str) -> Stored<Option<Member>> {
        let Ok(name) = name.parse::<Name>() else { return Ok(None) };
        self.store.member_named(realm, &name).await
    }
}

fn check_rule(rule: &Rule) -> Result<(), HubError> {
    measure("rule", rule, MAX_RULE)?;
    measure("rule's limits", &rule.limits, MAX_LIMITS).map(drop)
}

fn check_passport(passport: &Passport) -> Result<Name, HubError> {
    if passport.kind == Some(AgentKind::RemoteAgent) {
        let message = "A remote_agent needs Python inside the hub, which this one lacks.";
        return Err(HubError::denied(message));
    }
    if AgentId::parse(&passport.name).is_some() {
        return Err(HubError::protocol("A name must not be shaped like an id."));
    }
    let name =
        passport.name.parse().map_err(|why| HubError::protocol(format!("Invalid name: {why}.")))?;
    measure("passport", passport, MAX_PASSPORT).map(|_| name)
}

fn unknown() -> HubError {
    HubError::unknown("identity")
}
