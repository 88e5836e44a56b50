//! The configuration: read from flags, the environment and a file, and checked as a whole.
//!
//! Loading opens no store and starts nothing, so `partywall check` is just this.

mod a2a;
mod acp;
pub(crate) mod auth;
mod connections;
#[cfg(test)]
mod damaged;
pub(crate) mod governance;
pub(crate) mod hub;
mod jwt;
#[cfg(test)]
mod reference;
pub(crate) mod secret_key;
mod server;
mod sessions;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

pub(crate) use auth::{Auth, Policy};
use partywall_auth::{
    TokenDigest,
    sign_in::{Client, Sealer},
};
use partywall_child::Host;
use partywall_core::{
    quota::Memory,
    sessions::{Governance, Settings},
};
pub(crate) use server::{DEFAULT_LISTEN, LogFormat, Server, TraceScope, is_plain_http};
use sessions::Limits;
pub(crate) use sessions::retention;

use crate::{
    agents::{self, HubIdentity, NoSettings},
    files,
    first_user::FirstUser,
    login,
    setting::{self, Flag, Node, SettingError, Sources},
    store::{self, Location},
};

const SECTIONS: &[&str] = &[
    "server", "store", "auth", "sessions", "limits", "a2a", "acp", "hub", "agents", "budgets",
    "audit",
];

/// What SQLite adds to a database's name for each of its files.
const SQLITE_FILES: [&str; 5] = ["", "-journal", "-shm", "-wal", secret_key::SUFFIX];

pub(crate) struct Config {
    /// The file's absolute path, if there is one.
    pub(crate) file: Option<PathBuf>,
    pub(crate) server: Server,
    pub(crate) store: Location,
    pub(crate) auth: Auth,
    pub(crate) sessions: Settings,
    pub(crate) governance: Governance,
    pub(crate) secret_key: Option<Sealer>,
    pub(crate) limits: Limits,
    /// One count for sessions and the hub together.
    pub(crate) memory: Memory,
    pub(crate) a2a: a2a::Settings,
    pub(crate) acp: acp::Settings,
    pub(crate) hub: hub::Settings,
    pub(crate) agents: Vec<agents::Configured>,
    /// What the agents' child processes have in common.
    pub(crate) host: Host,
    /// What the file sets, for telling what a later version of it changes.
    pub(crate) written: BTreeMap<String, TokenDigest>,
}

impl Config {
    pub(crate) fn load(file: Option<&Path>, flags: Vec<Flag>) -> anyhow::Result<Self> {
        Self::read(&Sources::read(file, flags)?, false, None)
    }

    /// For a server that is running, with its children on `host`.
    pub(crate) fn reload(file: &Path, flags: Vec<Flag>, host: &Host) -> anyhow::Result<Self> {
        Self::read(&Sources::read(Some(file), flags)?, false, Some(host))
    }

    /// For `partywall acp`, whose children are the local user's own unless it asks for a token.
    pub(crate) fn load_for_editor(file: Option<&Path>, flags: Vec<Flag>) -> anyhow::Result<Self> {
        Self::read(&Sources::read(file, flags)?, true, None)
    }

