//! Starts one server, on a core of its own and with an empty store.

use std::{
    fmt::{self, Write as _},
    fs,
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
    time::sleep,
};
use uuid::Uuid;

use crate::{
    load::model,
    meter::{Watched, patiently},
    usage,
};

#[derive(Clone, Copy, PartialEq, Eq, Hash, ValueEnum)]
pub(crate) enum Server {
    Memory,
    Sqlite,
    Postgres,
    RustSdk,
    JsSdk,
    PythonPostgres,
    Ag2Hub,
    Ag2Acp,
    Litellm,
}

/// What `cargo xtask bench` has built, installed and started.
#[derive(Args)]
pub(crate) struct Programs {
    #[arg(long, hide = true)]
    pub(crate) partywall: PathBuf,
    #[arg(long, hide = true)]
    rust_sdk: PathBuf,
    #[arg(long, hide = true)]
    js_sdk: PathBuf,
    #[arg(long, hide = true)]
    python: PathBuf,
    #[arg(long, hide = true)]
    litellm: PathBuf,
    #[arg(long, hide = true)]
    postgres: String,
}

/// A server's folder, port and database.
pub(crate) struct Site<'a> {
    pub(crate) server: Server,
    pub(crate) address: SocketAddr,
    pub(crate) store: String,
    programs: &'a Programs,
    folder: TempDir,
    postmaster: Option<u32>,
}

/// It is killed when this is dropped.
pub(crate) struct Running {
    pub(crate) child: Child,
    pub(crate) watched: Watched,
}

