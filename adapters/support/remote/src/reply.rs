//! A response, with a bound on its size and on its silences.

use std::time::Duration;

use bytes::Bytes;
use reqwest::{RequestBuilder, Response, StatusCode, header::HeaderMap};
use tokio::time::timeout;

use crate::Error;

/// A response whose body is still to come.
pub struct Reply {
    response: Response,
    silence: Duration,
}

/// What is left of a body. Dropping it hangs up.
pub struct Body {
    /// `None` once it has ended.
    reply: Option<Reply>,
    room: usize,
}

impl Reply {
    /// Sends a request. From then on the server may pause for at most `silence` at a time.
    pub async fn to(request: RequestBuilder, silence: Duration) -> Result<Self, Error> {
        let response = timeout(silence, request.send()).await.map_err(|_| Error::Silent)?;
        let response = response.map_err(|error| Error::Unreached(error.without_url()))?;
        Ok(Self { response, silence })
    }

    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    /// The body, which may have at most `limit` bytes.
    pub fn body(mut self, limit: usize) -> Body {
        // They would keep the buffer that they were read into, for as long as the body streams.
        *self.response.headers_mut() = HeaderMap::new();
        Body { reply: Some(self), room: limit }
    }
}

impl Body {
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        let Some(Reply { response, silence }) = &mut self.reply else { return Ok(None) };
        let chunk = timeout(*silence, response.chunk()).await.map_err(|_| Error::Silent)?;
        let chunk = chunk.map_err(|error| Error::Broken(error.without_url()))?;
        self.reply.take_if(|_| chunk.is_none());
        let room = self.room.checked_sub(chunk.as_ref().map_or(0, Bytes::len));
        self.room = room.ok_or(Error::Unreadable("too long a reply"))?;
        Ok(chunk)
    }

    /// All that is left.
    pub async fn text(mut self) -> Result<String, Error> {
        self.text_after(Bytes::new()).await
    }

    /// A chunk that has been taken, and all that is left.
    pub async fn text_after(&mut self, start: Bytes) -> Result<String, Error> {
        let mut bytes = Vec::from(start);
        while let Some(chunk) = self.chunk().await? {
            bytes.extend(chunk);
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
