//! `partywall token`.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use partywall_auth::TokenDigest;
use partywall_core::identity::{Credential, Gate, Name, Principal};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::flags::ConfigFile;
use crate::{
    files,
    first_user::{FirstUser, new_token},
    reload::fingerprint,
    running::Running,
    terminal::{note, print, print_json, print_table},
    token_file::{Listed, TokenFile},
};

pub(super) const EXAMPLES: &str = "\
Examples:
  ALICE=$(partywall token new --subject alice)
  partywall token new --subject alice --actor concierge --tenant acme
  partywall token list
  partywall token remove --subject alice";

/// How long a running server gets to take up a change.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Subcommand)]
pub(crate) enum Token {
    /// Make a token, show it once, and add its digest to the configuration
    #[command(after_help = EXAMPLES)]
    New(New),
    /// List whom the tokens are for
    List(List),
    /// Remove tokens, which closes their connections
    #[command(after_help = EXAMPLES)]
    Remove(Remove),
}

#[derive(Args)]
pub(crate) struct New {
    /// Whom the token is for
    #[arg(long)]
    subject: Name,
    /// The agent that presents it for her, which auth.allowed_actors must allow
    #[arg(long)]
    actor: Option<Name>,
    /// Her tenant [default: default]
    #[arg(long)]
    tenant: Option<Name>,
    #[command(flatten)]
    config: ConfigFile,
}

#[derive(Args)]
pub(crate) struct List {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigFile,
}

#[derive(Args)]
pub(crate) struct Remove {
    /// The token, as `token list` names it
    #[arg(required_unless_present = "subject", conflicts_with_all = ["subject", "tenant"])]
    id: Option<String>,
    /// Remove all of this person's tokens, and her actors'
    #[arg(long)]
    subject: Option<Name>,
    /// Her tenant [default: default]
    #[arg(long)]
    tenant: Option<Name>,
    #[command(flatten)]
    config: ConfigFile,
}

impl Token {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let servers = Running::all();
        match self {
            Self::New(new) => new.run(&servers).await,
            Self::List(list) => list.run(&servers),
            Self::Remove(remove) => remove.run(&servers).await,
        }
    }
}

impl New {
    async fn run(self, servers: &[Running]) -> anyhow::Result<()> {
        let who = Principal::new(self.subject).with_tenant(self.tenant).with_actor(self.actor);
        let path = choose(&self.config, servers)?;
        let lock = TokenFile::lock(&path)?;
        let mut file = TokenFile::read(&path)?;
        check_actor(&who, &file, servers).await?;
        // Her token works only while none is listed, unless it is listed too. A file that was
        // named, and that no server here follows, may be meant for another machine.
        let is_hers = self.config.file.is_none() || servers.iter().any(|it| it.is_following(&path));
        let first_user = if is_hers && file.tokens.is_empty() { FirstUser::load()? } else { None };
        if let Some((digest, local)) = first_user.as_ref().map(FirstUser::entry) {
            file.add(digest, &local)?;
        }
        let token = new_token();
        let digest = TokenDigest::of(&token);
        file.add(digest, &who)?;

        // A token that nobody has seen is not added.
        file.save(|| print(&format!("{token}\n")))?;
        drop(lock);
        let (id, shown) = (Listed::id_of(digest), path.display());
        note(format!("Added token {id} for {} to {shown}. It is shown only once.", named(&who)));
        if first_user.is_some() {
            note("The first user's token is now listed too, as \"local\", so that it still works.");
        }
        wait_for_servers(&path, servers).await
    }
}

impl List {
    fn run(self, servers: &[Running]) -> anyhow::Result<()> {
        let file = TokenFile::read(&choose(&self.config, servers)?)?;
        let tokens = file.tokens.iter().map(|Listed { id, principal: who, .. }| {
            (id.clone(), who.subject(), who.actor(), who.tenant())
        });
        if self.json {
            print_json(&Vec::from_iter(tokens.map(|(id, subject, actor, tenant)| {
                json!({ "id": id, "subject": subject, "actor": actor, "tenant": tenant })
            })))?;
        } else if file.tokens.is_empty() {
            note(format!("No token is listed in {}.", file.path.display()));
        } else {
            let rows = tokens.map(|(id, subject, actor, tenant)| {
                let actor = actor.map_or("-", Name::as_str).to_owned();
                [id, subject.to_string(), actor, tenant.to_string()]
            });
            print_table(["ID", "SUBJECT", "ACTOR", "TENANT"], rows)?;
        }
        Ok(())
    }
}