    fn read(sources: &Sources, for_editor: bool, running: Option<&Host>) -> anyhow::Result<Self> {
        Node::with_root(sources, |root| {
            root.without(SECTIONS).read::<NoSettings>()?;

            let server = Server::read(&root.at("server"))?;
            let auth = Auth::read(&root.at("auth"))?;
            let (store, lease_ttl) = store::read(&root.at("store"))?;
            let limits = root.at("limits").read()?;
            let a2a: a2a::Settings = root.at("a2a").read()?;
            let acp: acp::Settings = root.at("acp").read()?;
            let hub = root.at("hub").read()?;

            let mut sessions = sessions::read(&root.at("sessions"), &limits)?;
            sessions.task_ttl = a2a.task_ttl_s.map_or(sessions.task_ttl, retention);
            sessions.lease_ttl = lease_ttl.unwrap_or(sessions.lease_ttl);
            sessions.shares_turns = !for_editor && !matches!(store, Location::Memory);
            sessions.retain_records =
                governance::read_retention(&root.at("audit"))?.unwrap_or(sessions.retain_records);
            sessions.approval_relayers.clone_from(&auth.approval_relayers);

            let file = sources.file.clone();
            let host = host(&files::config_path(file.as_deref())?, &store)?;
            let host = running.into_iter().fold(host, Host::following);
            let host =
                if for_editor { host.default_work_root(files::editor_work_root()?) } else { host };
            let host = if for_editor && !acp.require_auth { host.for_local_user() } else { host };
            let agents = agents::read(&root.at("agents"), &host, a2a.forwards_origin())?;
            let config = Self {
                file,
                governance: governance::read(&root, &agents)?,
                secret_key: secret_key::read(
                    &root.at("server").at("secret_key_env"),
                    server.secret_key_env.as_deref(),
                )?,
                server,
                store,
                auth,
                sessions,
                memory: limits.memory(),
                limits,
                a2a,
                acp,
                hub,
                agents,
                host,
                written: root.written(),
            };
            config.check_together(&root)?;
            Ok(config)
        })
    }

    /// What is wrong only in the light of another section.
    fn check_together(&self, root: &Node) -> setting::Result<()> {
        let (listen, keys) = (self.server.listen, self.agent_keys());
        if matches!(self.auth.policy, Policy::None) && !listen.ip().is_loopback() {
            let reason = format!("it lets anyone in, and {listen} is not a loopback address");
            return Err(root.at("auth").at("policy").error(reason));
        }
        if self.acp.require_auth && !self.auth.gate().takes_tokens() {
            let reason = "auth.policy has no tokens to ask for";
            return Err(root.at("acp").at("require_auth").error(reason));
        }
        if let Some(key) = self.server.default_agent.as_deref().filter(|key| !keys.contains(key)) {
            let unknown = SettingError::unknown("agent", key, &keys);
            return Err(root.at("server").at("default_agent").locate(unknown));
        }
        if self.auth.trusts_anyones_headers() && self.host.has_programs() {
            let reason = "it is required, because an agent starts child processes, and they could \
                          dial this server and claim to be anyone";
            return Err(root.at("auth").at("proxy_secret").error(reason));
        }
        if self.console_client().is_some()
            && self.secret_key.is_none()
            && matches!(self.store, Location::Postgres(_))
        {
            let reason = format!("it is required to keep sign-ins: {}", secret_key::REQUIRED);
            return Err(root.at("server").at("secret_key_env").error(reason));
        }
        self.check_connections(root)
    }

    /// The client as which the console signs people in, if it does.
    pub(crate) fn console_client(&self) -> Option<&Client> {
        self.auth.provider()?.console.as_ref().filter(|_| self.server.console)
    }

    pub(crate) fn agent_keys(&self) -> Vec<&str> {
        self.agents.iter().map(|agent| agent.profile.key.as_str()).collect()
    }

    /// The agents whose kind is `hub`.
    pub(crate) fn hub_identities(&self) -> impl Iterator<Item = &HubIdentity> {
        self.agents.iter().filter_map(|agent| agent.hub_identity.as_deref())
    }
}

/// The host of this process's children, which keeps the configuration, the store and this
/// user's tokens from them. The configuration need not exist yet.
fn host(config: &Path, store: &Location) -> anyhow::Result<Host> {
    // On Linux this stays the running program even once an upgrade has replaced its file.
    let this =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? };
    let mut protected = vec![config.to_owned()];
    protected.extend(FirstUser::token_file().into_iter().chain(login::folder()));
    if let Location::Sqlite(database) = store {
        protected.extend(SQLITE_FILES.map(|suffix| secret_key::beside(database, suffix)));
    }
    let host = Host::new(this, ["confine"]).relative_to(files::folder_of(config));
    Ok(protected.into_iter().fold(host, Host::protect))
}
