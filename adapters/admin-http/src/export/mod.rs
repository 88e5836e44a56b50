//! `/export`: the caller's conversations, a turn at a time, so that any amount fits.

mod format;

use std::io;

use axum::{
    body::Body,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use format::Format;
use futures_util::{StreamExt, TryStreamExt, stream};
use partywall_core::{
    audit,
    conversation::Session,
    sessions::{Caller, Error, Transcript},
    store::SessionQuery,
};
use partywall_http::Denial;
use serde::Deserialize;

use crate::request::{Admitted, Params, invalid};

const PAGE: usize = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wanted {
    #[serde(default)]
    format: Format,
    agent: Option<String>,
    conversation: Option<String>,
}

/// A failure on the way breaks the answer off, so that it cannot pass for a whole one.
pub(crate) async fn export(
    her: Admitted,
    Params(wanted): Params<Wanted>,
) -> Result<Response, Denial> {
    let callers = match &wanted.agent {
        Some(agent) => vec![
            her.sessions.past_caller(&her.scope, agent).await?.ok_or_else(Denial::unknown_agent)?,
        ],
        None if wanted.conversation.is_some() => return Err(invalid("conversation needs agent")),
        None => her.sessions.past_callers(&her.scope).await?,
    };
    let mut all = Vec::new();
    for caller in callers {
        let sessions = match &wanted.conversation {
            Some(id) => vec![caller.session(id).await?],
            None => sessions(&caller).await?,
        };
        all.extend(sessions.into_iter().map(|session| (caller.transcript(&session), session)));
    }
    audit::record(Some(her.scope.principal()), "export", all.len(), "begun");

    let format = wanted.format;
    let conversations = stream::iter(all.into_iter().enumerate()).flat_map(
        move |(index, (transcript, session))| {
            let turns =
                stream::try_unfold((transcript, true), move |so_far| next_turn(format, so_far));
            stream::iter([Ok(format.conversation(&session, index == 0))])
                .chain(turns)
                .chain(stream::iter([Ok(format.closing())]))
        },
    );
    let whole = stream::iter([Ok(format.opening())])
        .chain(conversations)
        .chain(stream::iter([Ok(format.closing())]));
    // The stream holds her share of the quota. Making a denial logs a store's failure.
    let whole = whole.map_err(move |error| {
        let _ = &her;
        io::Error::other(Denial::from(error).to_string())
    });
    Ok(([(CONTENT_TYPE, format.media_type())], Body::from_stream(whole)).into_response())
}

/// All are listed before any is read, since one that is spoken in meanwhile moves in the list.
async fn sessions(caller: &Caller) -> Result<Vec<Session>, Error> {
    let (mut query, mut all) = (SessionQuery::first(PAGE), Vec::new());
    loop {
        let page = caller.sessions(query.clone()).await?;
        all.extend(page.sessions);
        let Some(next) = page.next else { return Ok(all) };
        query.after = Some(next);
    }
}

async fn next_turn(
    format: Format,
    (mut transcript, is_first): (Transcript, bool),
) -> Result<Option<(String, (Transcript, bool))>, Error> {
    let exchange = transcript.earliest().await?;
    Ok(exchange.map(|exchange| (format.turn(&exchange, is_first), (transcript, false))))
}
