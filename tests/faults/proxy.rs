//! nginx with the shipped configuration, but for its addresses.

use std::{env, fs, net::TcpListener};

use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::support::{eventually, program::http};

const SHIPPED: &str = include_str!("../../deploy/nginx.conf");

/// It is killed when this is dropped.
pub(crate) struct Proxy {
    pub(crate) url: String,
    _process: Child,
    _folder: TempDir,
}

pub(crate) fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

impl Proxy {
    pub(crate) async fn start(replicas: &[String]) -> Self {
        let (folder, address) = (TempDir::new().unwrap(), free_address());
        let line = |line: &str| match line.trim().split_once(' ') {
            Some(("resolver" | "zone", _)) => String::new(),
            Some(("listen", _)) => format!("listen {address};\n"),
            _ if line.contains("partywall:7700 resolve") => replicas
                .iter()
                .map(|replica| line.replace("partywall:7700 resolve", replica) + "\n")
                .collect(),
            _ => format!("{line}\n"),
        };
        let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|it| format!("{it}_temp_path {it};"));
        let (paths, shipped) = (paths.concat(), String::from_iter(SHIPPED.lines().map(line)));
        // As root it looks up a group that not every system has.
        let user = if rustix::process::geteuid().is_root() { "user root; " } else { "" };
        let whole = format!(
            "{user}daemon off; master_process off; pid pid; error_log log; events {{}} http {{ access_log off; {paths} {shipped} }}"
        );
        fs::write(folder.path().join("nginx.conf"), whole).unwrap();
        let mut nginx =
            Command::new(env::var("NGINX_BIN").expect("NGINX_BIN must name the program"));
        nginx.args(["-e", "log", "-c", "nginx.conf", "-p"]).arg(folder.path()).kill_on_drop(true);
        let proxy = Self {
            url: format!("http://{address}"),
            _process: nginx.spawn().unwrap(),
            _folder: folder,
        };
        eventually(async || http().get(format!("{}/readyz", proxy.url)).send().await.is_ok()).await;
        proxy
    }
}
