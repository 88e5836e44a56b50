//! What the page asks for.

use axum::{http::StatusCode, response::Response};
use partywall_core::{
    Weigh,
    sessions::Error,
    store::{SessionPage, SessionQuery, TASK_PAGE_BYTES},
    task::Decision,
};
use partywall_http::{Denial, document};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    following,
    overview::{self, CONVERSATIONS_PER_PAGE},
    render::{self, Paths, Turns},
    request::Admitted,
    sending, stream,
};

const TURNS_PER_PAGE: usize = 30;

/// A search reads so many pages of so many conversations, and then says where it has got to.
const SEARCHED_PAGES: usize = 20;
const SEARCHED_PER_PAGE: usize = 500;

pub(crate) async fn answer(name: &str, request: Admitted) -> Result<Response, Denial> {
    let answer = match name {
        "overview" => return overview::watch(request).await,
        "follow" => return follow(request).await,
        "list" => list(&request).await?,
        "read" => read(&request).await?,
        "delete" => delete(&request).await?,
        "rename" => rename(&request).await?,
        "send" => sending::send(&request).await?,
        "retry" => sending::retry(&request).await?,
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
    let turns = Turns::new(Paths::of(&caller, &view.task.owner));
    Ok(stream::respond(request, following::follow(&view, feed, turns, caller.memory())))
}

/// With `search`, only those whose title has each of its words.
async fn list(request: &Admitted) -> Result<Value, Denial> {
    #[derive(Deserialize)]
    struct Params {
        agent: String,
        after: Option<String>,
        search: Option<String>,
    }
    let Params { agent, after, search } = request.params()?;
    let search = format!("{:.200}", search.unwrap_or_default()).to_lowercase();
    let mut query = SessionQuery::first(if search.is_empty() {
        CONVERSATIONS_PER_PAGE
    } else {
        SEARCHED_PER_PAGE
    });
    query.after = after.map(|cursor| cursor.parse()).transpose()?;
    let (caller, mut found) = (request.caller(&agent).await?, SessionPage::default());
    for _ in 0..SEARCHED_PAGES {
        let page = caller.sessions(query.clone()).await?;
        found.sessions.extend(page.sessions.into_iter().filter(|session| {
            let title = session.title.as_deref().unwrap_or_default().to_lowercase();
            search.split_whitespace().all(|word| title.contains(word))
        }));
        (found.next, query.after) = (page.next, page.next);
        if found.sessions.len() > CONVERSATIONS_PER_PAGE {
            found.sessions.truncate(CONVERSATIONS_PER_PAGE);
            found = SessionPage::new(found.sessions, true);
        }
        if found.next.is_none() || found.sessions.len() == CONVERSATIONS_PER_PAGE {
            break;
        }
    }
    Ok(render::conversations(&found))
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
    let (mut bytes, mut writer) = (0, Turns::new(Paths::of(&caller, &session.owner)));
    let more = loop {
        let exchange = transcript.latest().await.map_err(Error::from)?;
        match exchange.filter(|exchange| exchange.turn >= first.unwrap_or_default()) {
            Some(exchange) if turns.len() < TURNS_PER_PAGE && bytes < TASK_PAGE_BYTES => {
                let turn = writer.whole(&exchange);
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

async fn rename(request: &Admitted) -> Result<Value, Denial> {
    #[derive(Deserialize)]
    struct Params {
        agent: String,
        conversation: String,
        title: String,
    }
    let Params { agent, conversation, title } = request.params()?;
    request.caller(&agent).await?.rename_session(&conversation, &title).await?;
    Ok(json!({}))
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
        choice: Option<String>,
        answer: Option<Value>,
    }
    let Params { agent, task, approval, approved, choice, answer } = request.params()?;
    let mut decision = Decision::new(approval, approved);
    (decision.choice, decision.answer) = (choice, answer);
    request.caller(&agent).await?.decide(task.parse()?, decision).await?;
    Ok(json!({}))
}
