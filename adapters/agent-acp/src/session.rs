//! Which of a child's sessions stands for one of ours, how much of ours it has seen, and what it is
//! set to.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use partywall_acp_wire::schema::{NewSessionResponse, SessionId};
use partywall_child::Pooled;
use partywall_core::{
    agent::{Adjustment, SessionContext, Workspace},
    conversation::SessionKey,
    lock::lock,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use crate::{
    controls::{Choices, Offer},
    error::Error,
    link::Link,
    routes::Route,
};

/// Past this many, those that are not in use are forgotten, and regained when next needed.
const MAX_SESSIONS: usize = 1024;

/// One child's sessions, by the keys of ours.
#[derive(Default)]
pub(crate) struct Slots(Mutex<HashMap<SessionKey, Arc<Slot>>>);

/// One of our sessions in one child. It is empty until it is first used there.
#[derive(Default)]
pub(crate) struct Slot {
    turn: Arc<AsyncMutex<()>>,
    open: AsyncMutex<Option<Arc<ChildSession>>>,
}

pub(crate) struct ChildSession {
    pub(crate) route: Route,
    workspace: Option<Workspace>,
    memo: Mutex<Memo>,
}

/// A child's session as the store keeps it, for the next child or another replica's.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memo {
    #[serde(skip_serializing_if = "Option::is_none")]
    acp_session: Option<SessionId>,
    /// The last turn that the child knows of.
    seen: u64,
    #[serde(skip_serializing_if = "is_default")]
    choices: Choices,
    #[serde(flatten)]
    unknown: partywall_core::content::Unknown,
}

impl Memo {
    pub(crate) fn of(context: SessionContext) -> Self {
        context.memo.and_then(|memo| Self::deserialize(memo).ok()).unwrap_or_default()
    }

    /// What the session is to be set to. It starts in the operator's `mode`, and goes back to that
    /// if hers is no longer offered.
    pub(crate) fn wanted(&self, offer: &Offer, mode: Option<&str>) -> Choices {
        let mut wanted = self.choices.clone();
        let is_offered = |mode: &String| offer.accepting(&Adjustment::Mode(mode.clone())).is_some();
        wanted.mode = wanted.mode.filter(is_offered).or(mode.map(str::to_owned));
        wanted
    }
}

impl Slots {
    pub(crate) fn of(&self, session: SessionKey) -> Arc<Slot> {
        let mut slots = lock(&self.0);
        if slots.len() >= MAX_SESSIONS && !slots.contains_key(&session) {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1);
        }
        slots.entry(session).or_default().clone()
    }
}

impl Slot {
    /// A cancelled turn keeps this until the child has let go of it, or has been killed for not
    /// doing so.
    pub(crate) async fn take_turn(&self) -> OwnedMutexGuard<()> {
        self.turn.clone().lock_owned().await
    }

    pub(crate) fn is_in_turn(&self) -> bool {
        self.turn.try_lock().is_err()
    }

    pub(crate) fn current(&self) -> Option<Arc<ChildSession>> {
        self.open.try_lock().ok()?.clone()
    }

    /// The session that it has, else the one it had if the child can regain it, else a new one.
    /// Whichever it is, it is then set to what the person last chose, here or at another replica.
    pub(crate) async fn open(
        &self,
        link: &Link,
        context: SessionContext<'_>,
        mode: Option<&str>,
    ) -> Result<Arc<ChildSession>, Error> {
        let (mut open, stored) = (self.open.lock().await, Memo::of(context));
        let session = match open.take() {
            Some(session) if session.workspace.as_ref() == context.workspace => session,
            moved => {
                let memo = moved.map_or_else(|| stored.clone(), |moved| lock(&moved.memo).clone());
                Arc::new(ChildSession::open(link, memo, context.workspace).await?)
            }
        };
        *open = Some(session.clone());
        session.restore(link, stored.choices, mode).await.map(|()| session)
    }

    /// Gives the child's session up, so that the next turn begins a new one from our history.
    /// Returns what is still to be remembered.
    pub(crate) async fn give_up(&self) -> Value {
        let choices =
            self.open.lock().await.take().map(|session| lock(&session.memo).choices.clone());
        json!(Memo { choices: choices.unwrap_or_default(), ..Memo::default() })
    }
}

impl ChildSession {
    pub(crate) async fn new(link: &Link, workspace: Option<&Workspace>) -> Result<Self, Error> {
        Self::open(link, Memo::default(), workspace).await
    }

    pub(crate) fn seen(&self) -> u64 {
        lock(&self.memo).seen
    }

    pub(crate) fn memo(&self) -> Value {
        json!(*lock(&self.memo))
    }

    /// What the child changed to in the person's own turn stands. After an actor's it is undone,
    /// since a command or a prompt could otherwise switch asking off.
    pub(crate) fn has_seen(&self, turn: u64, was_the_persons: bool) {
        lock(&self.memo).seen = turn;
        if was_the_persons {
            self.keep_choices();
        }
    }

    /// Makes the person's change. Returns `false` if the child does not offer it.
    pub(crate) async fn adjust(&self, link: &Link, change: &Adjustment) -> Result<bool, Error> {
        let now = || self.route.offer(|offer| offer.choices(0));
        let before = now();
        if !self.change(link, change).await? {
            return Ok(false);
        }
        let after = now();
        lock(&self.memo).choices.adopt(change, &before, after);
        Ok(true)
    }

