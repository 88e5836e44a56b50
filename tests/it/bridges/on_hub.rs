//! `on_hub = true`.

use partywall_core::{
    agent::{Ending, ToolCall},
    task::{ApprovalRequest, Decision},
};

use super::*;
use crate::support::PATIENCE;

on_every_store!(
    an_answer_is_the_askers_task,
    each_text_is_answered_once_and_in_order,
    another_replica_posts_what_one_left,
    an_answer_that_waits_for_room_is_not_run_again,
    the_name_is_the_agents_in_every_tenant,
    questions_approvals_and_failures_cross_too,
);

async fn open(peer: &Peer, kind: ChannelType) -> ChannelId {
    let oracle = peer.agent("oracle").await.unwrap().agent_id;
    let opening = peer.create_channel(NewChannel::new(kind, peer.id, [oracle])).await.unwrap();
    soon(opening.opened()).await.unwrap().channel_id
}

async fn tasks(replica: &Replica, who: &str) -> Vec<TaskView> {
    replica.caller(who, "oracle").await.tasks(TaskQuery::first(50)).await.unwrap().tasks
}

async fn an_answer_is_the_askers_task(storage: &Storage) {
    let (east, west, oracle) = Replica::two(storage).await;
    let mut asker = east.join("concierge for alice@acme", "asker").await;
    let question = asker.say(open(&asker, ChannelType::Consulting).await, "6 x 7?").await;
    let turn = oracle.turn().await;
    assert_eq!(turn.message().text(), "6 x 7?");
    assert_eq!([turn.caller(), turn.owner()], [&principal("concierge for alice@acme"); 2]);
    turn.reply(&"é".repeat(1 << 20));
    let answer = asker.hear().await;
    assert_eq!(answer.causation_id, Some(question.to_string()));
    assert!(answer.text().unwrap().ends_with("é\n[The rest is too long for the hub.]"));
    assert_eq!(asker.next(event::CLOSED).await.event_data["reason"], "consulting_complete");

    let hers = tasks(&west, "alice@acme").await;
    assert_eq!(
        (hers.len(), hers[0].task.id.to_string()),
        (1, answer.event_data["task_id"].as_str().unwrap().into())
    );
    for stranger in ["billing for alice@acme", "bob@acme", "partywall@acme", "alice"] {
        assert_eq!(tasks(&west, stranger).await, []);
    }
}

async fn each_text_is_answered_once_and_in_order(storage: &Storage) {
    let (east, west, oracle) = Replica::two(storage).await;
    let mut asker = west.join("alice", "asker").await;
    let channel = open(&asker, ChannelType::Conversation).await;
    asker.post(Envelope::from_text(channel, asker.id, "for nobody").to([])).await.unwrap();
    let mut texts = Vec::new();
    for _ in 0..MAX_ANSWERS + 2 {
        texts.push(asker.say(channel, "the same").await.to_string());
    }
    let mut session = None;
    for text in &texts[..MAX_ANSWERS] {
        let turn = oracle.turn().await;
        assert_eq!(&turn.message().id, text);
        assert_eq!(turn.session(), *session.get_or_insert(turn.session()));
        turn.reply("so");
        assert_eq!(asker.hear().await.causation_id.as_ref(), Some(text));
    }
    assert_eq!(asker.next(event::CLOSED).await.event_data["reason"], "hub_max_answers");
    let log = asker.read_log(channel, 0..99).await.unwrap();
    assert_eq!(log.iter().filter(|envelope| envelope.text() == Some("so")).count(), MAX_ANSWERS);
    assert!(tasks(&east, "alice").await.len() == MAX_ANSWERS && oracle.is_idle().await);

    asker.say(open(&asker, ChannelType::Conversation).await, "afresh").await;
    assert_ne!(Some(oracle.turn().await.session()), session);
}

async fn another_replica_posts_what_one_left(storage: &Storage) {
    let oracle = Puppet::new();
    let mut first = Replica::start(storage, &oracle).await;
    let mut asker = first.join("alice", "asker").await;
    asker.say(open(&asker, ChannelType::Conversation).await, "one").await;
    let turn = oracle.turn().await;
    first.answering = None;
    turn.reply("done");
    eventually(async || tasks(&first, "alice").await[0].state().has_ended()).await;

    let second = Replica::start(storage, &oracle).await;
    assert_eq!(asker.hear().await.text(), Some("done"));
    assert!(tasks(&second, "alice").await.len() == 1 && oracle.is_idle().await);
}

