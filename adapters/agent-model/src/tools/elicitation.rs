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

const MAX_QUESTION_BYTES: usize = 16 << 10;

pub(super) type Asked = (ElicitRequestParams, oneshot::Sender<ElicitResult>);

/// This end of a connection.
#[derive(Clone)]
pub(super) struct Handler {
    pub(super) config: ClientConfig,
    /// The calls under way that could put a question, the latest last. All are one owner's.
    pub(super) listeners: Arc<Mutex<Vec<mpsc::UnboundedSender<Asked>>>>,
}

impl Handler {
    /// The questions that come while it is kept. Drop it while she is being asked.
    pub(super) fn listen(&self) -> mpsc::UnboundedReceiver<Asked> {
        let ((listener, questions), mut listeners) =
            (mpsc::unbounded_channel(), lock(&self.listeners));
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
        let listener = lock(&self.listeners).iter().rfind(|it| !it.is_closed()).cloned();
        drop(listener.map(|listener| listener.send((request, reply))));
        Ok(answer.await.unwrap_or(ElicitResult::new(ElicitationAction::Cancel)))
    }
}

/// Asks until her answer fits, or she declines.
pub(super) async fn ask(
    turn: &Turn,
    (server, call): (&str, &ToolCall),
    request: &ElicitRequestParams,
    timeout: Duration,
) -> Result<ElicitResult, Stopped> {
    let request = json!(request);
    let schema = request.get("requestedSchema").cloned().unwrap_or(json!({}));
    let link = request["url"]
        .as_str()
        .map(|url| format!("\nIt wants you to open {url}"))
        .unwrap_or_default();
    let message = request["message"].as_str().unwrap_or_default();
    let asked =
        format!("The tool server {server} asks: {message}{link}\n\n{}", form::describe(&schema));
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
