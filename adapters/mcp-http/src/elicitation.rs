//! Putting an approval, or a tool's question, to the person at her host.

use std::fmt;

use partywall_core::{
    sessions::{Caller, Error},
    task::{Approval, Decision, Task, TaskId, Wanted},
};
use serde_json::{Value, json};
use uuid::Uuid;

/// The field of an approval's form. Some hosts accept a form that has none without asking anyone.
const APPROVE: &str = "approve";

/// What an elicitation is about. The host hands it back, so it is only a claim, which the core checks.
#[derive(PartialEq)]
pub(crate) struct Asked {
    pub(crate) agent: String,
    pub(crate) task: TaskId,
    pub(crate) approval: Uuid,
}

impl Asked {
    pub(crate) fn new(task: &Task, approval: &Approval) -> Self {
        Self { agent: task.agent.clone(), task: task.id, approval: approval.id }
    }

    pub(crate) fn read(text: &str) -> Option<Self> {
        let mut fields = text.splitn(3, '/');
        let (task, approval) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self { task, approval, agent: fields.next()?.into() })
    }

    /// Stores her answer. If she has dismissed the form, the task goes on waiting for her in the console.
    pub(crate) async fn settle(&self, caller: &Caller, answer: &Value) -> Result<(), Error> {
        let Some(action @ ("accept" | "decline")) = answer["action"].as_str() else {
            return Ok(());
        };
        let settled = async {
            let is_question = caller.task(self.task).await?.state().is_question();
            let is_yes = action == "accept" && (is_question || answer["content"][APPROVE] == true);
            let mut decision = Decision::new(self.approval, is_yes);
            decision.answer =
                answer.get("content").filter(|it| is_question && it.is_object()).cloned();
            caller.decide(self.task, decision).await
        };
        match settled.await {
            // Another answer came first, or hers does not count. The turn shows which.
            Err(Error::Refused(_) | Error::TaskNotFound) => Ok(()),
            outcome => outcome,
        }
    }
}

impl fmt::Display for Asked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.task, self.approval, self.agent)
    }
}

/// A capability that names no mode means forms.
pub(crate) fn has_forms(capabilities: &Value) -> bool {
    let modes = capabilities["elicitation"].as_object();
    modes.is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url"))
}

/// The request that asks her, unless only the console can.
pub(crate) fn request(approval: &Approval) -> Option<Value> {
    let choices = &approval.choices;
    let schema = match &approval.wants {
        Wanted::Answer(question) if question.schema["properties"].is_object() => {
            question.schema.clone()
        }
        Wanted::Leave
            if choices.is_empty() || choices.iter().any(|it| it.approves && !it.always) =>
        {
            let field = json!({ "type": "boolean", "title": "Approve this call" });
            json!({ "type": "object", "properties": { APPROVE: field }, "required": [APPROVE] })
        }
        _ => return None,
    };
    let params = json!({ "mode": "form", "message": approval.words(), "requestedSchema": schema });
    Some(json!({ "method": "elicitation/create", "params": params }))
}
