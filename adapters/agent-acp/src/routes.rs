//! Sorting what a child says by the session that it is about.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use partywall_acp_wire::{
    Call, Id, Line, Lines, Peer,
    schema::{
        Error, RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse,
        SessionId, SessionNotification, SessionUpdate,
    },
};
use partywall_core::{agent::Controls, json, lock::lock};
use tokio::{
    io::AsyncRead,
    sync::mpsc,
    time::{Instant, timeout_at},
};

use crate::controls::Offer;

const QUEUED: usize = 16;
/// A child tells of a new session's commands before its answer has been read and its id claimed.
const MAX_UNCLAIMED: usize = 16;

/// Some agents send their last chunks after their response, so the end is a moment of quiet.
const QUIET: Duration = Duration::from_millis(100);
const LONGEST_AFTERMATH: Duration = Duration::from_secs(1);

/// What is known of each of the child's sessions.
#[derive(Clone, Default)]
pub(crate) struct Routes(Arc<Mutex<HashMap<SessionId, Known>>>);

#[derive(Default)]
struct Known {
    is_claimed: bool,
    /// The turn that listens to it now.
    listener: Option<mpsc::Sender<Heard>>,
    offer: Offer,
    /// As much of the offer as a turn has passed on.
    told: Offer,
}

/// One session's claim on an id of the child's, so that no other session hears what it says.
pub(crate) struct Route {
    pub(crate) id: SessionId,
    routes: Routes,
}

/// What a child says of one session, for as long as this is kept.
pub(crate) struct Listener(mpsc::Receiver<Heard>);

pub(crate) enum Heard {
    Update(Box<SessionUpdate>),
    Question(Id, Box<RequestPermissionRequest>),
}

impl Routes {
    /// `None` if another session has the id.
    pub(crate) fn claim(&self, id: SessionId) -> Option<Route> {
        let was_claimed =
            mem::replace(&mut lock(&self.0).entry(id.clone()).or_default().is_claimed, true);
        (!was_claimed).then(|| Route { id, routes: self.clone() })
    }

    /// Reads a child's output to its end. Real agents log there too, so whatever is not
    /// understood is passed over.
    pub(crate) async fn deliver(self, peer: Peer, mut lines: Lines<impl AsyncRead + Unpin>) {
        while let Ok(Some(line)) = lines.next().await {
            match line {
                Line::Whole(bytes) => match peer.receive(&json::mend(&bytes)) {
                    Ok(Some(call)) => self.take(&peer, call).await,
                    Ok(None) => {}
                    Err(_) => tracing::debug!("skipped a child's line that is not JSON-RPC"),
                },
                // It may have been a reply, or a question that the child now waits on.
                Line::TooLong if self.has_listener() => {
                    return tracing::warn!(
                        "a child sent too long a line during a turn, and is stopped"
                    );
                }
                Line::TooLong => tracing::warn!("skipped a child's line that is too long"),
            }
        }
    }

    async fn take(&self, peer: &Peer, Call { id, method, params }: Call) {
        match (id, method.as_str()) {
            (None, "session/update") => {
                if let Ok(SessionNotification { session_id, update, .. }) = params.parse() {
                    self.note(&session_id, &update);
                    self.pass(&session_id, Heard::Update(update.into())).await;
                }
            }
            (None, _) => {}
            (Some(id), "session/request_permission") => {
                match params.parse::<Box<RequestPermissionRequest>>() {
                    Ok(request) => {
                        let session = request.session_id.clone();
                        if !self.pass(&session, Heard::Question(id.clone(), request)).await {
                            answer(peer, &id, RequestPermissionOutcome::Cancelled).await;
                        }
                    }
                    Err(error) => peer.refuse(&id, error).await,
                }
            }
            (Some(id), _) => peer.refuse(&id, Error::method_not_found()).await,
        }
    }

    fn note(&self, session: &SessionId, update: &SessionUpdate) {
        let (mut sessions, mut first) = (lock(&self.0), Known::default());
        if let Some(known) = sessions.get_mut(session) {
            known.offer.update(update);
        } else if first.offer.update(update) {
            if sessions.values().filter(|known| !known.is_claimed).count() >= MAX_UNCLAIMED {
                sessions.retain(|_, known| known.is_claimed);
            }
            sessions.insert(session.clone(), first);
        }
    }

    fn has_listener(&self) -> bool {
        lock(&self.0).values().filter_map(|known| known.listener.as_ref()).any(|it| !it.is_closed())
    }

    /// Returns whether a turn was listening.
    async fn pass(&self, session: &SessionId, heard: Heard) -> bool {
        let listener = lock(&self.0).get(session).and_then(|known| known.listener.clone());
        match listener {
            Some(listener) => listener.send(heard).await.is_ok(),
            None => false,
        }
    }
}

impl Route {
    pub(crate) fn listen(&self) -> Listener {
        let (sender, heard) = mpsc::channel(QUEUED);
        self.known(|known| known.listener = Some(sender));
        Listener(heard)
    }

    pub(crate) fn offer<T>(&self, with: impl FnOnce(&mut Offer) -> T) -> T {
        self.known(|known| with(&mut known.offer))
    }

    /// The controls that have changed since this was last asked.
    pub(crate) fn take_news(&self) -> Option<Controls> {
        self.known(|Known { offer, told, .. }| {
            (offer != told).then(|| offer.controls_beyond(&mem::replace(told, offer.clone())))
        })
    }

    fn known<T>(&self, with: impl FnOnce(&mut Known) -> T) -> T {
        with(lock(&self.routes.0).entry(self.id.clone()).or_default())
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        lock(&self.routes.0).remove(&self.id);
    }
}

impl Listener {
    /// Cancel-safe.
    pub(crate) async fn next(&mut self) -> Option<Heard> {
        self.0.recv().await
    }

    /// Takes what the child still says after a response, until it falls quiet.
    pub(crate) async fn aftermath(mut self, mut take: impl FnMut(Heard)) {
        let last_call = Instant::now() + LONGEST_AFTERMATH;
        while Instant::now() < last_call
            && let Ok(Some(heard)) = timeout_at(Instant::now() + QUIET, self.next()).await
        {
            take(heard);
        }
    }
}

pub(crate) async fn answer(peer: &Peer, request: &Id, outcome: RequestPermissionOutcome) {
    peer.respond(request, Ok(RequestPermissionResponse::new(outcome))).await;
}
