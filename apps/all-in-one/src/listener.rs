//! Accepts connections, and drops those that never get round to a request or to signing in.

use std::{io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderValue, StatusCode, header::CONNECTION},
    response::Response,
};
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use partywall_core::Signal;
use partywall_http::{LimitedSocket, SocketLimiter};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;

const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// Longer than the 60 s for which common proxies keep an idle connection, so that they close first.
const LATER_REQUESTS: Duration = Duration::from_secs(75);
const MAX_HEAD_BYTES: usize = 128 * 1024;
/// How long answers that are under way get, once the server closes.
const LAST_ANSWERS: Duration = Duration::from_secs(2);

/// Past the usual 128, a burst of connections costs everyone a second for each retry.
const BACKLOG: u32 = 4096;

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `closing` is raised.
pub(crate) async fn serve(
    listener: TcpListener,
    router: Router,
    limiter: SocketLimiter,
    closing: Signal,
) {
    raise_open_file_limit();
    let connections = TaskTracker::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = closing.raised() => break,
        };
        match accepted {
            Ok((stream, _)) => {
                // Without it, each streamed chunk waits for the last one's acknowledgement.
                let _ = stream.set_nodelay(true);
                let limited = limiter.receive(stream);
                let handle = limited.handle().clone();
                let serving = serve_http(limited, router.clone(), closing.clone());
                connections.spawn(handle.scope(serving));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.close();
    let _ = timeout(LAST_ANSWERS, connections.wait()).await;
}

async fn serve_http(stream: LimitedSocket<TcpStream>, router: Router, closing: Signal) {
    let asked = Arc::new(std::sync::OnceLock::new());
    let (routes, has_asked) = (TowerToHyperService::new(router), asked.clone());
    let service = service_fn(move |request| {
        has_asked.get_or_init(|| ());
        let answer = routes.call(request);
        async move { answer.await.map(closing_if_refused) }
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(LATER_REQUESTS)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
    );
    let stays_silent = async {
        sleep(FIRST_REQUEST).await;
        if asked.get().is_some() {
            std::future::pending::<()>().await;
        }
    };
    // A connection's errors are its peer's doing, and concern nobody else.
    tokio::select! {
        biased;
        _ = connection.as_mut() => {}
        () = stays_silent => {}
        () = closing.raised() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

/// No quota counts an idle connection, so a caller who is turned away does not keep one.
fn closing_if_refused(mut response: Response) -> Response {
    if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::TOO_MANY_REQUESTS) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// The usual soft limit of 1024 is meant for programs that call `select`.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(1 << 17);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}
