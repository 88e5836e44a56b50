//! Matching costly patterns outside the store's transactions.

use std::sync::Arc;

use super::{Shared, next_chunk, rest_after};
use crate::{
    hub::{
        ChannelId, ErrorCode, HubError,
        rules::{change::Action, screening::Answers},
        store::{Change, NoStep, PAGE_BYTES, Question, Realm, Step, Stored},
    },
    offload,
};

/// One try finds the question, and the next has the answers unless a rule changed in between.
const TRIES: usize = 8;

impl Shared {
    pub(super) async fn commit_screened(
        &self,
        realm: &Realm,
        channel: ChannelId,
        action: Action,
    ) -> Result<Step, HubError> {
        let mut answers = Arc::<Answers>::default();
        for _ in 0..TRIES {
            let (action, stamp) = (action.clone(), self.stamp());
            let change = Change { channel, action, stamp, answers: answers.clone() };
            match self.store.change_channel(realm, change).await? {
                Ok(step) => return Ok(step),
                Err(NoStep::Refused(refusal)) => return Err(refusal),
                Err(NoStep::Unscreened(question)) => {
                    self.ask(realm, *question, Arc::make_mut(&mut answers)).await?;
                }
            }
        }
        Err(HubError::new(ErrorCode::RateLimited, "A participant's rule keeps changing."))
    }

    async fn ask(
        &self,
        realm: &Realm,
        mut question: Question,
        answers: &mut Answers,
    ) -> Stored<()> {
        let _slot = match realm.caller() {
            Some(caller) => Some(self.screenings.take(caller).await),
            None => None,
        };
        question.unasked.sort_unstable();
        let mut unasked = &question.unasked[..];
        while let Some(chunk) = next_chunk(unasked) {
            let rules = self.store.rules(realm, chunk).await?;
            let answered = rules.iter().map(|(id, rule)| (*id, question.answer(*id, rule)));
            offload(PAGE_BYTES, || answers.0.extend(answered));
            unasked = rest_after(unasked, rules.last().map(|(id, _)| id));
        }
        Ok(())
    }
}
