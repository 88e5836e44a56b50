//! `partywall check`.

use std::{process::ExitCode, time::Duration};

use clap::Args;
use tokio::time::timeout;

use super::ConfigFile;
use crate::{
    config::Config,
    terminal::{one_line, say},
};

pub(super) const EXAMPLES: &str = "\
Examples:
  partywall check
  partywall check --config prod.toml --online";

const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    config: ConfigFile,
    /// Also try each agent's back end, and say what to fix
    #[arg(long)]
    online: bool,
}

impl Check {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let config = self.config.load(Vec::new())?;
        let agents =
            Vec::from_iter(config.profiles().map(|profile| profile.key.as_str())).join(", ");
        match &config.file {
            Some(file) => say(format!("{} is valid. Agents: {agents}.", file.display())),
            None => say(format!(
                "There is no partywall.toml here, so the defaults apply. Agents: {agents}."
            )),
        }
        super::confine::try_namespaces(&config.host).await?;
        config.host.coverage().iter().for_each(say);
        if self.online && crate::agents::dialled_in(&config.agents).next().is_some() {
            crate::doors::hub::start_for_bridges(&config.store.open()?, &config);
        }
        let all_work = !self.online || try_back_ends(&config).await;
        Ok(if all_work { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

async fn try_back_ends(config: &Config) -> bool {
    let mut all_work = true;
    for configured in &config.agents {
        let outcome = timeout(PATIENCE, configured.agent.check()).await;
        configured.agent.shut_down().await;
        let key = &configured.profile.key;
        match outcome.unwrap_or_else(|_| Err("it did not answer in time".into())) {
            Ok(()) => say(format!("{key}: ok")),
            Err(cause) => {
                all_work = false;
                let cause = format!("{:#}", anyhow::Error::from_boxed(cause));
                say(format!("{key}: {}", one_line(&cause)));
            }
        }
        for entry in config.host.take_refusals() {
            say(format!(
                "{key}: a connection was refused; \"{entry}\" in `network` would allow it"
            ));
        }
    }
    all_work
}
