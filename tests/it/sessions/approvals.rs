//! Approvals: stored, answered once, by the person, on any replica.

use std::time::Duration;

use futures_util::future::join_all;
use partywall_core::{
    agent::{Output, ToolCall, Usage},
    task::{ApprovalRequest, Decision},
};

use super::*;

on_every_store!(
    a_waiting_process_gets_the_first_answer_from_any_replica,
    a_parked_turn_resumes_where_the_answer_arrives,
    nothing_but_the_persons_exact_answer_settles_it,
    her_answer_on_the_context_is_a_task_with_the_same_outcome,
    cancelling_her_answer_stops_the_turn_whose_tokens_count_once,
    an_unanswered_approval_cancels_its_task,
);

const HOUR: Duration = Duration::from_secs(3600);

fn request(timeout: Duration) -> ApprovalRequest {
    ApprovalRequest::new(ToolCall::new("call-1", "write_file"), timeout)
}

fn answer(view: &TaskView, approved: bool) -> Decision {
    Decision::new(view.task.approval().expect("nothing waits").id, approved)
}

/// Starts a task of `who` and leaves it waiting, with no process behind it.
async fn parked(replica: &Replica, who: &str, timeout: Duration) -> TaskView {
    let accepted = send(&replica.caller(who).await, "write it").await;
    let turn = replica.agent.turn().await;
    turn.say("before ").unwrap();
    turn.end(Ending::NeedsApproval(Box::new(request(timeout))));
    settled(accepted).await
}

async fn a_waiting_process_gets_the_first_answer_from_any_replica(storage: &Storage) {
    let (here, there) = (Replica::start(storage).await, Replica::start(storage).await);
    let alice = [here.caller("alice").await, there.caller("alice").await];
    let (accepted, turn) = (send(&alice[0], "write it").await, here.agent.turn().await);
    let watcher = alice[0].subscribe(turn.task()).await.unwrap();
    let answering = async {
        let waiting = settled(accepted).await;
        turn.say("meanwhile ").unwrap();
        let answers = [(&alice[1], true), (&alice[1], false), (&alice[0], false)];
        let answers = answers.map(|(alice, yes)| alice.decide(turn.task(), answer(&waiting, yes)));
        Vec::from_iter(join_all(answers).await.iter().map(Result::is_ok))
    };
    let (decision, counted) = tokio::join!(turn.ask(request(HOUR)), answering);
    assert_eq!(counted.iter().filter(|counted| **counted).count(), 1);
    assert_eq!(decision.unwrap().approved, counted[0]);

    turn.reply("after");
    assert_eq!(rest(watcher.feed).await, ("meanwhile after".into(), DONE));
    assert_eq!(alice[1].task(watcher.view.task.id).await.unwrap().reply(), "meanwhile after");
}

async fn a_parked_turn_resumes_where_the_answer_arrives(storage: &Storage) {
    let (here, there) = (Replica::start(storage).await, Replica::start(storage).await);
    let waiting = parked(&here, "alice", HOUR).await;
    here.sessions.drain(HOUR).await;

    let alice = there.caller("alice").await;
    let behind =
        alice.submit(saying("next").prompting(&alice.session("c").await.unwrap())).await.unwrap();
    assert_eq!(*behind.view.state(), State::Submitted, "it holds its session");
    let sent = saying("yes")
        .on_task(Some(waiting.task.id.to_string()))
        .deciding(Some(answer(&waiting, true)));
    let accepted = alice.submit(sent).await.unwrap();

    let turn = there.agent.turn().await;
    let resumption = turn.resumption().unwrap();
    let answer = resumption.answer.as_ref().unwrap();
    assert_eq!((turn.message().text(), &*answer.call.id), ("write it".into(), "call-1"));
    assert_eq!(
        (&resumption.output[..], answer.decision.approved),
        (&[Output::Text("before ".into())][..], true)
    );
    turn.reply("after");
    assert_eq!(settled(accepted).await.reply(), "before after");
    assert_eq!(there.agent.turn().await.message().text(), "next");
}