    /// Sets it to the later of its own choices and those that are `stored`.
    pub(crate) async fn restore(
        &self,
        link: &Link,
        stored: Choices,
        mode: Option<&str>,
    ) -> Result<(), Error> {
        let changes = {
            let mut memo = lock(&self.memo);
            if stored.revision > memo.choices.revision {
                memo.choices = stored;
            }
            self.route.offer(|offer| offer.changes_to(&memo.wanted(offer, mode)))
        };
        for change in changes {
            match (self.change(link, &change).await, change) {
                (Ok(true), _) => {}
                // Any other mode may be one that does not ask.
                (Ok(false), Adjustment::Mode(mode)) => {
                    return Err(Error::NoSuchMode(
                        mode,
                        self.route.offer(|offer| offer.mode_ids()).into(),
                    ));
                }
                (Err(error), Adjustment::Mode(_)) => return Err(error),
                (outcome, _) => tracing::info!(?outcome, "a child's option could not be set again"),
            }
        }
        self.keep_choices();
        Ok(())
    }

    async fn open(
        link: &Link,
        mut memo: Memo,
        workspace: Option<&Workspace>,
    ) -> Result<Self, Error> {
        let regained = match memo.acp_session.take() {
            Some(id) => regain(link, id, workspace).await,
            None => None,
        };
        let route = match regained {
            Some(route) => route,
            None => open_new(link, workspace).await.inspect(|_| memo.seen = 0)?,
        };
        memo.acp_session = Some(route.id.clone());
        Ok(Self { route, workspace: workspace.cloned(), memo: memo.into() })
    }

    async fn change(&self, link: &Link, change: &Adjustment) -> Result<bool, Error> {
        let session = &self.route.id;
        let Some(change) = self.route.offer(|offer| offer.accepting(change)) else {
            return Ok(false);
        };
        let (method, params) = match &change {
            Adjustment::Mode(mode) => {
                ("session/set_mode", json!({"sessionId": session, "modeId": mode}))
            }
            Adjustment::Option(id, value) => {
                let mut params = json!({"sessionId": session, "configId": id, "value": value});
                if value.is_boolean() {
                    params["type"] = "boolean".into();
                }
                ("session/set_config_option", params)
            }
            _ => return Ok(false),
        };
        let answer: Value = link.set_up(method, params).await?;
        self.route.offer(|offer| {
            offer.set(&change);
            if let Ok(options) = Vec::deserialize(&answer["configOptions"]) {
                offer.set_options(options);
            }
        });
        Ok(true)
    }

    /// Takes what the child is set to for the person's choices.
    fn keep_choices(&self) {
        let mut memo = lock(&self.memo);
        let now = self.route.offer(|offer| offer.choices(memo.choices.revision));
        memo.choices = Choices { revision: now.revision + u64::from(now != memo.choices), ..now };
    }
}

async fn open_new(link: &Link, workspace: Option<&Workspace>) -> Result<Route, Error> {
    let opened = link.set_up::<NewSessionResponse>("session/new", project(link, workspace)).await;
    if let Err(Error::Silent(_)) = opened {
        // It is stuck, and an owner who keeps trying would keep it from ever being idle.
        link.stop().await;
    }
    let opened = opened?;
    let route = link.routes.claim(opened.session_id.clone()).ok_or(Error::SameId)?;
    take_offer(&route, &json!(opened));
    Ok(route)
}

async fn regain(link: &Link, id: SessionId, workspace: Option<&Workspace>) -> Option<Route> {
    let route = link.routes.claim(id)?;
    let mut params = project(link, workspace);
    params["sessionId"] = json!(route.id);
    let resumes = link.offers.session_capabilities.resume.is_some();
    let ways = [("session/resume", resumes), ("session/load", link.offers.load_session)];
    for (method, _) in ways.into_iter().filter(|(_, offered)| *offered) {
        match link.set_up(method, &params).await {
            Ok(opened) => {
                take_offer(&route, &opened);
                // Nobody has listened to the replay, and what trails after it goes the same way.
                route.listen().aftermath(drop).await;
                return Some(route);
            }
            Err(error) => tracing::info!(?error, "a child could not regain a session"),
        }
    }
    None
}

fn take_offer(route: &Route, opened: &Value) {
    route.offer(|offer| offer.fill_from(Offer::deserialize(opened).unwrap_or_default()));
}

/// A door gives a workspace only for the user who launched this process.
fn project(link: &Link, workspace: Option<&Workspace>) -> Value {
    match workspace {
        Some(Workspace { cwd, mcp_servers, .. }) => json!({"cwd": cwd, "mcpServers": mcp_servers}),
        None => json!({"cwd": link.folder().to_string_lossy(), "mcpServers": []}),
    }
}

fn is_default(choices: &Choices) -> bool {
    *choices == Choices::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_memo_of_the_first_release_still_reads() {
        let stored = json!({"acp_session": "s", "seen": 2});
        assert_eq!(json!(Memo::deserialize(&stored).unwrap()), stored);
    }
}
