//! `partywall erase`.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, ensure};
use clap::Args;
use partywall_child::{Erasure, Host};
use partywall_core::{
    ambient::{Clock, SystemClock},
    audit::{self, Entry},
    identity::{Name, Principal},
};
use tokio::time::timeout;
use uuid::Uuid;

use super::flags::{ConfigFile, StoreFlag};
use crate::{
    files, logging,
    store::{Location, Store},
    terminal::{note, say},
};

pub(super) const EXAMPLES: &str = "\
Examples:
  partywall erase --subject alice
  partywall erase --subject alice --tenant acme --config prod.toml";

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Erase {
    /// The person, exactly as her credential names her
    #[arg(long)]
    subject: Name,
    /// Her tenant [default: default]
    #[arg(long)]
    tenant: Option<Name>,
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    store: StoreFlag,
}

impl Erase {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let config = self.config.load(vec![self.store.flag()])?;
        logging::start(config.server.log_format);
        let person = Principal::new(self.subject).with_tenant(self.tenant);
        let store = open(&config.store).await?;
        let unfinished = "the erasure is not complete: run it again";
        let entry = Entry::erasure(&person, Uuid::new_v4(), SystemClock::default().now());
        let talk = store.sessions.erase(&person, &entry).await.context(unfinished)?;
        let hub = store.hub.erase_from_hub(&person).await.context(unfinished)?;
        if let Location::Sqlite(path) = &config.store {
            let rewritten = partywall_store_sqlite::rewrite(path).await;
            rewritten.map_err(anyhow::Error::from_boxed).context(unfinished)?;
        }
        let searched = erase_folders(&config.host, &person).await.context(unfinished)?;

        let mut counts = vec![
            ("conversations", talk.sessions),
            ("refused messages", talk.refusals),
            ("hub identities", hub.identities),
            ("hub tasks", hub.tasks),
            ("hub posts", hub.posts),
        ];
        counts.retain(|(_, count)| *count > 0);
        let found = !counts.is_empty() || searched.values().any(|it| *it == Erasure::Removed);
        let outcome = if found { "erased" } else { "nothing_found" };
        audit::record(Some(&person), "erase", "everything", outcome);
        report_counts(&person, &config.store, &counts);
        searched.iter().for_each(|(root, found)| report(root, *found));
        Ok(ExitCode::SUCCESS)
    }
}

/// Those of `partywall acp` too, which keeps them elsewhere than a server does.
async fn erase_folders(host: &Host, person: &Principal) -> io::Result<BTreeMap<PathBuf, Erasure>> {
    let mut searched = host.erase(person).await?;
    if let Ok(root) = files::editor_work_root()
        && partywall_child::erase_folders(&root, person)? == Erasure::Removed
    {
        searched.insert(root, Erasure::Removed);
    }
    Ok(searched)
}

fn report_counts(person: &Principal, store: &Location, counts: &[(&str, usize)]) {
    let her = format!("{:?} of tenant {:?}", person.subject(), person.tenant());
    let removed = Vec::from_iter(counts.iter().map(|(kind, count)| format!("{kind}: {count}")));
    say(match counts {
        [] => format!("Found nothing of {her} in {store}. Check the name, tenant and store."),
        _ => format!("Erased what {her} had in {store} ({}).", removed.join(", ")),
    });
}

/// The default `work_root` follows the working directory, which may not be the server's.
fn report(root: &Path, found: Erasure) {
    let root = root.display();
    match found {
        Erasure::Removed => say(format!("Erased her work folders in {root}.")),
        Erasure::NothingOfHers => say(format!("She has no work folders in {root}.")),
        _ => note(format!(
            "No work folders were erased in {root}, which does not exist. If the server keeps \
             them elsewhere, run this again in its working directory, or set work_root."
        )),
    }
}

/// Erasing from a store that no server uses would succeed, and erase nothing.
async fn open(location: &Location) -> anyhow::Result<Store> {
    let is_store = async {
        match location {
            Location::Memory => Err("only its own server can reach it".into()),
            Location::Sqlite(path) if !path.exists() => Err("there is no such file".into()),
            Location::Sqlite(path) => partywall_store_sqlite::is_store(path).await,
            Location::Postgres(url) => partywall_store_postgres::is_store(url).await,
        }
    };
    let unreached = || format!("store.url: cannot reach {location}");
    let is_store = timeout(PATIENCE, is_store).await.with_context(unreached)?;
    let is_store = is_store.map_err(anyhow::Error::from_boxed).with_context(unreached)?;
    ensure!(
        is_store,
        "store.url: no partywall server has ever used {location}, so nothing was erased"
    );
    let store = location.open()?;
    timeout(PATIENCE, store.migrated()).await.with_context(unreached)??;
    Ok(store)
}
