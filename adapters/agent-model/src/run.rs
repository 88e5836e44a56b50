//! The tool loop: ask the model, settle its calls in order, and ask again.

use std::mem;

use partywall_core::{
    BoxError, Incident,
    agent::{Ending, Output, Progress, Stopped, ToolCall, Turn},
    content::{Content, Part},
    task::{ApprovalRequest, Decision, StopReason},
};
use rand::distr::{Alphanumeric, SampleString};
use serde_json::json;

use crate::{
    ModelAgent,
    conversation::{Call, Conversation, Memo, Step, tokens_in},
    endpoint::Payer,
    error::Error,
    provider::{Draft, Request},
    remedy,
    tools::{Catalog, Leased, fit_name},
};

/// The one form of id that every provider takes back.
const CALL_ID_CHARS: usize = 9;
/// Tools' images are stored as output, which has a limit. Past this in one turn, they are only named.
const MAX_IMAGE_BYTES: usize = 8 << 20;

/// One turn, from its start or from where it left off.
pub(crate) struct Run<'a> {
    agent: &'a ModelAgent,
    turn: &'a Turn,
    catalog: Catalog,
    /// The servers that it has called count as busy until the turn ends or waits.
    used: Vec<Leased>,
    conversation: Conversation,
    /// The memo as the store has it.
    remembered: Memo,
    image_room: usize,
    /// The size of the instructions and the tools, which every request has.
    fixed_tokens: usize,
}

impl<'a> Run<'a> {
    pub(crate) async fn begin(agent: &'a ModelAgent, turn: &'a Turn) -> Result<Self, BoxError> {
        let catalog = agent.tools.catalog(Some(turn)).await?;
        let fixed = agent.instructions.as_deref().map_or(0, tokens_in) + catalog.tokens();
        let (budget, remembered) = (
            agent.budget.saturating_sub(fixed),
            Memo::of(turn, agent.endpoint.model(), agent.budget),
        );
        let conversation =
            Conversation::recall(turn, agent.endpoint.provider(), budget, remembered.clone())
                .await?;
        Ok(Self {
            agent,
            turn,
            catalog,
            used: Vec::new(),
            conversation,
            remembered,
            image_room: MAX_IMAGE_BYTES,
            fixed_tokens: fixed,
        })
    }

    pub(crate) async fn finish(&mut self) -> Result<Ending, BoxError> {
        loop {
            if let Some(pause) = self.settle_calls().await? {
                return Ok(pause);
            }
            if self.turn.is_leaving() {
                return Ok(Ending::HandOver);
            }
            if self.conversation.steps().len() >= self.agent.max_steps {
                return Ok(Ending::Done(StopReason::MaxRequests));
            }
            let (step, stop) = match self.ask_model().await {
                Err(error) if error.is_filtered() => return Ok(Ending::Done(StopReason::Filtered)),
                outcome => outcome?,
            };
            let record = step.record(self.agent.endpoint.provider());
            record.into_iter().try_for_each(|output| self.turn.emit(output))?;
            if step.calls.is_empty() {
                return match self.turn.ending(stop) {
                    Ending::Done(StopReason::Empty) => Err(Error::Empty.into()),
                    ending => Ok(ending),
                };
            }
            self.conversation.steps().push(step);
        }
    }

    async fn ask_model(&mut self) -> Result<(Step, StopReason), Error> {
        let has_spoken = self.conversation.steps().iter().any(|step| !step.text.is_empty());
        let (mut text, mut has_begun, mut is_up) = (String::new(), false, false);
        let reply = loop {
            let mut sink = |mut output| {
                has_begun |= !matches!(output, Output::Usage(_));
                if let Output::Text(more) = &mut output {
                    // The steps' texts make one reply, and must not run together.
                    if has_spoken && text.is_empty() {
                        more.insert_str(0, "\n\n");
                    }
                    text.push_str(more);
                }
                self.turn.emit(output).map_err(|_| Error::Unwanted)
            };
            let instructions = self.catalog.instructions_after(self.agent.instructions.as_deref());
            let request = Request {
                instructions: instructions.as_deref(),
                wants_reasoning: !self.conversation.memo.has_no_reasoning,
                rounds: self.conversation.rounds(),
                tools: &self.catalog.offers,
            };
            let error = match self
                .agent
                .endpoint
                .complete(&request, payer(self.turn, self.fixed_tokens, &request), &mut sink)
                .await
            {
                Err(error) if !has_begun => error,
                outcome => break outcome?,
            };
            if !error.is_objection() {
                if !(error.is_ambiguous() && (is_up || self.answers_without_suspects().await)) {
                    return Err(error);
                }
                // An outage may just have ended, so nothing goes unless the same request fails again.
                if !mem::replace(&mut is_up, true) && !matches!(error, Error::Silent) {
                    continue;
                }
            }
            let Some(remedy) = remedy::apply(&error, &mut self.conversation, &mut self.catalog)
            else {
                return Err(error);
            };
            tracing::info!(cause = ?error.to_string(), remedy, "asking again");
        };
        self.remember().await;
        let calls = reply.calls.into_iter().map(|draft| self.admit(draft)).collect();
        Ok((Step { text, opaque: reply.opaque, calls }, reply.stop))
    }

