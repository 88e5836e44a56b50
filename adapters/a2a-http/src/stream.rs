//! A task's feed as server-sent events.

use std::{collections::VecDeque, fmt, str::FromStr};

use axum::response::{Response, sse};
use partywall_a2a_wire::{Dialect, Malformed};
use partywall_core::{
    Weigh,
    agent::{ArtifactChunk, Output},
    offload,
    quota::{Held, Share},
    sessions::{Accepted, Error, Feed, Update},
    task::{Event, Position, State, Task, TaskView},
};
use partywall_http::event_stream;
use serde::Serialize;

use crate::{
    envelope::Envelope,
    fault::{Code, Fault},
    render::{self, About, Shape, Shown},
    request::Admitted,
};

pub(crate) struct Stream {
    first: Option<Shown>,
    feed: Feed,
    task: Task,
    dialect: Dialect,
    /// A sender's stream closes when the task needs input, a subscriber's only when it ends.
    closes_at: fn(&State) -> bool,
    mark: Mark,
    closed: bool,
    _share: Share,
}

pub(crate) enum Framing {
    JsonRpc(Envelope),
    Bare,
}

/// An event's id: all that a replica needs in order to go on from just after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) position: Position,
    /// Whether the client holds a part of the reply, and has not been told that it is complete.
    reply_is_open: bool,
}

impl Stream {
    pub(crate) fn for_sender(request: Admitted, accepted: Accepted, shape: Shape) -> Self {
        Self::opening(request, accepted, shape, State::is_settled)
    }

    pub(crate) fn for_subscriber(request: Admitted, accepted: Accepted, shape: Shape) -> Self {
        Self::opening(request, accepted, shape, State::has_ended)
    }

    pub(crate) fn resumed(
        request: Admitted,
        task: Task,
        feed: Feed,
        mark: Mark,
        dialect: Dialect,
    ) -> Self {
        let (closes_at, _share) = (State::has_ended, request.share);
        Self { first: None, feed, task, dialect, closes_at, mark, closed: false, _share }
    }

    fn opening(
        request: Admitted,
        accepted: Accepted,
        shape: Shape,
        closes_at: fn(&State) -> bool,
    ) -> Self {
        let Accepted { view, feed, rebuff, .. } = accepted;
        let position = if view.state().has_ended() { Position::END } else { view.task.log_end };
        let mark = Mark { position, reply_is_open: !view.reply().is_empty() };
        let rest = Self::resumed(request, view.task.clone(), feed, mark, shape.dialect);
        Self { first: Some(Shown { view, shape, rebuff }), closes_at, ..rest }
    }

    pub(crate) fn respond(self, framing: Framing, held: Held) -> Response {
        let outbox = Outbox { framing, events: VecDeque::new() };
        let events =
            futures_util::stream::unfold((self, outbox), |(mut stream, mut outbox)| async {
                while outbox.events.is_empty() && !stream.closed {
                    stream.advance(&mut outbox).await;
                }
                Some((outbox.events.pop_front()?, (stream, outbox)))
            });
        event_stream(events, held)
    }

    async fn advance(&mut self, outbox: &mut Outbox) {
        if let Some(shown) = self.first.take() {
            offload(shown.view.weight(), || outbox.send(self.mark, shown.as_event()));
            self.closed = (self.closes_at)(shown.view.state());
            if self.closed && self.dialect == Dialect::V03 {
                outbox.send(self.mark, self.about().status_update(&self.task.status, true));
            }
            return;
        }
        if let Err(error) = self.tell_next(outbox).await {
            self.closed = true;
            outbox.fail(error.into());
        }
    }

    async fn tell_next(&mut self, outbox: &mut Outbox) -> Result<(), Error> {
        match self.feed.next().await? {
            Some(Update { event: Event::Withdrawn(_), position, .. }) => {
                let view = self.feed.task_at(position).await?;
                offload(view.weight(), || self.tell_afresh(&view, outbox));
            }
            Some(update) => offload(update.event.weight(), || self.tell(update, outbox)),
            None => self.closed = true,
        }
        Ok(())
    }