impl Server {
    pub(crate) fn is_partywall(self) -> bool {
        matches!(self, Self::Memory | Self::Sqlite | Self::Postgres)
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl<'a> Site<'a> {
    pub(crate) async fn new(server: Server, programs: &'a Programs) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let (store, postmaster) = match server {
            Server::Postgres | Server::PythonPostgres => new_database(&programs.postgres).await?,
            Server::Sqlite => (format!("sqlite://{}/bench.db", folder.path().display()), None),
            _ => ("memory".into(), None),
        };
        let site = Self { server, address, store, programs, folder, postmaster };
        site.configure(32, "kind = 'echo'").map(|()| site)
    }

    /// Gives partywall its users and its one agent. All else is as by default.
    pub(crate) fn configure(&self, users: usize, agent: &str) -> anyhow::Result<()> {
        let Self { address, store, .. } = self;
        let mut text = format!("server.listen = '{address}'\nstore.url = '{store}'\n");
        for user in 0..users {
            let token = self.token(user).unwrap_or_default();
            writeln!(text, "[[auth.tokens]]\ntoken = '{token}'\nsubject = 'user-{user}'")?;
        }
        Ok(fs::write(self.config(), format!("{text}[agents.bench]\n{agent}\n"))?)
    }

    /// Puts it in front of the model at this address.
    pub(crate) fn offer_model(&self, users: usize, model: SocketAddr) -> anyhow::Result<()> {
        if self.server.is_partywall() {
            return self.configure(users, &model::settings(model));
        }
        let route = json!({ "model": "openai/m", "api_base": format!("http://{model}"), "api_key": "none" });
        let settings = json!({
            "model_list": [{ "model_name": "bench", "litellm_params": route }],
            "general_settings": { "master_key": self.token(0) },
        });
        Ok(fs::write(self.config(), settings.to_string())?)
    }

    /// LiteLLM has one key for all, and the other peers have no sign-in.
    pub(crate) fn token(&self, user: usize) -> Option<String> {
        match self.server {
            Server::Litellm => Some("sk-bench-key-of-every-user".into()),
            server => server.is_partywall().then(|| format!("bench-token-of-user-{user:05}")),
        }
    }

    /// Starts it, and waits until it is ready.
    pub(crate) async fn serve(&self) -> anyhow::Result<Running> {
        let mut running = self.spawn(self.command("serve").stdout(Stdio::null()))?;
        let ready = async {
            while !self.is_ready().await.unwrap_or(false) {
                ensure!(running.child.try_wait()?.is_none(), "it exited:\n{}", self.log());
                sleep(Duration::from_millis(2)).await;
            }
            Ok(())
        };
        patiently(ready).await.map(|()| running)
    }

    /// Starts it as an editor would.
    pub(crate) fn serve_stdio(&self) -> anyhow::Result<Running> {
        self.spawn(self.command("acp").stdin(Stdio::piped()).stdout(Stdio::piped()))
    }

    fn command(&self, verb: &str) -> Command {
        let Programs { partywall, rust_sdk, js_sdk, python, litellm, .. } = self.programs;
        let (mut command, port) = (Command::new("taskset"), self.address.port().to_string());
        command.args(["--cpu-list", "0"]).env("NODE_ENV", "production");
        match self.server {
            Server::RustSdk => command.arg(rust_sdk).arg(port),
            Server::JsSdk => command.arg("node").arg(js_sdk).arg(port),
            Server::PythonPostgres => {
                command.arg(python).args(["bench/peers/a2a_sdk.py", &port, &self.store])
            }
            Server::Ag2Hub => command.arg(python).args(["bench/peers/ag2_hub.py", &port]),
            Server::Ag2Acp => command.arg(python).arg("bench/peers/ag2_acp.py"),
            Server::Litellm => command
                .arg(litellm)
                .args(["--host", "127.0.0.1", "--port", &port, "--config"])
                .arg(self.config())
                .envs([("LITELLM_LOCAL_MODEL_COST_MAP", "True"), ("LITELLM_MODE", "PRODUCTION")])
                .env("LITELLM_LOG", "ERROR"),
            _ => command.arg(partywall).args([verb, "--config"]).arg(self.config()),
        };
        command
    }

    fn spawn(&self, command: &mut Command) -> anyhow::Result<Running> {
        let log = fs::File::create(self.folder.path().join("log"))?;
        let child = command.stderr(log).kill_on_drop(true).spawn()?;
        let server = child.id().context("it exited")?;
        Ok(Running { child, watched: Watched { server, database: self.postmaster } })
    }

    async fn is_ready(&self) -> anyhow::Result<bool> {
        let mut socket = TcpStream::connect(self.address).await?;
        let mut status = *b"HTTP/1.0 200";
        if self.server.is_partywall() {
            socket.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
            socket.read_exact(&mut status).await?;
        }
        Ok(status.ends_with(b"200"))
    }

    fn config(&self) -> PathBuf {
        self.folder.path().join(if self.server.is_partywall() {
            "partywall.toml"
        } else {
            "peer.yaml"
        })
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }
}

/// Its URL, and the process that every process of Postgres descends from. It takes the place of
/// the last run's, whose vacuuming would otherwise be counted.
async fn new_database(cluster: &str) -> anyhow::Result<(String, Option<u32>)> {
    let mut connection = PgConnection::connect(cluster).await?;
    let earlier = sqlx::query_scalar("SELECT datname FROM pg_database WHERE datname ^@ 'bench_'");
    let earlier: Vec<String> = earlier.fetch_all(&mut connection).await?;
    let name = format!("bench_{}", Uuid::new_v4().simple());
    let drops = earlier.iter().map(|name| format!("DROP DATABASE {name} WITH (FORCE)"));
    for statement in drops.chain([format!("CREATE DATABASE {name}")]) {
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
    }
    let backend: i32 =
        sqlx::query_scalar("SELECT pg_backend_pid()").fetch_one(&mut connection).await?;
    let postmaster = usage::parent_of(backend.try_into()?).context("Postgres is not local")?;
    let (server, _) = cluster.rsplit_once('/').context("the URL names no database")?;
    Ok((format!("{server}/{name}"), Some(postmaster)))
}
