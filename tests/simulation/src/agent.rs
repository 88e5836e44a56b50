//! An agent that plays its message's script, and a receiver for push notifications.

use std::{sync::Arc, time::Duration};

use partywall_core::{
    BoxError,
    agent::{Agent, Ending, Output, Progress, ToolCall, Turn},
    async_trait,
    sessions::{Notified, Notifier},
    task::{ApprovalRequest, Hook, TaskView},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{process::Health, script::Script, stage::Stage};

const APPROVAL_TIME: Duration = Duration::from_secs(20);

pub(crate) struct Scripted {
    pub(crate) stage: Arc<Stage>,
    pub(crate) health: Arc<Health>,
    pub(crate) resumes: bool,
}

/// It knows of earlier runs only what [`Turn`] tells it, as the model back end does.
#[async_trait]
impl Agent for Scripted {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        let script: Script = serde_json::from_str(&turn.message().text())?;
        let run = self.stage.ledger().agent_begins(turn.task());
        let mut made = turn.resumption().into_iter().flat_map(|it| &it.output).filter_map(
            |output| match output {
                Output::ToolCall(call) => Some((**call).clone()),
                _ => None,
            },
        );
        for (index, step) in script.steps.iter().enumerate() {
            let mut call = match made.next() {
                Some(call) if call.progress == Progress::Pending => call,
                Some(call) => {
                    if call.result.is_some_and(|result| result.to_string().contains("unknown")) {
                        self.stage.ledger().count("calls whose outcome was lost");
                    }
                    continue;
                }
                None if turn.is_leaving() => return Ok(Ending::HandOver),
                None => {
                    for word in 0..step.words {
                        sleep(self.stage.millis(20..400)).await;
                        self.stage.ledger().agent_works(
                            turn.task(),
                            run,
                            self.health.awake_since(),
                        );
                        turn.say(script.word(index, word))?;
                    }
                    let _ = turn.remember(json!(turn.task())).await;
                    if index + 1 == script.steps.len() {
                        break;
                    }
                    let call = ToolCall::new(index.to_string(), script.call(index));
                    turn.emit(call.clone()).map(|()| call)?
                }
            };
            let request = ApprovalRequest::new(call.clone(), APPROVAL_TIME);
            let is_allowed = match turn.decision_on(&call) {
                _ if !step.needs_approval => true,
                Some(decision) => decision.approved,
                None if self.resumes => return Ok(Ending::NeedsApproval(request.into())),
                None => turn.ask(request).await?.approved,
            };
            if is_allowed {
                if turn.is_leaving() {
                    return Ok(Ending::HandOver);
                }
                turn.begin_call(&mut call).await?;
                self.stage.ledger().call_sent(&script, index);
                sleep(self.stage.millis(0..2500)).await;
            }
            call.progress = if is_allowed { Progress::Done } else { Progress::Failed };
            turn.emit(call)?;
        }
        Ok(Ending::DONE)
    }

    fn resumes(&self) -> bool {
        self.resumes
    }
}

pub(crate) struct Receiver(pub(crate) Arc<Stage>);

#[async_trait]
impl Notifier for Receiver {
    async fn notify(&self, view: TaskView, _: &Hook) -> Notified {
        sleep(self.0.millis(0..500)).await;
        let mut ledger = self.0.ledger();
        ledger.count("pushes");
        ledger.tasks.get_mut(&view.task.id).unwrap().pushed.push(view.state().clone());
        if self.0.one_in(5) { Notified::Failed("simulated".into()) } else { Notified::Told }
    }
}
