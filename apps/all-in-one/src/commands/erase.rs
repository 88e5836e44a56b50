//! `partywall erase`.

use std::{path::Path, process::ExitCode, time::Duration};

use anyhow::{Context, bail};
use clap::Args;
use partywall_child::Erasure;
use partywall_core::{
    audit,
    identity::{Name, Principal},
};
use tokio::time::timeout;

use super::flags::{ConfigFile, StoreFlag};
use crate::{
    logging,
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
        store.sessions.erase(&person).await.context(unfinished)?;
        store.hub.erase_from_hub(&person).await.context(unfinished)?;
        let searched = config.host.erase(&person).await.context(unfinished)?;
        audit::record(Some(&person), "erase", "everything", "erased");
        let (subject, tenant) = (person.subject(), person.tenant());
        say(format!("Erased whatever {subject:?} of tenant {tenant:?} had in {}.", config.store));
        searched.iter().for_each(|(root, found)| report(root, *found));
        Ok(ExitCode::SUCCESS)
    }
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
    match location {
        Location::Memory => bail!("store.url is memory, which only its own server can reach"),
        Location::Sqlite(path) if !path.exists() => bail!("store.url: there is no {location}"),
        _ => {}
    }
    let store = location.open()?;
    let migrated = timeout(PATIENCE, store.migrated()).await;
    migrated.with_context(|| format!("store.url: cannot reach {location}"))??;
    Ok(store)
}
