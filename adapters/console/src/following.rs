//! A task's latest turn as it stands, and then its changes until the task settles.

use std::{collections::BTreeSet, time::Duration};

use futures_util::{Stream, StreamExt, stream};
use partywall_core::{
    Weigh,
    conversation::Exchange,
    quota::Held,
    sessions::{Error, Feed},
    task::{Event, TaskView},
};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::render::Turns;

/// Changes are gathered for at least this long, and longer if the last were costly to write or to draw.
const PAUSE: Duration = Duration::from_millis(60);
const PAUSE_PER_BYTE: Duration = Duration::from_nanos(500);
const PAUSE_PER_WORK: u32 = 4;

struct Following {
    feed: Feed,
    turn: Exchange,
    turns: Turns,
    due: Instant,
    held: (Held, usize),
}

pub(crate) fn follow(
    view: &TaskView,
    feed: Option<Feed>,
    mut turns: Turns,
    held: Held,
) -> impl Stream<Item = Result<Value, Error>> + use<> {
    let turn = Exchange::latest(view);
    let so_far = turns.whole(&turn);
    let following = feed.map(|feed| Following {
        feed,
        turn,
        turns,
        due: Instant::now(),
        held: (held, view.weight()),
    });
    let rest = stream::try_unfold(following, async |following| match following {
        Some(mut it) if !it.turn.state.is_settled() => Ok(Some((it.next().await?, Some(it)))),
        _ => Ok(None),
    });
    stream::iter([Ok(so_far)]).chain(rest)
}

impl Following {
    async fn next(&mut self) -> Result<Value, Error> {
        let (mut changed, mut update) = (BTreeSet::new(), self.feed.next().await?);
        loop {
            let (event, position) = update.map(|it| (it.event, it.position)).ok_or(Error::Ended)?;
            if let Event::Withdrawn(_) = event {
                self.turn = Exchange::latest(&self.feed.task_at(position).await?);
                return Ok(self.turns.whole(&self.turn));
            }
            self.held.1 += event.weight();
            self.held.0.record(self.held.1);
            match self.turn.apply(event) {
                Some(at) => _ = changed.insert(at),
                // It may change the state of any call.
                None => changed.extend(0..self.turn.output.len()),
            }
            if self.turn.state.is_settled() || Instant::now() > self.due {
                break;
            }
            let Ok(next) = timeout_at(self.due, self.feed.next()).await else { break };
            update = next?;
        }
        let began = Instant::now();
        let changes = self.turns.changes(&self.turn, changed);
        let to_draw = PAUSE_PER_BYTE * u32::try_from(changes.weight()).unwrap_or(u32::MAX);
        self.due = Instant::now() + PAUSE + to_draw + began.elapsed() * PAUSE_PER_WORK;
        Ok(changes)
    }
}
