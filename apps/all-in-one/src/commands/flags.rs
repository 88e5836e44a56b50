//! The flags that several commands have.

use std::path::PathBuf;

use clap::Args;

use crate::{config::Config, setting::Flag};

/// Which configuration to use.
#[derive(Args)]
pub(super) struct ConfigFile {
    /// The configuration [default: partywall.toml, if the working directory has one]
    #[arg(long = "config", value_name = "FILE")]
    pub(super) file: Option<PathBuf>,
}

impl ConfigFile {
    pub(super) fn load(&self, flags: Vec<Flag>) -> anyhow::Result<Config> {
        Config::load(self.file.as_deref(), flags)
    }
}

/// Which store to use, if not the configured one.
#[derive(Args)]
pub(super) struct StoreFlag {
    /// The store: memory, sqlite://FILE or postgres://USER@HOST/DATABASE
    #[arg(long = "store", value_name = "URL")]
    url: Option<String>,
}

impl StoreFlag {
    pub(super) fn flag(&self) -> Flag {
        ("store.url".into(), "--store", self.url.clone())
    }
}
