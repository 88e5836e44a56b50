//! Callers, who go on as a careful client would: they repeat a message until it is acknowledged, and
//! resume a stream where it broke off.

use std::sync::Arc;

use partywall_core::task::TaskId;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    ledger::Rule,
    script::{CODER, MODEL, Script, principal},
    stage::Stage,
    wire::{Call, Reply},
};

const TASK_NOT_FOUND: i64 = -32001;
const HAS_ENDED: i64 = -32004;

/// One message, and what its sender has made of the answers.
struct Errand {
    stage: Arc<Stage>,
    user: &'static str,
    agent: &'static str,
    marker: String,
    task: Option<TaskId>,
    context: Value,
    status: Value,
    reply: String,
    last_event: Option<String>,
}

pub(crate) async fn converse(stage: Arc<Stage>, user: &'static str) {
    while !stage.is_calm() {
        let marker = format!("<{user}#{}>", stage.ledger().scripts.len());
        let script = Script::draw(&stage, marker.clone());
        stage.ledger().scripts.insert(marker.clone(), script.clone());
        let agent = if stage.one_in(5) { CODER } else { MODEL };
        // Mostly one of her own two, which makes queues, and sometimes one that is someone else's.
        let owner = if stage.one_in(12) { "ben" } else { user };
        let context =
            json!((!stage.one_in(3)).then(|| format!("{owner}-{agent}-{}", stage.below(2))));
        let (task, status, reply, last_event) = Default::default();
        Errand {
            stage: stage.clone(),
            user,
            agent,
            marker,
            task,
            context,
            status,
            reply,
            last_event,
        }
        .run(&script)
        .await;
    }
}

/// Tries every method on other people's tasks. Whatever comes back is searched for their markers.
pub(crate) async fn snoop(stage: Arc<Stage>, user: &'static str) {
    while !stage.is_calm() {
        sleep(stage.millis(100..1500)).await;
        let is_foreign = |marker: &str| !principal(user).reaches(&principal(&marker[1..4]));
        let foreign = Vec::from_iter(
            stage.ledger().tasks.iter().filter(|(_, it)| is_foreign(&it.marker)).map(|(id, _)| *id),
        );
        let Some(id) = foreign.get(stage.below(foreign.len().max(1))) else { continue };
        let method = ["GetTask", "SubscribeToTask", "CancelTask", "ListTasks"][stage.below(4)];
        if let Some(mut call) =
            Call::begin(&stage, (user, MODEL), method, &json!({ "id": id }), None)
        {
            while call.next().await.is_some() {}
        }
    }
}

impl Errand {
    async fn run(mut self, script: &Script) {
        let mut params = json!({ "message": self.message(&self.marker, json!({ "text": json!(script).to_string() })) });
        let has_hook = self.stage.one_in(4);
        if has_hook {
            params["configuration"]["taskPushNotificationConfig"] =
                json!({ "id": "h", "url": "https://receiver.example" });
        }
        while self.task.is_none() {
            params["configuration"]["returnImmediately"] = self.stage.one_in(2).into();
            let method = ["SendMessage", "SendStreamingMessage"][self.stage.below(2)];
            self.call(method, &params).await;
        }
        let (id, named) = (self.task.unwrap(), json!({ "id": self.task }));
        self.stage.ledger().tasks.entry(id).or_default().has_hook = has_hook;
        let cancel_at =
            self.stage.one_in(10).then(|| self.stage.time.elapsed() + self.stage.millis(0..4000));
        while !["COMPLETED", "FAILED", "CANCELED"].contains(&self.state()) {
            if cancel_at.is_some_and(|at| at <= self.stage.time.elapsed()) {
                self.stage.ledger().tasks.entry(id).or_default().may_be_cancelled = true;
                self.call("CancelTask", &named).await;
            } else {
                self.answer_approval().await;
                self.call(if self.stage.one_in(8) { "GetTask" } else { "SubscribeToTask" }, &named)
                    .await;
            }
        }
        let ending = self.state().to_owned();
        self.stage.ledger().tasks.entry(id).or_default().heard.push((ending, self.reply));
    }

