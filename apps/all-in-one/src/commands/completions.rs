//! `partywall completions`.

use clap::Args;
use clap_complete::Shell;

use crate::terminal::print;

pub(super) const EXAMPLES: &str = "\
Examples:
  source <(partywall completions bash)
  partywall completions zsh > ~/.zfunc/_partywall
  partywall completions fish > ~/.config/fish/completions/partywall.fish";

#[derive(Args)]
pub(crate) struct Completions {
    /// The shell to write it for
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self, all: &clap::Command) -> anyhow::Result<()> {
        // The generator would offer hidden commands too.
        let offered = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
        let mut offered =
            clap::Command::new("partywall").version(env!("CARGO_PKG_VERSION")).subcommands(offered);
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut offered, "partywall", &mut script);
        print(&String::from_utf8(script)?)
    }
}
