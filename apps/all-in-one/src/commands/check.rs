//! `partywall check`.

use std::{process::ExitCode, time::Duration};

use clap::Args;
use tokio::time::timeout;

use super::flags::ConfigFile;
use crate::{
    config::Config,
    services,
    terminal::{one_line, say},
};

pub(super) const EXAMPLES: &str = "\
Examples:
  partywall check
  partywall check --config prod.toml --online";

const CHECK_TIMEOUT: Duration = Duration::from_secs(90);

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
        let agents = config.agent_keys().join(", ");
        match &config.file {
            Some(file) => say(format!("{} is valid. Agents: {agents}.", file.display())),
            None => say(format!(
                "There is no partywall.toml here, so the defaults apply. Agents: {agents}."
            )),
        }
        services::try_namespaces(&config).await?;
        config.host.coverage().iter().for_each(say);
        if self.online && config.hub_identities().next().is_some() {
            services::start_hub_for_agents(&config, &config.store.open()?);
        }
        let all_work = !self.online || try_back_ends(&config).await;
        Ok(if all_work { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

async fn try_back_ends(config: &Config) -> bool {
    let mut all_work = true;
    for configured in &config.agents {
        let outcome = timeout(CHECK_TIMEOUT, configured.agent.check()).await;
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
