//! `partywall confine`, the hidden launcher of every child process, and the host that names it.

use std::{
    env,
    path::{Path, PathBuf},
    process::ExitCode,
};

use partywall_child::Host;

use crate::{first_user::FirstUser, store::Location};

/// What SQLite adds to a database's name for each of its files.
const SQLITE_FILES: [&str; 4] = ["", "-journal", "-shm", "-wal"];

/// It must run before any runtime or thread is started.
pub(super) fn run() -> ExitCode {
    partywall_child::launch()
}

/// The host of this process's children, which keeps the configuration, the store and the first
/// user's token from them. The configuration need not exist yet.
pub(crate) fn host(config: &Path, store: &Location) -> anyhow::Result<Host> {
    // On Linux this stays the running program even once an upgrade has replaced its file.
    let this =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? };
    let folder = config.parent().unwrap_or(".".as_ref());
    let token = FirstUser::token_file().ok();
    let protected = [config.to_owned()].into_iter().chain(token).chain(files_of(store));
    Ok(protected.fold(Host::new(this, ["confine"]).relative_to(folder), Host::protect))
}

/// Refuses to go on where the children could not be confined as the configuration says.
pub(super) async fn try_namespaces(host: &Host) -> anyhow::Result<()> {
    partywall_child::try_namespaces(host).await.map_err(anyhow::Error::from_boxed)
}

fn files_of(store: &Location) -> Vec<PathBuf> {
    let Location::Sqlite(database) = store else { return Vec::new() };
    // SQLite follows a link before it names the others.
    let database = database.canonicalize().unwrap_or_else(|_| database.clone());
    let file = |suffix: &str| {
        let mut name = database.clone().into_os_string();
        name.push(suffix);
        name.into()
    };
    SQLITE_FILES.map(file).into()
}
