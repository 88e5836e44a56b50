//! The connection to one child.

use std::{path::Path, time::Duration};

use partywall_acp_wire::{
    Lines, Peer, ProtocolVersion, RequestError, Unsent,
    schema::{
        AgentCapabilities, AuthenticateRequest, ErrorCode, Implementation, InitializeRequest,
        InitializeResponse,
    },
};
use partywall_child::{Child, Pooled, Process};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::{error::Error, routes::Routes, session::Slots};

/// The longest line taken from a child: as much as a whole reply may be by default.
const MAX_LINE_BYTES: usize = 32 << 20;

pub(crate) struct Link {
    pub(crate) peer: Peer,
    pub(crate) routes: Routes,
    pub(crate) sessions: Slots,
    pub(crate) offers: AgentCapabilities,
    login_methods: Vec<String>,
    start_timeout: Duration,
    process: Process,
    _pump: AbortOnDropHandle<()>,
}

impl Link {
    /// Shakes hands with a child that has just been started.
    pub(crate) async fn open(
        child: Child,
        auth_method: Option<&str>,
        start_timeout: Duration,
    ) -> Result<Self, Error> {
        let mut link = Self::over(child, start_timeout);
        // The default capabilities offer no files, no terminal and no elicitation.
        let us = Implementation::new("partywall", env!("CARGO_PKG_VERSION"));
        let hello = InitializeRequest::new(ProtocolVersion::V1).client_info(us);
        let hello: InitializeResponse = link.set_up("initialize", hello).await?;
        if hello.protocol_version != ProtocolVersion::V1 {
            return Err(Error::Version(hello.protocol_version));
        }
        link.offers = hello.agent_capabilities;
        link.login_methods = hello.auth_methods.iter().map(|way| way.id().to_string()).collect();
        if let Some(method) = auth_method {
            let request = AuthenticateRequest::new(method.to_owned());
            link.set_up::<IgnoredAny>("authenticate", request).await?;
        }
        Ok(link)
    }

    fn over(Child { stdin, stdout, process, .. }: Child, start_timeout: Duration) -> Self {
        let ((peer, outbox), routes) = (Peer::new(usize::MAX), Routes::default());
        let reading = routes.clone().deliver(peer.clone(), Lines::new(stdout, MAX_LINE_BYTES));
        // Whichever ends first, the other is dropped: that stops the child and wakes its turns.
        let pump = tokio::spawn(async move {
            tokio::select! {
                () = reading => {}
                Err(error) = outbox.write_lines(stdin) => {
                    tracing::warn!(%error, "a child cannot be written to");
                }
            }
        });
        Self {
            peer,
            routes,
            sessions: Slots::default(),
            offers: AgentCapabilities::default(),
            login_methods: Vec::new(),
            start_timeout,
            process,
            _pump: AbortOnDropHandle::new(pump),
        }
    }

    /// Its owner's private folder.
    pub(crate) fn folder(&self) -> &Path {
        self.process.folder()
    }

    /// A request that comes before a prompt, and so has a time limit.
    pub(crate) async fn set_up<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: impl Serialize,
    ) -> Result<T, Error> {
        match timeout(self.start_timeout, self.peer.request(method, params)).await {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(error)) => Err(self.explain(method, error).await),
            Err(_) => Err(Error::Silent(method)),
        }
    }

    pub(crate) async fn explain(&self, method: &'static str, source: RequestError) -> Error {
        match &source {
            RequestError::Unsent(Unsent::Gone) => Error::Ended(method, self.process.ended().await),
            RequestError::Refused(refusal)
                if refusal.code == ErrorCode::AuthRequired || method == "authenticate" =>
            {
                Error::Login { offered: self.login_methods.clone(), source }
            }
            _ => Error::Request(method, source),
        }
    }
}

impl Pooled for Link {
    fn is_alive(&self) -> bool {
        !self.peer.is_gone() && self.process.is_alive()
    }

    async fn stop(&self) {
        self.process.stop().await;
    }
}
