//! One owner's connection to one MCP server.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use partywall_child::{Exceeded, Pooled, Process};
use rmcp::{
    RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResult, ListToolsRequest, PaginatedRequestParams, Tool,
    },
    service::RunningService,
};
use scopeguard::{ScopeGuard, guard};
use serde::Deserialize;
use serde_json::json;
use tokio::{sync::mpsc::Receiver, time::timeout};

use super::{
    bearer::Bearer,
    catalog::Listing,
    elicitation::{Asked, Handler},
};

const MAX_PAGES: usize = 100;
const PROBE_PATIENCE: Duration = Duration::from_secs(3);

pub(super) type Client = RunningService<RoleClient, Handler>;

pub(crate) struct Connection {
    client: Client,
    process: Option<Process>,
    pub(super) bearer: Bearer,
    /// A request went unanswered, so the server may be stuck or gone.
    is_suspect: AtomicBool,
    is_condemned: AtomicBool,
    calls: AtomicUsize,
}

impl Connection {
    pub(super) fn new(client: Client, process: Option<Process>, bearer: Bearer) -> Self {
        let (is_suspect, is_condemned, calls) = Default::default();
        Self { client, process, bearer, is_suspect, is_condemned, calls }
    }

    pub(super) async fn list(&self) -> Result<Listing, ServiceError> {
        let tools = async {
            match self.client.list_all_tools_with_max_pages(MAX_PAGES).await {
                Err(ServiceError::ResponseDecode { .. }) => self.list_one_by_one().await,
                listed => Ok(listed?.items),
            }
        };
        let instructions = self.client.peer_info().and_then(|server| server.instructions.clone());
        Ok(Listing { tools: self.watched(tools).await?, instructions })
    }

    /// rmcp reads no tool of a page on which one is malformed.
    async fn list_one_by_one(&self) -> Result<Vec<Tool>, ServiceError> {
        let (mut tools, mut cursor) = (Vec::new(), None);
        for _ in 0..MAX_PAGES {
            let request =
                ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let page = json!(self.client.send_request(request.into()).await?);
            for tool in page["tools"].as_array().ok_or(ServiceError::UnexpectedResponse)? {
                match (Tool::deserialize(tool), tool["name"].as_str()) {
                    (Ok(tool), _) => tools.push(tool),
                    (Err(_), tool) => tracing::warn!(tool, "a malformed tool is left out"),
                }
            }
            cursor = page["nextCursor"].as_str().map(Into::into);
            if cursor.is_none() {
                break;
            }
        }
        Ok(tools)
    }

    /// Dropping the future tells the server to stop.
    pub(super) async fn call(
        &self,
        call: CallToolRequestParams,
    ) -> Result<CallToolResult, ServiceError> {
        self.calls.fetch_add(1, Relaxed);
        let _under_way = guard(&self.calls, |calls| _ = calls.fetch_sub(1, Relaxed));
        self.watched(self.client.call_tool(call)).await
    }

    pub(super) fn questions(&self) -> Receiver<Asked> {
        self.client.service().listen()
    }

    /// Probes a suspect connection. One that does not answer is never used again. A
    /// server that is busy with a call may be unable to answer, and that call may be someone else's.
    pub(super) async fn is_sound(&self) -> bool {
        let is_idle = || self.calls.load(Relaxed) == 0;
        if is_idle()
            && self.is_suspect.swap(false, Relaxed)
            && !matches!(timeout(PROBE_PATIENCE, self.list()).await, Ok(Ok(_)))
            && is_idle()
        {
            self.is_condemned.store(true, Relaxed);
        }
        self.is_alive()
    }

    /// The limit for which its process was stopped, if that is why a call was lost.
    pub(super) async fn exceeded(&self) -> Option<Exceeded> {
        timeout(PROBE_PATIENCE, self.process.as_ref()?.ended()).await.ok()?.exceeded()
    }

    async fn watched<T>(
        &self,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T, ServiceError> {
        // A timeout or a cancel drops this too.
        let on_failure = guard(&self.is_suspect, |is_suspect| is_suspect.store(true, Relaxed));
        request.await.inspect(|_| _ = ScopeGuard::into_inner(on_failure))
    }
}

impl Pooled for Connection {
    fn is_alive(&self) -> bool {
        let is_closed = self.is_condemned.load(Relaxed) || self.client.is_transport_closed();
        !is_closed && self.process.as_ref().is_none_or(Process::is_alive)
    }

    async fn stop(&self) {
        self.client.cancellation_token().cancel();
        if let Some(process) = &self.process {
            process.stop().await;
        }
    }
}
