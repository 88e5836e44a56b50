//! What a server answers: tasks, and the events of a stream.

use partywall_core::{
    agent::ArtifactChunk,
    content::{Artifact, Message},
    task::{Stage, StopReason},
};

use crate::{Dialect, Fields, Incoming, Malformed};

/// The answer to a message, or one event of a stream.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Task(Task),
    Message(Message),
    Status(Address, Status),
    Artifact(Address, ArtifactChunk),
}

/// The ids by which a server knows a task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub task_id: String,
    pub context_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub address: Address,
    pub status: Status,
    pub artifacts: Vec<Artifact>,
    pub history: Vec<Incoming>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub stage: Stage,
    pub message: Option<Message>,
    pub timestamp: Option<String>,
}

/// The key, in the metadata of a status's message, that says why a reply is not whole.
pub const STOP_REASON: &str = "stopReason";

impl Status {
    /// Why a task that has completed stopped.
    pub fn stop_reason(&self) -> StopReason {
        let named = self.message.as_ref().and_then(|said| said.metadata.get(STOP_REASON)?.as_str());
        named.and_then(StopReason::named).unwrap_or(StopReason::Finished)
    }
}

/// Each kind of event: its key in 1.0, and its `kind` in 0.3.
const KINDS: [(&str, &str); 4] = [
    ("task", "task"),
    ("message", "message"),
    ("statusUpdate", "status-update"),
    ("artifactUpdate", "artifact-update"),
];

impl Dialect {
    pub fn read_event(self, fields: Fields) -> Result<Event, Malformed> {
        let (kind, mut fields) = self.unwrap_event(fields)?;
        Ok(match kind {
            "task" => Event::Task(self.read_task(fields)?),
            "message" => Event::Message(self.read_message(fields)?.message),
            "statusUpdate" => {
                Event::Status(address(&mut fields, "taskId")?, self.read_status(&mut fields)?)
            }
            _ => {
                let mut chunk =
                    ArtifactChunk::from(self.read_artifact(fields.nested("artifact")?)?);
                chunk.append = fields.boolean("append")?.unwrap_or_default();
                chunk.last = fields.boolean("lastChunk")?.unwrap_or_default();
                Event::Artifact(address(&mut fields, "taskId")?, chunk)
            }
        })
    }

    pub fn read_task(self, mut fields: Fields) -> Result<Task, Malformed> {
        let artifacts = fields.objects("artifacts")?.into_iter().map(|it| self.read_artifact(it));
        let history = fields.objects("history")?.into_iter().map(|it| self.read_message(it));
        Ok(Task {
            address: address(&mut fields, "id")?,
            status: self.read_status(&mut fields)?,
            artifacts: artifacts.collect::<Result<_, _>>()?,
            history: history.collect::<Result<_, _>>()?,
        })
    }

    fn unwrap_event(self, mut fields: Fields) -> Result<(&'static str, Fields), Malformed> {
        let unknown = Malformed::new("an event", "must be a task, a message or an update");
        if self == Self::V03 {
            let tag = fields.required("kind")?;
            return Ok((KINDS.iter().find(|(_, old)| *old == tag).ok_or(unknown)?.0, fields));
        }
        let found = KINDS.iter().find_map(|(key, _)| Some((*key, fields.value(key)?)));
        let (key, event) = found.ok_or(unknown)?;
        Ok((key, Fields::of(key, event)?))
    }

    fn read_status(self, holder: &mut Fields) -> Result<Status, Malformed> {
        let mut fields = holder.nested("status")?;
        let state = fields.value("state").unwrap_or_default();
        let message = fields.object("message")?.map(|it| self.read_message(it)).transpose()?;
        Ok(Status {
            stage: self.stage(&state).ok_or(Malformed::new("state", "must be known"))?,
            message: message.map(|incoming| incoming.message),
            timestamp: fields.string("timestamp")?,
        })
    }
}

fn address(fields: &mut Fields, id: &'static str) -> Result<Address, Malformed> {
    Ok(Address { task_id: fields.required(id)?, context_id: fields.string("contextId")? })
}
