//! Keeps a running server's tokens, allowed actors, agents, operators and budgets as its configuration file has them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    net::SocketAddr,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use partywall_auth::{ListedToken, TokenDigest, Tokens};
use partywall_child::Host;
use partywall_core::{hub::Hub, identity::Gate, sessions::Sessions};
use tokio::{signal::unix::Signal, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    agents::Configured,
    config::{Config, Policy},
    files,
    running::Registration,
    services,
    setting::Flag,
};

/// Polling sees what a watch on the file would miss: a rename over it, or a swapped link.
const POLL: Duration = Duration::from_millis(500);

/// The settings that are taken up, each with all below it.
const RELOADED: [&str; 6] =
    ["agents", "auth.tokens", "auth.allowed_actors", "auth.operators", "budgets", FOR_EVERY_AGENT];
const FOR_EVERY_AGENT: &str = "a2a.forward_origin";

type Written = BTreeMap<String, TokenDigest>;

/// The running parts that a new file changes.
pub(crate) struct Reloadable {
    pub(crate) sessions: Sessions,
    pub(crate) hub: Hub,
    pub(crate) gate: Gate,
}

pub(crate) struct Reloader {
    /// `None` for a pipe, which can be read only once.
    file: Option<PathBuf>,
    /// The server began with no file, and follows the one that `token new` would make.
    is_awaited: bool,
    flags: Vec<Flag>,
    parts: Reloadable,
    tokens: Option<Tokens>,
    /// What serves while the file lists no token: the first user's, if the server began so, until
    /// one is listed. Otherwise removing the last token would bring hers back.
    fallback: Vec<ListedToken>,
    trusts_anyones_headers: bool,
    agents: Vec<Configured>,
    host: Host,
    at_start: Written,
    latest: Written,
    /// Lets this user's other commands find the server. One with no home folder to write in still serves.
    registration: Option<Registration>,
}

impl Reloader {
    /// Follows the file until the handle is dropped. Call it once a first user has her token.
    pub(crate) fn start(
        config: &Config,
        flags: Vec<Flag>,
        parts: Reloadable,
        address: SocketAddr,
        hangups: Signal,
    ) -> AbortOnDropHandle<()> {
        let tokens = config.auth.tokens().cloned();
        let is_first_user = matches!(config.auth.policy, Policy::Tokens { listed: 0, .. });
        let fallback = tokens.iter().filter(|_| is_first_user).flat_map(Tokens::entries).collect();
        let is_awaited = config.file.is_none();
        let file = files::config_path(config.file.as_deref())
            .ok()
            .filter(|file| is_awaited || file.is_file());
        let registration =
            Registration::new(config, address, file.as_deref().filter(|_| tokens.is_some()));
        let unregistered = |cause: &_| tracing::debug!(%cause, "other commands will need --url");
        let reloader = Self {
            file,
            is_awaited,
            flags,
            parts,
            tokens,
            fallback,
            trusts_anyones_headers: config.auth.trusts_anyones_headers(),
            agents: config.agents.clone(),
            host: config.host.clone(),
            at_start: config.written.clone(),
            latest: config.written.clone(),
            registration: registration.inspect_err(unregistered).ok(),
        };
        AbortOnDropHandle::new(tokio::spawn(reloader.run(hangups)))
    }

    async fn run(mut self, mut hangups: Signal) {
        let (mut last_seen, mut last_tried) = (None, self.is_awaited.then_some(None));
        let (mut is_asked, mut is_first) = (false, true);
        loop {
            let file = self.file.clone();
            let seen = Some(file.as_deref().and_then(fingerprint));
            // A file that is being saved may look valid, with half its tokens, for a moment.
            let is_due =
                seen == last_seen && (seen != last_tried || (is_asked && seen != Some(None)));
            if let Some(file) = file.filter(|_| is_due) {
                match self.reload(&file, seen.flatten()).await {
                    // The first look is only for a change made during the start.
                    Ok(false) if is_asked || !is_first => tracing::info!(
                        "no setting has changed; a file that one names is read at a restart"
                    ),
                    Ok(_) => {}
                    Err(error) => {
                        let cause = format!("{error:#}");
                        tracing::error!(
                            ?cause,
                            "the configuration was not reloaded; the old one stays"
                        );
                    }
                }
                (last_tried, is_asked, is_first) = (seen, false, false);
            }
            last_seen = seen;
            is_asked |= timeout(POLL, hangups.recv()).await.is_ok();
        }
    }

