//! The program as an operator runs it.

use std::{fs, os::unix::fs::PermissionsExt};

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;
use tokio::process::Command;

use crate::support::{
    program::{Home, message},
    soon,
    stores::Storage,
};

const OPEN: &str = "[auth]\npolicy = 'none'";

on_stores!([sqlite, postgres]: [
    servers_that_start_together_migrate_once_and_share_what_outlives_them,
    a_schema_from_a_later_release_is_refused,
]);

#[tokio::test]
async fn with_no_configuration_the_command_that_it_prints_gets_a_reply() {
    let home = Home::new();
    let mut server = home.serve(&[]).await;
    assert_eq!(server.call(&[], "echo", "ListTasks", json!({})).await.0, 401);

    let output = server.output();
    let printed = output[output.find("curl").unwrap()..].split("\n\n").next().unwrap();
    let reply =
        Command::new("sh").args(["-c", printed]).env("no_proxy", "*").output().await.unwrap();
    let reply: serde_json::Value = serde_json::from_slice(&reply.stdout).unwrap();
    assert_eq!(reply["task"]["artifacts"][0]["parts"][0]["text"], "Hello");

    for file in ["token", "partywall.db", "partywall.db-wal"] {
        let mode = fs::metadata(home.data(file)).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{file} is not private");
    }
    server.signal(Signal::INT);
    assert!(server.exit().await.success());

    // As a copy of the one file would have it.
    for log in ["partywall.db-wal", "partywall.db-shm"] {
        _ = fs::remove_file(home.data(log));
    }

    let token = fs::read_to_string(home.data("token")).unwrap();
    assert!(!server.output().contains(token.trim()));
    let bearer = format!("Bearer {}", token.trim());
    let (_, listed) = home
        .serve(&[])
        .await
        .call(&[("authorization", &bearer)], "echo", "ListTasks", json!({}))
        .await;
    assert_eq!(listed["result"]["totalSize"], 1, "her token and her task outlive a restart");
}

#[tokio::test]
async fn a_bad_setting_stops_serve_and_check_and_a_good_one_touches_nothing() {
    let home = Home::configured("[a2a]\ncancel_ended = 'eror'");
    for command in ["check", "serve"] {
        let output = soon(home.partywall(&[command]).output()).await.unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success(), "{command}");
        assert!(complaint.contains("partywall.toml:2: a2a.cancel_ended = 'eror'"), "{complaint}");
    }
    assert!(
        home.partywall(&["check"])
            .env("A2A_CANCEL_ENDED", "error")
            .output()
            .await
            .unwrap()
            .status
            .success()
    );
    assert!(!home.path(".local").exists());

    let flagged =
        Home::configured(OPEN).partywall(&["serve", "--listen", "nowhere"]).output().await.unwrap();
    assert!(String::from_utf8(flagged.stderr).unwrap().contains("--listen=nowhere"));
}

#[tokio::test]
async fn an_open_server_answers_only_its_own_origin_and_loopback_names() {
    let home = Home::configured(&format!(
        "{OPEN}\n[server]\nallowed_origins = ['https://app.example.com']"
    ));
    let server = home.serve(&["--store", "memory"]).await;
    for (header, value, status) in [
        ("origin", server.url.as_str(), 200),
        ("origin", "https://app.example.com", 200),
        ("origin", "https://other.example.com", 403),
        ("host", "localhost:1", 200),
        ("host", "rebound.example.com", 403),
    ] {
        assert_eq!(
            server.call(&[(header, value)], "echo", "ListTasks", json!({})).await.0,
            status,
            "{value}"
        );
    }
}

#[tokio::test]
async fn a_proxy_is_believed_only_with_its_secret_and_one_valid_user() {
    let home = Home::configured("[auth]\npolicy = 'header'\nproxy_secret = 's3'");
    let server = home.serve(&["--store", "memory"]).await;
    let (secret, alice) = (("x-proxy-secret", "s3"), ("x-user", "alice"));
    for (headers, status) in [
        (&[secret, alice][..], 200),
        (&[alice], 401),
        (&[("x-proxy-secret", "s4"), alice], 401),
        (&[secret], 401),
        (&[secret, alice, ("x-user", "bob")], 401),
        (&[secret, alice, ("x-tenant", "")], 401),
        (&[secret, ("x-user", "local")], 401),
        (&[secret, alice, ("x-actor", "unlisted")], 403),
    ] {
        assert_eq!(
            server.call(headers, "echo", "ListTasks", json!({})).await.0,
            status,
            "{headers:?}"
        );
    }
}

async fn servers_that_start_together_migrate_once_and_share_what_outlives_them(storage: &Storage) {
    let (home, url) = (Home::configured(OPEN), storage.url());
    let args = ["--store", &url];
    let mut servers = join_all((0..3).map(|_| home.serve(&args))).await;
    for server in &mut servers {
        let (_, sent) = server.call(&[], "echo", "SendMessage", message("kept")).await;
        assert_eq!(sent["result"]["task"]["status"]["state"], "TASK_STATE_COMPLETED");
        server.signal(Signal::KILL);
        server.exit().await;
    }
    let (_, listed) = home.serve(&args).await.call(&[], "echo", "ListTasks", json!({})).await;
    assert_eq!(listed["result"]["totalSize"], 3);
}

async fn a_schema_from_a_later_release_is_refused(storage: &Storage) {
    drop(storage.open().await);
    storage.alter("INSERT INTO schema_versions SELECT max(version) + 1 FROM schema_versions").await;
    let url = storage.url();
    let home = Home::configured(OPEN);
    let output =
        soon(home.partywall(&["serve", "--listen", "127.0.0.1:0", "--store", &url]).output())
            .await
            .unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8(output.stderr).unwrap().contains("upgrade partywall"));
}
