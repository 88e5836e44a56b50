//! Finding the session that a replayed conversation goes on from.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{Caller, Error};
use crate::{
    content::Message,
    conversation::{Replay, Session, Standing},
    store::SessionQuery,
};

/// Conversations that began alike are told apart by their replies. Past this many, an older one
/// starts anew from what its client sent.
const CANDIDATES: usize = 16;

/// A client that has stopped a reply may send its next message before the cancel has landed.
const TIME_TO_STOP: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(50);

impl Caller {
    /// The caller's own idle session that was sent these messages, and gave these replies.
    pub(super) async fn replayed_session(
        &self,
        replay: &Replay,
    ) -> Result<Option<Standing>, Error> {
        let Some(digest) = replay.earlier_digest(self.principal()) else { return Ok(None) };
        let deadline = Instant::now() + TIME_TO_STOP;
        loop {
            let mut is_any_busy = false;
            for found in self.sessions_with(digest).await? {
                let standing = match self.standing_of(&found.context_id, found.key).await {
                    Err(Error::SessionNotFound) => continue,
                    standing => standing?,
                };
                let session = &standing.session;
                if session.replayed != Some(digest) || session.owner != *self.principal() {
                    continue;
                }
                if standing.turns_in_line() > 0 {
                    is_any_busy = true;
                } else if self
                    .transcript(session)
                    .latest()
                    .await?
                    .is_some_and(|it| replay.ends_with(&it))
                {
                    return Ok(Some(standing));
                }
            }
            if !is_any_busy || Instant::now() >= deadline {
                return Ok(None);
            }
            sleep(PAUSE).await;
        }
    }

    /// The conversations whose last message was this one, after these earlier turns.
    pub(super) async fn contexts_after(
        &self,
        replay: &Replay,
        message: &Message,
    ) -> Result<Vec<String>, Error> {
        if replay.0.is_empty() {
            return Ok(Vec::new());
        }
        let found =
            self.sessions_with(replay.digest_with(self.principal(), &message.parts)).await?;
        Ok(found.into_iter().map(|session| session.context_id).collect())
    }

    async fn sessions_with(&self, digest: Uuid) -> Result<Vec<Session>, Error> {
        let query = SessionQuery { replayed: Some(digest), ..SessionQuery::first(CANDIDATES) };
        Ok(self.sessions(query).await?.sessions)
    }
}
