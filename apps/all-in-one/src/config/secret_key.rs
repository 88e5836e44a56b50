//! `server.secret_key_env`, and the key that is made in its absence.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use partywall_auth::sign_in::Sealer;

use crate::{
    files,
    setting::{self, Node},
    store::Location,
};

/// What is added to a SQLite database's name for the file of its key.
pub(super) const SUFFIX: &str = ".key";

pub(super) const REQUIRED: &str = "replicas must share a key, so name a variable that holds one (make it with `openssl rand -base64 32`)";

pub(super) fn read(node: &Node, variable: Option<&str>) -> setting::Result<Option<Sealer>> {
    variable
        .map(|name| node.variable(name)?.parse().map_err(|invalid| node.error(invalid)))
        .transpose()
}

/// The configured keys, or else this store's own. Call it once the store is open.
pub(crate) fn sealer(configured: Option<&Sealer>, store: &Location) -> anyhow::Result<Sealer> {
    let fresh = || Sealer::new_key().map_err(anyhow::Error::from_boxed);
    match (configured, store) {
        (Some(sealer), _) => Ok(sealer.clone()),
        (None, Location::Memory) => Ok(fresh()?.parse()?),
        (None, Location::Postgres(_)) => bail!("server.secret_key_env: {REQUIRED}"),
        (None, Location::Sqlite(database)) => {
            let file = beside(database, SUFFIX);
            let load = || {
                files::create_private(&file, &(fresh()? + "\n"))?;
                anyhow::Ok(files::decode(&fs::read(&file)?)?.parse()?)
            };
            load().with_context(|| format!("the key in {}", file.display()))
        }
    }
}

/// SQLite follows a link before it names its other files.
pub(super) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut name = files::canonical(database).into_os_string();
    name.push(suffix);
    name.into()
}
