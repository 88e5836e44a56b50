//! `partywall serve`.

mod agent_flags;
mod greeting;

use std::time::Duration;

use anyhow::Context;
use clap::Args;
use partywall_core::Signal;
use partywall_http::SocketLimiter;

use self::{agent_flags::AgentFlags, greeting::greet};
use super::{
    flags::{ConfigFile, StoreFlag},
    signals::{hangups, stop_requested},
};
use crate::{
    doors::{self, Doors},
    listener,
    reload::{Reloadable, Reloader},
    services,
    telemetry::Telemetry,
};

pub(super) const EXAMPLES: &str = "\
Examples:
  partywall serve
  partywall serve --openai http://127.0.0.1:11434/v1 --model qwen3
  partywall serve --openai https://api.openai.com/v1 --model gpt-5 --key-env OPENAI_API_KEY
  partywall serve --acp 'gemini --acp' --key-env GEMINI_API_KEY
  partywall serve --a2a http://127.0.0.1:9000
  partywall serve --config prod.toml --listen 0.0.0.0:7700 --store postgres://app@db/partywall";

#[derive(Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    config: ConfigFile,
    /// The address to listen on [default: 127.0.0.1:7700]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    store: StoreFlag,
    #[command(flatten)]
    agent: AgentFlags,
}

impl Serve {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let mut flags = vec![("server.listen".into(), "--listen", self.listen), self.store.flag()];
        flags.extend(self.agent.settings()?);
        let config = self.config.load(flags.clone())?;
        let telemetry = Telemetry::start(&config.server).await?;
        services::try_namespaces(&config).await?;
        let stop = stop_requested()?;
        let hangups = hangups()?;
        let address = config.server.listen;
        let socket = listener::bind(address);
        let socket =
            socket.with_context(|| format!("server.listen: cannot listen on {address}"))?;
        let first_user = services::prepare_sign_in(&config)?;
        let bound = socket.local_addr()?;

        let store = config.store.open()?;
        let (pusher, gate) = (config.a2a.pusher(), config.auth.gate());
        // First, since a turn that is taken up at once may be for an agent on the hub.
        let hub = services::start_hub(&config, &config.hub, &store);
        let public_url = doors::public_url(&config, bound)?;
        let connections = services::connections(&config, &store, &public_url)?;
        let sessions = services::sessions(&config, &store).connections(connections.clone());
        let sessions = sessions.notifier(pusher.clone()).gate(gate.clone()).start();
        let _answering = hub.answer_with(sessions.clone());
        let Doors { routes, acp, sign_in } =
            doors::open(&config, bound, &store, &sessions, &hub, gate.clone(), pusher)?;
        let reloadable = Reloadable { sessions: sessions.clone(), hub: hub.clone(), gate };
        let reloading = Reloader::start(&config, flags, reloadable, bound, hangups);
        let routes = telemetry.observe(routes);

        tracing::info!(address = %bound, store = %config.store, "listening");
        greet(&config, &public_url, first_user.as_ref());
        let closing = Signal::new();
        let limiter = SocketLimiter::new(config.limits.anonymous_connections())
            .send_timeout(config.server.send_timeout());
        let serving = tokio::spawn(listener::serve(socket, routes, limiter, closing.clone()));
        tokio::select! {
            () = stop => {}
            newer = store.refused() => return Err(newer.into()),
        }

        tracing::info!("draining");
        drop(reloading);
        tokio::join!(hub.stop(), sessions.drain(Duration::from_secs(config.server.drain_s)));
        closing.raise();
        tokio::join!(serving, acp.shut_down()).0?;
        if let Some(sign_in) = sign_in {
            sign_in.finish().await;
        }
        connections.finish().await;
        config.store.leave_whole().await;
        telemetry.finish().await;
        Ok(())
    }
}
