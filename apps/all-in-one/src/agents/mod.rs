//! `[agents.NAME]`: what all kinds have in common, and which back end takes the rest.

mod hub;

use std::{
    num::{NonZeroU64, NonZeroUsize},
    sync::Arc,
    time::Duration,
};

pub(crate) use hub::HubIdentity;
use partywall_agent_a2a::A2aAgent;
use partywall_agent_acp::AcpAgent;
use partywall_agent_echo::Echo;
use partywall_agent_model::ModelAgent;
use partywall_child::Host;
use partywall_core::agent::{Agent, Profile};
use serde::{Deserialize, de::IgnoredAny};

use crate::{
    config::governance,
    setting::{self, Node},
};

const HUB_MAX_ANSWERS: usize = 50;

/// The keys that every kind has. A kind reads its own beside them.
const COMMON: &[&str] = &[
    "kind",
    "name",
    "title",
    "description",
    "version",
    "accepts",
    "turn_timeout_s",
    "resume",
    "access",
    "price",
    "on_hub",
    "hub_max_answers",
];

#[derive(Clone)]
pub(crate) struct Configured {
    pub(crate) profile: Profile,
    pub(crate) agent: Arc<dyn Agent>,
    /// The same agent, if its kind is `hub`.
    pub(crate) hub_identity: Option<Arc<HubIdentity>>,
    /// Set if it answers on the hub too.
    pub(crate) hub_max_answers: Option<usize>,
}

#[derive(Deserialize)]
struct Common {
    kind: Kind,
    name: Option<String>,
    title: Option<String>,
    description: Option<String>,
    version: Option<String>,
    turn_timeout_s: Option<NonZeroU64>,
    resume: Option<bool>,
    #[serde(default, rename = "access")]
    _access: IgnoredAny,
    #[serde(default)]
    on_hub: bool,
    hub_max_answers: Option<NonZeroUsize>,
}

#[derive(Deserialize)]
pub(crate) struct NoSettings {}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    A2a,
    Acp,
    Echo,
    Hub,
    Openai,
    Anthropic,
}

/// With none configured, there is `echo`.
pub(crate) fn read(
    agents: &Node,
    host: &Host,
    forward_origin: bool,
) -> setting::Result<Vec<Configured>> {
    agents.read_part::<NoSettings>()?;
    let configured =
        agents.keys_with_flagged().map(|key| read_one(key, &agents.at(key), host, forward_origin));
    let mut configured = configured.collect::<Result<Vec<_>, _>>()?;
    if configured.is_empty() {
        let (profile, agent) = ("echo".into(), Arc::new(Echo::new()));
        configured.push(Configured { profile, agent, hub_identity: None, hub_max_answers: None });
    }
    Ok(configured)
}

fn read_one(
    key: &str,
    node: &Node,
    host: &Host,
    forward_origin: bool,
) -> setting::Result<Configured> {
    let fits_a_url = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if !(1..=64).contains(&key.len()) || !key.bytes().all(fits_a_url) {
        return Err(node.error("an agent's key is 1 to 64 letters, digits, - and _"));
    }
    let common: Common = node.read_part()?;
    let own = node.without(COMMON);
    let invalid = |cause| node.invalid(&cause);
    let model = || own.read().map(|it: partywall_agent_model::Settings| it.hosted(host, key));
    let mut hub_identity = None;
    let agent: Arc<dyn Agent> = match common.kind {
        Kind::A2a => {
            Arc::new(A2aAgent::new(&own.read()?).map_err(invalid)?.forward_origin(forward_origin))
        }
        Kind::Acp => Arc::new(AcpAgent::new(host, key, own.read()?).map_err(invalid)?),
        Kind::Echo => own.read().map(|NoSettings {}| Arc::new(Echo::new()))?,
        Kind::Hub => hub_identity.insert(Arc::<HubIdentity>::new(own.read()?)).clone(),
        Kind::Openai => Arc::new(ModelAgent::openai(model()?).map_err(invalid)?),
        Kind::Anthropic => Arc::new(ModelAgent::anthropic(model()?).map_err(invalid)?),
    };
    if common.on_hub && hub_identity.is_some() {
        return Err(node.at("on_hub").error("its identity is on the hub already"));
    }

    let mut profile = Profile::from(key);
    profile.name = common.name.unwrap_or(profile.name);
    profile.version = common.version.unwrap_or(profile.version);
    (profile.title, profile.description) = (common.title, common.description);
    profile.resume = common.resume.unwrap_or(profile.resume);
    profile.access = governance::audience(&node.at("access"))?.unwrap_or(profile.access);
    profile.price = governance::price(&node.at("price"))?;
    profile.accepts = node.at("accepts").read()?;
    if let Some(seconds) = common.turn_timeout_s {
        profile.turn_timeout = Duration::from_secs(seconds.get());
    }
    let max_answers = common.hub_max_answers.map_or(HUB_MAX_ANSWERS, NonZeroUsize::get);
    let hub_max_answers = common.on_hub.then_some(max_answers);
    Ok(Configured { profile, agent, hub_identity, hub_max_answers })
}
