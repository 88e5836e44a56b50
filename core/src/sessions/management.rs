//! What one scope does with whole sessions at one agent.

use super::{Caller, Error, Shared, Transcript, changes};
use crate::{
    Incident,
    access::Action,
    agent::{Adjustment, Controls, Lender, NotAdjusted, SessionContext, Workspace},
    audit::{self, Deed},
    conversation::{Session, SessionKey, Standing, is_context_id},
    rules::admission::open_to,
    scrub::Scrub,
    store::{SessionPage, SessionQuery, TaskQuery},
    task::{Failure, FailureCode, Stage, State},
};

/// How many of a deleted session's open questions its agent is told of.
const MAX_WITHDRAWN: usize = 32;

impl Caller {
    /// Stores an empty session under a fresh id, with `cwd` as its label.
    pub async fn open_session(&self, cwd: &str) -> Result<Session, Error> {
        self.shared.require_open()?;
        let session = Session { cwd: cwd.to_owned().scrubbed(), ..self.new_session(None) };
        let opened = self.shared.store.open_session(&self.own(Action::Speak)?, &session).await?;
        if opened { Ok(session) } else { Err(Error::contended()) }
    }

    /// The session with this id, if it is within reach and this agent's.
    pub async fn session(&self, context_id: &str) -> Result<Session, Error> {
        Ok(self.standing(context_id).await?.session)
    }

    /// A session's turns up to when it was read, the one under way included.
    pub fn transcript(&self, session: &Session) -> Transcript {
        let Shared { store, memory, .. } = &*self.shared;
        Transcript::new(store, memory, &self.scope, session.key, 1..session.turns + 1)
    }

    /// A page of the sessions within reach.
    pub async fn sessions(&self, mut query: SessionQuery) -> Result<SessionPage, Error> {
        query.cwd.scrub();
        Ok(self
            .shared
            .store
            .sessions(self.own(Action::Read)?.scope(), self.agent(), &query)
            .await?)
    }

    /// Gives a session a title of the person's own.
    pub async fn rename_session(&self, context_id: &str, title: &str) -> Result<(), Error> {
        let title = Vec::from_iter(title.split_whitespace()).join(" ").scrubbed();
        if !(1..=Session::TITLE_CHARS).contains(&title.chars().count()) {
            return Err(Error::Invalid("A title has 1 to 80 characters"));
        }
        for _ in 0..Error::ATTEMPTS {
            let mut session = self.session(context_id).await?;
            let permit = self.permit(Action::Oversee, &session.owner, Error::SessionNotFound)?;
            // It uses up a turn, so that a message on its way in cannot put the old title back.
            (session.title, session.turns) = (Some(title.clone()), session.turns + 1);
            if self.shared.store.advance_session(&permit, &session).await? {
                self.shared.store.wakeups().announce(changes::topic_of(&session.owner));
                return Ok(());
            }
        }
        Err(Error::contended())
    }

    /// What can be chosen in a session.
    pub async fn controls(&self, session: &Session) -> Result<Controls, Error> {
        let standing = self.standing_of(&session.context_id, session.key).await?;
        let lender = self.lender(&standing.session.owner);
        Ok(self.back_end().controls(context(&standing, &lender, None)).await)
    }

    /// Changes a session's mode or an option.
    pub async fn adjust(
        &self,
        session: &Session,
        workspace: Option<&Workspace>,
        change: &Adjustment,
    ) -> Result<Controls, Error> {
        let _admitted = self.shared.admit()?;
        let standing = self.standing_of(&session.context_id, session.key).await?;
        let refusal = |code, text| Error::Refused(Failure::new(code, text));
        let record =
            |outcome| audit::record(Some(self.principal()), "adjust", &session.context_id, outcome);
        let forbidden = refusal(
            FailureCode::Forbidden,
            "Only the person herself may change a mode or an option.",
        );
        let permit = self
            .permit(Action::Adjust, &standing.session.owner, forbidden)
            .inspect_err(|_| record("forbidden"))?;
        // That turn would go on as it is, and then remember the session as it was.
        if standing.running().is_some_and(|task| self.shared.runs.find(self, task).is_none()) {
            return Err(refusal(
                FailureCode::ThreadBusy,
                "A turn is under way at another server. Try again after it.",
            ));
        }
        let lender = self.lender(&standing.session.owner);
        let adjusted = self.back_end().adjust(context(&standing, &lender, workspace), change).await;
        let adjusted = adjusted.map_err(|why| match why {
            NotAdjusted::NotOffered => {
                Error::Invalid("the agent offers no such mode, option or value")
            }
            NotAdjusted::Failed(cause) => {
                Error::Agent(Incident::report("a session was not adjusted", &*cause))
            }
        })?;
        self.shared.store.remember(&permit, session.key, &adjusted.memo.scrubbed(), None).await?;
        record("changed");
        Ok(adjusted.controls)
    }

