//! How this user's commands find her own running servers.
//!
//! Each server keeps a record in her data folder, and holds a lock on it. So a locked record
//! proves that what listens at its address is hers, and not another user's program or a tunnel.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    os::unix::fs::{DirBuilderExt, FileExt},
    path::{Path, PathBuf},
};

use partywall_auth::TokenDigest;
use partywall_core::identity::Name;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use url::Url;

use crate::{
    config::Config,
    files::{canonical, data_folder},
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Running {
    pub(crate) url: Url,
    pub(crate) agents: Vec<String>,
    pub(crate) allowed_actors: Vec<Name>,
    /// The file from which it takes up tokens, which may not exist yet.
    pub(crate) follows: Option<PathBuf>,
    /// The digest of that file when it last did.
    taken_up: String,
}

/// A server's record, which goes when this is dropped.
pub(crate) struct Registration {
    running: Running,
    file: NamedTempFile,
}

impl Running {
    /// Also clears away the records of servers that were killed.
    pub(crate) fn all() -> Vec<Self> {
        let entries = folder().ok().and_then(|folder| fs::read_dir(folder).ok());
        let entries = entries.into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::read(&entry.path())).collect()
    }

    fn read(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        // An empty record is one that its server is about to lock.
        let text = io::read_to_string(&file).ok().filter(|text| !text.is_empty())?;
        match file.try_lock_shared() {
            Err(TryLockError::WouldBlock) => serde_json::from_str(&text).ok(),
            Err(TryLockError::Error(_)) => None,
            Ok(()) => fs::remove_file(path).ok().and(None),
        }
    }

    pub(crate) fn is_at(&self, url: &Url) -> bool {
        let mut url = url.clone();
        if url.host_str() == Some("localhost") {
            let _ = url.set_ip_host(Ipv4Addr::LOCALHOST.into());
        }
        url == self.url
    }

    pub(crate) fn is_following(&self, file: &Path) -> bool {
        self.follows.as_deref().is_some_and(|followed| canonical(followed) == canonical(file))
    }

    pub(crate) fn has_taken_up(&self, file: TokenDigest) -> bool {
        self.taken_up == file.to_string()
    }
}

impl Registration {
    pub(crate) fn new(
        config: &Config,
        mut address: SocketAddr,
        follows: Option<&Path>,
    ) -> anyhow::Result<Self> {
        if address.ip().is_unspecified() {
            let (v4, v6) = (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into());
            address.set_ip(if address.is_ipv4() { v4 } else { v6 });
        }
        let running = Running {
            url: format!("http://{address}").parse()?,
            agents: Vec::new(),
            allowed_actors: Vec::new(),
            follows: follows.map(Path::to_owned),
            taken_up: String::new(),
        };
        DirBuilder::new().recursive(true).mode(0o700).create(folder()?)?;
        Running::all();
        let file = tempfile::Builder::new().prefix("server-").tempfile_in(folder()?)?;
        file.as_file().lock()?;
        let mut registration = Self { running, file };
        registration.took_up(config, TokenDigest::of(""))?;
        Ok(registration)
    }

    /// The record never gets shorter, so one write replaces all of it.
    pub(crate) fn took_up(&mut self, config: &Config, file: TokenDigest) -> io::Result<()> {
        self.running.agents = config.agent_keys().into_iter().map(Into::into).collect();
        self.running.allowed_actors.clone_from(&config.auth.allowed_actors);
        self.running.taken_up = file.to_string();
        let (mut record, file) = (serde_json::to_vec(&self.running)?, self.file.as_file());
        record
            .resize(record.len().max(file.metadata()?.len().try_into().unwrap_or_default()), b' ');
        file.write_all_at(&record, 0)
    }
}

fn folder() -> anyhow::Result<PathBuf> {
    Ok(data_folder()?.join("running"))
}
