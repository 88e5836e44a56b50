//! The real program, in a home folder of its own.

use std::{
    fs,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    process::{Child, Command},
    time::timeout,
};
use uuid::Uuid;

use super::{PATIENCE, eventually, soon};

/// A working directory that is also `HOME`, so that nothing of the developer's is read or written.
pub(crate) struct Home(TempDir);

/// A `partywall serve` on a free port. It is killed when this is dropped.
pub(crate) struct Server {
    process: Child,
    output: PathBuf,
    pub(crate) url: String,
}

impl Home {
    pub(crate) fn new() -> Self {
        Self(tempfile::Builder::new().prefix("a user's home").tempdir().unwrap())
    }

    pub(crate) fn configured(toml: &str) -> Self {
        let home = Self::new();
        fs::write(home.path("partywall.toml"), toml).unwrap();
        home
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    /// A path in partywall's data folder.
    pub(crate) fn data(&self, relative: &str) -> PathBuf {
        let is_macos = cfg!(target_os = "macos");
        let folder = if is_macos { "Library/Application Support" } else { ".local/share" };
        self.path(folder).join("partywall").join(relative)
    }

    pub(crate) fn partywall(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_partywall-under-test"));
        command.args(args).current_dir(&self.0).env_clear().env("HOME", self.0.path());
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// Starts a server, and waits until it is ready.
    pub(crate) async fn serve(&self, args: &[&str]) -> Server {
        let server =
            self.launch(self.partywall(&["serve", "--listen", "127.0.0.1:0"]).args(args)).await;
        eventually(async || server.status("/readyz").await == Some(200)).await;
        server
    }

    /// Starts a server, and waits only until it listens.
    pub(crate) async fn launch(&self, command: &mut Command) -> Server {
        let output = self.path(&format!("{}.log", Uuid::new_v4()));
        let file = fs::File::create(&output).unwrap();
        let process = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        let mut server = Server { process, output, url: String::new() };
        eventually(async || {
            let output = server.output();
            let address = output.split_once("address=").and_then(|(_, rest)| rest.split_once(' '));
            assert!(
                address.is_some() || server.process.try_wait().unwrap().is_none(),
                "{}",
                server.output()
            );
            address.inspect(|(address, _)| server.url = format!("http://{address}")).is_some()
        })
        .await;
        server
    }
}

impl Server {
    /// Its stdout and stderr so far.
    pub(crate) fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap()).into_owned()
    }

    pub(crate) async fn status(&self, path: &str) -> Option<u16> {
        Some(http().get(format!("{}{path}", self.url)).send().await.ok()?.status().as_u16())
    }

    /// A JSON-RPC call in A2A 1.0: the HTTP status, and the body.
    pub(crate) async fn call(
        &self,
        headers: &[(&str, &str)],
        agent: &str,
        method: &str,
        params: Value,
    ) -> (u16, Value) {
        let request = http().post(format!("{}/a2a/{agent}", self.url)).header("a2a-version", "1.0");
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let response = soon(request.json(&body).send()).await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().unwrap().try_into().unwrap()).unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub(crate) async fn exit(&mut self) -> ExitStatus {
        self.exit_within(PATIENCE).await
    }

    pub(crate) async fn exit_within(&mut self, time: Duration) -> ExitStatus {
        timeout(time, self.process.wait()).await.expect("still running").unwrap()
    }
}

/// A failed test shows what the server last said.
impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = fs::read_to_string(&self.output).unwrap_or_default();
            let last = Vec::from_iter(output.lines().rev().take(30));
            let last = Vec::from_iter(last.into_iter().rev()).join("\n");
            eprintln!("--- {} (exit: {:?})\n{last}", self.url, self.process.try_wait());
        }
    }
}

/// A client for plain HTTP on loopback, which is spared loading the system's certificates.
pub(crate) fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// The params of a `SendMessage`.
pub(crate) fn message(text: &str) -> Value {
    json!({ "message": { "messageId": Uuid::new_v4(), "role": "ROLE_USER", "parts": [{ "text": text }] } })
}
