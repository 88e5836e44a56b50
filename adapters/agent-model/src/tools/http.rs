//! rmcp's HTTP client, made to cope with what servers really answer.

use std::{collections::HashMap, sync::Arc};

use futures_util::TryStreamExt;
use partywall_core::json;
use reqwest::{
    Client,
    header::{HeaderName, HeaderValue},
};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest, ServerJsonRpcMessage},
    transport::{
        common::client_side_sse::BoxedSseResponse,
        streamable_http_client::{
            SseError, StreamableHttpClient, StreamableHttpError,
            StreamableHttpPostResponse as Response,
        },
    },
};

use super::bearer::Bearer;

type Headers = HashMap<HeaderName, HeaderValue>;
type Outcome<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(super) struct Tolerant {
    pub(super) client: Client,
    pub(super) bearer: Bearer,
}

impl StreamableHttpClient for Tolerant {
    type Error = reqwest::Error;

    /// MCP asks for a 404 once a session is forgotten, but many servers answer 400, or with an error
    /// that names no request, which rmcp would wait on. After an expiry rmcp sends the request again,
    /// so for a call it takes the server's word that the session was why it did nothing.
    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<Response> {
        let has_session = session.is_some();
        let is_call = match &message {
            ClientJsonRpcMessage::Request(sent) => {
                matches!(sent.request, ClientRequest::CallToolRequest(_))
            }
            _ => false,
        };
        let sent = self
            .client
            .post_message(uri, message, session, self.bearer.token().or(token), headers)
            .await;
        let refusal = match sent {
            Ok(Response::Json(ServerJsonRpcMessage::Error(refusal), _)) if refusal.id.is_none() => {
                refusal.error.message
            }
            Err(StreamableHttpError::UnexpectedServerResponse(said))
                if said.starts_with("HTTP 400") =>
            {
                said
            }
            Ok(Response::Sse(events, session)) => {
                return Ok(Response::Sse(mended(events), session));
            }
            other => return other,
        };
        let says = |words| refusal.to_lowercase().contains(words);
        let is_about_session =
            ["no valid session", "invalid session", "session not found"].into_iter().any(says);
        Err(if has_session && (is_about_session || !is_call) {
            StreamableHttpError::SessionExpired
        } else {
            StreamableHttpError::UnexpectedServerResponse(refusal)
        })
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<()> {
        self.client.delete_session(uri, session, self.bearer.token().or(token), headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<BoxedSseResponse> {
        self.client
            .get_stream(uri, session, last_event, self.bearer.token().or(token), headers)
            .await
            .map(mended)
    }
}

fn mended(events: BoxedSseResponse) -> BoxedSseResponse {
    Box::pin(events.and_then(async |mut event| {
        let fit = json::limit_values(event.data.as_deref().unwrap_or_default().as_bytes());
        fit.map_err(|unfit| SseError::Body(unfit.into()))?;
        event.data =
            event.data.map(|data| String::from_utf8_lossy(&json::mend(data.as_bytes())).into());
        Ok(event)
    }))
}
