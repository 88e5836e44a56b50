//! Posts a change of state to its receiver.

use std::sync::OnceLock;

use axum::http::header::CONTENT_TYPE;
use partywall_a2a_wire::Dialect;
use partywall_core::{
    Weigh, async_trait, offload,
    sessions::{Notified, Notifier},
    task::{Hook, TaskView},
};
use partywall_remote::Guard;
use reqwest::{Client, RequestBuilder};

use super::config::Config;
use crate::render::{About, Shape, Shown};

/// Delivers push notifications, to public addresses and to the hosts that it is told to trust.
pub struct Pusher {
    guard: Guard,
    /// Made on first use, because it reads the system's certificates.
    client: OnceLock<reqwest::Result<Client>>,
}

impl Pusher {
    /// A pusher that also posts to `allowed_hosts`, whatever their addresses.
    pub fn new(allowed_hosts: impl IntoIterator<Item = String>) -> Self {
        Self { guard: Guard::new(allowed_hosts), client: OnceLock::new() }
    }

    pub(crate) fn guard(&self) -> &Guard {
        &self.guard
    }

    fn request(&self, view: TaskView, hook: &Hook) -> Result<RequestBuilder, String> {
        let config = Config::of(hook).ok_or("its configuration cannot be read")?;
        // Checked again, for it may have been stored by a replica that allowed more.
        let url = self.guard.check(&config.url).map_err(|why| format!("url {why}"))?;
        let client = self.client.get_or_init(|| self.guard.client());
        let request = client.as_ref().map_err(ToString::to_string)?.post(url);
        // These replace the header made from a user in the URL, where two would be refused.
        let headers = config.headers().map_err(|refusal| refusal.to_string())?;
        let body =
            offload(view.weight(), || body(view, &config)).map_err(|error| error.to_string())?;
        Ok(request.header(CONTENT_TYPE, "application/json").headers(headers).body(body))
    }
}

#[async_trait]
impl Notifier for Pusher {
    async fn notify(&self, view: TaskView, hook: &Hook) -> Notified {
        let request = match self.request(view, hook) {
            Ok(request) => request,
            Err(reason) => return Notified::Refused(reason),
        };
        match request.send().await.map(|reply| reply.status()) {
            Ok(status) if status.is_success() => Notified::Told,
            Ok(status) if status.is_server_error() => Notified::Failed(status.to_string()),
            Ok(status) => Notified::Refused(status.to_string()),
            // The URL may hold a secret.
            Err(error) => Notified::Failed(format!("{:?}", error.without_url())),
        }
    }
}

fn body(view: TaskView, config: &Config) -> serde_json::Result<Vec<u8>> {
    if config.speaks_0_3 {
        return serde_json::to_vec(&Shown::new(view, Shape::whole(Dialect::V03)).as_event());
    }
    serde_json::to_vec(&About::new(Dialect::V1, &view.task).status_update(&view.task.status, false))
}
