//! `partywall token`.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use futures_util::future::join_all;

use super::{Ran, new_token, run, run_as, serve};
use crate::support::program::Home;

const BOB: &str = "[[auth.tokens]] # his laptop\nsubject = 'bob'\ntoken = 'b'\n";

fn saved(home: &Home) -> String {
    fs::read_to_string(home.path("partywall.toml")).unwrap()
}

async fn subjects(home: &Home) -> Vec<String> {
    let listed = run(home, &["token", "list", "--json"]).await.json();
    listed.as_array().unwrap().iter().map(|it| it["subject"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn adding_and_removing_a_token_leaves_every_other_byte_and_the_mode() {
    let text = format!("# Café\n[auth]\npolicy = 'tokens' # why\n\n{BOB}\n[server]\ndrain_s = 1\n");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for original in [
        text.clone().into_bytes(),
        format!("{text}# console = false\n").into_bytes(),
        windows.into_bytes(),
        b"auth.tokens = [{ subject = 'bob', token = 'b' }] # all\n".into(),
        b"[auth]\r\ntokens = [\r\n  { subject = 'bob', token = 'b' }, # his\r\n]\r\n".into(),
    ] {
        let (home, shown) = (Home::new(), String::from_utf8_lossy(&original));
        let file = home.path("the real.toml");
        fs::write(&file, &original).unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
        symlink(&file, home.path("partywall.toml")).unwrap();

        let subject = "a \"b\" 'c' \\ #é";
        let token = new_token(&home, subject, &["--tenant", "acme"]).await;
        run(&home, &["check"]).await.ok();
        assert!(subjects(&home).await.contains(&subject.into()), "{shown}");
        let edited = String::from_utf8_lossy(&fs::read(&file).unwrap()).replace('\0', "");
        assert!(!edited.contains(&token));
        if shown.contains('\r') {
            assert!(!edited.replace("\r\n", "").contains('\n'), "{edited:?}");
        }

        run(&home, &["token", "remove", "--subject", subject]).await.ends(1, "no such token");
        run(&home, &["token", "remove", "--subject", subject, "--tenant", "acme"]).await.ok();
        assert_eq!(String::from_utf8_lossy(&fs::read(&file).unwrap()), shown);
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
        assert!(home.path("partywall.toml").is_symlink());
    }
}

#[tokio::test]
async fn a_file_in_utf16_is_written_back_as_utf8() {
    let (home, text) = (Home::new(), format!("\u{feff}# Café\n{BOB}").replace('\n', "\r\n"));
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    fs::write(home.path("partywall.toml"), utf16).unwrap();
    new_token(&home, "alice", &[]).await;
    assert!(saved(&home).starts_with(&text));
    assert_eq!(subjects(&home).await, ["bob", "alice"]);
}

#[tokio::test]
async fn removing_a_handwritten_entry_keeps_its_neighbours_and_the_comments() {
    let carol = "[[auth.tokens]]\nsubject = 'carol'\ntoken_env = 'UNSET'";
    let inline = |who: &[&str]| {
        let entries = who.iter().map(|who| format!("{{ subject = '{who}', token = '{who}' }}"));
        format!("auth.tokens = [{}]\n", Vec::from_iter(entries).join(", "))
    };
    for (before, after) in [
        (format!("\u{feff}{BOB}# Hers\n{carol}"), format!("\u{feff}# Hers\n{carol}\n")),
        (format!("# Mine\n{BOB}\n[server]\n\n{carol}\n"), format!("# Mine\n\n[server]\n\n{carol}\n")),
        (
            "auth.tokens = [\n  { subject = 'al', token = 'a' }, # Hers\n  { subject = 'bob', token = 'b' },\n]\n".into(),
            "auth.tokens = [\n  { subject = 'al', token = 'a' }, # Hers\n]\n".into(),
        ),
        (
            format!("{carol}\n\n  [[auth.tokens]]\n  # Ask\n  token = 'b'\n  subject = 'bob' # x"),
            format!("{carol}\n  # Ask\n"),
        ),
        (inline(&["al", "bob", "carol"]), inline(&["al", "carol"])),
        (inline(&["bob"]), inline(&[])),
    ] {
        let home = Home::configured(&before);
        run(&home, &["token", "remove", "--subject", "bob"]).await.ok();
        assert_eq!(saved(&home), after);
        new_token(&home, "dan", &[]).await;
        assert!(subjects(&home).await.contains(&"dan".into()));
    }
}

#[tokio::test]
async fn a_token_works_as_soon_as_it_is_made_and_not_once_it_is_removed() {
    let home = Home::configured(BOB);
    let _server = serve(&home, &[]).await;
    let alice = new_token(&home, "alice", &[]).await;
    run_as(&home, &alice, &["send", "in"]).await.ok();

    let table = run(&home, &["token", "list"]).await.ok();
    let row = Vec::from_iter(table.lines().last().unwrap().split_whitespace());
    assert_eq!(row[1..], ["alice", "-", "default"]);
    run(&home, &["token", "remove", row[0]]).await.ends(0, "Removed");
    run_as(&home, &alice, &["send", "out"]).await.ends(1, "401");
    run_as(&home, "b", &["send", "in"]).await.ok();
    run(&home, &["token", "remove", "--subject", "bob"]).await.ends(0, "admits the first user");
}

#[tokio::test]
async fn the_first_user_is_listed_once_and_can_be_removed() {
    let home = Home::new();
    let _server = serve(&home, &[]).await;
    run(&home, &["token", "new", "--subject", "alice"]).await.ends(0, "first user");
    let mode = fs::metadata(home.path("partywall.toml")).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0);
    let first = fs::read_to_string(home.data("token")).unwrap();
    run_as(&home, &first, &["send", "in"]).await.ok();
    for subject in ["local", "alice"] {
        run(&home, &["token", "remove", "--subject", subject]).await.ok();
        run_as(&home, &first, &["send", "out"]).await.ends(1, "401");
    }
    let restarted = serve(&home, &[]).await;
    run_as(&home, &first, &["send", "--url", &restarted.url, "out"]).await.ends(1, "401");
    run(&home, &["send", "--url", &restarted.url, "in"]).await.ok();
}

#[tokio::test]
async fn a_file_for_another_machine_is_not_given_the_first_user() {
    let home = Home::new();
    let _server = serve(&home, &[]).await;
    fs::write(home.path("far.toml"), "").unwrap();
    new_token(&home, "alice", &["--config", "far.toml"]).await;
    let listed = fs::read_to_string(home.path("far.toml")).unwrap();
    assert!(listed.contains("alice") && !listed.contains("local"), "{listed}");
}

#[tokio::test]
async fn tokens_that_are_made_at_once_are_all_kept() {
    let (home, names) = (Home::new(), ["a", "b", "c", "d", "e", "f", "g", "h"]);
    join_all(names.map(|name| new_token(&home, name, &[]))).await;
    let mut listed = subjects(&home).await;
    listed.sort();
    assert_eq!(listed, names);
}

#[tokio::test]
async fn an_actor_gets_a_token_only_once_it_is_allowed() {
    let (home, args) = (Home::new(), ["token", "new", "--subject", "alice", "--actor", "bot"]);
    let _server = serve(&home, &[]).await;
    let refused = run(&home, &args).await.ends(1, "auth.allowed_actors does not allow");
    assert!(refused.stdout.is_empty() && !home.path("partywall.toml").exists());

    fs::write(home.path("partywall.toml"), refused.stderr.split("\n\n").last().unwrap()).unwrap();
    let made = run(&home, &args).await;
    assert!(made.status == 0 && !made.stderr.contains("Restart"), "{made:?}");
    run_as(&home, &made.stdout, &["send", "in"]).await.ok();
}

#[tokio::test]
async fn a_file_that_cannot_take_a_token_is_left_as_it_is() {
    for (text, why) in [
        ("auth.policy = 'none'", "only \"tokens\" uses listed tokens"),
        ("auth = { policy = 'tokens' }", "write `auth` as an [auth] table"),
        ("auth.tokens = 'b'", "expected a list"),
        ("\n[auth", "partywall.toml:2"),
        ("[auth]\rpolicy = 'tokens'\r", "partywall.toml:1:8: carriage return"),
    ] {
        let home = Home::configured(text);
        let refused = run(&home, &["token", "new", "--subject", "alice"]).await.ends(1, why);
        assert_eq!((&*refused.stdout, &*saved(&home)), ("", text));
    }
    let home = Home::new();
    run(&home, &["token", "new", "--subject", "a", "--config", "typo"])
        .await
        .ends(1, "there is no");
}

#[tokio::test]
async fn a_token_that_could_not_be_shown_is_not_added() {
    let home = Home::configured(BOB);
    let mut command = home.partywall(&["token", "new", "--subject", "alice"]);
    assert_eq!(Ran::unread(&mut command).await.status, 141);
    assert_eq!(saved(&home), BOB);
    assert_eq!(fs::read_dir(home.path("")).unwrap().count(), 1);
}
