//! A changed file is taken up while the server runs.

use rustix::process::Signal;
use serde_json::json;

use super::{EVERYONE, Socket, listing, save, send, serve};
use crate::support::{
    eventually,
    program::{Server, message},
};

const ECHO: &str = "agents.echo.kind = 'echo'\n";

async fn status(server: &Server, who: &str, agent: &str) -> u16 {
    server
        .call(&[("authorization", &format!("Bearer {who}"))], agent, "SendMessage", message("hi"))
        .await
        .0
}

#[tokio::test]
async fn agents_and_actors_change_and_what_needs_a_restart_is_named() {
    let (home, server) = serve(ECHO).await;
    let mut actor = Socket::open(&server, "/hub", Some("concierge for alice")).await.unwrap();
    let mut person = Socket::open(&server, "/hub", Some("alice")).await.unwrap();
    let changed = listing(
        &EVERYONE,
        "agents.added = { kind = 'echo', on_hub = true }\nsessions.max_queued = 1",
    );
    save(&home, &changed.replace("['*']", "['billing']"));
    eventually(async || status(&server, "alice", "added").await == 200).await;
    assert_eq!(
        [
            status(&server, "alice", "echo").await,
            status(&server, "concierge for alice", "added").await
        ],
        [404, 403]
    );
    assert_eq!(actor.next().await, None);
    let find = json!({ "kind": "request", "request_id": "r", "op": "get_agent", "params": { "name_or_id": "added" } });
    assert_eq!(person.ask(find).await.unwrap()["result"]["name"], "added");
    eventually(async || server.output().contains("sessions.max_queued")).await;
    assert_eq!(server.output().matches("takes a restart").count(), 1, "{}", server.output());
}

#[tokio::test]
async fn a_bad_file_changes_nothing_and_a_change_of_tokens_leaves_the_agents() {
    let (home, server) = serve(ECHO).await;
    save(
        &home,
        &listing(&["bob"], "agents.added.kind = 'echo'\nagents.broken.kind = 'no-such-kind'"),
    );
    eventually(async || server.output().matches("no-such-kind").count() == 1).await;
    server.signal(Signal::HUP);
    eventually(async || server.output().matches("no-such-kind").count() == 2).await;
    send(&server, "alice", "still here").await;
    assert_eq!(status(&server, "bob", "added").await, 404);

    save(
        &home,
        &listing(&["bob"], "# Moved and quoted otherwise.\n[agents.echo]\nkind = \"echo\""),
    );
    eventually(async || status(&server, "alice", "echo").await == 401).await;
    assert!(!server.output().contains("reloaded the agents"));
}
