//! The agent itself.

use std::{
    error::Error as _,
    iter::successors,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use partywall_acp_wire::{RequestError, schema::ErrorCode, work::to_ending};
use partywall_child::{Bounds, Child, Exit, Host, Lease, Pool, Pooled, Program};
use partywall_core::{
    BoxError, Incident,
    agent::{
        Adjusted, Adjustment, Agent, Controls, Ending, Folders, InvalidSetting, Lender,
        NotAdjusted, NotLent, SessionContext, Turn,
    },
    async_trait,
    connection::Connection,
    content::Content,
    lock::lock,
    task::{Failure, FailureKind},
};
use serde_json::Value;
use tokio::{
    sync::{OnceCell, OwnedMutexGuard},
    time::timeout,
};

use crate::{
    Settings, check,
    controls::Offer,
    error::Error,
    link::Link,
    prompt,
    relay::relay,
    session::{ChildSession, Memo, Slot},
    settings::Timeouts,
};

/// After its grace, a cancelled turn needs a moment more to kill its child.
const TIME_TO_KILL: Duration = Duration::from_secs(1);
/// How long the first editor of all waits to learn what a new session offers.
const FIRST_OFFER_PATIENCE: Duration = Duration::from_secs(15);
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(300);

/// A coding agent, run once for each owner key. Making one starts nothing.
pub struct AcpAgent {
    program: Program,
    children: Pool<Link>,
    /// What a new session offers, as a child in an empty folder told it.
    first_offer: OnceCell<Offer>,
    last_unanswered: Mutex<Option<Instant>>,
    auth_method: Option<String>,
    mode: Option<String>,
    timeouts: Timeouts,
}

impl AcpAgent {
    /// Checks the settings. `name` tells its folders from those of other agents in one `work_root`.
    pub fn new(host: &Host, name: &str, settings: Settings) -> Result<Self, InvalidSetting> {
        let timeouts = settings.timeouts()?;
        let capacity = InvalidSetting::positive("max_processes", settings.max_processes)?;
        Ok(Self {
            program: Program::new(host, name, settings.for_child(settings.command.clone()))?,
            children: Pool::new(Bounds { capacity, idle: timeouts.idle, wait: timeouts.start }),
            first_offer: OnceCell::new(),
            last_unanswered: Mutex::default(),
            auth_method: settings.auth_method,
            mode: settings.mode,
            timeouts,
        })
    }

    async fn link(&self, child: Child) -> Result<Link, BoxError> {
        Ok(Link::open(child, self.auth_method.as_deref(), self.timeouts.start).await?)
    }

    async fn child_of(&self, lender: &Lender) -> Result<Lease<Link>, BoxError> {
        let start = async { self.link(self.program.start_for(lender).await?).await };
        self.children.lease(lender.owner(), start).await
    }

    /// The owner's child, once no other turn of the session is under way in it.
    async fn wait_for_child(
        &self,
        turn: &Turn,
    ) -> Result<(Lease<Link>, Arc<Slot>, OwnedMutexGuard<()>), BoxError> {
        let wait = async || {
            let link = self.child_of(turn.lender()).await?;
            let slot = link.sessions.of(turn.session());
            let held = slot.take_turn().await;
            Ok((link, slot, held))
        };
        match wait().await? {
            dead if !dead.0.is_alive() => {
                drop(dead);
                wait().await
            }
            ready => Ok(ready),
        }
    }

    async fn take_turn(&self, turn: &Turn) -> Result<Ending, BoxError> {
        match self.program.require_keys(turn.lender()).await {
            Err(NotLent::Missing(need)) => {
                return Ok(Ending::NeedsConnection(need, self.timeouts.approval));
            }
            outcome => outcome?,
        }
        let Some((link, slot, _held)) = unless_stopped(turn, self.wait_for_child(turn)).await?
        else {
            return Ok(Ending::Canceled);
        };
        let prepare = async {
            let session = slot.open(&link, turn.context(), self.mode.as_deref()).await?;
            remember_if_new(turn, session.memo()).await;
            let blocks =
                prompt::blocks(turn, session.seen(), &link.offers.prompt_capabilities).await?;
            Ok((session, blocks))
        };
        let Some((session, blocks)) = unless_stopped(turn, prepare).await? else {
            return Ok(Ending::Canceled);
        };
        let outcome = relay(turn, &link, &session.route, blocks, self.timeouts).await;
        let has_file = turn.message().parts.iter().any(|p| matches!(p.content, Content::Bytes(_)));
        match &outcome {
            // The child may keep the file that it choked on, and fail on every later turn.
            Err(_) if has_file => remember(turn, slot.give_up().await).await,
            Err(Error::Request(_, RequestError::Refused(why)))
                if why.code == ErrorCode::ResourceNotFound =>
            {
                remember(turn, slot.give_up().await).await;
            }
            // It may not have taken in what it was told, so it is told again next time.
            Err(_) => {}
            Ok(_) => {
                session.has_seen(turn.number(), turn.caller().is_person());
                remember(turn, session.memo()).await;
            }
        }
        Ok(match to_ending(outcome?) {
            Ending::Done(reason) => turn.ending(reason),
            other => other,
        })
    }

    /// A child in an empty folder, with a new session that is set as every owner's would be.
    async fn trial(&self) -> Result<(Link, ChildSession), BoxError> {
        let link = self.link(self.program.start_empty().await?).await?;
        let session = ChildSession::new(&link, None).await?;
        session.restore(&link, Default::default(), self.mode.as_deref()).await?;
        Ok((link, session))
    }

    /// A child that cannot tell is not asked again soon, so that it holds few editors up.
    async fn first_offer(&self) -> Offer {
        let learnt = self.first_offer.get_or_try_init(async || {
            if lock(&self.last_unanswered).is_some_and(|at| at.elapsed() < ASK_AGAIN_AFTER) {
                return Err(());
            }
            let trial = timeout(FIRST_OFFER_PATIENCE.min(self.timeouts.start), self.trial());
            let Ok(Ok((_link, session))) = trial.await else {
                tracing::warn!("a child did not say what it offers; editors learn that in a turn");
                *lock(&self.last_unanswered) = Some(Instant::now());
                return Err(());
            };
            // Commands are told just after the session has opened.
            session.route.listen().aftermath(drop).await;
            Ok(session.route.offer(|offer| offer.clone()))
        });
        learnt.await.cloned().unwrap_or_default()
    }
}

#[async_trait]
impl Agent for AcpAgent {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        self.take_turn(&turn).await.or_else(|cause| {
            match (in_the_owners_words(&cause), kind_of(&cause)) {
                (Some(words), Some(kind)) => {
                    Ok(Ending::Failed(Failure::reported(&words, &*cause).being(kind)))
                }
                (None, Some(kind)) => Ok(Ending::Failed(Failure::of_kind(kind, &*cause))),
                (_, None) => Err(cause),
            }
        })
    }

    fn folders(&self) -> Option<Arc<dyn Folders>> {
        Some(self.program.folders())
    }

    fn connections(&self) -> Vec<Connection> {
        self.program.connections()
    }

    async fn controls(&self, context: SessionContext<'_>) -> Controls {
        let running = self.children.lease_running(context.owner);
        let mut offer = match running.and_then(|link| link.sessions.of(context.key).current()) {
            Some(session) => session.route.offer(|offer| offer.clone()),
            None => self.first_offer().await,
        };
        let changes = offer.changes_to(&Memo::of(context).wanted(&offer, self.mode.as_deref()));
        changes.iter().for_each(|change| offer.set(change));
        offer.controls()
    }

    async fn adjust(
        &self,
        context: SessionContext<'_>,
        change: &Adjustment,
    ) -> Result<Adjusted, NotAdjusted> {
        let link = self.child_of(context.lender).await?;
        let slot = link.sessions.of(context.key);
        // In the middle of a turn, the session stays as that turn has it.
        let session = match slot.current().filter(|_| slot.is_in_turn()) {
            Some(session) => session,
            None => {
                slot.open(&link, context, self.mode.as_deref()).await.map_err(BoxError::from)?
            }
        };
        if !session.adjust(&link, change).await.map_err(BoxError::from)? {
            return Err(NotAdjusted::NotOffered);
        }
        Ok(Adjusted::new(session.route.offer(|offer| offer.controls()), session.memo()))
    }

    fn cancel_grace(&self) -> Duration {
        self.timeouts.cancel.saturating_add(TIME_TO_KILL)
    }

    async fn check(&self) -> Result<(), BoxError> {
        let (link, session) = self.trial().await?;
        Ok(check::run_a_command(&link, &session.route).await?)
    }

    async fn shut_down(&self) {
        tokio::join!(self.children.shut_down(), self.program.shut_down());
    }
}

