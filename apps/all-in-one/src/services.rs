//! Starts the core's services, and sign-in, as they are configured.

use std::{sync::Arc, time::Duration};

use partywall_auth::{connections::SealedConnections, sign_in::reseal};
use partywall_core::{
    hub::Hub,
    sessions::{Builder, Sessions},
};
use url::Url;

use crate::{
    agents::Configured,
    config::{Config, Policy, hub, retention, secret_key::sealer},
    first_user::FirstUser,
    store::Store,
};

pub(crate) fn sessions(config: &Config, store: &Store) -> Builder {
    let sessions = Sessions::builder(store.sessions.clone()).settings(config.sessions.clone());
    let serve =
        |sessions: Builder, it: &Configured| sessions.agent(it.profile.clone(), it.agent.clone());
    config
        .agents
        .iter()
        .fold(sessions, serve)
        .memory(config.memory.clone())
        .governance(config.governance.clone())
}

/// An agent that a reload adds may be the first to need the key.
pub(crate) fn connections(
    config: &Config,
    store: &Store,
    public_url: &Url,
) -> anyhow::Result<Arc<SealedConnections>> {
    let (configured, location) = (config.secret_key.clone(), config.store.clone());
    if let Some(keys) = &configured {
        tokio::spawn(reseal(keys.clone(), store.secrets.clone()));
    }
    let key = move || sealer(configured.as_ref(), &location);
    if config.stores_connections() {
        key()?;
    }
    let connections = SealedConnections::new(store.secrets.clone(), move || Ok(key()?))
        .exchange(config.auth.provider().and_then(|provider| provider.exchange.clone()))
        .allow_hosts(config.a2a.allowed_hosts());
    Ok(if config.server.console { connections.console(public_url) } else { connections }.into())
}

pub(crate) fn start_hub(config: &Config, settings: &hub::Settings, store: &Store) -> Hub {
    let mut hub = Hub::builder(store.hub.clone()).memory(config.memory.clone());
    if let Some(seconds) = settings.invite_timeout_s {
        hub = hub.invite_timeout(Duration::from_secs(seconds.get()));
    }
    if let Some(seconds) = settings.retain_s {
        hub = hub.retention(retention(seconds));
    }
    if let Some(limit) = config.limits.identities_per_subject {
        hub = hub.max_identities_per_subject(limit.get());
    }
    if let Some(limit) = config.limits.channels_per_subject {
        hub = hub.max_channels_per_subject(limit.get());
    }
    if let Some(limit) = config.limits.checkpoint_bytes_per_subject {
        hub = hub.max_checkpoint_bytes_per_subject(limit.get());
    }
    for agent in &config.agents {
        if let Some(max_answers) = agent.hub_max_answers {
            hub = hub.resident(&agent.profile, max_answers);
        }
    }
    let hub = hub.public_directory(settings.public_directory).start();
    config.hub_identities().for_each(|identity| identity.connect(&hub));
    hub
}

/// For a command with no hub door, which needs a hub only to reach `kind = "hub"` agents. Its copy
/// of the settings must not delete a shared store's channels.
pub(crate) fn start_hub_for_agents(config: &Config, store: &Store) {
    if config.hub_identities().next().is_some() {
        start_hub(config, &hub::Settings { retain_s: Some(0), ..Default::default() }, store);
    }
}

/// Refuses to go on where the children could not be confined as the configuration says.
pub(crate) async fn try_namespaces(config: &Config) -> anyhow::Result<()> {
    partywall_child::try_namespaces(&config.host).await.map_err(anyhow::Error::from_boxed)
}

/// A server that lists no token gets one for a first user, so that it is neither open nor useless.
pub(crate) fn prepare_sign_in(config: &Config) -> anyhow::Result<Option<FirstUser>> {
    match &config.auth.policy {
        Policy::Tokens { tokens, listed: 0 } => {
            let first_user = FirstUser::load_or_create()?;
            tokens.replace([first_user.entry()]);
            return Ok(Some(first_user));
        }
        Policy::Jwt { provider, .. } => provider.jwt.prefetch(),
        Policy::Header { .. } if !config.server.listen.ip().is_loopback() => tracing::warn!(
            "auth.policy is \"header\": the proxy must strip X-User, X-Actor and X-Tenant from what \
             it receives, and must be the only way in"
        ),
        _ => {}
    }
    Ok(None)
}
