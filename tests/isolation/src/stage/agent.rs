//! The back end. It does what each message says, and reports all that it was handed.

use std::sync::Mutex;

use partywall_core::{
    BoxError,
    agent::{
        Adjusted, Adjustment, Agent, Controls, Ending, NotAdjusted, Progress, SessionContext,
        ToolCall, Turn,
    },
    async_trait,
    content::{Message, Part},
    sessions::{Notified, Notifier},
    task::{ApprovalRequest, Decision, Hook, TaskView},
};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Frame, Frames, marks::Marks, world::AGES};
use crate::{
    model::Reader,
    story::{Label, MOODS, Mood},
};

/// Also takes the place of the push sender, so nothing is ever posted.
#[derive(Default)]
pub(super) struct ScriptedAgent(pub(super) Mutex<Option<PlayHandle>>);

/// What a back end needs of the play in progress.
#[derive(Clone)]
pub(super) struct PlayHandle {
    pub(super) marks: Marks,
    pub(super) frames: Frames,
    /// The turns that it has been told to finish.
    pub(super) finished: watch::Receiver<Vec<Label>>,
}

impl ScriptedAgent {
    pub(super) fn play(&self) -> PlayHandle {
        self.0.lock().unwrap().clone().expect("a play is in progress")
    }

    /// The step that something came from, unless it is left over from an earlier play.
    fn source_of(&self, json: &Value) -> Option<(PlayHandle, Label)> {
        let play = self.0.lock().unwrap().clone()?;
        let label = *play.marks.within(json).first()?;
        (!Marks::is_stray(label)).then_some((play, label))
    }
}

#[async_trait]
impl Agent for ScriptedAgent {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        let Some((mut play, label)) = self.source_of(&json!(turn.message())) else {
            return Ok(Ending::Canceled);
        };
        let marker = play.marks.marker(label);
        let mut call = ToolCall::new("call", "pay");
        call.arguments = Some(json!({ "to": marker }));
        if let Some(decision) = turn.decision_on(&call) {
            return play.conclude(&turn, label, call.clone(), decision);
        }
        let told = |mood: &Mood| turn.message().text().starts_with(&format!("{mood:?}"));
        let mood = MOODS.into_iter().find(told).unwrap_or(Mood::Reply);
        if matches!(mood, Mood::Hold | Mood::Park) {
            turn.emit(call.clone())?;
        }
        turn.say(&marker)?;
        if mood == Mood::Work {
            turn.remember(json!(marker)).await?;
            turn.flush().await?;
        }
        play.report(&turn, label).await?;
        let request = ApprovalRequest::new(call.clone(), AGES);
        match mood {
            Mood::Reply => Ok(Ending::DONE),
            Mood::Work => {
                let finished = play.finished.wait_for(|turns| turns.contains(&label)).await;
                Ok(if finished.is_ok() { Ending::DONE } else { Ending::Canceled })
            }
            Mood::Ask => Ok(Ending::NeedsInput(vec![Part::text("Which one?")])),
            Mood::Fail => Err("told to fail".into()),
            Mood::Hold => play.conclude(&turn, label, call, &turn.ask(request).await?),
            Mood::Park => Ok(Ending::NeedsApproval(Box::new(request))),
        }
    }

    async fn adjust(
        &self,
        session: SessionContext<'_>,
        _: &Adjustment,
    ) -> Result<Adjusted, NotAdjusted> {
        Ok(Adjusted::new(Controls::default(), session.memo.cloned().unwrap_or(json!({}))))
    }
}

impl PlayHandle {
    async fn report(&self, turn: &Turn, label: Label) -> Result<(), BoxError> {
        let (mut transcript, mut history, mut replies) = (turn.history(), Vec::new(), Vec::new());
        while let Some(exchange) = transcript.earliest().await? {
            replies.extend(self.marks.read(&exchange.reply()));
            history.push(json!([exchange.message.as_ref().map(content), exchange.output]));
        }
        let (said, passed) = (content(turn.message()), format!("{:?}", turn.passing()));
        let handed = json!([said, history, turn.memo(), passed]);
        let [caller, owner] = [turn.caller(), turn.owner()].map(|who| self.marks.show(who));
        let gist = format!("{caller} at {owner} after {replies:?}");
        self.frames.put(Frame::new(Reader::Agent(label), handed).meaning(label, gist));
        Ok(())
    }

    fn conclude(
        &self,
        turn: &Turn,
        label: Label,
        mut call: ToolCall,
        decision: &Decision,
    ) -> Result<Ending, BoxError> {
        let output = turn.resumption().map(|resumed| &resumed.output);
        let handed = json!([content(turn.message()), output, turn.memo()]);
        let handed = Frame::new(Reader::Agent(label), handed);
        self.frames.put(handed.meaning(label, format!("approved: {}", decision.approved)));
        (call.progress, call.result) = (Progress::Done, Some(json!(self.marks.marker(label))));
        turn.emit(call)?;
        Ok(Ending::DONE)
    }
}

#[async_trait]
impl Notifier for ScriptedAgent {
    async fn notify(&self, view: TaskView, hook: &Hook) -> Notified {
        if let Some((play, label)) = self.source_of(&json!(hook)) {
            play.frames.put(Frame::new(Reader::Webhook(label), json!([hook, view.reply()])));
        }
        Notified::Told
    }
}

/// Without its fingerprint, which differs from one play to the next.
fn content(message: &Message) -> Value {
    json!([message.id, message.parts, message.metadata])
}
