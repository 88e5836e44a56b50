//! A JSON-RPC call to any replica, which may be cut off at any point.

use std::{sync::Arc, time::Duration};

use axum::{body::Body, http::Request};
use http_body_util::BodyExt;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use partywall_core::{Signal, lock::lock};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::stage::{REPLICAS, Stage};

const SOCKET_FRAMES: usize = 4096;

/// A caller hangs up on a replica that says nothing for this long.
const PATIENCE: Duration = Duration::from_secs(6);

pub(crate) struct Call {
    stage: Arc<Stage>,
    user: &'static str,
    frames: mpsc::Receiver<String>,
    gone: Signal,
    _serving: AbortOnDropHandle<()>,
}

/// A whole answer, or one event of a stream.
pub(crate) struct Reply {
    pub(crate) event_id: Option<String>,
    pub(crate) body: Value,
}

impl Call {
    /// `None` if the replica that was picked is down.
    pub(crate) fn begin(
        stage: &Arc<Stage>,
        (user, agent): (&'static str, &str),
        method: &str,
        params: &Value,
        last_event: Option<&str>,
    ) -> Option<Self> {
        let replica = lock(&stage.replicas)[stage.below(REPLICAS)].clone()?;
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let request = Request::post(format!("/a2a/{agent}"))
            .header("a2a-version", "1.0")
            .header("authorization", format!("Bearer {user}"))
            .header("last-event-id", last_event.unwrap_or_default());
        let request = request.body(Body::from(body.to_string())).unwrap();
        let (sender, frames) = mpsc::channel(SOCKET_FRAMES);
        let serving = replica.runtime.spawn(async move {
            let Ok(response) = TowerToHyperService::new(replica.door).call(request).await;
            let mut body = response.into_body();
            while let Some(Ok(frame)) = body.frame().await {
                let text = String::from_utf8(frame.into_data().unwrap().into()).unwrap();
                let _ = sender.send(text).await;
            }
        });
        Some(Self {
            stage: stage.clone(),
            user,
            frames,
            gone: replica.gone,
            _serving: AbortOnDropHandle::new(serving),
        })
    }

    pub(crate) async fn next(&mut self) -> Option<Reply> {
        let frame = tokio::select! {
            biased;
            frame = timeout(PATIENCE, self.frames.recv()) => frame.ok()??,
            () = self.gone.raised() => return None,
        };
        self.stage.ledger().overheard(self.user, &frame);
        let field = |name| frame.lines().find_map(|line| line.strip_prefix(name));
        let body = serde_json::from_str(field("data: ").unwrap_or(&frame)).unwrap_or_default();
        Some(Reply { event_id: field("id: ").map(Into::into), body })
    }
}
