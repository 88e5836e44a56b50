//! Passing a child's requests on to a host that has a key, one at a time and unbuffered.

use std::{convert::Infallible, pin::pin, sync::Mutex};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    client,
    header::{CONNECTION, HOST, HeaderValue, UPGRADE},
    http::uri::Authority,
    server,
    service::service_fn,
    upgrade::{self, OnUpgrade},
};
use hyper_util::rt::TokioIo;
use partywall_core::{BoxError, lock::lock};
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::TcpStream,
};

use crate::{
    Loan,
    entry::{Destination, is_same, parse_host},
    route,
    tls::Tls,
};

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;
/// The most that is held of a request's or a response's head, or of its body at one time.
const BUFFER_BYTES: usize = 128 << 10;

type Body = Either<Incoming, Full<Bytes>>;

/// Whether the child begins with TLS.
pub(crate) async fn is_encrypted(inside: &TcpStream) -> bool {
    let mut first = [0];
    inside.peek(&mut first).await.is_ok() && first == [HANDSHAKE]
}

/// One connection of a child's, and the one that was dialled for it. They end together, so no
/// request can reach a host that was not the one judged and verified.
pub(crate) struct Lending<'a> {
    pub(crate) destination: &'a Destination,
    pub(crate) loans: Vec<&'a Loan>,
}

impl Lending<'_> {
    pub(crate) async fn over_tls(
        &self,
        tls: &Tls,
        inside: TcpStream,
        outside: TcpStream,
    ) -> Result<(), BoxError> {
        let name = self.destination.name();
        let outside = tls.connector.connect(ServerName::try_from(name.clone())?, outside).await;
        let outside = outside.inspect_err(|error| {
            tracing::warn!(host = name, %error, "a key's host was not verified; see SSL_CERT_FILE");
        })?;
        self.relay(tls.acceptor(&name)?.accept(inside).await?, outside).await
    }

    pub(crate) async fn relay(
        &self,
        inside: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        outside: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<(), BoxError> {
        let (sender, far_end) = client::conn::http1::Builder::new()
            .preserve_header_case(true)
            .max_buf_size(BUFFER_BYTES)
            .handshake(TokioIo::new(outside))
            .await?;
        let (sender, upgrades) = (tokio::sync::Mutex::new(sender), Mutex::new(None));
        let service = service_fn(|request| async {
            let answer = self.pass_on(request, &mut *sender.lock().await, &upgrades).await;
            Ok::<_, Infallible>(answer.unwrap_or_else(|(status, why)| refusal(status, why)))
        });
        let child = server::conn::http1::Builder::new()
            .preserve_header_case(true)
            .auto_date_header(false)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(inside), service)
            .with_upgrades();
        let mut child = pin!(child);
        tokio::select! {
            served = &mut child => served?,
            _ = far_end.with_upgrades() => {
                // What the far end sent last is still delivered. A client then dials again.
                if lock(&upgrades).is_none() {
                    child.as_mut().graceful_shutdown();
                }
                child.await?;
            }
        }
        let Some((inside, Some(outside))) = lock(&upgrades).take() else { return Ok(()) };
        let (inside, outside) = tokio::try_join!(inside, outside)?;
        copy_bidirectional(&mut TokioIo::new(inside), &mut TokioIo::new(outside)).await?;
        Ok(())
    }

    async fn pass_on(
        &self,
        mut request: Request<Incoming>,
        sender: &mut client::conn::http1::SendRequest<Incoming>,
        upgrades: &Upgrades,
    ) -> Result<Response<Body>, (StatusCode, &'static str)> {
        if !self.is_for_this_host(&request) {
            return Err((StatusCode::MISDIRECTED_REQUEST, "Host is not the host that was dialled"));
        }
        *request.uri_mut() =
            normalised(&request).ok_or((StatusCode::BAD_REQUEST, "the target is not a path"))?;
        let is_websocket =
            |protocol: &HeaderValue| protocol.as_bytes().eq_ignore_ascii_case(b"websocket");
        if request.headers().get(UPGRADE).is_some_and(is_websocket) {
            *lock(upgrades) = Some((upgrade::on(&mut request), None));
        } else {
            // In another protocol, later requests would go unread.
            request.headers_mut().remove(UPGRADE);
        }
        for loan in &self.loans {
            loan.apply(&mut request).await;
        }
        let sent = async {
            sender.ready().await?;
            sender.send_request(request).await
        };
        let response = sent.await;
        let asked = lock(upgrades).take();
        let mut response = response.map_err(|_| (StatusCode::BAD_GATEWAY, "the host hung up"))?;
        match asked {
            Some((inside, _)) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                *lock(upgrades) = Some((inside, Some(upgrade::on(&mut response))));
            }
            // A host that ignores the upgrade has answered a plain GET, which the key may not open.
            Some(_) if response.status().is_success() => {
                return Err((StatusCode::BAD_GATEWAY, "the host did not open a WebSocket"));
            }
            _ => {}
        }
        Ok(response.map(Either::Left))
    }

    /// Behind one address there may be many sites, and the child may have one of them.
    fn is_for_this_host(&self, request: &Request<Incoming>) -> bool {
        let is_ours = |named: &Authority| {
            parse_host(named.host()).is_some_and(|host| is_same(&host, &self.destination.host))
                && named.port_u16().is_none_or(|port| port == self.destination.port)
                && !named.as_str().contains('@')
        };
        let hosts = Vec::from_iter(request.headers().get_all(HOST));
        matches!(hosts[..], [host] if Authority::try_from(host.as_bytes()).is_ok_and(|it| is_ours(&it)))
            && request.uri().authority().is_none_or(is_ours)
    }
}

/// The child's wish for a WebSocket, and the far end's consent once it has come.
type Upgrades = Mutex<Option<(OnUpgrade, Option<OnUpgrade>)>>;

fn normalised(request: &Request<Incoming>) -> Option<hyper::Uri> {
    let path =
        route::normalised(request.uri().path()).filter(|_| request.method() != Method::CONNECT)?;
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    hyper::Uri::builder().path_and_query(path + &query).build().ok()
}

fn refusal(status: StatusCode, why: &str) -> Response<Body> {
    let mut response = Response::new(Either::Right(format!("partywall: {why}\n").into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}
