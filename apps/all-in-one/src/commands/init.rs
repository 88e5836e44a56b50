//! `partywall init`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;

use crate::{files, terminal::say};

pub(super) const EXAMPLES: &str = "\
Examples:
  partywall init
  partywall init --config ~/agents.toml";

#[derive(Args)]
pub(crate) struct Init {
    /// Where to write it [default: partywall.toml]
    #[arg(long = "config", value_name = "FILE")]
    file: Option<PathBuf>,
}

impl Init {
    /// The file is private, since people put keys in it.
    pub(super) fn run(self) -> anyhow::Result<()> {
        let path = files::config_path(self.file.as_deref())?;
        let shown = path.display();
        let is_new = files::create_private(&path, include_str!("init.toml"));
        let is_new = is_new.with_context(|| format!("cannot write {shown}"))?;
        ensure!(is_new, "{shown} already exists, and was left as it is");
        say(format!("Wrote {shown}. Choose an agent in it, then run `partywall serve`."));
        Ok(())
    }
}
