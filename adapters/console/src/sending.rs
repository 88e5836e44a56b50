//! Her messages.

use axum::http::StatusCode;
use base64::{Engine, prelude::BASE64_STANDARD};
use partywall_core::{
    content::{Message, Part},
    conversation::Session,
    offload,
    sessions::{Caller, Error, Submission},
};
use partywall_http::Denial;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::request::Admitted;

#[derive(Deserialize)]
struct File {
    name: String,
    media_type: String,
    base64: String,
}

/// With no conversation, it begins one. If a question waits for her there, it is the answer.
pub(crate) async fn send(request: &Admitted) -> Result<Value, Denial> {
    #[derive(Deserialize)]
    struct Params {
        agent: String,
        conversation: Option<String>,
        text: String,
        #[serde(default)]
        files: Vec<File>,
        /// Her draft's, so that a repeat of the request is one turn.
        id: Option<Uuid>,
    }
    let Params { agent, conversation, text, files, id } = request.params()?;
    let caller = request.caller(&agent).await?;
    let mut parts = Vec::from_iter((!text.is_empty()).then(|| Part::text(text)));
    for File { name, media_type, base64 } in files {
        let bytes = offload(base64.len(), || BASE64_STANDARD.decode(base64));
        parts.push(Part::file(
            Some(name),
            &media_type,
            bytes.map_err(|_| Error::Invalid("A file is not base64"))?,
        ));
    }
    if parts.is_empty() {
        return Err(Error::Invalid("The message is empty").into());
    }
    let mut submission = Submission::new(Message::new(id.unwrap_or_else(Uuid::new_v4), parts))
        .deduplicated(id.is_some());
    if let Some(id) = conversation {
        submission = submission.prompting(&caller.session(&id).await?);
    }
    submit(&caller, submission).await
}

/// Sends a turn's message again, with its files. However often she asks, that is one more turn.
pub(crate) async fn retry(request: &Admitted) -> Result<Value, Denial> {
    #[derive(Deserialize)]
    struct Params {
        agent: String,
        conversation: String,
        turn: u64,
    }
    let Params { agent, conversation, turn } = request.params()?;
    let caller = request.caller(&agent).await?;
    let session = caller.session(&conversation).await?;
    let message = Message::new(
        format!("retry-{}-{turn}", session.key.0),
        said_in(&caller, &session, turn).await?,
    );
    submit(&caller, Submission::new(message).deduplicated(true).prompting(&session)).await
}

async fn said_in(caller: &Caller, session: &Session, turn: u64) -> Result<Vec<Part>, Denial> {
    let mut up_to_it = session.clone();
    up_to_it.turns = turn.min(session.turns);
    let found = caller.transcript(&up_to_it).latest().await.map_err(Error::from)?;
    let said = found.filter(|it| it.turn == turn).and_then(|it| it.message);
    said.map(|it| it.parts)
        .ok_or_else(|| Denial::new(StatusCode::NOT_FOUND, "That message never ran. Send it anew."))
}

async fn submit(caller: &Caller, submission: Submission) -> Result<Value, Denial> {
    let accepted = caller.submit(submission).await?;
    if let Some(failure) = accepted.rebuff {
        return Err(Error::Refused(failure).into());
    }
    let task = accepted.view.task;
    Ok(json!({ "task": task.id, "conversation": task.context_id, "turn": task.turn }))
}
