//! This user's sign-ins at servers, each in a file that only she reads.

use std::{
    cmp::Reverse,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    time::SystemTime,
};

use anyhow::{Context, anyhow};
use partywall_auth::{
    TokenDigest,
    sign_in::{Client, Error, Registration, TokenSet},
};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio::{
    sync::{Mutex, MutexGuard},
    task::spawn_blocking,
};
use url::Url;

use crate::{files, terminal::shell_word};

/// The place of a sign-in at one server. Its token goes to no other.
#[derive(Clone)]
pub(crate) struct Login {
    pub(crate) server: Url,
    file: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Kept {
    server: Url,
    began: SystemTime,
    registration: Registration,
    tokens: TokenSet,
}

/// Held by the one refresh that is under way. It has a task of its own, since one that is dropped
/// halfway would lose the next refresh token.
static REFRESHING: Mutex<()> = Mutex::const_new(());

/// She has to log in again.
#[derive(Debug, thiserror::Error)]
#[error("you are not signed in ({why}): run `partywall login {server}`")]
pub(crate) struct NotSignedIn {
    why: String,
    server: String,
}

/// Call it before exiting.
pub(crate) async fn finish_refreshing() {
    drop(REFRESHING.lock().await);
}

pub(crate) fn folder() -> anyhow::Result<PathBuf> {
    Ok(files::data_folder()?.join("logins"))
}

impl Login {
    /// Whether or not she is signed in there.
    pub(crate) fn at(server: &Url) -> anyhow::Result<Self> {
        let name = TokenDigest::of(server.as_str().trim_end_matches('/'));
        Ok(Self { server: server.clone(), file: folder()?.join(format!("{name}.json")) })
    }

    /// Those that she has, the latest first.
    pub(crate) fn all() -> Vec<Self> {
        let entries = folder().into_iter().flat_map(fs::read_dir).flatten().flatten();
        let kept = entries
            .filter_map(|entry| serde_json::from_slice::<Kept>(&fs::read(entry.path()).ok()?).ok());
        let mut kept = Vec::from_iter(kept);
        kept.sort_by_key(|it| Reverse(it.began));
        kept.iter().filter_map(|it| Self::at(&it.server).ok()).collect()
    }

    pub(crate) fn existing(server: &Url) -> Option<Self> {
        Self::at(server).ok().filter(|login| login.file.exists())
    }

    /// The one for the server whose ACP door this is.
    pub(crate) fn for_editor(door: &str) -> Option<Self> {
        let server = door.rsplit_once("/acp/")?.0;
        Self::existing(
            &server
                .strip_prefix("ws")
                .map_or(server.into(), |rest| format!("http{rest}"))
                .parse()
                .ok()?,
        )
    }

    pub(crate) async fn keep(
        &self,
        registration: Registration,
        tokens: TokenSet,
    ) -> anyhow::Result<()> {
        let _lock = self.lock().await?;
        self.write(&Kept {
            server: self.server.clone(),
            began: SystemTime::now(),
            registration,
            tokens,
        })
    }

    /// A current access token. It waits for the issuer only if the last one has expired.
    pub(crate) async fn token(&self) -> anyhow::Result<String> {
        let tokens = self.read()?.tokens;
        match tokens.access_token() {
            Some(current) => {
                if let Some(turn) = REFRESHING.try_lock().ok().filter(|_| tokens.is_due()) {
                    tokio::spawn(self.clone().refreshed(turn));
                }
                Ok(current.into())
            }
            None => tokio::spawn(self.clone().refreshed(REFRESHING.lock().await)).await?,
        }
    }

    /// Returns once it is gone from this machine, with what came of telling the issuer.
    pub(crate) async fn end(&self) -> anyhow::Result<anyhow::Result<()>> {
        let _lock = self.lock().await?;
        let kept = self.read();
        fs::remove_file(&self.file)?;
        Ok(async { kept?.revoke().await }.await)
    }

    /// Her other commands wait meanwhile, since a refresh token may work only once.
    async fn refreshed(self, _turn: MutexGuard<'static, ()>) -> anyhow::Result<String> {
        let _lock = self.lock().await?;
        let mut kept = self.read()?;
        if kept.tokens.is_due() {
            match Client::new(kept.registration.clone(), None)?.refresh(&kept.tokens).await {
                Ok(tokens) => {
                    kept.tokens = tokens;
                    self.write(&kept)?;
                }
                Err(refusal @ Error::Refused(_)) => return Err(self.over(refusal)),
                Err(_) if kept.tokens.access_token().is_some() => {}
                Err(away) => return Err(anyhow!("your sign-in cannot be refreshed now: {away}")),
            }
        }
        kept.tokens.access_token().map(Into::into).ok_or_else(|| self.over("its token has expired"))
    }

    fn over(&self, why: impl std::fmt::Display) -> anyhow::Error {
        NotSignedIn { why: why.to_string(), server: shell_word(self.server.as_str()) }.into()
    }

    fn read(&self) -> anyhow::Result<Kept> {
        let bytes = fs::read(&self.file).map_err(|error| self.over(error))?;
        serde_json::from_slice(&bytes)
            .map_err(|_| self.over(format!("{} is damaged", self.file.display())))
    }

    fn write(&self, kept: &Kept) -> anyhow::Result<()> {
        let mut new = NamedTempFile::new_in(files::folder_of(&self.file))?;
        new.write_all(&serde_json::to_vec(kept)?)?;
        new.as_file().sync_all()?;
        new.persist(&self.file)
            .map(drop)
            .with_context(|| format!("cannot write {}", self.file.display()))
    }

    async fn lock(&self) -> anyhow::Result<File> {
        let file = self.file.with_extension("lock");
        let lock = move || {
            DirBuilder::new().recursive(true).mode(0o700).create(files::folder_of(&file))?;
            let lock = File::create(file)?;
            lock.lock()?;
            io::Result::Ok(lock)
        };
        Ok(spawn_blocking(lock).await??)
    }
}

impl Kept {
    async fn revoke(self) -> anyhow::Result<()> {
        Ok(Client::new(self.registration, None)?.revoke(&self.tokens).await?)
    }
}
