//! The token of a server that has been given none.

use std::{fs, path::PathBuf};

use anyhow::{Context, ensure};
use partywall_auth::TokenDigest;
use partywall_core::identity::Principal;

use crate::files::{self, data_folder};

/// She is the local user, so her editor's sessions and the server's are the same ones.
pub(crate) struct FirstUser {
    pub(crate) token_file: PathBuf,
    pub(crate) token: String,
}

impl FirstUser {
    pub(crate) fn token_file() -> anyhow::Result<PathBuf> {
        Ok(data_folder()?.join("token"))
    }

    /// Makes her token on the first run, in a file that only its owner can read.
    pub(crate) fn load_or_create() -> anyhow::Result<Self> {
        let token_file = Self::token_file()?;
        // Of two servers that start together, one makes it and both read it.
        if !token_file.exists() {
            fs::create_dir_all(files::folder_of(&token_file))
                .and_then(|()| files::create_private(&token_file, &(new_token() + "\n")))
                .with_context(|| format!("cannot keep a token in {}", token_file.display()))?;
        }
        Self::read(token_file)
    }

    /// `None` if no server has made her token.
    pub(crate) fn load() -> anyhow::Result<Option<Self>> {
        Self::token_file().ok().filter(|file| file.exists()).map(Self::read).transpose()
    }

    fn read(token_file: PathBuf) -> anyhow::Result<Self> {
        let shown = token_file.display();
        let token =
            fs::read_to_string(&token_file).with_context(|| format!("cannot read {shown}"))?;
        ensure!(!token.trim().is_empty(), "{shown} is empty: delete it for a new token");
        Ok(Self { token: token.trim().to_owned(), token_file })
    }

    pub(crate) fn entry(&self) -> (TokenDigest, Principal) {
        (TokenDigest::of(&self.token), Principal::local())
    }
}

pub(crate) fn new_token() -> String {
    format!("pw_{}", hex::encode(rand::random::<[u8; 24]>()))
}
