//! A body as server-sent events.

use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use sse_stream::SseByteStream;

use crate::{Body, Error};

/// The data of each event that has any.
pub struct Events(BoxStream<'static, Result<String, Error>>);

impl Body {
    /// A body that is one JSON object counts as one event. Content types are often wrong, so the
    /// first byte says which it is.
    pub async fn events(mut self) -> Result<Events, Error> {
        let mut start = Bytes::new();
        while start.trim_ascii().is_empty()
            && let Some(chunk) = self.chunk().await?
        {
            start = chunk;
        }
        if start.trim_ascii().starts_with(b"{") {
            return Ok(Events(stream::once(async move { self.text_after(start).await }).boxed()));
        }
        let rest = stream::try_unfold(self, |mut body| async move {
            Ok(body.chunk().await?.map(|chunk| (chunk, body)))
        });
        // Not every server ends its last event with a blank line.
        let end = stream::iter([Ok(Bytes::from_static(b"\n\n"))]);
        let events =
            SseByteStream::new(stream::iter([Ok::<_, Error>(start)]).chain(rest).chain(end));
        Ok(Events(events.map_ok(|event| event.data.unwrap_or_default()).map_err(cause_of).boxed()))
    }
}

impl Events {
    pub async fn next(&mut self) -> Result<Option<String>, Error> {
        while let Some(data) = self.0.try_next().await? {
            if !data.trim().is_empty() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }
}

fn cause_of(error: sse_stream::Error) -> Error {
    let ours = match error {
        sse_stream::Error::Body(cause) => cause.downcast().ok(),
        _ => None,
    };
    ours.map_or(Error::Unreadable("something that is neither JSON nor events"), |error| *error)
}
