//! A server's questions: put to the person during a call, and answered in the form that it asked for.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use partywall_core::{
    agent::{Stopped, ToolCall, Turn},
    lock::lock,
    task::{ApprovalRequest, Question, Wanted},
};
use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::{ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction},
    service::RequestContext,
};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{form, outcome::cut};

const WAITING_QUESTIONS: usize = 1;
const MAX_QUESTION_BYTES: usize = 16 << 10;

/// The error by which a server says that she must first open some links.
const LINKS_REQUIRED: i32 = -32042;
const MAX_LINKS: usize = 4;

pub(super) struct Asked {
    pub(super) request: ElicitRequestParams,
    pub(super) reply: oneshot::Sender<ElicitResult>,
    /// Whether only one call was under way that it could belong to.
    pub(super) is_certain: bool,
}

/// Puts questions to her for one call.
pub(super) struct Asker<'a> {
    pub(super) turn: &'a Turn,
    pub(super) server: &'a str,
    pub(super) call: &'a ToolCall,
    pub(super) timeout: Duration,
}

/// This end of a connection.
#[derive(Clone)]
pub(super) struct Handler {
    pub(super) config: ClientConfig,
    /// The calls under way that could put a question, the latest last. All are one owner's.
    pub(super) listeners: Arc<Mutex<Vec<mpsc::Sender<Asked>>>>,
}

impl Handler {
    /// The questions that come while it is kept. Drop it while she is being asked.
    pub(super) fn listen(&self) -> mpsc::Receiver<Asked> {
        let ((listener, questions), mut listeners) =
            (mpsc::channel(WAITING_QUESTIONS), lock(&self.listeners));
        listeners.retain(|it| !it.is_closed());
        listeners.push(listener);
        questions
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        self.config.clone()
    }

    /// MCP does not say which call a question belongs to, so it goes to the latest that is free.
    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (reply, answer) = oneshot::channel();
        let mut free = lock(&self.listeners).clone();
        free.retain(|it| !it.is_closed());
        let asked = Asked { request, reply, is_certain: free.len() == 1 };
        // One that nobody takes is dropped, and so cancelled.
        free.pop().and_then(move |listener| listener.try_send(asked).ok());
        Ok(answer.await.unwrap_or(ElicitResult::new(ElicitationAction::Cancel)))
    }
}

impl Asker<'_> {
    /// What the model is told of an error. If that asks her to open links, she is asked first.
    pub(super) async fn after_error(&self, error: ErrorData) -> String {
        let data = error.data.filter(|_| error.code.0 == LINKS_REQUIRED).unwrap_or_default();
        let Some(links) = data["elicitations"].as_array() else { return error.message.into() };
        for link in links.iter().take(MAX_LINKS) {
            if !self.ask(link, true).await.is_ok_and(|it| it.action == ElicitationAction::Accept) {
                return "The tool was not run: the user would not open the link that it needs."
                    .into();
            }
        }
        "The tool was not run, since it needed the user to open a link. That is done, so call it again.".into()
    }

    /// Asks until her answer fits, or she declines.
    pub(super) async fn ask(
        &self,
        request: &Value,
        is_certain: bool,
    ) -> Result<ElicitResult, Stopped> {
        let Self { turn, server, call, timeout } = *self;
        let schema = request.get("requestedSchema").cloned().unwrap_or(json!({}));
        let link = request["url"]
            .as_str()
            .map(|url| format!("\nIt wants you to open {url}"))
            .unwrap_or_default();
        let message = request["message"].as_str().unwrap_or_default();
        let doubt = if is_certain { "" } else { ", perhaps for another of your conversations" };
        let how = form::describe(&schema);
        let asked = format!("The tool server {server} asks{doubt}: {message}{link}\n\n{how}");
        let mut text = asked.clone();
        loop {
            let mut question = ApprovalRequest::new(call.clone(), timeout);
            question.wants =
                Wanted::Answer(Question::new(cut(text, MAX_QUESTION_BYTES), schema.clone()));
            let decision = turn.ask(question).await?;
            let answer = decision.answer.unwrap_or(json!({}));
            match form::fill(&schema, answer).filter(|_| decision.approved) {
                None => return Ok(ElicitResult::new(ElicitationAction::Decline)),
                Some(Ok(_)) if !link.is_empty() => {
                    return Ok(ElicitResult::new(ElicitationAction::Accept));
                }
                Some(Ok(content)) => {
                    return Ok(ElicitResult::new(ElicitationAction::Accept)
                        .with_content(Value::Object(content)));
                }
                Some(Err(fault)) => text = format!("That answer was not sent: {fault}.\n\n{asked}"),
            }
        }
    }
}
