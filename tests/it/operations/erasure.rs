//! `partywall erase`, and `sessions.retain_s`.

use partywall_core::hub::{
    AgentId, ChannelType, Connection, Envelope, Hub, NewChannel, Object, Registration, TaskId,
    event,
};
use serde_json::json;
use tokio::{io::AsyncReadExt, net::TcpListener};

use super::{EVERYONE, call, finds, listing, send, serve};
use crate::support::{
    eventually,
    people::scope,
    program::{Home, message},
    soon,
    stores::{Opened, Storage},
};

on_stores!([sqlite, postgres]: [
    erasing_takes_one_persons_tasks_and_nobody_elses,
    erasing_from_a_database_that_no_server_has_used_fails,
    erasing_stops_a_turn_in_another_process,
    erasing_leaves_stubs_in_a_shared_channel,
]);

async fn erase_alice(home: &Home, storage: &Storage) -> String {
    let mut erase = home.partywall(&["erase", "--subject", "alice", "--store", &storage.url()]);
    let output = soon(erase.output()).await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

async fn erasing_from_a_database_that_no_server_has_used_fails(storage: &Storage) {
    let (home, url) = (Home::new(), storage.url());
    if let Some(file) = url.strip_prefix("sqlite://") {
        std::fs::create_dir_all(std::path::Path::new(file).parent().unwrap()).unwrap();
        std::fs::write(file, "").unwrap();
    }
    let output = soon(home.partywall(&["erase", "--subject", "alice", "--store", &url]).output())
        .await
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(
        !output.status.success() && said.contains("no partywall server has ever used"),
        "{said}"
    );
}

#[tokio::test]
async fn erased_text_is_in_none_of_sqlites_files() {
    let (home, storage) = (Home::configured(&listing(&EVERYONE, "")), Storage::sqlite().await);
    let server = home.serve(&["--store", &storage.url()]).await;
    for who in ["alice", "bob"] {
        send(&server, who, &format!("secret of {who}")).await;
    }
    let found = || {
        let files = ["", "-wal"].map(|suffix| storage.url().replace("sqlite://", "") + suffix);
        let bytes = files.map(|file| std::fs::read(file).unwrap()).concat();
        ["alice", "bob"]
            .map(|who| String::from_utf8_lossy(&bytes).contains(&format!("secret of {who}")))
    };
    assert_eq!(found(), [true, true]);
    erase_alice(&home, &storage).await;
    assert_eq!(found(), [false, true]);
}

async fn erasing_takes_one_persons_tasks_and_nobody_elses(storage: &Storage) {
    let home = Home::configured(&listing(&EVERYONE, ""));
    let server = home.serve(&["--store", &storage.url()]).await;
    let mut tasks = Vec::new();
    for who in EVERYONE {
        tasks.push(send(&server, who, "hello").await);
    }
    assert!(erase_alice(&home, storage).await.contains("(conversations: 2)"));
    assert!(erase_alice(&home, storage).await.starts_with("Found nothing of"));
    for ((who, task), is_kept) in EVERYONE.iter().zip(&tasks).zip([false, false, true, true]) {
        assert_eq!(finds(&server, who, task).await, is_kept, "{who}");
    }
}

async fn erasing_stops_a_turn_in_another_process(storage: &Storage) {
    let model = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = model.local_addr().unwrap();
    let agent =
        format!("[agents.echo]\nkind = 'openai'\nmodel = 'm'\nbase_url = 'http://{address}'");
    let home = Home::configured(&listing(&EVERYONE, &agent));
    let server = home.serve(&["--store", &storage.url()]).await;
    let mut params = message("wait");
    params["configuration"] = json!({"returnImmediately": true});
    call(&server, "concierge for alice", "SendMessage", params).await;
    let (mut asked, _) = soon(model.accept()).await.unwrap();

    erase_alice(&home, storage).await;
    assert!(soon(asked.read_to_end(&mut Vec::new())).await.unwrap() > 0);
}

async fn member(hub: &Hub, who: &str) -> (Connection, AgentId) {
    let connection = hub.connect();
    connection.sign_in(&scope(who).await).unwrap();
    let id = connection.register(Registration::new(who), None).await.unwrap().agent_id;
    connection.write_checkpoint(checkpoint(who), Object::new()).await.unwrap();
    (connection, id)
}

fn checkpoint(who: &str) -> TaskId {
    who.replace([' ', '@'], "-").parse().unwrap()
}

/// Two members talk, the first more often than is erased at once. Gives what the second then finds:
/// whether the first is listed, whether her checkpoint stands, and the texts in the log.
async fn chat(hub: &Hub, people: [&str; 2]) -> impl AsyncFn() -> (bool, bool, Vec<Option<String>>) {
    let [(speaker, from), (hearer, to)] =
        [member(hub, people[0]).await, member(hub, people[1]).await];
    let request = NewChannel::new(ChannelType::Conversation, from, vec![to]);
    let channel = speaker.create_channel(request).await.unwrap().channel_id();
    hearer.post(Envelope::new(channel, to, event::INVITE_ACK, Object::new())).await.unwrap();
    for _ in 0..40 {
        speaker.post(Envelope::from_text(channel, from, "said")).await.unwrap();
    }
    hearer.post(Envelope::from_text(channel, to, "heard")).await.unwrap();
    async move || {
        let log = hearer.read_log(channel, 0..100).await.unwrap();
        let texts = log.iter().filter(|it| it.is_content()).map(|it| it.text().map(Into::into));
        let mut texts = Vec::from_iter(texts);
        assert_eq!(texts.len(), 41);
        texts.dedup();
        let is_listed = hearer.find_agent_id(people[0]).await.unwrap().is_some();
        let id_is_free =
            hearer.write_checkpoint(checkpoint(people[0]), Object::new()).await.is_ok();
        (is_listed, !id_is_free, texts)
    }
}

async fn erasing_leaves_stubs_in_a_shared_channel(storage: &Storage) {
    let Opened::Sql(store) = storage.open().await else { unreachable!() };
    let hub = Hub::builder(store).start();
    let here = chat(&hub, ["concierge for alice", "bob"]).await;
    let elsewhere = chat(&hub, ["alice@globex", "bob@globex"]).await;
    erase_alice(&Home::new(), storage).await;
    assert_eq!(here().await, (false, false, vec![None, Some("heard".into())]));
    assert_eq!(elsewhere().await, (true, true, vec![Some("said".into()), Some("heard".into())]));
}

/// The folders' names are spelled out, because every later release must find them.
#[tokio::test]
async fn erasing_says_where_it_looked_for_work_folders_and_what_it_found() {
    let agent =
        format!("[agents.echo]\nkind = 'acp'\ncommand = [{:?}]", env!("CARGO_BIN_EXE_coder"));
    let home = Home::configured(&listing(&EVERYONE, &agent));
    let server = home.serve(&[]).await;
    send(&server, "concierge for alice", "hello").await;
    let root = home.path("partywall-work").canonicalize().unwrap();
    let hers = root.join("d0afeed6fd02a9ff31de348db04ee1c6");
    for name in ["work", "home", "tmp"] {
        assert!(hers.join("d45c239573be67a467537d561920ef25").join(name).is_dir(), "{name}");
    }
    let config = home.path("partywall.toml");
    let erase_in = async |folder: &str| {
        let mut erase = home.partywall(&["erase", "--subject", "alice", "--config"]);
        let output =
            soon(erase.arg(&config).current_dir(home.path(folder)).output()).await.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };

    std::fs::create_dir(home.path("elsewhere")).unwrap();
    let said = erase_in("elsewhere").await;
    assert!(
        said.contains("elsewhere/partywall-work, which does not exist") && hers.exists(),
        "{said}"
    );
    let said = erase_in(".").await;
    assert!(said.contains(&format!("Erased her work folders in {}.", root.display())), "{said}");
    assert!(!hers.exists());
    assert!(erase_in(".").await.contains("She has no work folders in"));
}

#[tokio::test]
async fn erasing_from_a_store_that_no_server_has_used_is_an_error() {
    let home = Home::new();
    for store in ["memory", "sqlite://mistyped.db"] {
        let mut erase = home.partywall(&["erase", "--subject", "alice", "--store", store]);
        let output = soon(erase.output()).await.unwrap();
        assert!(
            !output.status.success()
                && String::from_utf8_lossy(&output.stderr).contains("store.url")
        );
    }
    assert!(!home.path("mistyped.db").exists());
}

#[tokio::test]
async fn idle_sessions_go_with_their_tasks_only_if_retention_is_set() {
    let (_home, keeping) = serve("").await;
    let (_home, sweeping) = serve("sessions.retain_s = 1").await;
    let (kept, swept) = (send(&keeping, "alice", "a").await, send(&sweeping, "alice", "a").await);
    eventually(async || !finds(&sweeping, "alice", &swept).await).await;
    assert!(finds(&keeping, "alice", &kept).await);
}
