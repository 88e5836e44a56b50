//! `partywall send`, `tasks` and `approve`.

use std::{fs, process::Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Child};

use super::{CODER, Ran, new_token, run, run_as, serve};
use crate::support::{
    program::{Home, message},
    soon,
};

/// Sends what the coder never finishes, and returns once its first words have been printed.
async fn hanging(home: &Home) -> Child {
    let mut command = home.partywall(&["send", "hang"]);
    let mut sending = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut words = [0; 7];
    soon(sending.stdout.as_mut().unwrap().read_exact(&mut words)).await.unwrap();
    assert_eq!(&words, b"hanging");
    sending
}

async fn finish(command: Child) -> Ran {
    soon(command.wait_with_output()).await.unwrap().into()
}

#[tokio::test]
async fn a_reply_streams_and_the_exit_status_tells_how_its_task_ended() {
    let home = Home::new();
    let server = serve(&home, &["--acp", CODER]).await;
    let sending = hanging(&home).await;
    let listed = run(&home, &["tasks", "list", "--state", "working", "--json"]).await.json();
    let id = listed[0]["id"].as_str().unwrap();
    run(&home, &["tasks", "get", id]).await.ends(7, "working");
    run(&home, &["tasks", "cancel", id]).await.ends(0, "canceled");
    finish(sending).await.ends(4, "canceled");

    let sending = hanging(&home).await;
    let pid = Pid::from_raw(sending.id().unwrap().try_into().unwrap()).unwrap();
    kill_process(pid, Signal::INT).unwrap();
    let stopped = finish(sending).await.ends(130, "canceled");
    run(&home, &["tasks", "get", stopped.task()]).await.ends(4, "canceled");

    let done = run(&home, &["send", "work"]).await.ends(0, "[make: ");
    run(&home, &["tasks", "cancel", done.task()]).await.ends(1, "already ended");
    let empty = run(&home, &["send", "mute"]).await.ends(8, "The agent gave no reply.");
    run(&home, &["tasks", "get", empty.task()]).await.ends(8, "The agent gave no reply.");
    // A hangup leaves the server running.
    server.signal(Signal::HUP);
    let failed = run(&home, &["send", "--json", "choke"]).await.ends(3, "");
    assert_eq!(failed.json()["status"]["state"], "TASK_STATE_FAILED");

    let sending = hanging(&home).await;
    server.signal(Signal::KILL);
    finish(sending).await.ends(1, "the reply was cut short (see `partywall tasks get ");
}

#[tokio::test]
async fn a_person_answers_each_approval_and_only_the_one_that_she_names() {
    let home = Home::new();
    let _server = serve(&home, &["--acp", CODER]).await;
    let asked = run(&home, &["send", "--context", "c", "ask 2"]).await.ends(6, "to run: rm 0");
    run(&home, &["send", "--context", "c", "other"]).await.ends(1, "must be answered first");

    let hint = asked.stderr.split_once("Answer with: partywall ").unwrap().1;
    let first = Vec::from_iter(hint.split(' ').take(3));
    run(&home, &first).await.ends(6, "to run: rm 1");
    run(&home, &first).await.ends(1, "another approval");
    let rejected = run(&home, &["approve", asked.task(), "--reject", "--comment", "no"]).await;
    assert_eq!(rejected.ok(), "allow_once reject_once\n");
    run(&home, &["approve", asked.task()]).await.ends(1, "it is completed");
}

#[tokio::test]
async fn an_actors_approval_is_its_persons_to_answer() {
    let home = Home::configured("[auth]\nallowed_actors = ['bot']");
    let bot = new_token(&home, "alice", &["--actor", "bot"]).await;
    let (alice, bob) = (new_token(&home, "alice", &[]).await, new_token(&home, "bob", &[]).await);
    let _server = serve(&home, &["--acp", CODER]).await;
    let asked = run_as(&home, &bot, &["send", "ask"]).await.ends(6, "rm 0");
    let approve = ["approve", asked.task()];
    run_as(&home, &bot, &approve).await.ends(1, "only the person");
    run_as(&home, &bob, &approve).await.ends(1, "no such task");

    let table = run_as(&home, &alice, &["tasks", "list"]).await.ok();
    let row = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace());
    assert_eq!([row[0], row[1], row[3], row[4]], [asked.task(), "input-required", "bot", "ask"]);
    assert_eq!(run_as(&home, &alice, &approve).await.ok(), "allow_once\n");
    assert_eq!(run_as(&home, &bot, &["tasks", "get", asked.task()]).await.ok(), "allow_once\n");
}