impl Remove {
    async fn run(self, servers: &[Running]) -> anyhow::Result<()> {
        let person = self.subject.map(|subject| Principal::new(subject).with_tenant(self.tenant));
        let is_meant = |token: &Listed| {
            self.id.as_ref() == Some(&token.id) || person == Some(token.principal.person())
        };
        let path = choose(&self.config, servers)?;
        let lock = TokenFile::lock(&path)?;
        let mut file = TokenFile::read(&path)?;
        let (mut removed, first_user) = (Vec::new(), FirstUser::load().ok().flatten());
        let first_user = first_user.filter(|her| {
            file.tokens.iter().any(|it| is_meant(it) && it.id == Listed::id_of(her.entry().0))
        });
        while let Some((index, token)) = file.tokens.iter().enumerate().find(|it| is_meant(it.1)) {
            removed.push(format!("token {} for {}", token.id, named(&token.principal)));
            file.remove(index)?;
        }
        let shown = path.display();
        ensure!(!removed.is_empty(), "{shown} lists no such token: see `partywall token list`");
        file.save(|| Ok(()))?;
        drop(lock);
        removed.iter().for_each(|token| note(format!("Removed {token} from {shown}.")));
        // Or a server that starts with no token listed would take it again.
        if let Some(FirstUser { token_file, .. }) = first_user {
            fs::remove_file(&token_file)
                .with_context(|| format!("cannot delete {}", token_file.display()))?;
        }
        if file.tokens.is_empty() {
            note("No token is listed now, and a server that starts so admits the first user.");
        }
        wait_for_servers(&path, servers).await
    }
}

/// The file that was named or is here. Failing that, the one that her only server follows, since
/// a second terminal often opens in another folder.
fn choose(config: &ConfigFile, servers: &[Running]) -> anyhow::Result<PathBuf> {
    let path = files::config_path(config.file.as_deref())?;
    let mut followed = Vec::from_iter(servers.iter().filter_map(|it| it.follows.clone()));
    followed.sort();
    followed.dedup();
    if path.exists() || followed.contains(&path) {
        return Ok(path);
    }
    match (&config.file, &followed[..]) {
        (Some(_), _) => bail!("there is no {}: `partywall init` writes one", path.display()),
        (None, []) => Ok(path),
        (None, [only]) => Ok(only.clone()),
        (None, several) => bail!("several servers are running; choose with --config: {several:?}"),
    }
}

/// Allowing an actor allows it for everyone, so that is never done as a side effect.
async fn check_actor(who: &Principal, file: &TokenFile, servers: &[Running]) -> anyhow::Result<()> {
    let Some(actor) = who.actor() else { return Ok(()) };
    let admits = async |allowed: &[Name]| {
        let gate = Gate::new(who.clone()).allow_actors(allowed.to_vec());
        gate.admit(Credential::default()).await.is_ok()
    };
    let mut is_allowed = admits(&file.allowed_actors).await;
    // A server may have been given its list in the environment.
    for server in servers.iter().filter(|it| it.is_following(&file.path)) {
        is_allowed |= admits(&server.allowed_actors).await;
    }
    let wanted = file.allowed_actors.iter().chain([actor]).map(Name::as_str);
    ensure!(
        is_allowed,
        "auth.allowed_actors does not allow {actor:?}, so no token was made. Set this in {}, and \
         try again:\n\n[auth]\nallowed_actors = {}",
        file.path.display(),
        toml::Value::from(Vec::from_iter(wanted)),
    );
    Ok(())
}

/// So that the very next command finds the change in force.
async fn wait_for_servers(path: &Path, servers: &[Running]) -> anyhow::Result<()> {
    let deadline = Instant::now() + RELOAD_TIMEOUT;
    let is_followed = servers.iter().any(|it| it.is_following(path));
    if let Some(other) = servers.first().filter(|_| !is_followed) {
        note(format!("The server at {} does not read that file.", other.url));
    }
    loop {
        let current = fingerprint(path).with_context(|| format!("{} is gone", path.display()))?;
        let is_behind = |it: &Running| it.is_following(path) && !it.has_taken_up(current);
        let Some(behind) = Running::all().into_iter().find(is_behind) else { return Ok(()) };
        ensure!(
            Instant::now() < deadline,
            "the file was changed, but the server at {} has not taken it up: its log says why",
            behind.url
        );
        sleep(Duration::from_millis(50)).await;
    }
}

fn named(who: &Principal) -> String {
    let actor = who.actor().map(|actor| format!("{actor:?} acting for ")).unwrap_or_default();
    format!("{actor}{:?}", who.subject())
}
