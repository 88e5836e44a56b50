//! Finding the session that a replayed conversation goes on from.

use super::{Caller, Error};
use crate::{
    conversation::{Replay, Standing},
    store::SessionQuery,
};

/// Conversations that began alike are told apart by their replies. Past this many, an older one
/// starts anew from what its client sent.
const CANDIDATES: usize = 16;

impl Caller {
    /// The caller's own idle session that was sent these messages, and gave these replies.
    pub(super) async fn replayed_session(
        &self,
        replay: &Replay,
    ) -> Result<Option<Standing>, Error> {
        let Some(digest) = replay.earlier_digest(self.principal()) else { return Ok(None) };
        let query = SessionQuery { replayed: Some(digest), ..SessionQuery::first(CANDIDATES) };
        for found in self.sessions(query).await?.sessions {
            let standing = match self.standing_of(&found.context_id, found.key).await {
                Err(Error::SessionNotFound) => continue,
                standing => standing?,
            };
            let session = &standing.session;
            if session.replayed == Some(digest)
                && session.owner == *self.principal()
                && standing.turns_in_line() == 0
                && self.transcript(session).latest().await?.is_some_and(|it| replay.ends_with(&it))
            {
                return Ok(Some(standing));
            }
        }
        Ok(None)
    }
}
