//! Waiting until anything of a person's may have changed.

use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::{Error, Sessions, TICK, polling::Interest};
use crate::{
    Signal,
    access::{Action, Scope},
    principal::Principal,
    store::{Topic, Watch},
};

/// Nothing is written when a task expires, so it is noticed only by looking.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// Says when to read a person's lists again. While nothing happens it costs the store next to nothing.
pub struct Changes {
    sessions: Sessions,
    scope: Scope,
    watch: Watch,
    not_before: Instant,
    agents_replaced: Signal,
    _polled: Vec<Interest<(Principal, String)>>,
}

impl Sessions {
    /// Starts watching all that a person reaches. Do so before the first read.
    pub fn changes(&self, scope: &Scope) -> Result<Changes, Error> {
        let person = scope.principal();
        scope.permit(Action::Oversee, person, &[]).map_err(|_| Error::Lapsed)?;
        let (topic, agents) = (topic_of(person), self.0.agents.lineup());
        let poll = |agent: &String| self.0.overseen.add((person.clone(), agent.clone()), topic);
        Ok(Changes {
            sessions: self.clone(),
            scope: scope.clone(),
            watch: self.0.store.wakeups().watch(topic),
            not_before: Instant::now(),
            agents_replaced: agents.replaced.clone(),
            _polled: agents.by_key.keys().map(poll).collect(),
        })
    }
}

impl Changes {
    /// Waits until there may be something new, and returns at most twice a second. It fails once the
    /// credential lapses, the agents are replaced or this process is stopping.
    pub async fn next(&mut self) -> Result<(), Error> {
        let hinted = async {
            sleep_until(self.not_before).await;
            let _ = timeout(LONGEST_WAIT, self.watch.woken()).await;
        };
        tokio::select! {
            biased;
            () = self.agents_replaced.raised() => return Err(Error::Invalid("The agents have changed")),
            () = self.scope.lapsed() => return Err(Error::Lapsed),
            () = self.sessions.0.draining.raised() => return Err(Error::Draining),
            () = hinted => {}
        }
        self.not_before = Instant::now() + TICK / 2;
        Ok(())
    }
}

/// The poll sees only her latest things, so a deletion is announced under this.
pub(super) fn topic_of(owner: &Principal) -> Topic {
    owner.person().digest()
}
