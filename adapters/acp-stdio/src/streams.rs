//! The door on byte streams.

use std::{io, time::Duration};

use partywall_acp_wire::{Line, Lines, Peer};
use partywall_core::quota::Held;
use tokio::{
    io::{AsyncRead, AsyncWrite, DuplexStream},
    time::timeout,
};

use crate::{
    connection::{CloseReason, Connection, Inbox},
    door::{Access, AcpDoor, Error, PORTABLE_MESSAGE_BYTES},
};

/// How long a shutdown waits for clients to take their last answers.
const LAST_WORDS: Duration = Duration::from_secs(5);

impl AcpDoor {
    /// Serves one client, a message a line. At the end of `input` its prompts are cancelled, and
    /// this returns once every request is answered.
    pub async fn serve(
        &self,
        agent: &str,
        access: Access,
        input: impl AsyncRead + Send + Unpin,
        output: impl AsyncWrite + Unpin,
    ) -> Result<(), Error> {
        Ok(self.on_lines(agent, access, input, output)?.await?)
    }

    /// Opens a connection within this process, to test an agent with no subprocess. Hand the
    /// stream to any ACP client, and drop it to hang up. Call it inside a Tokio runtime.
    ///
    /// ```
    /// # use partywall_acp_stdio::{Access, AcpDoor};
    /// # use partywall_core::{BoxError, identity::Scope};
    /// use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    ///
    /// # async fn test(door: AcpDoor, alice: Scope) -> Result<(), BoxError> {
    /// let mut stream = BufReader::new(door.connect("shout", Access::Admitted(alice))?);
    /// let hello = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}"#;
    /// stream.write_all(format!("{hello}\n").as_bytes()).await?;
    /// let answer = stream.lines().next_line().await?;
    /// # Ok(()) }
    /// ```
    pub fn connect(&self, agent: &str, access: Access) -> Result<DuplexStream, Error> {
        let (theirs, ours) = tokio::io::duplex(64 << 10);
        let (input, output) = tokio::io::split(ours);
        tokio::spawn(self.on_lines(agent, access, input, output)?);
        Ok(theirs)
    }

    /// Ends every connection, once its prompts have their answers. Call it after
    /// [`Sessions::drain`](partywall_core::sessions::Sessions::drain), since a prompt that is still
    /// open is otherwise cancelled.
    pub async fn shut_down(&self) {
        self.closing.raise();
        self.serving.close();
        if timeout(LAST_WORDS, self.serving.wait()).await.is_err() {
            tracing::warn!("some ACP clients did not take their last answers");
        }
    }

    fn on_lines<R: AsyncRead + Send + Unpin, W: AsyncWrite + Unpin>(
        &self,
        agent: &str,
        access: Access,
        input: R,
        output: W,
    ) -> Result<impl Future<Output = io::Result<()>> + use<R, W>, Error> {
        let (peer, outbox) = Peer::new(self.max_message_bytes.max(PORTABLE_MESSAGE_BYTES));
        let connection = Connection::open(self, agent, access, peer)?;
        let mut lines = Lines::new(input, self.max_message_bytes);
        Ok(self.serving.track_future(async move {
            match tokio::join!(connection.run(&mut lines), outbox.write_lines(output)) {
                (CloseReason::Broken(error), _) => Err(error),
                (_, written) => written,
            }
        }))
    }
}

impl<R: AsyncRead + Send + Unpin> Inbox for Lines<R> {
    const IS_PUBLIC: bool = false;

    async fn receive(&mut self, _sender: Option<Held>) -> Result<Line, CloseReason> {
        self.next().await.map_err(CloseReason::Broken)?.ok_or(CloseReason::HungUp)
    }
}
