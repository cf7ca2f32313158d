//! Makes the HTTP library's connections from the target. It blocks, so it has a thread of its own.

use std::{fmt, io};

use longreach_protocol::ops::Tunnel;
use longreach_protocol::{self as protocol, Call};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout,
    RustlsConnector, Transport,
};

use crate::site::Site;

pub(super) fn agent(site: Site, config: Config, abandoned: &CancellationToken) -> ureq::Agent {
    let target = FromTarget { site, runtime: Handle::current(), abandoned: abandoned.clone() };
    let connector =
        ().chain(ConnectProxyConnector::default()).chain(target).chain(RustlsConnector::default());
    ureq::Agent::with_parts(config, connector, Unresolved)
}

/// Names are resolved by the target, as it connects.
#[derive(Debug)]
struct Unresolved;

impl Resolver for Unresolved {
    fn resolve(
        &self,
        _: &Uri,
        _: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

#[derive(Clone)]
struct FromTarget {
    site: Site,
    runtime: Handle,
    abandoned: CancellationToken,
}

impl FromTarget {
    /// A failure travels through the library inside an I/O error.
    fn wait<T>(&self, step: impl Future<Output = protocol::Result<T>>) -> io::Result<T> {
        let result = self.runtime.block_on(self.abandoned.run_until_cancelled(step));
        result.unwrap_or_else(|| Err(protocol::Error::cancelled())).map_err(io::Error::other)
    }
}

impl fmt::Debug for FromTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.site.location.fmt(f)
    }
}

impl<In: Transport> Connector<In> for FromTarget {
    type Out = Either<In, Tunnelled>;

    /// Does not wait for the target, so that the request travels with this.
    fn connect(
        &self,
        details: &ConnectionDetails,
        through_proxy: Option<In>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        if let Some(transport) = through_proxy {
            return Ok(Some(Either::A(transport)));
        }
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']).into();
        let port = details.uri.port_u16().unwrap_or(if details.needs_tls() { 443 } else { 80 });
        let call = self.wait(self.site.send(Tunnel { host, port }))?.into();
        let buffers = LazyBuffers::new(
            details.config.input_buffer_size(),
            details.config.output_buffer_size(),
        );
        Ok(Some(Either::B(Tunnelled {
            target: self.clone(),
            call,
            buffers,
            unread: Vec::new(),
            has_ended: false,
        })))
    }
}

struct Tunnelled {
    target: FromTarget,
    /// The library wants it `Sync`.
    call: Mutex<Call<Tunnel>>,
    buffers: LazyBuffers,
    unread: Vec<u8>,
    has_ended: bool,
}

impl fmt::Debug for Tunnelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}

impl Transport for Tunnelled {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        let (call, segment) = (self.call.get_mut(), Some(self.buffers.output()[..amount].into()));
        Ok(self.target.wait(async {
            match call.input.send(&segment).await {
                Ok(()) => Ok(()),
                Err(closed) => call.reply.wait().await.and(Err(closed)),
            }
        })?)
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        while self.unread.is_empty() && !self.has_ended {
            let call = self.call.get_mut();
            let segment = self.target.wait(async {
                match call.output.recv().await? {
                    Some(segment) => Ok(segment),
                    None => call.reply.wait().await.map(|()| None),
                }
            })?;
            self.has_ended = segment.is_none();
            self.unread = segment.unwrap_or_default().into_vec();
        }
        let room = self.buffers.input_append_buf();
        let length = room.len().min(self.unread.len());
        room[..length].copy_from_slice(self.unread.drain(..length).as_slice());
        self.buffers.input_appended(length);
        Ok(length > 0)
    }

    /// Each connection serves one request.
    fn is_open(&mut self) -> bool {
        false
    }
}
