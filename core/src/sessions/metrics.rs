//! What is counted of turns.

use metrics::{counter, gauge, histogram};
use tokio::time::Instant;

use crate::{
    metrics::Counted,
    output::Output,
    store::Write,
    task::{Event, Stage, Task},
};

/// Times and counts a turn while it is at one stage, in this process.
pub(super) struct StageTimer {
    stage: Stage,
    began: Instant,
    _counted: Counted,
}

impl StageTimer {
    pub(super) fn of(task: &Task) -> Self {
        let stage = task.status.state.stage();
        let turns =
            gauge!("partywall_turns", "agent" => task.agent.clone(), "stage" => stage.as_str());
        Self { stage, began: Instant::now(), _counted: Counted::on(turns) }
    }

    /// Starts again, if the task has moved on.
    pub(super) fn follow(&mut self, task: &Task) {
        if task.status.state.stage() != self.stage {
            let (agent, stage) = (task.agent.clone(), self.stage.as_str());
            histogram!("partywall_turn_seconds", "agent" => agent, "stage" => stage)
                .record(self.began.elapsed());
            *self = Self::of(task);
        }
    }
}

/// Counts the changes of state and the model's tokens in a write that was applied.
pub(super) fn stored(write: &Write) {
    let agent = || write.task.agent.clone();
    for event in &write.events {
        if let Some(state) = event.state() {
            let stage = state.stage().as_str();
            counter!("partywall_tasks_total", "agent" => agent(), "stage" => stage).increment(1);
        } else if let Event::Output(Output::Usage(usage)) = event {
            for (kind, tokens) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
                counter!("partywall_model_tokens_total", "agent" => agent(), "kind" => kind)
                    .increment(tokens);
            }
        }
    }
}
