//! Listing the tools, and following a call to its result.

use std::{sync::Arc, time::Duration};

use partywall_core::{
    content::Message,
    identity::Scope,
    sessions::{Call, Caller, Error, Heard, Submission},
    task::Approval,
};
use partywall_http::{Denial, console_link};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
        PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};
use uuid::Uuid;

use crate::{
    McpDoor,
    elicitation::{self, Asked, has_forms},
    handshake::HostSession,
    tool::{self, Arguments},
};

type Context = RequestContext<RoleServer>;

/// Hosts give up on a call that reports nothing for a while.
const HEARTBEAT: Duration = Duration::from_secs(10);
const WORKING: &str = "Working";
/// The key of the one input that a result asks for.
const INPUT: &str = "answer";

/// One request that has been let in.
#[derive(Clone)]
pub(crate) struct Handler {
    pub(crate) door: Arc<McpDoor>,
    pub(crate) scope: Scope,
    pub(crate) session: Option<HostSession>,
    pub(crate) key: Option<String>,
    /// Adds messages to the answer. `rmcp` would wait in this process for the reply to one of its own.
    pub(crate) to_host: mpsc::Sender<Value>,
}

/// The words of an error result.
struct Refusal(String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(match error {
            Error::SessionNotFound => "conversation: there is no such conversation.".into(),
            other => Denial::from(other).to_string(),
        })
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("partywall", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let callers = self.door.sessions.callers(&self.scope);
        typed(
            json!({ "tools": Vec::from_iter(callers.iter().map(|it| tool::describe(it.profile()))) }),
        )
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let caller = self.door.sessions.caller(&self.scope, &request.name);
        let caller =
            caller.ok_or_else(|| ErrorData::invalid_params("name: there is no such tool", None))?;
        let run = async {
            let (call, answered) = self.begin(&caller, request, &context).await?;
            self.follow(&caller, call, answered, &context).await
        };
        let result = tokio::select! {
            outcome = caller.memory().bear(run) => outcome.unwrap_or_else(|Refusal(words)| tool::error(&words)),
            () = context.ct.cancelled() => tool::error("The call was cancelled."),
        };
        match result.get("requestState") {
            Some(_) => typed(result).map(CallToolResponse::InputRequired),
            None => typed(result).map(CallToolResponse::Complete),
        }
    }
}

impl Handler {
    /// A new turn, or the one whose elicitation this request answers.
    async fn begin(
        &self,
        caller: &Caller,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<(Call, Option<Asked>), Refusal> {
        if let Some(state) = request.request_state {
            let asked = Asked::read(&state)
                .ok_or(Refusal("requestState: it is not one of ours.".into()))?;
            asked.settle(caller, &json!(request.input_responses)[INPUT]).await?;
            return Ok((caller.call_again(asked.task).await?, Some(asked)));
        }
        let (parts, conversation) =
            Arguments::read(request.arguments.unwrap_or_default().into()).map_err(Refusal)?;
        let label =
            self.session.as_ref().map(|session| session.label(&context.id)).unwrap_or_default();
        let id = label + &self.key.clone().unwrap_or_else(|| Uuid::new_v4().to_string());
        let mut submission =
            Submission::new(Message::new(id, parts)).deduplicated(self.key.is_some());
        if let Some(id) = conversation {
            submission = submission.prompting(&caller.session(&id).await?);
        }
        Ok((caller.call(submission).await?, None))
    }

    async fn follow(
        &self,
        caller: &Caller,
        mut call: Call,
        answered: Option<Asked>,
        context: &Context,
    ) -> Result<Value, Refusal> {
        let (mut doing, mut reports, mut due) = (WORKING.to_owned(), 0.0, Instant::now());
        let mut open_form = None;
        loop {
            if Instant::now() >= due {
                (reports, due) = (reports + 1.0, Instant::now() + HEARTBEAT);
                if let Some(token) = context.meta.get_progress_token() {
                    let report =
                        ProgressNotificationParam::new(token, reports).with_message(&doing);
                    let _ = context.peer.notify_progress(report).await;
                }
            }
            let Ok(heard) = timeout_at(due, call.next()).await else { continue };
            if let Some(id) = open_form.take() {
                self.tell(
                    json!({ "method": "notifications/cancelled", "params": { "requestId": id } }),
                );
            }
            let now = match heard? {
                None => return Ok(tool::result(&call)),
                Some(Heard::Tool(line)) => line,
                Some(Heard::Waiting(approval)) => {
                    let asked = Asked::new(call.task(), &approval);
                    let may_ask =
                        caller.may_answer_approvals() && answered.as_ref() != Some(&asked);
                    match (elicitation::request(&approval).filter(|_| may_ask), &self.session) {
                        (Some(mut request), Some(session)) if session.has_forms => {
                            request["id"] = json!(open_form.insert(asked.to_string()));
                            self.tell(request);
                        }
                        (Some(request), None)
                            if has_forms(&json!(context.client_capabilities())) =>
                        {
                            call.leave_running();
                            let (inputs, state) = (json!({ INPUT: request }), asked.to_string());
                            return Ok(
                                json!({ "resultType": "input_required", "inputRequests": inputs, "requestState": state }),
                            );
                        }
                        _ => {}
                    }
                    self.waiting(&call, &approval)
                }
                Some(_) => WORKING.into(),
            };
            if now != doing {
                (doing, due) = (now, Instant::now());
            }
        }
    }

    fn waiting(&self, call: &Call, approval: &Approval) -> String {
        let link = self.door.console.as_ref().map(|console| console_link(console, call.task()));
        format!(
            "{:.200} waits for you: {}",
            approval.call.title,
            link.unwrap_or("partywall approve".into())
        )
    }

    fn tell(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let _ = self.to_host.try_send(message);
    }
}

fn typed<T: DeserializeOwned>(json: Value) -> Result<T, ErrorData> {
    serde_json::from_value(json).map_err(|error| ErrorData::internal_error(error.to_string(), None))
}
