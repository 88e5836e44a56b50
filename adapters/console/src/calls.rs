//! What the page asks for.

use axum::{http::StatusCode, response::Response};
use partywall_core::{
    Weigh,
    content::{Message, Part},
    sessions::{Error, Submission},
    store::{SessionQuery, TASK_PAGE_BYTES},
    task::Decision,
};
use partywall_http::{Denial, document};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    overview::{self, CONVERSATIONS_PER_PAGE},
    render,
    request::Admitted,
    stream,
};

const TURNS_PER_PAGE: usize = 30;

pub(crate) async fn answer(name: &str, request: Admitted) -> Result<Response, Denial> {
    let answer = match name {
        "overview" => return overview::watch(request).await,
        "follow" => return follow(request).await,
        "list" => list(&request).await?,
        "read" => read(&request).await?,
        "delete" => delete(&request).await?,
        "send" => send(&request).await?,
        "cancel" => cancel(&request).await?,
        "decide" => decide(&request).await?,
        _ => return Err(Denial::new(StatusCode::NOT_FOUND, "No such call.")),
    };
    Ok(document(&answer, answer.weight(), request.sessions.memory(&request.scope)))
}

#[derive(Deserialize)]
struct OnTask {
    agent: String,
    task: String,
}

/// A task's latest turn so far, and then the rest as it comes.
async fn follow(request: Admitted) -> Result<Response, Denial> {
    let OnTask { agent, task } = request.params()?;
    let (caller, id) = (request.caller(&agent).await?, task.parse()?);
    let (view, feed) = match caller.subscribe(id).await {
        Ok(accepted) => (accepted.view, Some(accepted.feed)),
        Err(Error::Ended) => (caller.task(id).await?, None),
        Err(error) => return Err(error.into()),
    };
    Ok(stream::respond(request, stream::of_turn(&view, feed)))
}

async fn list(request: &Admitted) -> Result<Value, Denial> {
    #[derive(Deserialize)]
    struct Params {
        agent: String,
        after: Option<String>,
    }
    let Params { agent, after } = request.params()?;
    let mut query = SessionQuery::first(CONVERSATIONS_PER_PAGE);
    query.after = after.map(|cursor| cursor.parse()).transpose()?;
    Ok(render::conversations(&request.caller(&agent).await?.sessions(query).await?))
}

/// The latest page of a conversation's turns between `first` and `last`.
async fn read(request: &Admitted) -> Result<Value, Denial> {
    #[derive(Deserialize)]
    struct Params {
        agent: String,
        conversation: String,
        first: Option<u64>,
        last: Option<u64>,
    }
    let Params { agent, conversation, first, last } = request.params()?;
    let caller = request.caller(&agent).await?;
    let mut session = caller.session(&conversation).await?;
    session.turns = session.turns.min(last.unwrap_or(u64::MAX));
    let (mut transcript, mut turns) = (caller.transcript(&session), Vec::new());
    let mut bytes = 0;
    let more = loop {
        let exchange = transcript.latest().await.map_err(Error::from)?;
        match exchange.filter(|exchange| exchange.turn >= first.unwrap_or_default()) {
            Some(exchange) if turns.len() < TURNS_PER_PAGE && bytes < TASK_PAGE_BYTES => {
                let turn = render::turn(&exchange);
                bytes += turn.weight();
                turns.push(turn);
            }
            left => break left.is_some(),
        }
    };
    turns.reverse();
    Ok(json!({ "conversation": render::conversation(&session), "turns": turns, "more": more }))
}

async fn delete(request: &Admitted) -> Result<Value, Denial> {
    #[derive(Deserialize)]
    struct Params {
        agent: String,
        conversation: String,
    }
    let Params { agent, conversation } = request.params()?;
    let deleted = request.caller(&agent).await?.delete_session(&conversation).await?;
    if deleted { Ok(json!({})) } else { Err(Error::SessionNotFound.into()) }
}

/// With no conversation, it begins one.
async fn send(request: &Admitted) -> Result<Value, Denial> {
    #[derive(Deserialize)]
    struct Params {
        agent: String,
        conversation: Option<String>,
        text: String,
        /// The page's own, so that a proxy's repeat of the request is one turn.
        id: Option<Uuid>,
    }
    let Params { agent, conversation, text, id } = request.params()?;
    let caller = request.caller(&agent).await?;
    if text.is_empty() {
        return Err(Error::Invalid("The message is empty").into());
    }
    let mut submission =
        Submission::new(Message::new(id.unwrap_or_else(Uuid::new_v4), vec![Part::text(text)]))
            .deduplicated(id.is_some());
    if let Some(id) = conversation {
        submission = submission.prompting(&caller.session(&id).await?);
    }
    let task = caller.submit(submission).await?.view.task;
    Ok(json!({ "task": task.id, "conversation": task.context_id, "turn": task.turn }))
}

async fn cancel(request: &Admitted) -> Result<Value, Denial> {
    let OnTask { agent, task } = request.params()?;
    let status = request.caller(&agent).await?.cancel(task.parse()?).await?.view.task.status;
    Ok(render::status(&status.state, status.remark()))
}

async fn decide(request: &Admitted) -> Result<Value, Denial> {
    #[derive(Deserialize)]
    struct Params {
        agent: String,
        task: String,
        approval: String,
        approved: bool,
    }
    let Params { agent, task, approval, approved } = request.params()?;
    let decision = Decision::new(approval, approved);
    request.caller(&agent).await?.decide(task.parse()?, decision).await?;
    Ok(json!({}))
}
