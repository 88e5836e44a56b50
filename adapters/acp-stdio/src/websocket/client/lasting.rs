//! A bridge that outlasts its token and its connection.
//!
//! It brings each new token in band. Once cut off, it dials again when the editor next asks for something.

use std::{io, sync::Mutex, time::Duration};

use partywall_acp_wire::{Line, Lines, write_line};
use partywall_core::lock::lock;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream, duplex},
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::{
    bridge::{BridgeError, MAX_MESSAGE_BYTES, Socket, dial, relay},
    editor::Editor,
};

const PIPE_BYTES: usize = 64 << 10;

/// How often an idle bridge looks for a new token.
const RENEWAL_POLL: Duration = Duration::from_secs(5);
const BRIEFLY: Duration = Duration::from_millis(100);

/// How long a request waits for a server that is restarting.
const RESTART_TIME: Duration = Duration::from_secs(30);
const REDIAL_PAUSE: Duration = Duration::from_millis(500);

/// Like [`bridge`](super::bridge()), but it asks `token` for a current one as it goes, and ends only with
/// `input`. A request that was under way when the connection broke is answered with an error, and is
/// never sent again.
pub async fn lasting_bridge(
    url: &str,
    token: impl AsyncFn() -> Result<String, BridgeError>,
    input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> Result<(), BridgeError> {
    let mut lines = Lines::new(input, MAX_MESSAGE_BYTES);
    let bridge = Bridge { url, token, editor: Mutex::default(), renewed: Notify::new() };
    let (mut dialled, mut first) = (Ok(bridge.dial().await?), None);
    loop {
        let why = match dialled {
            Ok((socket, token)) => {
                match bridge.converse(socket, token, first, &mut lines, &mut output).await {
                    Err(BridgeError::Editor(error)) => return Err(error.into()),
                    Err(cut_off) => cut_off,
                    Ok(()) => return Ok(()),
                }
            }
            Err(refusal) => {
                first.inspect(|line| _ = lock(&bridge.editor).upward(line));
                refusal
            }
        };
        tracing::warn!(%why, "the server will be dialled again at the next request");
        let answers = lock(&bridge.editor).cut_off(&why);
        for answer in answers {
            write_line(&mut output, answer).await?;
        }
        let gave_up_at = Instant::now();
        first = loop {
            match next_line(&mut lines).await? {
                Some(line) if Editor::is_request(&line) => break Some(line),
                Some(_) => {}
                None => return Ok(()),
            }
        };
        // A request that was queued behind the last has done its waiting.
        let has_waited = matches!(why, BridgeError::Unreachable(_) | BridgeError::Refused(_))
            && gave_up_at.elapsed() < REDIAL_PAUSE;
        dialled = if has_waited { bridge.dial().await } else { bridge.dial_patiently().await };
    }
}

struct Bridge<'a, T> {
    url: &'a str,
    token: T,
    editor: Mutex<Editor>,
    renewed: Notify,
}

impl<T: AsyncFn() -> Result<String, BridgeError>> Bridge<'_, T> {
    async fn dial(&self) -> Result<(Socket, String), BridgeError> {
        let token = (self.token)().await?;
        Ok((dial(self.url, Some(&token)).await?, token))
    }

    async fn dial_patiently(&self) -> Result<(Socket, String), BridgeError> {
        let began = Instant::now();
        loop {
            match self.dial().await {
                Err(BridgeError::Unreachable(_) | BridgeError::Refused(502..=504))
                    if began.elapsed() < RESTART_TIME =>
                {
                    sleep(REDIAL_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Serves one connection, until it or the editor's input ends.
    async fn converse(
        &self,
        socket: Socket,
        token: String,
        first: Option<Vec<u8>>,
        lines: &mut Lines<impl AsyncRead + Unpin>,
        output: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), BridgeError> {
        let ((up, relay_input), (relay_output, down)) = (duplex(PIPE_BYTES), duplex(PIPE_BYTES));
        let downward = async {
            let mut heard = Lines::new(down, MAX_MESSAGE_BYTES);
            while let Some(line) = next_line(&mut heard).await? {
                if let Some(answer) = Editor::renewed(&line) {
                    answer.map_err(|refusal| BridgeError::NotSignedIn(refusal.into()))?;
                    self.renewed.notify_one();
                }
                let told = lock(&self.editor).downward(line);
                if let Some(line) = told {
                    write_line(output, line).await?;
                }
            }
            Ok::<_, BridgeError>(())
        };
        // What the relay has passed on is told before why it ended.
        let relaying = async { Ok(relay(socket, relay_input, relay_output).await) };
        tokio::select! {
            biased;
            Err(error) = self.upward(token, first, lines, up) => Err(error),
            outcome = async { tokio::try_join!(relaying, downward) } => outcome?.0,
        }
    }

    /// A write that fails is left for the relay to explain.
    async fn upward(
        &self,
        mut token: String,
        mut next: Option<Vec<u8>>,
        lines: &mut Lines<impl AsyncRead + Unpin>,
        mut up: DuplexStream,
    ) -> Result<(), BridgeError> {
        let mut send =
            async |message: Vec<u8>| _ = up.write_all(&[&message[..], b"\n"].concat()).await;
        loop {
            let can_renew = lock(&self.editor).is_greeted();
            // Only a request needs a token. A cancel or an answer must not wait for one.
            let patience = if next.as_deref().is_some_and(Editor::is_request) {
                Duration::MAX
            } else {
                BRIEFLY
            };
            // Noted before any wait, so that it is answered if the connection ends meanwhile.
            let messages = next.map(|line| lock(&self.editor).upward(&line)).unwrap_or_default();
            match timeout(patience, (self.token)()).await {
                Ok(Err(over @ BridgeError::NotSignedIn(_))) => return Err(over),
                // It may be someone else's, so nothing follows it until the server has taken it.
                Ok(Ok(latest)) if latest != token && can_renew => {
                    send(Editor::renewal(&latest)).await;
                    self.renewed.notified().await;
                    token = latest;
                }
                _ => {}
            }
            for message in messages {
                send(message).await;
            }
            next = match timeout(RENEWAL_POLL, next_line(lines)).await {
                Ok(Ok(None)) => return Ok(()),
                Ok(line) => line?,
                Err(_) => None,
            };
        }
    }
}

async fn next_line(lines: &mut Lines<impl AsyncRead + Unpin>) -> io::Result<Option<Vec<u8>>> {
    match lines.next().await? {
        Some(Line::Whole(bytes)) => Ok(Some(bytes)),
        Some(Line::TooLong) => Err(io::Error::other("a message is over 256 MiB")),
        None => Ok(None),
    }
}