    /// Replaces each artifact that the client may hold. Only the last event moves the mark on, so that
    /// a client which is cut off among them gets them all again.
    fn tell_afresh(&mut self, view: &TaskView, outbox: &mut Outbox) {
        let reply = Some(view.reply()).filter(|reply| self.mark.reply_is_open || !reply.is_empty());
        for artifact in view.artifacts() {
            let mut chunk = ArtifactChunk::from(artifact);
            chunk.last = false;
            outbox.send(self.mark, self.about().artifact_update(&chunk));
        }
        self.mark = Mark { position: view.task.log_end, reply_is_open: false };
        if let Some(reply) = reply {
            self.send_text(reply.into_owned(), false, outbox);
        }
    }

    fn tell(&mut self, update: Update, outbox: &mut Outbox) {
        if self.mark.reply_is_open && update.event.state().is_some_and(State::has_ended) {
            self.send_text(String::new(), true, outbox);
        }
        self.mark.position = update.position;
        match update.event {
            Event::Output(Output::Text(text)) => self.send_text(text, false, outbox),
            Event::Output(Output::Artifact(chunk)) => {
                outbox.send(self.mark, self.about().artifact_update(&chunk))
            }
            Event::Output(other) => {
                if let Some(progress) = self.about().progress(update.position, &other) {
                    outbox.send(self.mark, progress);
                }
            }
            Event::Status(status) => {
                self.closed = (self.closes_at)(&status.state);
                outbox.send(self.mark, self.about().status_update(&status, self.closed));
                self.task.status = status;
            }
            _ => {}
        }
    }

    fn send_text(&mut self, text: String, last: bool, outbox: &mut Outbox) {
        let mut chunk = ArtifactChunk::from(render::response(text));
        (chunk.append, chunk.last) = (self.mark.reply_is_open, last);
        self.mark.reply_is_open = !last;
        outbox.send(self.mark, self.about().artifact_update(&chunk));
    }

    fn about(&self) -> About<'_> {
        About::new(self.dialect, &self.task)
    }
}

struct Outbox {
    framing: Framing,
    events: VecDeque<Result<sse::Event, serde_json::Error>>,
}

impl Outbox {
    fn send(&mut self, mark: Mark, payload: impl Serialize) {
        let json = match &self.framing {
            Framing::JsonRpc(envelope) => serde_json::to_string(&envelope.result(payload)),
            Framing::Bare => serde_json::to_string(&payload),
        };
        self.events
            .push_back(json.map(|json| sse::Event::default().id(mark.to_string()).data(json)));
    }

    /// The status line has been sent, so even an outage is told in the protocol's terms.
    fn fail(&mut self, fault: Fault) {
        let (code, message) = match fault {
            Fault::Protocol(code, message) => (code, message),
            Fault::Denied(denial) => (Code::Internal, denial.to_string()),
        };
        let json = match &self.framing {
            Framing::JsonRpc(envelope) => serde_json::to_string(&envelope.error(code, &message)),
            Framing::Bare => Ok(code.rest(&message).1.to_string()),
        };
        self.events.push_back(json.map(|json| sse::Event::default().event("error").data(json)));
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Position::END => f.write_str("end"),
            Position(position) => write!(f, "{position}.{}", u8::from(self.reply_is_open)),
        }
    }
}

impl FromStr for Mark {
    type Err = Malformed;

    fn from_str(id: &str) -> Result<Self, Malformed> {
        let mark = match id.split_once('.') {
            None if id == "end" => Some(Self { position: Position::END, reply_is_open: false }),
            Some((position, open @ ("0" | "1"))) => position
                .parse()
                .ok()
                .map(|at| Self { position: Position(at), reply_is_open: open == "1" }),
            _ => None,
        };
        mark.ok_or(Malformed::new("Last-Event-ID", "must be the id of an event of this task"))
    }
}