async fn nothing_but_the_persons_exact_answer_settles_it(storage: &Storage) {
    let replica = Replica::start(storage).await;
    let waiting = parked(&replica, "concierge for alice", HOUR).await;
    let (concierge, alice) =
        (replica.caller("concierge for alice").await, replica.caller("alice").await);
    let (id, yes) = (waiting.task.id, Some(answer(&waiting, true)));
    for (caller, on_task, decision, code) in [
        (&concierge, true, None, FailureCode::ApprovalPending),
        (&concierge, true, yes.clone(), FailureCode::ApprovalDirectOnly),
        (&concierge, false, yes.clone(), FailureCode::ApprovalDirectOnly),
        (&alice, false, None, FailureCode::ApprovalPending),
        (&alice, false, Some(Decision::new("another", true)), FailureCode::ApprovalNotPending),
    ] {
        let sent = saying("so?").on_task(on_task.then(|| id.to_string())).deciding(decision);
        let Accepted { view, rebuff, .. } = caller.submit(sent).await.unwrap();
        assert_eq!(
            ((view.task.id, view.task.status), rebuff.map(|rebuff| rebuff.code)),
            ((id, waiting.task.status.clone()), Some(code))
        );
    }
    let by_bob = replica.caller("bob").await.decide(id, answer(&waiting, true)).await;
    assert!(matches!(by_bob, Err(Error::TaskNotFound)) && replica.agent.is_idle().await);

    let trusting =
        Replica::tuned(storage, |it, _| it.approval_relayers = vec!["concierge".parse().unwrap()])
            .await;
    trusting.caller("concierge for alice").await.decide(id, answer(&waiting, true)).await.unwrap();
    trusting.agent.turn().await.reply("done");
    let late = alice.submit(saying("yes").deciding(yes)).await.unwrap();
    assert_eq!(failure(&late.view), FailureCode::ApprovalNotPending);

    // The actor can neither see nor answer what waits in the person's own task.
    let hers = parked(&replica, "alice", HOUR).await;
    let blind = concierge.submit(saying("yes").deciding(Some(answer(&hers, true)))).await.unwrap();
    assert_eq!(failure(&blind.view), FailureCode::ThreadBusy);
}

async fn her_answer_on_the_context_is_a_task_with_the_same_outcome(storage: &Storage) {
    let replica = Replica::start(storage).await;
    let waiting = parked(&replica, "concierge for alice", HOUR).await;
    let (concierge, alice) =
        (replica.caller("concierge for alice").await, replica.caller("alice").await);
    let hers = alice.submit(saying("yes").deciding(Some(answer(&waiting, true)))).await.unwrap();

    let turn = replica.agent.turn().await;
    assert_eq!((turn.task(), turn.caller()), (waiting.task.id, concierge.scope().principal()));
    turn.end(Ending::NeedsApproval(Box::new(request(HOUR))));
    let hers = settled(hers).await;
    assert_ne!(hers.task.id, waiting.task.id);
    let again =
        saying("no").on_task(Some(hers.task.id.to_string())).deciding(Some(answer(&hers, false)));
    let hers = alice.submit(again).await.unwrap();

    let turn = replica.agent.turn().await;
    assert!(!turn.resumption().unwrap().answer.as_ref().unwrap().decision.approved);
    turn.reply("after");
    let hers = settled(hers).await;
    assert_eq!((hers.state(), &*hers.reply()), (&DONE, "after"));
    assert_eq!(concierge.task(waiting.task.id).await.unwrap().reply(), "before after");

    let mut transcript = alice.transcript(&alice.session("c").await.unwrap());
    assert_eq!(transcript.latest().await.unwrap().unwrap().reply(), "before after");
    assert_eq!(transcript.latest().await.unwrap(), None);
}

async fn an_unanswered_approval_cancels_its_task(storage: &Storage) {
    let replica = Replica::start(storage).await;
    let (alice, briefly) = (replica.caller("alice").await, Duration::from_millis(50));
    let waiting = parked(&replica, "alice", briefly).await;
    eventually(async || state(&alice, waiting.task.id).await == State::Canceled).await;
    assert!(matches!(
        alice.decide(waiting.task.id, answer(&waiting, true)).await,
        Err(Error::Refused(_))
    ));

    let (accepted, turn) = (send(&alice, "again").await, replica.agent.turn().await);
    assert!(turn.ask(request(briefly)).await.is_err());
    assert_eq!(rest(accepted.feed).await.1, State::Canceled);
}

async fn cancelling_her_answer_stops_the_turn_whose_tokens_count_once(storage: &Storage) {
    let (replica, other) = (Replica::start(storage).await, Replica::start(storage).await);
    let waiting = parked(&replica, "concierge for alice", HOUR).await;
    let alice = replica.caller("alice").await;
    let mut hers =
        alice.submit(saying("yes").deciding(Some(answer(&waiting, true)))).await.unwrap();
    let turn = replica.agent.turn().await;
    turn.emit(Output::Usage(Usage::new(5, 1))).unwrap();
    turn.say("working").unwrap();
    while !matches!(
        soon(hers.feed.next()).await.unwrap().unwrap().event.output(),
        Some(Output::Text(_))
    ) {}

    let cancelled = other.caller("alice").await.cancel(hers.view.task.id).await.unwrap();
    let original = alice.task(waiting.task.id).await.unwrap();
    assert_eq!([cancelled.view.state(), original.state()], [&State::Canceled; 2]);
    assert!(!cancelled.too_late);
    let costs = |view: &TaskView| {
        view.log.iter().filter(|it| matches!(it.output(), Some(Output::Usage(_)))).count()
    };
    assert_eq!([&cancelled.view, &original].map(costs), [0, 1]);
}
