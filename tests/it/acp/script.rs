//! An agent that does what the prompt's text names.

use std::time::Duration;

use partywall_core::{
    BoxError, Signal,
    agent::{Agent, Ending, Output, PlanStep, Progress, ToolCall, Turn},
    async_trait,
    content::Part,
    task::{ApprovalRequest, Choice, StopReason},
};
use serde_json::json;

pub(super) const SECRET: &str = "internal-detail-4417";

pub(super) struct Script {
    pub(super) release: Signal,
}

#[async_trait]
impl Agent for Script {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        let text = turn.message().text();
        match text.as_str() {
            _ if turn.follows_up() => turn.say(format!("answered: {text}"))?,
            "slow" => {
                turn.say("working...")?;
                turn.flush().await?;
                self.release.raised().await;
                turn.say("done")?;
            }
            "fail" => return Err(SECRET.into()),
            "question" => return Ok(Ending::NeedsInput(vec![Part::text("Which one?")])),
            "decline" => return Ok(Ending::Rejected(vec![Part::text("Not my job.")])),
            "ramble" => return Ok(Ending::Done(StopReason::MaxTokens)),
            "history" => turn.say(history(&turn).await?)?,
            "workspace" => {
                let workspace = turn.passing().workspace.as_ref();
                turn.say(json!(workspace.map(|w| (&w.cwd, &w.mcp_servers))).to_string())?;
            }
            "work" => work(&turn, "a.txt".into())?,
            "big work" => work(&turn, "a".repeat(2 << 20))?,
            "ask" => {
                let decision = turn.ask(approval(choices())).await?;
                turn.say(format!("{} {:?}", decision.approved, decision.choice))?;
            }
            "park" => match turn.resumption().and_then(|it| it.answer.as_ref()) {
                None => return Ok(Ending::NeedsApproval(approval(Vec::new()).into())),
                Some(resumed) => turn.say(resumed.decision.approved.to_string())?,
            },
            _ => turn.say(format!("heard {text}"))?,
        }
        Ok(Ending::DONE)
    }
}

async fn history(turn: &Turn) -> Result<String, BoxError> {
    let (mut history, mut said) = (turn.history(), Vec::new());
    while let Some(exchange) = history.earliest().await? {
        said.extend(exchange.message.map(|message| message.text()));
    }
    Ok(said.join(", "))
}

fn work(turn: &Turn, result: String) -> Result<(), BoxError> {
    turn.emit(Output::Thought("hmm".into()))?;
    turn.emit(Output::Plan(vec![PlanStep::new("Look", Progress::Running)]))?;
    let mut call = ToolCall::new("call-1", "ls");
    turn.emit(call.clone())?;
    (call.progress, call.result) = (Progress::Done, Some(result.into()));
    turn.emit(call)?;
    Ok(turn.say("found it")?)
}

fn approval(choices: Vec<Choice>) -> ApprovalRequest {
    let mut call = ToolCall::new("call-1", "rm");
    call.arguments = Some(json!({"path": "build"}));
    let mut request = ApprovalRequest::new(call, Duration::from_secs(600));
    request.choices = choices;
    request
}

fn choices() -> Vec<Choice> {
    let mut always = Choice::new("always", "Always", true);
    always.always = true;
    vec![always, Choice::new("once", "Once", true), Choice::new("no", "No", false)]
}
