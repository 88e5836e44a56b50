//! The sessions and tasks in the dump.

use std::{sync::Arc, time::Duration};

use partywall_core::{
    agent::{ArtifactChunk, Output, PlanStep, Progress, ToolCall, Usage},
    content::{Artifact, Content, Message, Metadata, Part},
    sessions::{Caller, Sessions, Submission},
    store::{SessionQuery, SessionStore, TaskQuery},
    task::{
        Choice, Decision, Event, Failure, FailureCode, Hook, State, Status, StopReason, TaskView,
    },
};
use serde_json::json;

use super::{StoppedClock, THEN, restore};
use crate::support::{
    eventually,
    people::{principal, scope},
    puppet::Puppet,
    soon,
    stores::Storage,
};

on_stores!([sqlite, postgres]: [every_task_reads_as_it_was_written, sessions_go_on_where_they_stopped]);

const AGENT: &str = "puppet";
const ALICE: &str = "alice@acme";
const ACTOR: &str = "concierge for alice@acme";
const CENTURY: Duration = Duration::from_secs(36_500 * 86_400);
const DONE: State = State::Completed(StopReason::Finished);

const FAILURES: [FailureCode; 9] = [
    FailureCode::Forbidden,
    FailureCode::InvalidContextId,
    FailureCode::ThreadBusy,
    FailureCode::DelegationTooDeep,
    FailureCode::RunFailed,
    FailureCode::Interrupted,
    FailureCode::ApprovalPending,
    FailureCode::ApprovalNotPending,
    FailureCode::ApprovalDirectOnly,
];

/// How each turn of the context `endings` ended.
fn endings() -> [State; 6] {
    [
        State::Completed(StopReason::MaxTokens),
        State::Completed(StopReason::MaxRequests),
        State::Completed(StopReason::Filtered),
        State::Canceled,
        State::Rejected(vec![Part::text("No.")]),
        State::Asking(vec![Part::text("Which?")]),
    ]
}

fn metadata() -> Metadata {
    Metadata::from_iter([("k".into(), json!([1.5, null]))])
}

fn plain(text: &str) -> Message {
    Message::new(text, vec![Part::text(text)])
}

/// A message with every field, and every kind of content.
fn rich() -> Message {
    let mut file = Part::new(Content::Bytes(vec![0, 255]));
    (file.media_type, file.name) = (Some("image/png".into()), Some("a.png".into()));
    (file.uri, file.metadata) = (Some("file:///a.png".into()), metadata());
    let data = Part::new(Content::Data(json!({"b": 1, "a": 0.1})));
    let link = Part::new(Content::Url("https://example.com/a".into()));
    let mut message = Message::new("m", vec![Part::text("It's a 🦀\n\\ too"), data, file, link]);
    message.metadata = metadata();
    (message.extensions, message.references) = (vec!["urn:x".into()], vec!["earlier".into()]);
    message
}

fn call() -> ToolCall {
    let mut call = ToolCall::new("1", "rm");
    (call.arguments, call.result) = (Some(json!({"path": "a"})), Some(json!("gone")));
    (call.progress, call.details) = (Progress::Done, metadata());
    call
}

/// Every kind of output, with every field.
fn outputs() -> Vec<Output> {
    let stages = [Progress::Pending, Progress::Running, Progress::Failed];
    let mut plan = stages.map(|progress| PlanStep::new("step", progress));
    plan[0].priority = Some("high".into());
    let mut artifact = Artifact::new("a", vec![Part::text("made")]);
    (artifact.name, artifact.description) = (Some("name".into()), Some("about".into()));
    (artifact.metadata, artifact.extensions) = (metadata(), vec!["urn:x".into()]);
    let mut chunk = ArtifactChunk::from(artifact);
    chunk.append = true;
    vec![
        Output::Thought("Hmm.".into()),
        Output::Plan(plan.into()),
        call().into(),
        chunk.into(),
        Output::Usage(Usage::new(3, 4)),
        Output::Note(json!({"signature": "s"})),
        Output::Text("Done.".into()),
    ]
}

fn hook() -> Hook {
    Hook::new("h", metadata())
}

fn choices() -> Vec<Choice> {
    let mut always = Choice::new("always", "Always", true);
    always.always = true;
    vec![always, Choice::new("no", "No", false)]
}

fn decision(approval: impl ToString) -> Decision {
    let mut decision = Decision::new(approval.to_string(), true);
    (decision.choice, decision.comment) = (Some("always".into()), Some("Go on.".into()));
    decision
}

fn sent(context: &str, message: Message) -> Submission {
    Submission::new(message).in_context(Some(context.into())).deduplicated(true)
}

fn entered(state: State) -> Event {
    Event::Status(Status::new(state, THEN))
}

fn log(message: Message, outputs: Vec<Output>, ending: State) -> Vec<Event> {
    let begun = [Event::Message(message.into()), entered(State::Working)].into_iter();
    begun.chain(outputs.into_iter().map(Event::Output)).chain([entered(ending)]).collect()
}

/// The tasks of one context, oldest first.
async fn tasks<const N: usize>(store: &dyn SessionStore, context: &str) -> [TaskView; N] {
    let mut query = TaskQuery::first(100);
    (query.context_id, query.with_logs) = (Some(context.into()), true);
    let mut tasks = store.tasks(&scope(ALICE).await, AGENT, &query).await.unwrap().tasks;
    tasks.sort_by_key(|view| view.task.id);
    tasks.try_into().unwrap()
}

