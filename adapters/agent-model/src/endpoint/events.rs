//! A response's body as a bounded series of events.

use bytes::Bytes;
use partywall_remote::{Body, Reply};

use super::{retry::retry_after, sse::Parser};
use crate::error::{Error, complaint};

/// Bounds whatever is buffered of one reply. A token takes some 300 bytes as an event.
const MAX_BODY_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

pub(super) struct Events {
    body: Body,
    parser: Parser,
    /// The first event, until it is taken.
    first: Option<String>,
}

impl Events {
    /// Waits for the first event.
    pub(super) async fn open(reply: Reply) -> Result<Self, Error> {
        let (status, retry_after) = (reply.status(), retry_after(reply.headers()));
        if !status.is_success() {
            let message = complaint(&reply.body(MAX_ERROR_BYTES).text().await.unwrap_or_default());
            return Err(Error::Refused { status, message, retry_after });
        }
        // Content types are often wrong, so the first byte says whether `stream` was ignored.
        let (mut body, mut start) = (reply.body(MAX_BODY_BYTES), Bytes::new());
        while start.trim_ascii().is_empty() {
            start = body.chunk().await?.ok_or(Error::Unfinished)?;
        }
        let mut events = Self { body, parser: Parser::default(), first: None };
        events.first = Some(if start.trim_ascii().starts_with(b"{") {
            events.body.text_after(start).await?
        } else {
            events.parser.feed(&start);
            events.next().await?.ok_or(Error::Unfinished)?
        });
        Ok(events)
    }

    /// The data of the next event.
    pub(super) async fn next(&mut self) -> Result<Option<String>, Error> {
        loop {
            if let Some(event) = self.first.take().map(Ok).or_else(|| self.parser.next()) {
                return event.map(Some);
            }
            let Some(chunk) = self.body.chunk().await? else {
                self.parser.close();
                return self.parser.next().transpose();
            };
            self.parser.feed(&chunk);
        }
    }
}
