//! `partywall serve`.

mod agent_flags;
mod greeting;

use std::{net::SocketAddr, process::ExitCode, sync::Arc, time::Duration};

use anyhow::Context;
use clap::Args;
use partywall_core::Signal;

use self::{agent_flags::AgentFlags, greeting::greet};
use super::{ConfigFile, StoreFlag, stop_requested};
use crate::{
    config::{Config, Flag, Policy},
    doors,
    first_user::FirstUser,
    listener,
    reload::Reloader,
    running::Announcement,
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

/// How long push notifications that are under way get at exit.
const LAST_PUSHES: Duration = Duration::from_secs(2);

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
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let mut flags = vec![("server.listen", "--listen", self.listen), self.store.flag()];
        flags.extend(self.agent.settings()?);
        let config = self.config.load(flags.clone())?;
        let telemetry = Telemetry::start(&config.server).await?;
        super::confine::try_namespaces(&config.host).await?;
        let stop = stop_requested()?;
        let address = config.server.listen;
        let socket = listener::bind(address);
        let socket =
            socket.with_context(|| format!("server.listen: cannot listen on {address}"))?;
        let first_user = prepare_sign_in(&config)?;
        let _announcement = follow_and_announce(&config, flags, socket.local_addr()?);

        let store = config.store.open()?;
        let pusher = config.a2a.pusher();
        let sessions = super::sessions(&config, &store).notifier(pusher.clone()).start();
        let shared = doors::Shared::new(&config, sessions.clone(), socket.local_addr()?)?;
        let routes = doors::a2a::router(&config, &shared, pusher.clone());
        let acp = config.acp.door(sessions.clone()).connections(shared.connections.clone());
        let routes = routes.merge(acp.router(shared.entrance.clone()));
        let hub = config.hub.start(&store, &config);
        let _answering = hub.answer_with(sessions.clone());
        let routes = routes.merge(doors::hub::router(hub.clone(), &shared));
        let routes = routes.merge(doors::console::router(&config, &shared));
        let routes = telemetry.observe(doors::complete(routes, &config, sessions.clone()));

        tracing::info!(address = %socket.local_addr()?, store = %config.store, "listening");
        greet(&config, &shared.public_url, first_user.as_ref());
        let closing = Signal::new();
        let lobby = listener::lobby(&config);
        let serving = tokio::spawn(listener::serve(socket, routes, lobby, closing.clone()));
        tokio::select! {
            () = stop => {}
            newer = store.refused() => return Err(newer.into()),
        }

        tracing::info!("draining");
        tokio::join!(hub.stop(), sessions.drain(Duration::from_secs(config.server.drain_s)));
        closing.raise();
        tokio::join!(serving, acp.shut_down(), pusher.flush(LAST_PUSHES)).0?;
        telemetry.finish().await;
        Ok(ExitCode::SUCCESS)
    }
}

/// Follows the file's tokens, and lets this user's other commands find the server. One with no
/// home folder to write in still serves.
fn follow_and_announce(
    config: &Config,
    flags: Vec<Flag>,
    address: SocketAddr,
) -> Option<Arc<Announcement>> {
    let reloader = Reloader::of(config, flags);
    let announcement = Announcement::new(config, address, reloader.as_ref().map(|it| &*it.file));
    let unannounced = |cause: &_| tracing::debug!(%cause, "other commands will need --url");
    let announcement = announcement.inspect_err(unannounced).ok().map(Arc::new);
    if let Some(reloader) = reloader {
        reloader.start(announcement.as_ref().map(Arc::downgrade).unwrap_or_default());
    }
    announcement
}

/// A server that lists no token gets one for a first user, so that it is neither open nor useless.
pub(super) fn prepare_sign_in(config: &Config) -> anyhow::Result<Option<FirstUser>> {
    match &config.auth.policy {
        Policy::Tokens { tokens, listed: 0 } => {
            let first_user = FirstUser::load_or_create()?;
            tokens.replace([first_user.entry()]);
            return Ok(Some(first_user));
        }
        Policy::Jwt { jwt, has_direct_clients } => {
            jwt.prefetch();
            if !has_direct_clients && !config.auth.allowed_actors.is_empty() {
                tracing::warn!(
                    "auth.jwt.direct_clients is empty: an agent whose token has no `act` claim is \
                     taken for the person"
                );
            }
        }
        Policy::Header { .. } if !config.server.listen.ip().is_loopback() => tracing::warn!(
            "auth.policy is \"header\": the proxy must strip X-User, X-Actor and X-Tenant from what \
             it receives, and must be the only way in"
        ),
        _ => {}
    }
    Ok(None)
}