    /// Whether the model answers once all that it may be failing on is left out.
    async fn answers_without_suspects(&self) -> bool {
        let mut plain = self.conversation.clone();
        if !(plain.leave_out_unanswered() | plain.name_files()) {
            return false;
        }
        let (rounds, tools) = (plain.rounds(), &self.catalog.offers);
        let request = Request { instructions: None, rounds, tools, wants_reasoning: false };
        let payer = payer(self.turn, self.fixed_tokens, &request);
        !self
            .agent
            .endpoint
            .probe(&request, Some(payer))
            .await
            .is_err_and(|error| error.is_passing())
    }

    /// Only once a request has worked, since a change that did not help should not last. A memo that
    /// is lost is learnt again.
    async fn remember(&mut self) {
        if self.remembered != self.conversation.memo {
            self.remembered = self.conversation.memo.clone();
            if let Err(error) = self.turn.remember(json!(self.remembered)).await {
                Incident::report("what a model takes could not be remembered", &error);
            }
        }
    }

    /// Makes a pending call of a draft, or a failed one if it cannot be run.
    fn admit(&self, draft: Draft) -> Call {
        let id = Alphanumeric.sample_string(&mut rand::rng(), CALL_ID_CHARS);
        let (arguments, target) = (draft.parse(), self.catalog.target(&draft.name));
        let shown = ToolCall::new(id, fit_name(&draft.name));
        let mut call =
            Call { shown, wire_id: draft.id, target, opaque: draft.opaque, images: Vec::new() };
        call.shown.arguments = arguments.as_ref().ok().cloned();
        if call.target.is_none() {
            call.finish(Err(format!("There is no tool named {:?}.", call.shown.title)));
        } else if let Err(fault) = arguments {
            call.finish(Err(format!("The arguments are not a JSON object: {fault}.")));
        }
        call
    }

    /// Settles the last step's calls in order, up to one that must wait for the person or another process.
    async fn settle_calls(&mut self) -> Result<Option<Ending>, Stopped> {
        let Self {
            agent: ModelAgent { tools, approval_timeout, .. },
            turn,
            used,
            conversation,
            image_room,
            ..
        } = self;
        let calls = conversation.steps().last_mut().into_iter().flat_map(|step| &mut step.calls);
        for call in calls.filter(|call| call.is_pending()) {
            match turn.decision_on(&call.shown) {
                None if !tools.allows(call) => {
                    let mut request = ApprovalRequest::new(call.shown.clone(), *approval_timeout);
                    // Only a call of a tool that was offered gets this far.
                    request.tool = Some(call.shown.title.clone());
                    return Ok(Some(Ending::NeedsApproval(Box::new(request))));
                }
                Some(decision) if !decision.approved => call.finish(Err(rejection(decision))),
                _ if turn.is_leaving() => return Ok(Some(Ending::HandOver)),
                _ => {
                    turn.begin_call(&mut call.shown).await?;
                    let outcome = match tools.call(turn, call, used).await {
                        Ok(outcome) => outcome,
                        Err(need) => {
                            call.shown.progress = Progress::Pending;
                            turn.emit(call.shown.clone())?;
                            return Ok(Some(Ending::NeedsConnection(need, *approval_timeout)));
                        }
                    };
                    let (text, images) = outcome.map_or_else(
                        |failure| (Err(failure), Vec::new()),
                        |(text, images)| (Ok(text), images),
                    );
                    call.images =
                        images.into_iter().filter(|image| take(image_room, image)).collect();
                    call.finish(text);
                }
            }
            call.record().try_for_each(|output| turn.emit(output))?;
        }
        Ok(None)
    }
}

fn payer<'a>(turn: &'a Turn, fixed_tokens: usize, request: &Request) -> Payer<'a> {
    Payer(turn, fixed_tokens + request.rounds.iter().map(|round| round.tokens()).sum::<usize>())
}

fn take(room: &mut usize, image: &Part) -> bool {
    let Content::Bytes(bytes) = &image.content else { return false };
    room.checked_sub(bytes.len()).map(|left| *room = left).is_some()
}

fn rejection(decision: &Decision) -> String {
    let comment = decision.comment.as_ref().map(|comment| format!(" They said: {comment}"));
    format!("The user rejected this call, so it was not run.{}", comment.unwrap_or_default())
}
