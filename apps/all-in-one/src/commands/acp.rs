//! `partywall acp`.

use std::{env, pin::pin, time::Duration};

use anyhow::{Context, bail};
use clap::Args;
use partywall_acp_stdio::{Access, BridgeError, bridge, lasting_bridge};
use partywall_core::{
    connection::Connection,
    identity::{Credential, Gate, Principal},
};
use tokio::io::{stdin, stdout};

use super::{
    flags::{ConfigFile, StoreFlag},
    signals::stop_requested,
};
use crate::{
    config::{Config, LogFormat},
    logging,
    login::{Login, NotSignedIn},
    services,
    store::Location,
};

pub(super) const EXAMPLES: &str = "\
Examples:
  partywall acp --config /home/you/partywall.toml --agent assistant
  PARTYWALL_TOKEN=... partywall acp --connect wss://agents.example.com/acp/assistant";

const TOKEN: &str = "PARTYWALL_TOKEN";

#[derive(Args)]
pub(crate) struct Acp {
    #[command(flatten)]
    config: ConfigFile,
    /// The agent to serve [default: the only one, or server.default_agent]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    store: StoreFlag,
    /// Relay to a server's /acp/AGENT instead, with PARTYWALL_TOKEN or as `partywall login` signed in
    #[arg(long, value_name = "URL", conflicts_with_all = ["file", "agent", "url"])]
    connect: Option<String>,
}

impl Acp {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        match &self.connect {
            Some(url) => connect(url).await,
            None => self.serve().await,
        }
    }

    async fn serve(self) -> anyhow::Result<()> {
        let mut config =
            Config::load_for_editor(self.config.file.as_deref(), vec![self.store.flag()])?;
        logging::start(config.server.log_format);
        let stop = stop_requested()?;
        let agent = choose(&config, self.agent)?;
        let is_needed = |(name, it): &(String, Connection)| {
            !it.is_optional && name.split('.').next() == Some(&agent)
        };
        if let Some((name, _)) = config.connections().find(is_needed) {
            bail!(
                "{name} acts with each user's own credential, which only a server keeps: use --connect"
            );
        }
        services::try_namespaces(&config).await?;
        let access = access(&config).await?;
        // An editor's copy of the settings must not delete a shared store's sessions or records.
        (config.sessions.retain_sessions, config.sessions.retain_records) = (None, None);
        // The store opens in the background, so the handshake does not wait for it.
        let store = config.store.open()?;
        services::start_hub_for_agents(&config, &store);
        let sessions = match &access {
            Access::Token(gate) => services::sessions(&config, &store).gate(gate.clone()).start(),
            _ => services::sessions(&config, &store).start(),
        };
        let door = config.acp.door(sessions.clone());

        let drain = sessions.drain(Duration::from_secs(config.server.drain_s));
        let mut serving = pin!(door.serve(&agent, access, stdin(), stdout()));
        let served = tokio::select! {
            served = &mut serving => {
                drain.await;
                served
            }
            () = stop => {
                let stopping = async {
                    drain.await;
                    door.shut_down().await;
                };
                tokio::join!(serving, stopping).0
            }
            newer = store.refused() => return Err(newer.into()),
        };
        config.store.leave_whole().await;
        Ok(served?)
    }
}

fn choose(config: &Config, asked: Option<String>) -> anyhow::Result<String> {
    let keys = config.agent_keys();
    match (asked.or_else(|| config.server.default_agent.clone()), &keys[..]) {
        (None, [only]) => Ok((*only).to_owned()),
        (None, _) => bail!("choose an agent with --agent: {}", keys.join(", ")),
        (Some(key), _) if keys.contains(&key.as_str()) => Ok(key),
        (Some(key), _) => {
            bail!("--agent {key:?}: there is no such agent (valid: {})", keys.join(", "))
        }
    }
}

async fn access(config: &Config) -> anyhow::Result<Access> {
    if config.acp.require_auth {
        services::prepare_sign_in(config)?;
        return Ok(Access::Token(config.auth.gate()));
    }
    if matches!(config.store, Location::Postgres(_)) {
        tracing::warn!(
            "everyone who runs `partywall acp` on this database is the same local user, and sees \
             the others' sessions; set acp.require_auth, or use --connect"
        );
    }
    Ok(Access::Launcher(Gate::new(Principal::local()).admit(Credential::default()).await?))
}

async fn connect(url: &str) -> anyhow::Result<()> {
    logging::start(LogFormat::Text);
    let token = env::var(TOKEN).unwrap_or_default();
    let token = Some(token.trim()).filter(|token| !token.is_empty());
    let login = Login::for_editor(url).filter(|_| token.is_none());
    if token.is_none() && login.is_none() {
        tracing::warn!(
            "{TOKEN} is not set and you are not signed in, so the server is dialled with no credential"
        );
    }
    let stop = stop_requested()?;
    let relaying = async {
        let Some(login) = &login else { return bridge(url, token, stdin(), stdout()).await };
        let classify = |error: anyhow::Error| match error.is::<NotSignedIn>() {
            true => BridgeError::NotSignedIn(error.into()),
            false => BridgeError::NoToken(error.into()),
        };
        lasting_bridge(url, async || login.token().await.map_err(classify), stdin(), stdout()).await
    };
    let relayed = tokio::select! {
        relayed = relaying => relayed,
        () = stop => Ok(()),
    };
    match relayed {
        Err(BridgeError::Token | BridgeError::Refused(401)) if login.is_none() => {
            relayed.context(TOKEN)
        }
        _ => relayed.context("--connect"),
    }
}