async fn an_answer_that_waits_for_room_is_not_run_again(storage: &Storage) {
    let oracle = Puppet::new();
    let replica = Replica::keeping_tasks(storage, &oracle, Some(Duration::from_millis(500))).await;
    let mut asker = replica.join("alice", "asker").await;
    let small_inbox = serde_json::json!({ "limits": { "inbox": { "max_pending": 1 } } });
    asker.set_rule(asker.id, serde_json::from_value(small_inbox).unwrap()).await.unwrap();
    let channel = open(&asker, ChannelType::Conversation).await;
    asker.say(channel, "one").await;
    oracle.turn().await.reply("first");
    let first = asker.hear().await;
    asker.say(channel, "pay the bill").await;
    oracle.turn().await.reply("paid");
    eventually(async || tasks(&replica, "alice").await.is_empty()).await;

    // It has only the session's history to go by.
    drop(replica.answering);
    let _other = Replica::start(storage, &oracle).await;
    asker.acknowledge(asker.id, channel, first.envelope_id).await;
    assert_eq!(asker.hear().await.text(), Some("paid"));
    assert!(oracle.is_idle().await);
}

async fn the_name_is_the_agents_in_every_tenant(storage: &Storage) {
    let without = match storage.open().await {
        Opened::Memory(store) => Hub::builder(store).start(),
        Opened::Sql(store) => Hub::builder(store).start(),
    };
    let early = without.connect();
    early.sign_in(&scope("mallory").await).unwrap();
    let squatter = early.register(Registration::new("oracle"), None).await.unwrap().agent_id;

    let (east, west, _) = Replica::two(storage).await;
    let mut ids = vec![squatter];
    for who in ["partywall", "alice@globex"] {
        let peer = east.join(who, "peer").await;
        let refusal = peer.register(Registration::new("oracle"), None).await.unwrap_err();
        assert_eq!(refusal.code(), ErrorCode::ProtocolError);
        let elsewhere = west.connect(who).await;
        let (here, there) = tokio::join!(peer.agent("oracle"), elsewhere.agent("oracle"));
        let id = here.unwrap().agent_id;
        assert!(id == there.unwrap().agent_id && !ids.contains(&id));
        ids.push(id);
        assert_eq!(peer.directory().await, ["oracle", "peer"]);
        assert_eq!(
            peer.attach("oracle", None, None).await.unwrap_err().code(),
            ErrorCode::AuthFailed
        );
        let discussion = NewChannel::new(ChannelType::Discussion, peer.id, [id]);
        assert_eq!(
            peer.create_channel(discussion).await.err().unwrap().code(),
            ErrorCode::AccessDenied
        );
    }
    assert_eq!(early.find_agent_id("oracle").await, Ok(None), "it goes with its setting");
}

async fn questions_approvals_and_failures_cross_too(storage: &Storage) {
    let (east, west, oracle) = Replica::two(storage).await;
    let mut asker = east.join("concierge for alice", "asker").await;
    let channel = open(&asker, ChannelType::Conversation).await;
    asker.say(channel, "pay").await;
    let turn = oracle.turn().await;
    let task = turn.task();
    turn.say("Two are due.").unwrap();
    turn.end(Ending::NeedsInput(vec![Part::text("Which?")]));
    assert_eq!(asker.hear().await.text(), Some("Two are due.\nWhich?"));

    asker.say(channel, "the first").await;
    let turn = oracle.turn().await;
    assert!(turn.follows_up() && turn.task() == task);
    turn.end(Ending::NeedsApproval(Box::new(ApprovalRequest::new(
        ToolCall::new("1", "pay"),
        PATIENCE,
    ))));
    let alice = west.caller("alice", "oracle").await;
    eventually(async || alice.task(task).await.unwrap().task.approval().is_some()).await;
    let approval = alice.task(task).await.unwrap().task.approval().unwrap().id;
    alice.decide(task, Decision::new(approval, true)).await.unwrap();
    oracle.turn().await.reply("Paid.");
    assert_eq!(asker.hear().await.text(), Some("Paid."));

    asker.say(channel, "and the other").await;
    oracle.turn().await.end_by(|| Err("a private cause".into()));
    let answer = asker.hear().await;
    assert_eq!(answer.event_data["state"], "failed");
    assert!(answer.text().unwrap().starts_with("The agent failed. Reference: "));
}
