//! The server's end of a launcher's control socket.

use std::{
    io, net,
    os::{fd::OwnedFd, unix},
};

use rustix::net::{Shutdown, shutdown};
use tokio::{
    io::Interest,
    net::{TcpListener, UdpSocket, UnixStream, unix::pipe},
};

use crate::{
    launcher::{Plan, Report},
    limits::Limit,
};

pub(crate) struct Control(UnixStream);

/// The server's ends of all that a confined child talks through, but for its output.
pub(crate) struct Ends {
    pub(crate) input: pipe::Sender,
    pub(crate) resolver: Option<UdpSocket>,
    pub(crate) listeners: Vec<TcpListener>,
}

impl Control {
    /// The other end is to be the launcher's standard input.
    pub(crate) fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok((Self(UnixStream::from_std(ours)?), theirs.into()))
    }

    /// Sends the plan, and returns once the child is confined.
    pub(crate) async fn launch(&self, plan: &Plan) -> io::Result<Ends> {
        let line = serde_json::to_string(plan)? + "\n";
        let mut unsent = line.as_bytes();
        while !unsent.is_empty() {
            let write = || Ok(rustix::io::write(&self.0, unsent)?);
            unsent = &unsent[self.0.async_io(Interest::WRITABLE, write).await?..];
        }
        let (mut resolver, mut listeners) = (None, Vec::new());
        loop {
            match self.0.async_io(Interest::READABLE, || Report::receive(&self.0)).await? {
                Some(Report::Resolver(socket)) => {
                    resolver = Some(net::UdpSocket::from(unblocked(socket)?).try_into()?);
                }
                Some(Report::Listener(socket)) => {
                    listeners.push(net::TcpListener::from(unblocked(socket)?).try_into()?);
                }
                Some(Report::Input(pipe)) => {
                    return Ok(Ends {
                        input: pipe::Sender::from_owned_fd(pipe)?,
                        resolver,
                        listeners,
                    });
                }
                Some(Report::Exceeded(_)) | None => return Err(io::ErrorKind::UnexpectedEof.into()),
            }
        }
    }

    pub(crate) fn stop(&self) {
        // This fails only if the launcher has gone.
        let _ = shutdown(&self.0, Shutdown::Write);
    }

    /// The limit for which a launcher that has ended stopped its child.
    pub(crate) fn exceeded(&self) -> Option<Limit> {
        match Report::receive(&self.0) {
            Ok(Some(Report::Exceeded(limit))) => Some(limit),
            _ => None,
        }
    }
}

fn unblocked(socket: OwnedFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&socket, true)?;
    Ok(socket)
}
