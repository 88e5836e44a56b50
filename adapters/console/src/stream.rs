//! Answers that go on, as server-sent events.

use std::{convert::Infallible, future::ready};

use axum::response::{Response, sse};
use futures_util::{Stream, StreamExt, stream};
use partywall_core::{
    sessions::{Error, Feed},
    task::{Event, TaskView},
};
use partywall_http::{Denial, event_stream};
use serde_json::{Value, json};

use crate::{render, request::Admitted};

/// It ends at the first error, such as a lapsed credential. The page then asks again, and is
/// told why in an ordinary answer.
pub(crate) fn respond(
    request: Admitted,
    documents: impl Stream<Item = Result<Value, Error>> + Send + 'static,
) -> Response {
    let held = request.sessions.memory(&request.scope);
    // The stream holds her share of the quota. Making a denial logs a store's failure.
    let documents = documents.scan(request.share, |_, next| ready(next.map_err(Denial::from).ok()));
    event_stream(
        documents.map(|json| Ok::<_, Infallible>(sse::Event::default().data(json.to_string()))),
        held,
    )
}

/// A task's latest turn as it stands, then each piece and status until the task settles.
pub(crate) fn of_turn(
    view: &TaskView,
    feed: Option<Feed>,
) -> impl Stream<Item = Result<Value, Error>> + use<> {
    let so_far = json!({ "turn": render::latest_turn(view) });
    let rest = stream::try_unfold(feed.filter(|_| !view.state().is_settled()), next_change);
    stream::iter([Ok(so_far)]).chain(rest)
}

async fn next_change(feed: Option<Feed>) -> Result<Option<(Value, Option<Feed>)>, Error> {
    let Some(mut feed) = feed else { return Ok(None) };
    while let Some(update) = feed.next().await? {
        if let Event::Status(status) = &update.event {
            let rest = (!status.state.is_settled()).then_some(feed);
            return Ok(Some((
                json!({ "status": render::status(&status.state, status.remark()) }),
                rest,
            )));
        }
        if let Event::Withdrawn(_) = update.event {
            let afresh = render::latest_turn(&feed.task_at(update.position).await?);
            return Ok(Some((json!({ "turn": afresh }), Some(feed))));
        }
        if let Some(piece) = update.event.output().and_then(render::piece) {
            return Ok(Some((json!({ "piece": piece }), Some(feed))));
        }
    }
    Ok(None)
}