#[tokio::test]
async fn the_first_users_token_goes_to_her_own_running_server_alone() {
    // This server is someone else's, and would let her token in if it were sent.
    let (home, other_home) = (Home::new(), Home::new());
    let own = serve(&home, &[]).await;
    let token = fs::read_to_string(home.data("token")).unwrap();
    let listing = format!("[[auth.tokens]]\nsubject = 'her'\ntoken = '{}'", token.trim());
    fs::write(other_home.path("partywall.toml"), listing).unwrap();
    let other = serve(&other_home, &[]).await;
    run(&home, &["send", "--url", &other.url, "hi"]).await.ends(1, "401");
    run_as(&home, &token, &["send", "--url", &other.url, "hi"]).await.ok();

    for url in [format!("{}/", own.url), own.url.replace("127.0.0.1", "localhost")] {
        run(&home, &["send", "--url", &url, "hi"]).await.ok();
    }
    run_as(&home, "", &["send", "hi"]).await.ends(1, "the token is empty");

    // What a killed server of hers would have left, had the other then taken its port.
    let record = fs::read_dir(home.data("running")).unwrap().next().unwrap().unwrap().path();
    let stale = fs::read_to_string(record).unwrap().replace(&own.url, &other.url);
    fs::write(home.data("running/stale"), stale).unwrap();
    run(&home, &["send", "--url", &other.url, "hi"]).await.ends(1, "401");
}

#[tokio::test]
async fn a_choice_that_cannot_be_guessed_is_asked_for() {
    let agents = "agents.a.kind = 'echo'\nagents.b.kind = 'echo'";
    let home = Home::configured(&format!("{agents}\nserver.public_url = 'https://public.test/x'"));
    let first = serve(&home, &[]).await;
    run(&home, &["send", "hi"]).await.ends(1, "--agent: a, b");
    run(&home, &["send", "--agent", "c", "hi"]).await.ends(1, "No such agent");
    run(&home, &["send", "--agent", "b", "hi"]).await.ok();

    let _second = serve(&home, &[]).await;
    run(&home, &["send", "--agent", "b", "hi"]).await.ends(1, "choose with --url");
    run(&home, &["send", "--url", "localhost:1", "hi"]).await.ends(1, "expected an http");
    let variables = [("PARTYWALL_URL", &*first.url), ("PARTYWALL_AGENT", "b")];
    let listed = Ran::of(home.partywall(&["tasks", "list"]).envs(variables)).await.ok();
    assert_eq!(listed.lines().count(), 2, "{listed}");
}

#[tokio::test]
async fn a_message_may_be_piped_in_as_it_was_saved() {
    let home = Home::new();
    let _server = serve(&home, &[]).await;
    let send = async |bytes: &[u8]| {
        fs::write(home.path("message"), bytes).unwrap();
        let file = fs::File::open(home.path("message")).unwrap();
        Ran::of(home.partywall(&["send"]).stdin(file)).await
    };
    assert_eq!(send("\u{feff}one\r\n\ttwo\r\n".as_bytes()).await.ok(), "one\n\ttwo\n");
    let file = fs::File::open(home.path("message")).unwrap();
    let with_words = Ran::of(home.partywall(&["send", "See:", "-"]).stdin(file)).await;
    assert_eq!(with_words.ok(), "See:\n\none\n\ttwo\n");
    send(b" \n").await.ends(1, "there is no message");
    send(b"caf\xe9").await.ends(1, "not UTF-8");
    send(&[b'a'; 32_001]).await.ends(1, "a2a.max_message_chars");
    send(&vec![b'a'; 9 << 20]).await.ends(1, "over 8 MiB");
}

#[tokio::test]
async fn a_long_list_is_read_page_by_page_up_to_its_limit() {
    let home = Home::configured("auth.policy = 'none'");
    let server = serve(&home, &[]).await;
    for n in 0..103 {
        server.call(&[], "echo", "SendMessage", message(&n.to_string())).await;
    }
    run(&home, &["send", "--context", "last", "one more"]).await.ok();
    for (args, length, has_more) in [
        (&[][..], 50, true),
        (&["--limit", "101"], 101, true),
        (&["--limit", "500"], 104, false),
        (&["--context", "last"], 1, false),
    ] {
        let listed = run(&home, &[&["tasks", "list", "--json"], args].concat()).await;
        assert_eq!(listed.json().as_array().unwrap().len(), length);
        assert_eq!(listed.json()[0]["contextId"], json!("last"));
        assert_eq!(listed.stderr.contains("--limit"), has_more);
    }
}
