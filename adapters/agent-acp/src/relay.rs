//! One prompt, from when it is sent until the child has ended it.

use std::{convert::Infallible, future::pending, time::Duration};

use partywall_acp_wire::{
    Id, RequestError,
    schema::{
        CancelNotification, ContentBlock, PromptRequest, PromptResponse,
        RequestPermissionOutcome as Outcome, SelectedPermissionOutcome, StopReason,
    },
};
use partywall_child::Pooled;
use partywall_core::{
    agent::Turn,
    task::{ApprovalRequest, Choice, Decision},
};
use tokio::{sync::mpsc, time::sleep};

use crate::{
    error::Error,
    link::Link,
    recorder::Recorder,
    routes::{Heard, Route, answer},
    settings::Timeouts,
    silence::Silence,
};

const METHOD: &str = "session/prompt";

/// How many permission requests may wait for their turn to be put to the person.
const QUEUED_QUESTIONS: usize = 64;

/// Sends the prompt and passes on all that the child does, until it says why it stopped.
pub(crate) async fn relay(
    turn: &Turn,
    link: &Link,
    route: &Route,
    blocks: Vec<ContentBlock>,
    timeouts: Timeouts,
) -> Result<StopReason, Error> {
    let (questions, waiting) = mpsc::channel(QUEUED_QUESTIONS);
    let recorder = Recorder::new(turn, route, questions, timeouts.approval);
    let silence = Silence::of_at_most(timeouts.silence);
    // In this order, the prompt goes before its cancel, and the cancel before what it answers.
    let stopped = tokio::select! {
        biased;
        stopped = follow(recorder, link, route, blocks, &silence) => stopped,
        never = enforce_stop(turn, link, route, &silence, timeouts.cancel) => match never {},
        never = ask_in_turn(turn, link, &silence, waiting) => match never {},
    };
    match stopped {
        _ if silence.was_too_long() => Err(Error::FellSilent),
        Ok(response) => Ok(response.stop_reason),
        Err(error) => Err(link.explain(METHOD, error).await),
    }
}

async fn follow(
    mut recorder: Recorder<'_>,
    link: &Link,
    route: &Route,
    blocks: Vec<ContentBlock>,
    silence: &Silence,
) -> Result<PromptResponse, RequestError> {
    let mut listener = route.listen();
    recorder.note_controls();
    let mut prompt = link.peer.ask(METHOD, PromptRequest::new(route.id.clone(), blocks)).await?;
    let response = loop {
        let heard = tokio::select! {
            biased;
            Some(heard) = listener.next() => heard,
            response = prompt.answer() => break response,
        };
        silence.interrupt();
        if let Err(unasked) = recorder.take(heard) {
            answer(&link.peer, &unasked, Outcome::Cancelled).await;
        }
    };
    let mut late = Vec::new();
    listener
        .aftermath(|heard| match heard {
            Heard::Update(update) => recorder.note(*update),
            Heard::Question(id, _) => late.push(id),
        })
        .await;
    for id in late {
        answer(&link.peer, &id, Outcome::Cancelled).await;
    }
    response
}

/// Cancels the prompt of a turn that has stopped or fallen silent, and kills a child that does not heed it.
async fn enforce_stop(
    turn: &Turn,
    link: &Link,
    route: &Route,
    silence: &Silence,
    grace: Duration,
) -> Infallible {
    tokio::select! {
        () = turn.stopped().raised() => {}
        () = silence.too_long() => {}
    }
    let cancel = async {
        let _ = link.peer.notify("session/cancel", CancelNotification::new(route.id.clone())).await;
        pending().await
    };
    tokio::select! {
        () = cancel => {}
        () = sleep(grace) => {}
    }
    tracing::warn!("a child did not end a cancelled turn within cancel_grace_s, and is killed");
    link.stop().await;
    pending().await
}

/// Puts the child's questions to the person, one at a time. Once the turn has stopped, each is
/// answered `cancelled` at once.
async fn ask_in_turn(
    turn: &Turn,
    link: &Link,
    silence: &Silence,
    mut questions: mpsc::Receiver<(Id, ApprovalRequest)>,
) -> Infallible {
    while let Some((id, request)) = questions.recv().await {
        let choices = request.choices.clone();
        let decision = silence.excuse(turn.ask(request)).await.ok();
        let chosen = decision.and_then(|decision| choose(&choices, &decision));
        let selected = |choice: &Choice| SelectedPermissionOutcome::new(choice.id.clone());
        answer(&link.peer, &id, chosen.map(selected).map_or(Outcome::Cancelled, Outcome::Selected))
            .await;
    }
    pending().await
}

/// The option that a decision stands for. A bare approval is never taken for a standing one.
fn choose<'a>(choices: &'a [Choice], decision: &Decision) -> Option<&'a Choice> {
    let mut fitting = choices.iter().filter(|choice| choice.approves == decision.approved);
    match &decision.choice {
        Some(id) => fitting.find(|choice| choice.id == *id),
        None if decision.approved => fitting.find(|choice| !choice.always),
        None => fitting.min_by_key(|choice| choice.always),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(offered: &[&str], approved: bool) -> Option<String> {
        let choice = |kind: &&str| {
            let mut choice = Choice::new(*kind, "", kind.starts_with("allow"));
            choice.always = kind.ends_with("always");
            choice
        };
        let choices: Vec<_> = offered.iter().map(choice).collect();
        choose(&choices, &Decision::new("a", approved)).map(|choice| choice.id.clone())
    }

    #[test]
    fn a_bare_decision_takes_the_narrowest_option_and_never_a_wider_grant() {
        let all = ["allow_always", "allow_once", "reject_always", "reject_once"];
        assert_eq!(chosen(&all, true).unwrap(), "allow_once");
        assert_eq!(chosen(&all, false).unwrap(), "reject_once");
        let standing = ["allow_always", "reject_always"];
        assert_eq!(chosen(&standing, true), None);
        assert_eq!(chosen(&standing, false).unwrap(), "reject_always");
        assert_eq!(chosen(&["allow_once"], false), None);
    }
}
