//! A connection to a keeper: lines of JSON on a Unix socket, which can carry descriptors.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net;

use nix::unistd::geteuid;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::{UnixListener, UnixStream};

const DESCRIPTOR_SPACE: usize = rustix::cmsg_space!(ScmRights(3));

pub(crate) struct Line {
    socket: UnixStream,
    received: Vec<u8>,
    descriptors: Vec<OwnedFd>,
}

/// An abstract address has no limit of a path's length, needs nothing of the filesystem, and goes
/// with its process. Anyone can reach it, so each end checks the other's account.
pub(super) fn listen(keeper: &str) -> io::Result<UnixListener> {
    let listener = net::UnixListener::bind_addr(&net::SocketAddr::from_abstract_name(keeper)?)?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

impl Line {
    pub(super) fn inherited(socket: net::UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self::new(UnixStream::from_std(socket)?))
    }

    /// `None` if the other end is another account's.
    pub(super) fn checked(socket: UnixStream) -> Option<Self> {
        (socket.peer_cred().ok()?.uid() == geteuid().as_raw()).then(|| Self::new(socket))
    }

    /// `None` if that keeper is gone.
    pub(crate) async fn connect(keeper: &str) -> io::Result<Option<Self>> {
        match UnixStream::connect(format!("\0{keeper}")).await {
            // A keeper that leaves resets the connections that it has not accepted yet.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::ConnectionRefused | io::ErrorKind::ConnectionReset
                ) =>
            {
                Ok(None)
            }
            socket => socket.map(Self::checked),
        }
    }

    fn new(socket: UnixStream) -> Self {
        Self { socket, received: Vec::new(), descriptors: Vec::new() }
    }

    pub(crate) async fn send(
        &mut self,
        message: &impl Serialize,
        descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let mut bytes = serde_json::to_vec(message)?;
        bytes.push(b'\n');
        let send = || {
            let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(descriptors));
            Ok(sendmsg(&self.socket, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL)?)
        };
        let sent = self.socket.async_io(Interest::WRITABLE, send).await?;
        self.socket.write_all(&bytes[sent..]).await
    }

    /// The next message, or `None` if the other end has gone or makes no sense. Cancel-safe.
    pub(crate) async fn recv<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut searched = 0;
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.received[searched..]) {
                let line = self.received.drain(..=searched + end);
                return serde_json::from_slice(line.as_slice()).ok();
            }
            searched = self.received.len();
            self.fill().await.ok().filter(|length| *length > 0)?;
        }
    }

    async fn fill(&mut self) -> io::Result<usize> {
        let Self { socket, received, descriptors } = self;
        let receive = || {
            let (mut bytes, mut space) = ([0; 16 << 10], [MaybeUninit::uninit(); DESCRIPTOR_SPACE]);
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let buffers = &mut [IoSliceMut::new(&mut bytes)];
            let length = recvmsg(&*socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes;
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(passed) = message {
                    descriptors.extend(passed);
                }
            }
            received.extend_from_slice(&bytes[..length]);
            Ok(length)
        };
        socket.async_io(Interest::READABLE, receive).await
    }

    /// Sends a message and waits for its answer.
    pub(crate) async fn ask<T: DeserializeOwned>(&mut self, message: &impl Serialize) -> Option<T> {
        self.send(message, &[]).await.ok()?;
        self.recv().await
    }

    /// The descriptors that came with the messages so far.
    pub(crate) fn take_descriptors(&mut self) -> Vec<OwnedFd> {
        std::mem::take(&mut self.descriptors)
    }

    /// Says nothing more, but still listens.
    pub(super) async fn fall_silent(&mut self) {
        self.socket.shutdown().await.ok();
    }

    /// Returns once the other end has gone, or has spoken out of turn.
    pub(super) async fn closed(&mut self) {
        self.fill().await.ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_keeper_that_leaves_during_the_connection_is_gone() {
        let name = format!("longreach-test-{}", std::process::id());
        let listener = listen(&name).unwrap();
        let (line, ()) = tokio::join!(biased; Line::connect(&name), async { drop(listener) });
        assert!(line.unwrap().is_none());
    }
}
