//! A bridge that outlasts its token and its connection.
//!
//! It brings each new token in band. Once cut off, it dials again when the editor next asks for something.

use std::{io, sync::Mutex, time::Duration};

use partywall_acp_wire::{Line, Lines, write_line};
use partywall_core::{BoxError, lock::lock};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream, duplex},
    time::{Instant, sleep, timeout},
};

use super::{
    bridge::{BridgeError, MAX_MESSAGE_BYTES, Socket, dial, relay},
    editor::Editor,
};

const PIPE_BYTES: usize = 64 << 10;

/// How often an idle bridge looks for a new token.
const RENEWAL_POLL: Duration = Duration::from_secs(5);

/// How long a request waits for a server that is restarting.
const RESTART_TIME: Duration = Duration::from_secs(30);
const REDIAL_PAUSE: Duration = Duration::from_millis(500);

/// Like [`bridge`](super::bridge()), but it asks `token` for a current one as it goes, and ends only with
/// `input`. A request that was under way when the connection broke is answered with an error, and is
/// never sent again.
pub async fn lasting_bridge(
    url: &str,
    token: impl AsyncFn() -> Result<String, BoxError>,
    input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> Result<(), BridgeError> {
    let mut lines = Lines::new(input, MAX_MESSAGE_BYTES);
    let bridge = Bridge { url, token, editor: Mutex::default() };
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
        first = loop {
            match next_line(&mut lines).await? {
                Some(line) if Editor::is_request(&line) => break Some(line),
                Some(_) => {}
                None => return Ok(()),
            }
        };
        dialled = bridge.dial_patiently().await;
    }
}

struct Bridge<'a, T> {
    url: &'a str,
    token: T,
    editor: Mutex<Editor>,
}

impl<T: AsyncFn() -> Result<String, BoxError>> Bridge<'_, T> {
    async fn dial(&self) -> Result<(Socket, String), BridgeError> {
        let token = (self.token)().await.map_err(BridgeError::NotSignedIn)?;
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
                let told = lock(&self.editor).downward(line);
                if let Some(line) = told {
                    write_line(output, line).await?;
                }
            }
            io::Result::Ok(())
        };
        let relaying = async { tokio::join!(relay(socket, relay_input, relay_output), downward) };
        tokio::select! {
            biased;
            Err(error) = self.upward(token, first, lines, up) => Err(error.into()),
            (relayed, told) = relaying => told.map_err(Into::into).and(relayed),
        }
    }

    /// A write that fails is left for the relay to explain.
    async fn upward(
        &self,
        mut token: String,
        mut next: Option<Vec<u8>>,
        lines: &mut Lines<impl AsyncRead + Unpin>,
        mut up: DuplexStream,
    ) -> io::Result<()> {
        loop {
            // Noted before any wait, so that it is answered if the connection breaks meanwhile.
            let mut messages =
                next.map(|line| lock(&self.editor).upward(&line)).unwrap_or_default();
            if let Some(latest) = (self.token)().await.ok().filter(|latest| *latest != token)
                && lock(&self.editor).renew(&latest, &mut messages)
            {
                token = latest;
            }
            for mut message in messages {
                message.push(b'\n');
                let _ = up.write_all(&message).await;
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
