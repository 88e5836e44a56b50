//! What the hub does unprompted: meet deadlines, look for missed envelopes, and forget.

use std::{
    slice,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{task::JoinSet, time::sleep};

use super::{CHUNK, POLL, Shared};
use crate::{
    Incident,
    ambient::Timestamp,
    hub::{
        TaskId,
        rules::{change::Action, task::TaskAction},
        store::{Realm, Stored, TaskChange},
    },
    lock::lock,
    principal::Name,
};

const DEADLINE_CHECK: Duration = Duration::from_millis(500);

/// How many deadlines are met at once.
const ROUND: usize = 128;

pub(super) async fn run(hub: Arc<Shared>) {
    let retention = hub.settings.retention;
    let purge_every =
        (retention.unwrap_or(Duration::MAX) / 10).clamp(POLL, Duration::from_secs(60));
    let looked_up_to = Mutex::default();
    tokio::select! {
        () = hub.stopped.raised() => {}
        () = repeat("cannot expire channels", DEADLINE_CHECK, || channel_deadlines(&hub)) => {}
        () = repeat("cannot expire hub tasks", DEADLINE_CHECK, || task_deadlines(&hub)) => {}
        () = repeat("cannot look for owed envelopes", POLL, || look_for_owed(&hub)) => {}
        () = repeat("cannot delete ended channels", purge_every, || purge(&hub)) => {}
        () = repeat("cannot close deserted channels", purge_every, || close_deserted(&hub)) => {}
        () = repeat("cannot delete lost tasks", purge_every, || forget_lost(&hub, &looked_up_to)) => {}
    }
}

/// Runs `round` after each pause, and again at once while it says that there is more. A run of
/// failures is logged once.
async fn repeat<F>(failure: &'static str, pause: Duration, round: impl Fn() -> F)
where
    F: Future<Output = Stored<bool>>,
{
    let (mut more, mut failing) = (false, false);
    loop {
        if !more {
            sleep(pause).await;
        }
        let outcome = round().await;
        if let (Err(error), false) = (&outcome, failing) {
            Incident::report(failure, error);
        }
        (failing, more) = (outcome.is_err(), outcome.unwrap_or(false));
    }
}

async fn channel_deadlines(hub: &Arc<Shared>) -> Stored<bool> {
    let due = hub.store.due_channels(hub.now().0, ROUND).await?;
    // Side by side, so that they can share a commit.
    let rounds = due.into_iter().map(|(tenant, channel)| {
        let hub = hub.clone();
        async move {
            let step = hub.change(&Realm::for_upkeep(tenant), channel, Action::MeetDeadline).await;
            if step.as_ref().is_ok_and(|step| step.fell_silent) {
                tracing::info!(%channel, "a conversation has passed its max_silence");
            }
            step.is_ok()
        }
    });
    let met = JoinSet::from_iter(rounds).join_all().await;
    Ok(met.len() == ROUND && met.contains(&true))
}

async fn task_deadlines(hub: &Arc<Shared>) -> Stored<bool> {
    let now = hub.now();
    let rounds = hub.store.due_tasks(now.0, ROUND).await?.into_iter().map(|(tenant, id)| {
        let hub = hub.clone();
        let change = TaskChange { id, action: TaskAction::MeetDeadline, bound: Vec::new(), now };
        // No rule refuses a deadline.
        async move { hub.store.change_task(&Realm::for_upkeep(tenant), change).await.map(drop) }
    });
    // Each on its own, so that one which keeps failing holds up no other.
    let met = JoinSet::from_iter(rounds).join_all().await;
    let more = met.len() == ROUND;
    met.into_iter().collect::<Stored<()>>().map(|()| more)
}

/// One read serves every connection of this replica, and finds nothing for the idle ones.
async fn look_for_owed(hub: &Shared) -> Stored<bool> {
    if lock(&hub.mailboxes).is_empty() {
        return Ok(false);
    }
    for binding in hub.store.waiting(hub.endpoint(0)..=hub.endpoint(u64::MAX)).await? {
        if let Some(mailbox) = hub.mailbox(binding.endpoint) {
            mailbox.note(binding);
        }
    }
    Ok(false)
}

/// Without a time to live, such a channel would stay for ever, and count against its creator.
async fn close_deserted(hub: &Shared) -> Stored<bool> {
    let mut closed = 0;
    for (tenant, channel) in hub.store.deserted_channels(ROUND).await? {
        let outcome = hub.close(&Realm::for_upkeep(tenant), channel, "unregistered").await;
        closed += usize::from(outcome.is_ok());
    }
    Ok(closed == ROUND)
}

/// Deletes the tasks and checkpoints whose keepers have all unregistered. An id is never given
/// again, so nobody can ever reach them. It goes on at once only while it finds some.
async fn forget_lost(hub: &Shared, looked_up_to: &Mutex<Option<(Name, TaskId)>>) -> Stored<bool> {
    let after = lock(looked_up_to).clone();
    let (unowned, mut has_found) = (hub.store.unowned_tasks(after, ROUND).await?, false);
    for (tenant, id) in &unowned {
        if is_lost(hub, &Realm::for_upkeep(tenant.clone()), id).await? {
            hub.store.forget_task(tenant, id).await?;
            has_found = true;
        }
    }
    *lock(looked_up_to) = unowned.get(ROUND - 1).cloned();
    Ok(has_found && unowned.len() == ROUND)
}

async fn is_lost(hub: &Shared, realm: &Realm, id: &TaskId) -> Stored<bool> {
    let Some(record) = hub.store.tasks(realm, slice::from_ref(id)).await?.pop() else {
        return Ok(false);
    };
    for keepers in record.keepers.chunks(CHUNK) {
        if !hub.store.members(realm, keepers).await?.is_empty() {
            return Ok(false);
        }
    }
    Ok(record.task().is_none_or(|task| task.channel_id.is_none()))
}

async fn purge(hub: &Shared) -> Stored<bool> {
    let Some(retention) = hub.settings.retention else { return Ok(false) };
    let micros = i64::try_from(retention.as_micros()).unwrap_or(i64::MAX);
    hub.store.purge(Timestamp::from_micros(hub.now().0.as_micros().saturating_sub(micros))).await
}
