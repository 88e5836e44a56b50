//! The tool loop: ask the model, settle its calls in order, and ask again.

use partywall_core::{
    BoxError,
    agent::{Ending, Output, Progress, Stopped, ToolCall, Turn},
    task::{ApprovalRequest, Decision, StopReason},
};
use rand::distr::{Alphanumeric, SampleString};

use crate::{
    ModelAgent,
    conversation::{Call, Conversation, Step, tokens_in},
    error::Error,
    provider::{Draft, Request},
    tools::{Catalog, Leased, fit_name},
};

/// The one form of id that every provider takes back.
const CALL_ID_CHARS: usize = 9;

/// One turn, from its start or from the approval that it waited for.
pub(crate) struct Run<'a> {
    agent: &'a ModelAgent,
    turn: &'a Turn,
    catalog: Catalog,
    /// The servers that it has called count as busy until the turn ends or waits.
    used: Vec<Leased>,
    conversation: Conversation,
}

impl<'a> Run<'a> {
    pub(crate) async fn begin(agent: &'a ModelAgent, turn: &'a Turn) -> Result<Self, BoxError> {
        let catalog = agent.tools.catalog(Some(turn)).await?;
        let fixed = agent.instructions.as_deref().map_or(0, tokens_in) + catalog.tokens();
        let budget = agent.budget.saturating_sub(fixed);
        let conversation = Conversation::recall(turn, agent.endpoint.provider(), budget).await?;
        Ok(Self { agent, turn, catalog, used: Vec::new(), conversation })
    }

    pub(crate) async fn finish(mut self) -> Result<Ending, BoxError> {
        loop {
            if let Some(waiting) = self.settle_calls().await? {
                let request = ApprovalRequest::new(waiting, self.agent.approval_timeout);
                return Ok(Ending::NeedsApproval(Box::new(request)));
            }
            if self.conversation.steps().len() >= self.agent.max_steps {
                return Err("the model was still calling tools after max_steps".into());
            }
            let (step, stop) = self.ask_model().await?;
            let record = step.record(self.agent.endpoint.provider());
            record.into_iter().try_for_each(|output| self.turn.emit(output))?;
            if step.calls.is_empty() {
                return Ok(Ending::Done(stop));
            }
            self.conversation.steps().push(step);
        }
    }

    async fn ask_model(&mut self) -> Result<(Step, StopReason), Error> {
        let has_spoken = self.conversation.steps().iter().any(|step| !step.text.is_empty());
        let mut text = String::new();
        let mut sink = |mut output| {
            if let Output::Text(more) = &mut output {
                // The steps' texts make one reply, and must not run together.
                if has_spoken && text.is_empty() {
                    more.insert_str(0, "\n\n");
                }
                text.push_str(more);
            }
            self.turn.emit(output).map_err(|_| Error::Unwanted)
        };
        let request = Request {
            instructions: self.agent.instructions.as_deref(),
            rounds: self.conversation.rounds(),
            tools: &self.catalog.offers,
        };
        let reply = self.agent.endpoint.complete(&request, &mut sink).await?;
        let mut step = Step { text, ..Step::default() };
        // A reply that was cut short may hold half a call, or half a signature.
        if reply.stop != StopReason::MaxTokens {
            step.opaque = reply.opaque;
            step.calls = reply.calls.into_iter().map(|draft| self.admit(draft)).collect();
        }
        Ok((step, reply.stop))
    }

    /// Makes a pending call of a draft, or a failed one if it cannot be run.
    fn admit(&self, draft: Draft) -> Call {
        let id = Alphanumeric.sample_string(&mut rand::rng(), CALL_ID_CHARS);
        let (arguments, target) = (draft.parse(), self.catalog.target(&draft.name));
        let shown = ToolCall::new(id, fit_name(&draft.name));
        let mut call = Call { shown, wire_id: draft.id, target, opaque: draft.opaque };
        call.shown.arguments = arguments.as_ref().ok().cloned();
        if call.target.is_none() {
            call.finish(Err(format!("There is no tool named {:?}.", call.shown.title)));
        } else if let Err(fault) = arguments {
            call.finish(Err(format!("The arguments are not a JSON object: {fault}.")));
        }
        call
    }

    /// Settles the last step's calls in order, up to one that must wait for the person.
    async fn settle_calls(&mut self) -> Result<Option<ToolCall>, Stopped> {
        let Self { agent: ModelAgent { tools, .. }, turn, used, conversation, .. } = self;
        let calls = conversation.steps().last_mut().into_iter().flat_map(|step| &mut step.calls);
        for call in calls.filter(|call| call.is_pending()) {
            let answered = turn.resumption().filter(|answered| answered.call == call.shown);
            match answered.map(|answered| &answered.decision) {
                None if !tools.allows(call) => return Ok(Some(call.shown.clone())),
                Some(decision) if !decision.approved => call.finish(Err(rejection(decision))),
                _ => {
                    // Once this is stored, no replica takes the call for one that has yet to run.
                    call.shown.progress = Progress::Running;
                    turn.emit(call.shown.clone())?;
                    turn.flush().await?;
                    call.finish(tools.call(turn.owner(), call, used).await);
                }
            }
            turn.emit(call.shown.clone())?;
        }
        Ok(None)
    }
}

fn rejection(decision: &Decision) -> String {
    let comment = decision.comment.as_ref().map(|comment| format!(" They said: {comment}"));
    format!("The user rejected this call, so it was not run.{}", comment.unwrap_or_default())
}
