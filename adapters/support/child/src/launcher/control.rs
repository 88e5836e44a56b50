//! The socket that is a launcher's standard input.
//!
//! The server writes a plan on one line, and later closes its side to stop the child, as its death
//! does too. The launcher answers in [`Report`]s: a byte each, some with a descriptor.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::{
    cmsg_space,
    io::retry_on_intr,
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage,
        SendFlags, recvmsg, sendmsg,
    },
};

use super::os;
use crate::limits::Limit;

pub(crate) enum Report {
    /// The socket on which the child looks names up.
    Resolver(OwnedFd),
    /// A socket that takes its connections.
    Listener(OwnedFd),
    /// The way to its input. It comes last, once the child is confined.
    Input(OwnedFd),
    /// It has been stopped for passing this.
    Exceeded(Limit),
}

impl Report {
    pub(super) fn send(&self, control: impl AsFd) -> io::Result<()> {
        let (byte, descriptor) = match self {
            Self::Resolver(socket) => (b'r', Some(socket)),
            Self::Listener(socket) => (b'l', Some(socket)),
            Self::Input(pipe) => (b'i', Some(pipe)),
            Self::Exceeded(Limit::Memory) => (b'M', None),
            Self::Exceeded(Limit::Pids) => (b'P', None),
            Self::Exceeded(Limit::Disk) => (b'D', None),
        };
        let descriptors: Vec<BorrowedFd> = descriptor.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
        let mut beside = SendAncillaryBuffer::new(&mut space);
        beside.push(SendAncillaryMessage::ScmRights(&descriptors));
        retry_on_intr(|| {
            sendmsg(&control, &[IoSlice::new(&[byte])], &mut beside, SendFlags::empty())
        })?;
        Ok(())
    }

    /// `None` once the launcher has gone.
    pub(crate) fn receive(control: impl AsFd) -> io::Result<Option<Self>> {
        let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))]);
        let mut beside = RecvAncillaryBuffer::new(&mut space);
        let mut buffers = [IoSliceMut::new(&mut byte)];
        if retry_on_intr(|| recvmsg(&control, &mut buffers, &mut beside, os::RECEIVE))?.bytes == 0 {
            return Ok(None);
        }
        let descriptor = beside.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Ok(Some(match (&byte, descriptor) {
            (b"r", Some(socket)) => Self::Resolver(socket),
            (b"l", Some(socket)) => Self::Listener(socket),
            (b"i", Some(pipe)) => Self::Input(pipe),
            (b"M", _) => Self::Exceeded(Limit::Memory),
            (b"P", _) => Self::Exceeded(Limit::Pids),
            (b"D", _) => Self::Exceeded(Limit::Disk),
            _ => return Err(io::Error::other("a descriptor was lost; are too many files open?")),
        }))
    }
}
