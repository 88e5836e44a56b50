//! A Postgres primary and its synchronous standby, both on loopback.

use std::{env, net::TcpListener, os::unix::fs::PermissionsExt, path::Path, process::Command};

use sqlx::{Connection, PgConnection};
use tempfile::TempDir;
use url::Url;

use crate::{
    relay::Relay,
    support::{eventually, stores::execute},
};

pub(crate) struct Pair {
    pub(crate) primary: Instance,
    pub(crate) standby: Instance,
    replication: Option<Relay>,
}

/// It is stopped when this is dropped.
pub(crate) struct Instance {
    pub(crate) url: Url,
    folder: TempDir,
}

impl Pair {
    pub(crate) async fn start() -> Self {
        let primary =
            Instance::start("initdb", "-U postgres -A trust -E UTF8 --no-locale --no-sync");
        let replication = Relay::to(&primary.url).await;
        let copy =
            format!("--write-recovery-conf --checkpoint fast --no-sync -d {}", replication.url);
        let standby = tokio::task::spawn_blocking(move || Instance::start("pg_basebackup", &copy));
        let standby = standby.await.unwrap();
        execute(&primary.url, "ALTER SYSTEM SET synchronous_standby_names = '*'".into()).await;
        execute(&primary.url, "SELECT pg_reload_conf()".into()).await;
        let mut watcher = PgConnection::connect(primary.url.as_str()).await.unwrap();
        let is_in_step = "SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'";
        eventually(async || sqlx::query_scalar(is_in_step).fetch_one(&mut watcher).await.unwrap())
            .await;
        Self { primary, standby, replication: Some(replication) }
    }

    /// From now on nothing reaches the standby.
    pub(crate) fn cut_replication(&mut self) {
        assert!(self.replication.take().unwrap().cut(false) > 0);
    }

    /// Crashes the primary, and promotes the standby.
    pub(crate) fn fail_over(&self) {
        assert!(
            self.primary.run("pg_ctl", "stop -m immediate")
                && self.standby.run("pg_ctl", "promote")
        );
    }
}

impl Instance {
    /// `program` fills its data folder.
    fn start(program: &str, args: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let url = format!("postgres://postgres@127.0.0.1:{port}/postgres").parse().unwrap();
        let folder = tempfile::Builder::new().prefix("partywall-postgres-").tempdir().unwrap();
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o1777)).unwrap();
        let instance = Self { url, folder };
        let start =
            format!("start -l log -o --port={port} -o -h127.0.0.1 -o --unix_socket_directories=");
        assert!(instance.run(program, args) && instance.run("pg_ctl", &start));
        instance
    }

    fn run(&self, program: &str, args: &str) -> bool {
        let bin = env::var("POSTGRES_BIN").expect("POSTGRES_BIN must name Postgres's programs");
        // Postgres refuses to run as root.
        let mut command = Command::new("env");
        if rustix::process::geteuid().is_root() {
            command.args("setpriv --reuid postgres --regid postgres --init-groups".split(' '));
        }
        command.arg(Path::new(&bin).join(program)).args(args.split(' ')).args(["-D", "data"]);
        let output = command.current_dir(&self.folder).output().unwrap();
        print!("{}", String::from_utf8_lossy(&output.stderr));
        output.status.success()
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.run("pg_ctl", "stop -m immediate");
    }
}
