//! What the directory says about an identity.
#![expect(missing_docs, reason = "the fields are the protocol's, which docs/hub.md describes")]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{
    ids::{AgentId, TaskId},
    rule::Rule,
    set_by_hub,
    time::Time,
};

/// Everything that makes a new identity.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Registration {
    pub passport: Passport,
    pub resume: Resume,
    pub skill_md: Option<String>,
    pub rule: Option<Rule>,
}

impl Registration {
    /// An identity of this name, with every default.
    pub fn new(name: impl Into<String>) -> Self {
        let passport = Passport { name: name.into(), version: 1, ..Passport::default() };
        Self { passport, resume: Resume::default(), skill_md: None, rule: None }
    }

    /// Sets what it claims to be able to do.
    #[must_use]
    pub fn with_resume(self, resume: Resume) -> Self {
        Self { resume, ..self }
    }

    /// Sets whom it talks to, and its limits.
    #[must_use]
    pub fn with_rule(self, rule: Rule) -> Self {
        Self { rule: Some(rule), ..self }
    }
}

/// Who an identity is. It never changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Passport {
    pub name: String,
    /// A label, which carries no authority.
    #[serde(default)]
    pub owner: String,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub cost: Option<Cost>,
    pub region: Option<String>,
    #[serde(default)]
    pub auth: Auth,
    pub kind: Option<AgentKind>,
    pub hub_id: Option<String>,
    #[serde(default = "first_version")]
    pub version: u64,
    #[serde(default, deserialize_with = "set_by_hub")]
    pub agent_id: AgentId,
    #[serde(default, deserialize_with = "set_by_hub")]
    pub created_at: Time,
}

fn first_version() -> u64 {
    1
}

/// What stands behind an identity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentKind {
    #[default]
    Agent,
    Human,
    /// Needs Python inside the hub, so it cannot be registered.
    RemoteAgent,
}

/// What an agent says that it costs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cost {
    pub input_per_mtok: Option<Number>,
    pub output_per_mtok: Option<Number>,
    pub latency_tier: Option<String>,
}

/// How an identity says that it signs in. It has no room for the claim itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Auth {
    pub scheme: String,
    pub issuer: Option<String>,
    pub audience: Option<String>,
    pub key_fingerprint: Option<String>,
    #[serde(skip_deserializing)]
    claim: NoClaim,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
struct NoClaim {}

impl Default for Auth {
    fn default() -> Self {
        let scheme = "none".into();
        Self { scheme, issuer: None, audience: None, key_fingerprint: None, claim: NoClaim {} }
    }
}

/// What an identity claims to be able to do, and what it has been seen to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Resume {
    pub claimed_capabilities: Vec<String>,
    pub domains: Vec<String>,
    pub summary: String,
    pub examples: Vec<Example>,
    pub observed: BTreeMap<String, Observed>,
    pub version: u64,
    pub last_updated: String,
}

impl Default for Resume {
    fn default() -> Self {
        Self {
            claimed_capabilities: Vec::new(),
            domains: Vec::new(),
            summary: String::new(),
            examples: Vec::new(),
            observed: BTreeMap::new(),
            version: first_version(),
            last_updated: String::new(),
        }
    }
}

/// A piece of past work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Example {
    pub title: String,
    #[serde(default)]
    pub outcome: String,
    pub task_id: Option<TaskId>,
    pub channel_id: Option<String>,
    pub when: Option<String>,
    #[serde(default)]
    pub note: String,
}

/// How the tasks of one capability have ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Observed {
    pub n: u64,
    pub completed: u64,
    pub failed: u64,
    pub expired: u64,
    pub p50_latency_ms: Option<Number>,
}

/// A search of the directory. What is left out does not narrow it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentQuery {
    /// Claimed or observed.
    pub capability: Option<String>,
    /// Part of the summary, in any case.
    pub query: Option<String>,
    pub kind: Option<AgentKind>,
    /// `"name"`, or else oldest first.
    pub sort_by: Option<String>,
    pub limit: Option<usize>,
}

impl AgentQuery {
    pub(in crate::hub) fn matcher(&self) -> impl Fn(&Passport, &Resume) -> bool {
        let words = self.query.as_deref().map(str::to_lowercase);
        move |passport, resume| {
            let capable =
                |of| resume.claimed_capabilities.contains(of) || resume.observed.contains_key(of);
            self.kind.is_none_or(|kind| kind == passport.kind.unwrap_or_default())
                && self.capability.as_ref().is_none_or(capable)
                && words.as_ref().is_none_or(|words| resume.summary.to_lowercase().contains(words))
        }
    }
}
