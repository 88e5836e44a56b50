//! Keeps a running server's tokens as its configuration file lists them.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Weak,
    thread,
    time::Duration,
};

use anyhow::{bail, ensure};
use partywall_auth::{TokenDigest, Tokens};
use partywall_core::identity::Principal;

use crate::{
    config::{Config, Policy},
    files,
    running::Registration,
    setting::Flag,
};

/// Polling sees what a watch on the file would miss: a rename over it, or a swapped link.
const POLL: Duration = Duration::from_millis(500);

pub(crate) struct Reloader {
    pub(crate) file: PathBuf,
    /// The server began with no file, and follows the one that `token new` would make.
    is_awaited: bool,
    flags: Vec<Flag>,
    tokens: Tokens,
    /// What serves while the file lists no token: the first user's, if the server began so, until
    /// one is listed. Otherwise removing the last token would bring hers back.
    fallback: Vec<(TokenDigest, Principal)>,
}

impl Reloader {
    /// `None` if there is nothing to follow. Call it once a first user has her token.
    pub(crate) fn of(config: &Config, flags: Vec<Flag>) -> Option<Self> {
        let Policy::Tokens { tokens, listed } = &config.auth.policy else { return None };
        let is_awaited = config.file.is_none();
        let file = files::config_path(config.file.as_deref()).ok();
        // A pipe can be read only once, and would then seem to list nobody.
        let file = file.filter(|file| is_awaited || file.is_file())?;
        let fallback = if *listed == 0 { tokens.entries() } else { Vec::new() };
        Some(Self { file, is_awaited, flags, tokens: tokens.clone(), fallback })
    }

    /// Follows the file for as long as the process lives.
    pub(crate) fn run(mut self, registration: &Weak<Registration>) {
        let (mut last_seen, mut last_tried) = (None, self.is_awaited.then_some(None));
        loop {
            let digest = fingerprint(&self.file);
            let seen = Some(digest);
            // A file that is being saved may look valid, with half its tokens, for a moment.
            if seen == last_seen && seen != last_tried {
                last_tried = seen;
                if let Err(error) = self.reload() {
                    let cause = format!("{error:#}");
                    tracing::error!(?cause, "the tokens were not reloaded; the old list stays");
                } else if let Some((registration, digest)) = registration.upgrade().zip(digest) {
                    let _ = registration.took_up(digest);
                }
            }
            last_seen = seen;
            thread::sleep(POLL);
        }
    }

    fn reload(&mut self) -> anyhow::Result<()> {
        // In a folder such as /tmp, anyone could make the file and so let herself in.
        let is_foreign = |file: fs::Metadata| file.uid() != rustix::process::geteuid().as_raw();
        ensure!(
            !(self.is_awaited && fs::symlink_metadata(&self.file).is_ok_and(is_foreign)),
            "{} has appeared, but belongs to another user",
            self.file.display()
        );
        let config = Config::load(Some(&self.file), self.flags.clone())?;
        let Policy::Tokens { tokens, listed } = config.auth.policy else {
            bail!("auth.policy has changed, which takes a restart");
        };
        if listed > 0 {
            self.fallback.clear();
        }
        let wanted = if listed == 0 { self.fallback.clone() } else { tokens.entries() };
        if self.tokens.replace(wanted) {
            tracing::info!(listed, "reloaded the tokens");
        }
        Ok(())
    }
}

pub(crate) fn fingerprint(file: &Path) -> Option<TokenDigest> {
    fs::read(file).ok().map(TokenDigest::of)
}
