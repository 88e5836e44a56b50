//! Two replicas, their database, and what can be done to them.

use std::{
    env, fs,
    sync::{Arc, RwLock},
    time::Duration,
};

use futures_util::future::join_all;
use partywall_core::task::TaskId;
use rand::{RngExt, rngs::StdRng};
use rustix::process::Signal;
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream, process::Command, time::sleep};
use url::{Position, Url};
use uuid::Uuid;

use crate::{
    model::Model,
    relay::Relay,
    support::{
        eventually,
        program::{Home, Server, message},
        stores::{self, Storage, admin_url, execute},
    },
};

pub(crate) const LEASE: Duration = Duration::from_secs(2);

/// Each replica's current `host:port`.
pub(crate) type Addresses = Arc<RwLock<[String; 2]>>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Kill,
    Terminate,
    FreezePastLease,
    RestartPostgres,
    CutConnections,
    CutListeners,
    HangUp,
}

impl Fault {
    pub(crate) const ALL: [Self; 7] = [
        Self::Kill,
        Self::Terminate,
        Self::FreezePastLease,
        Self::RestartPostgres,
        Self::CutConnections,
        Self::CutListeners,
        Self::HangUp,
    ];
}

pub(crate) struct Cluster {
    /// Only the first is ever stopped, so that the second shows whether memory levels off.
    replicas: [Server; 2],
    addresses: Addresses,
    home: Home,
    relay: Relay,
    pub(crate) database: Url,
    pub(crate) model: Model,
}

impl Cluster {
    pub(crate) async fn start() -> Self {
        Self::on(stores::create_database().await, None).await
    }

    /// The replicas are given the standby's `host:port` after the database's own.
    pub(crate) async fn on(database: Url, standby: Option<&str>) -> Self {
        let (relay, model) = (Relay::to(&database).await, Model::start().await);
        let mut url = relay.url.to_string();
        if let Some(standby) = standby {
            url.insert_str(relay.url[..Position::AfterPort].len(), &format!(",{standby}"));
        }
        let home = Home::configured(&format!(
            "auth.policy = 'header'
             server.drain_s = 1
             a2a.task_ttl_s = 0
             store = {{ url = '{url}', lease_ttl_s = {} }}
             agents.model = {{ kind = 'openai', base_url = '{}', model = 'm', context_budget_tokens = 200 }}",
            LEASE.as_secs(),
            model.url,
        ));
        let replicas = tokio::join!(home.serve(&[]), home.serve(&[])).into();
        let cluster =
            Self { replicas, addresses: Addresses::default(), home, relay, database, model };
        cluster.publish_addresses();
        cluster
    }

    pub(crate) fn addresses(&self) -> Addresses {
        self.addresses.clone()
    }

    /// Returns once the fault is over and both replicas say that they are ready.
    pub(crate) async fn inject(&mut self, fault: Fault, dice: &mut StdRng) {
        let either = dice.random_range(0..2);
        println!("{fault:?}");
        match fault {
            Fault::Kill => assert!(!self.replace_first(Signal::KILL).await),
            Fault::Terminate => assert!(self.replace_first(Signal::TERM).await, "draining failed"),
            Fault::FreezePastLease => {
                self.replicas[either].signal(Signal::STOP);
                sleep(LEASE + Duration::from_millis(dice.random_range(200..2000))).await;
                self.replicas[either].signal(Signal::CONT);
            }
            Fault::RestartPostgres => self.restart_postgres().await,
            Fault::CutConnections => {
                for _ in 0..5 {
                    self.relay.cut(false);
                    sleep(Duration::from_millis(dice.random_range(20..200))).await;
                }
            }
            Fault::CutListeners => eventually(async || self.relay.cut(true) > 0).await,
            Fault::HangUp => {
                let address = self.addresses.read().unwrap()[either].clone();
                join_all((0..200).map(|n| hang_up(&address, n, dice.random_range(0..400)))).await;
            }
        }
        for replica in &self.replicas {
            eventually(async || replica.status("/readyz").await == Some(200)).await;
        }
    }

    /// Says whether the old process exited cleanly.
    async fn replace_first(&mut self, signal: Signal) -> bool {
        self.replicas[0].signal(signal);
        let status = self.replicas[0].exit().await;
        assert!(!self.replicas[0].output().contains("panicked"), "{}", self.replicas[0].output());
        self.replicas[0] = self.home.serve(&[]).await;
        self.publish_addresses();
        status.success()
    }

    /// Crashes a throwaway Postgres, which no other test binary is using just now. Any other has its backends ended instead.
    async fn restart_postgres(&self) {
        if let Ok(script) = env::var("RESTART_POSTGRES") {
            return assert!(
                Command::new("sh").args(["-c", &script]).status().await.unwrap().success()
            );
        }
        let name = &self.database.path()[1..];
        let end = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        );
        execute(&admin_url(), end).await;
    }

    fn publish_addresses(&self) {
        *self.addresses.write().unwrap() =
            self.replicas.each_ref().map(|it| it.url.replace("http://", ""));
    }

    pub(crate) fn resident_kib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.replicas[1].pid()))
            .unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        line.map_or(0, |line| line.trim_end_matches("kB").trim().parse().unwrap())
    }

    /// Deletes a task and an envelope behind the replicas' backs.
    pub(crate) async fn lose(&self, task: TaskId, envelope: &str) {
        let lose = format!(
            "DELETE FROM tasks WHERE id = '{task}'; DELETE FROM hub_envelopes WHERE id = '{envelope}'"
        );
        execute(&self.database, lose).await;
    }

    pub(crate) async fn remove(self) {
        for replica in self.replicas {
            assert!(!replica.output().contains("panicked"), "{}", replica.output());
        }
        Storage::Postgres(self.database).remove().await;
    }
}

/// Sends a message, or every fourth time half of one, and leaves before the answer.
async fn hang_up(address: &str, number: usize, linger_ms: u64) {
    let params = message(&Uuid::new_v4().to_string());
    let method = ["SendMessage", "SendStreamingMessage"][number % 2];
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
    let head = format!(
        "POST /a2a/model HTTP/1.1\r\nhost: x\r\nx-user: hasty\r\na2a-version: 1.0\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    let sent = if number.is_multiple_of(4) { &body[..body.len() / 2] } else { &body };
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all([&head, sent].concat().as_bytes()).await.unwrap();
    sleep(Duration::from_millis(linger_ms)).await;
}