    /// Returns whether any setting has changed. All that can fail comes before the first change.
    async fn reload(&mut self, file: &Path, digest: Option<TokenDigest>) -> anyhow::Result<bool> {
        // In a folder such as /tmp, anyone could make the file and so let herself in.
        let is_foreign = |file: fs::Metadata| file.uid() != rustix::process::geteuid().as_raw();
        ensure!(
            !(self.is_awaited && fs::symlink_metadata(file).is_ok_and(is_foreign)),
            "{} has appeared, but belongs to another user",
            file.display()
        );
        let config = Config::reload(file, self.flags.clone(), &self.host)?;
        let changed = differences(&self.latest, &config.written);
        let is_changed = |setting: &str| changed.iter().any(|path| is_under(path, setting));
        let agents_changed = is_changed("agents") || is_changed(FOR_EVERY_AGENT);
        if agents_changed {
            let is_unsafe = self.trusts_anyones_headers && config.host.has_programs();
            ensure!(
                !is_unsafe,
                "an agent that starts processes needs auth.proxy_secret, which takes a restart"
            );
            services::try_namespaces(&config).await?;
        }
        self.replace_tokens(config.auth.tokens())?;
        self.parts.sessions.replace_governance(config.governance.clone());
        self.parts.gate.replace_actors(config.auth.allowed_actors.iter().cloned());
        if agents_changed {
            self.replace_agents(&config, |key| {
                is_changed(&format!("agents.{key}")) || is_changed(FOR_EVERY_AGENT)
            });
        }

        let waiting = differences(&self.at_start, &config.written).into_iter();
        for setting in
            waiting.filter(|path| !RELOADED.iter().any(|setting| is_under(path, setting)))
        {
            tracing::warn!(setting, "this setting has changed, which takes a restart");
        }
        if let Some((registration, digest)) = self.registration.as_mut().zip(digest) {
            let _ = registration.took_up(&config, digest);
        }
        (self.latest, self.host) = (config.written, config.host);
        Ok(!changed.is_empty())
    }

    fn replace_tokens(&mut self, tokens: Option<&Tokens>) -> anyhow::Result<()> {
        let Some(serving) = &self.tokens else { return Ok(()) };
        let entries = tokens.context("auth.policy has changed, which takes a restart")?.entries();
        let listed = entries.len();
        if listed > 0 {
            self.fallback.clear();
        }
        if serving.replace_listed(if listed == 0 { self.fallback.clone() } else { entries }) {
            tracing::info!(listed, "reloaded the tokens");
        }
        Ok(())
    }

    /// An agent whose settings are the same keeps its processes and connections.
    fn replace_agents(&mut self, config: &Config, is_changed: impl Fn(&str) -> bool) {
        let current = |new: &Configured| {
            let same = |old: &&Configured| {
                old.profile.key == new.profile.key && !is_changed(&new.profile.key)
            };
            self.agents.iter().find(same).unwrap_or(new).clone()
        };
        self.agents = config.agents.iter().map(current).collect();
        let Reloadable { sessions, hub, .. } = &self.parts;
        config.hub_identities().for_each(|identity| identity.connect(hub));
        sessions
            .replace_agents(self.agents.iter().map(|it| (it.profile.clone(), it.agent.clone())));
        hub.replace_residents(
            self.agents.iter().filter_map(|it| Some((&it.profile, it.hub_max_answers?))),
        );
        tracing::info!(agents = config.agent_keys().join(", "), "reloaded the agents");
    }
}

fn differences(old: &Written, new: &Written) -> BTreeSet<String> {
    old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)).cloned().collect()
}

fn is_under(path: &str, setting: &str) -> bool {
    path.strip_prefix(setting).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

pub(crate) fn fingerprint(file: &Path) -> Option<TokenDigest> {
    fs::read(file).ok().map(TokenDigest::of)
}