    fn state(&self) -> &str {
        self.status["state"].as_str().unwrap_or_default().trim_start_matches("TASK_STATE_")
    }

    fn message(&self, id: &str, part: Value) -> Value {
        json!({ "messageId": id, "role": "ROLE_USER", "contextId": self.context, "parts": [part] })
    }

    /// Takes in a call's answers, until it breaks off, she hangs up, or the task needs her.
    async fn call(&mut self, method: &str, params: &Value) {
        sleep(self.stage.millis(10..400)).await;
        let last_event = self.last_event.clone().filter(|_| !self.stage.one_in(8));
        let call = Call::begin(
            &self.stage,
            (self.user, self.agent),
            method,
            params,
            last_event.as_deref(),
        );
        let Some(mut call) = call else { return };
        while let Some(reply) = call.next().await {
            let code = reply.body["error"]["code"].as_i64();
            let is_lost = code == Some(TASK_NOT_FOUND);
            self.stage.ledger().require(
                !is_lost,
                Rule::NothingIsLost,
                &self.marker,
                format_args!("was not found"),
            );
            if code == Some(HAS_ENDED) {
                drop(call);
                return Box::pin(self.call("GetTask", params)).await;
            }
            if !self.hear(reply) || self.state() == "INPUT_REQUIRED" || self.stage.one_in(40) {
                return;
            }
        }
    }

    /// Returns `false` if it was about another task, whose approval her message has met.
    fn hear(&mut self, Reply { event_id, body }: Reply) -> bool {
        let result = &body["result"];
        let (task, chunk) = (result.get("task").unwrap_or(result), &result["artifactUpdate"]);
        let text =
            |artifact: &Value| artifact["parts"][0]["text"].as_str().unwrap_or_default().to_owned();
        let mut ledger = self.stage.ledger();
        if let Some(id) = task["id"].as_str() {
            if task["history"][0]["messageId"] != self.marker {
                return false;
            }
            let id = *self.task.insert(id.parse().unwrap());
            ledger.tasks.entry(id).or_default().is_acknowledged = true;
            (self.context, self.status) = (task["contextId"].clone(), task["status"].clone());
            (self.reply, self.last_event) = (text(&task["artifacts"][0]), None);
            ledger.note(&self.marker, format_args!("{} is shown it {}", self.user, self.state()));
        } else if chunk["append"] == true {
            self.reply += &text(&chunk["artifact"]);
        } else if chunk.is_object() {
            let whole = text(&chunk["artifact"]);
            if !whole.starts_with(&self.reply) {
                ledger.count("replies withdrawn from a stream");
                ledger.note(
                    &self.marker,
                    format_args!("{} has {} bytes replaced", self.user, self.reply.len()),
                );
            }
            self.reply = whole;
        } else if let Some(status) = result["statusUpdate"].get("status") {
            self.status = status.clone();
        }
        self.last_event = event_id.or(self.last_event.take());
        true
    }

    /// Only the person may, and she answers her actor's on the context.
    async fn answer_approval(&self) {
        let approval = &self.status["message"]["parts"][1]["data"]["approval"];
        let Some((id, call)) = approval["approval_id"].as_str().zip(approval["tool"].as_str())
        else {
            return;
        };
        let approves = !id.starts_with(['0', '1', '2', '3']);
        let decision =
            json!({ "approval_id": id, "decision": if approves { "approve" } else { "reject" } });
        let mut message = self.message(
            &format!("{call}@{:?}", self.stage.time.elapsed()),
            json!({ "data": decision }),
        );
        {
            let mut ledger = self.stage.ledger();
            ledger.approved.extend(approves.then(|| call.to_owned()));
            if self.user == "bot" || self.stage.one_in(2) {
                ledger.count("approvals answered on the context");
            } else {
                message["taskId"] = json!(self.task);
            }
        }
        let person = if self.user == "bot" { "ana" } else { self.user };
        let params = json!({ "message": message, "configuration": { "returnImmediately": true } });
        if let Some(mut call) =
            Call::begin(&self.stage, (person, self.agent), "SendMessage", &params, None)
        {
            call.next().await;
        }
    }
}