    /// Erases a session with its tasks, which stops its turns. Returns `false`, having done
    /// nothing, if it is out of reach, or if an actor asks and the person has spoken in it.
    pub async fn delete_session(&self, context_id: &str) -> Result<bool, Error> {
        for _ in 0..Error::ATTEMPTS {
            let permitted = self.standing(context_id).await.and_then(|found| {
                let action = if found.session.person_spoke {
                    Action::DeleteHerWords
                } else {
                    Action::Delete
                };
                Ok((self.permit(action, &found.session.owner, Error::SessionNotFound)?, found))
            });
            let (permit, standing) = match permitted {
                Err(Error::SessionNotFound) => return Ok(false),
                other => other?,
            };
            let Standing { session, memo, .. } = &standing;
            let mut waiting = TaskQuery::first(MAX_WITHDRAWN);
            (waiting.context_id, waiting.stage) =
                (Some(context_id.into()), Some(Stage::InputRequired));
            let waiting = self.tasks(waiting).await?.tasks;
            let entry = self.shared.entry(
                &session.owner,
                self.principal(),
                Deed::Delete { agent: session.agent.clone() },
            );
            if self.shared.store.delete_session(&permit, session, &entry).await? {
                let topics = [session.key.0, changes::topic_of(&session.owner)];
                topics.into_iter().for_each(|topic| self.shared.store.wakeups().announce(topic));
                audit::record(Some(self.principal()), "delete_session", context_id, "deleted");
                let lender = self.lender(&session.owner);
                for view in waiting.iter().filter(|view| matches!(view.state(), State::Asking(_))) {
                    self.back_end().withdraw(context(&standing, &lender, None), view.task.id).await;
                }
                if let Some(memo) = memo {
                    self.back_end().forget(memo).await;
                }
                return Ok(true);
            }
        }
        Err(Error::contended())
    }

    pub(super) fn new_session(&self, context_id: Option<String>) -> Session {
        let (ids, now) = (&self.shared.ids, self.shared.clock.now());
        Session::new(
            SessionKey::new(now, ids.next()),
            context_id.unwrap_or_else(|| ids.next().to_string()),
            self.principal().clone(),
            self.agent().to_owned(),
            now,
        )
    }

    /// The standing of one particular session, not of a later one that has taken its id.
    pub(super) async fn standing_of(
        &self,
        context_id: &str,
        key: SessionKey,
    ) -> Result<Standing, Error> {
        let standing = self.standing(context_id).await?;
        if standing.session.key == key { Ok(standing) } else { Err(Error::SessionNotFound) }
    }

    async fn standing(&self, context_id: &str) -> Result<Standing, Error> {
        if !is_context_id(context_id) {
            return Err(Error::SessionNotFound);
        }
        let lookup = self.shared.store.session(self.own(Action::Read)?.scope(), context_id).await?;
        open_to(lookup, self.agent()).ok().flatten().ok_or(Error::SessionNotFound)
    }
}

pub(super) fn context<'a>(
    standing: &'a Standing,
    lender: &'a Lender,
    workspace: Option<&'a Workspace>,
) -> SessionContext<'a> {
    let Standing { session, memo, .. } = standing;
    SessionContext {
        owner: &session.owner,
        key: session.key,
        memo: memo.as_ref(),
        workspace,
        lender,
    }
}
