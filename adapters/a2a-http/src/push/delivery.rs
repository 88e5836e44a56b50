//! Posts changes of state to their receivers.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    time::Duration,
};

use axum::{body::Bytes, http::header::CONTENT_TYPE};
use partywall_a2a_wire::Dialect;
use partywall_core::{
    lock::lock,
    quota::{Quota, Share},
    sessions::Notifier,
    task::{Hook, TaskId, TaskView},
};
use reqwest::{Client, RequestBuilder, redirect};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{config::Config, guard::Guard};
use crate::render::{About, Shape, Shown};

const TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_AFTER_S: [u64; 3] = [1, 4, 16];
const BACKLOG_PER_SUBJECT: usize = 1024;

/// Delivers push notifications, to public addresses and to the hosts that it is told to trust.
///
/// Each receiver gets a task's changes in order. Deliveries are held in memory only.
pub struct Pusher(Arc<Inner>);

struct Inner {
    guard: Guard,
    /// Made on first use, because it reads the system's certificates.
    client: OnceLock<reqwest::Result<Client>>,
    backlog: Quota,
    /// A queue exists for as long as a task is working through it.
    queues: Mutex<HashMap<Receiver, VecDeque<Delivery>>>,
    queue_emptied: Notify,
}

type Receiver = (TaskId, String);

struct Delivery {
    config: Config,
    body: Bytes,
    _share: Share,
}

impl Pusher {
    /// A pusher that also posts to `allowed_hosts`, whatever their addresses.
    pub fn new(allowed_hosts: impl IntoIterator<Item = String>) -> Self {
        Self(Arc::new(Inner {
            guard: Guard::new(allowed_hosts),
            client: OnceLock::new(),
            backlog: Quota::new("the push backlog", BACKLOG_PER_SUBJECT),
            queues: Mutex::default(),
            queue_emptied: Notify::new(),
        }))
    }

    /// Waits up to `patience` for the deliveries under way, before the process exits.
    pub async fn flush(&self, patience: Duration) {
        let emptied = async {
            while !self.0.queues().is_empty() {
                self.0.queue_emptied.notified().await;
            }
        };
        let _ = timeout(patience, emptied).await;
    }

    pub(crate) fn guard(&self) -> &Guard {
        &self.0.guard
    }
}

impl Notifier for Pusher {
    fn notify(&self, view: &TaskView, hook: &Hook) {
        let Some(config) = Config::of(hook) else { return };
        let task = &view.task;
        let body = if config.speaks_0_3 {
            serde_json::to_vec(&Shown::new(view.clone(), Shape::whole(Dialect::V03)).as_event())
        } else {
            serde_json::to_vec(&About::new(Dialect::V1, task).status_update(&task.status, false))
        };
        let (Ok(body), Ok(_share)) = (body, self.0.backlog.take(&task.owner)) else {
            return tracing::warn!(task = %task.id, "a push was dropped: its owner's backlog is full");
        };
        let delivery = Delivery { config, body: body.into(), _share };
        match self.0.queues().entry((task.id, hook.id.clone())) {
            Entry::Occupied(queue) => queue.into_mut().push_back(delivery),
            Entry::Vacant(queue) => {
                tokio::spawn(self.0.clone().work_through(queue.key().clone()));
                queue.insert([delivery].into());
            }
        }
    }
}

impl Inner {
    async fn work_through(self: Arc<Self>, receiver: Receiver) {
        while let Some(delivery) = self.next_in(&receiver) {
            if let Err(reason) = self.deliver(&delivery).await {
                tracing::warn!(task = %receiver.0, reason, "a push was not delivered");
            }
        }
        self.queue_emptied.notify_one();
    }

    fn next_in(&self, receiver: &Receiver) -> Option<Delivery> {
        let mut queues = self.queues();
        queues.get_mut(receiver)?.pop_front().or_else(|| queues.remove(receiver).and(None))
    }

    /// The reason for a failure leaves out the URL, which may hold a secret.
    async fn deliver(&self, delivery: &Delivery) -> Result<(), String> {
        let mut pauses = RETRY_AFTER_S.into_iter();
        loop {
            let reason = match self.request(delivery)?.send().await.map(|reply| reply.status()) {
                Ok(status) if status.is_success() => return Ok(()),
                Ok(status) if !status.is_server_error() => return Err(status.to_string()),
                Ok(status) => status.to_string(),
                Err(error) => format!("{:?}", error.without_url()),
            };
            sleep(Duration::from_secs(pauses.next().ok_or(reason)?)).await;
        }
    }

    fn request(&self, delivery: &Delivery) -> Result<RequestBuilder, String> {
        let Delivery { config, body, .. } = delivery;
        // Checked again, for it may have been stored by a replica that allowed more.
        let url = self.guard.check(&config.url).map_err(|refusal| refusal.to_string())?;
        let client = self.client.get_or_init(|| {
            // A proxy would resolve the name itself, past the guard.
            let direct = Client::builder().no_proxy().dns_resolver(self.guard.clone());
            direct
                .redirect(redirect::Policy::none())
                .timeout(TIMEOUT)
                .pool_max_idle_per_host(0)
                .build()
        });
        let request = client.as_ref().map_err(ToString::to_string)?.post(url);
        // These replace the header made from a user in the URL, where two would be refused.
        let headers = config.headers().map_err(|refusal| refusal.to_string())?;
        Ok(request.header(CONTENT_TYPE, "application/json").headers(headers).body(body.clone()))
    }

    fn queues(&self) -> MutexGuard<'_, HashMap<Receiver, VecDeque<Delivery>>> {
        lock(&self.queues)
    }
}