/// What the owner may be told of a failure: that it met one of the operator's limits.
fn in_the_owners_words(cause: &BoxError) -> Option<String> {
    if let Some(partywall_child::Error::Full(_)) = cause.downcast_ref() {
        return Some("The agent stayed busy with others (max_processes). Try again.".into());
    }
    let mut causes = successors(cause.downcast_ref::<Error>()?.source(), |&cause| cause.source());
    let exceeded = causes.find_map(|cause| cause.downcast_ref::<Exit>()?.exceeded())?;
    Some(format!("The agent was stopped: {exceeded}."))
}

fn kind_of(cause: &BoxError) -> Option<FailureKind> {
    Some(match (cause.downcast_ref(), cause.downcast_ref::<Error>()) {
        (Some(partywall_child::Error::Full(_)), _) => FailureKind::Busy,
        (Some(partywall_child::Error::Closed), _) => FailureKind::Interrupted,
        (Some(_), _) => FailureKind::Misconfigured,
        (None, error) => error?.kind(),
    })
}

async fn remember_if_new(turn: &Turn, memo: Value) {
    if turn.memo() != Some(&memo) {
        remember(turn, memo).await;
    }
}

/// A memo that is lost costs only some turns told twice, which is no reason to fail this one.
async fn remember(turn: &Turn, memo: Value) {
    if let Err(error) = turn.remember(memo).await {
        Incident::report("a child's session could not be remembered", &error);
    }
}

/// Until the prompt is sent there is nothing to cancel, so a turn that is stopped just leaves.
async fn unless_stopped<T>(
    turn: &Turn,
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<Option<T>, BoxError> {
    tokio::select! {
        biased;
        () = turn.stopped().raised() => Ok(None),
        done = work => done.map(Some),
    }
}