async fn every_task_reads_as_it_was_written(storage: &Storage) {
    let store = &*restore(storage).await;
    let [whole] = tasks(store, "whole").await;
    assert_eq!(whole.log, log(rich(), outputs(), DONE));
    assert_eq!(
        (&whole.task.owner, &whole.task.status),
        (&principal(ALICE), &Status::new(DONE, THEN))
    );

    for (view, ending) in tasks::<6>(store, "endings").await.iter().zip(endings()) {
        assert_eq!(view.state(), &ending);
        assert_eq!(view.log, log(plain(&view.task.turn.to_string()), Vec::new(), ending));
    }
    for (view, code) in tasks::<9>(store, "refused").await.iter().zip(FAILURES) {
        assert_eq!(view.state(), &State::Failed(Failure::new(code, "No.")));
    }
    let [running, queued] = tasks(store, "busy").await;
    assert_eq!([running.state(), queued.state()], [&State::Working, &State::Submitted]);
    assert_eq!((&running.task.owner, &*running.reply()), (&principal(ACTOR), "So far"));

    let [waiting] = tasks(store, "waiting").await;
    let approval = waiting.task.approval().unwrap();
    assert_eq!((&approval.call, &approval.choices), (&call(), &choices()));
    assert_eq!(approval.expires_at, THEN.plus(CENTURY));

    let [approved, mirror] = tasks(store, "approved").await;
    let Some(State::AwaitingApproval(asked)) = approved.log[2].state() else { panic!() };
    let (answer, reply) = (Event::Decision(decision(asked.id)), Output::Text("Removed.".into()));
    let rest = [answer, entered(State::Working), Event::Output(reply), entered(DONE)];
    assert_eq!((&approved.log[3..], &mirror.log[1..]), (&rest[..], &rest[..]));
    assert_eq!((approved.task.in_history, mirror.task.in_history), (true, false));
    assert!(format!("{mirror:?}").contains(&format!("mirrors: Some({:?})", approved.task.id)));

    for (who, total) in [(ALICE, 22), (ACTOR, 2), ("alice", 0), ("bob@acme", 0)] {
        let mut query = TaskQuery::first(1);
        query.with_total = true;
        let page = store.tasks(&scope(who).await, AGENT, &query).await.unwrap();
        assert_eq!(page.total, Some(total), "{who}");
    }
}

async fn joined(caller: &Caller, repeat: Submission) -> TaskView {
    caller.submit(repeat).await.unwrap().view
}

async fn sessions_go_on_where_they_stopped(storage: &Storage) {
    let (store, agent) = (restore(storage).await, Puppet::new());
    let builder = Sessions::builder(store.clone()).clock(Arc::new(StoppedClock));
    let sessions = builder.agent(AGENT, agent.clone()).start();
    let alice = sessions.caller(&scope(ALICE).await, AGENT).unwrap();

    let session = alice.session("whole").await.unwrap();
    assert_eq!((session.title.as_deref(), session.turns), (Some("It's a 🦀"), 1));
    assert_eq!(
        (session.owner, session.active_at, session.person_spoke),
        (principal(ALICE), THEN, true)
    );
    let listed = alice.sessions(SessionQuery::first(100)).await.unwrap().sessions;
    let mut folders = Vec::from_iter(listed.iter().map(|session| &*session.cwd));
    folders.sort_unstable();
    assert_eq!(folders, ["/", "/", "/", "/", "/", "/", "/project"]);

    // Only the same digests make these repeats.
    let ([whole], [answered]) = (tasks(&*store, "whole").await, tasks(&*store, "answered").await);
    assert_eq!(joined(&alice, sent("whole", rich())).await, whole);
    let answer = sent("answered", plain("this")).on_task(Some(answered.task.id.to_string()));
    assert_eq!(joined(&alice, answer).await, answered);
    assert_eq!(alice.hooks(whole.task.id).await.unwrap(), [hook()]);

    assert_ne!(joined(&alice, sent("whole", plain("more"))).await.task.id, whole.task.id);
    let turn = agent.turn().await;
    assert_eq!((turn.number(), turn.memo()), (2, Some(&json!({"seen": 1}))));
    let earlier = turn.history().earliest().await.unwrap().unwrap();
    assert_eq!((earlier.message, earlier.output, earlier.state), (Some(rich()), outputs(), DONE));
    turn.reply("More.");

    let [waiting] = tasks(&*store, "waiting").await;
    let answer = decision(waiting.task.approval().unwrap().id);
    soon(alice.decide(waiting.task.id, answer.clone())).await.unwrap();
    let turn = agent.turn().await;
    let resumed = turn.resumption().unwrap();
    let stored = resumed.answer.as_ref().unwrap();
    assert_eq!(
        (turn.message(), &stored.call, &stored.decision),
        (&plain("remove"), &call(), &answer)
    );

    let is_interrupted = |view: &TaskView| matches!(view.state(), State::Failed(it) if it.code == FailureCode::Interrupted);
    eventually(async || tasks::<2>(&*store, "busy").await.iter().all(is_interrupted)).await;
}
