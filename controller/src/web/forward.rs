//! A local port that leads to one on a target.

use std::net::{Ipv4Addr, SocketAddr};

use longreach_protocol::ops::Tunnel;
use longreach_protocol::{self as protocol, CHUNK, Call};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::rules::{Act, Operation, Payload};
use crate::site::Site;
use crate::{Client, Error, Place, Result};

/// Further ones wait, so that other calls on the connection never do.
const MAX_CONNECTIONS: usize = 256;

/// A port on this machine's loopback, from [`Client::forward`]. Dropping it closes the port and its connections.
pub struct Forward {
    client: Client,
    site: Site,
    tunnel: Tunnel,
    listener: TcpListener,
    connections: JoinSet<Result<()>>,
}

impl Client {
    /// Listens on `local_port`, or on any for 0, for connections to carry to `host` and `port` as
    /// the machine of `place` sees them. They are served while [`Forward::next_failure`] is awaited.
    pub async fn forward(
        &self,
        place: &Place,
        local_port: u16,
        (host, port): (&str, u16),
    ) -> Result<Forward> {
        self.refuse_agent("open a port on this machine")?;
        let tunnel = Tunnel { host: host.into(), port };
        let act = Act::new(Operation::Forward, [self.locate(place).await?]);
        let listen = |site| async move {
            let listener =
                TcpListener::bind((Ipv4Addr::LOCALHOST, local_port)).await.map_err(|error| {
                    protocol::Error::io(&format!("listen on port {local_port} here"), error)
                        .hint("choose another local port, or 0 for any")
                })?;
            Ok(Forward {
                client: self.clone(),
                site,
                tunnel,
                listener,
                connections: JoinSet::new(),
            })
        };
        self.govern(
            act.with(Payload::Text(format!("any connection to port {port} of {host}"))),
            listen,
        )
        .await
    }
}

impl Forward {
    /// Where it listens.
    pub fn local_address(&self) -> SocketAddr {
        self.listener.local_addr().expect("it is bound")
    }

    /// Takes connections until one fails, and says why. The others go on. Cancel-safe.
    ///
    /// # Errors
    ///
    /// If no more can be taken.
    pub async fn next_failure(&mut self) -> Result<Error> {
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if self.connections.len() < MAX_CONNECTIONS => {
                    let (socket, _) = accepted.map_err(|error| protocol::Error::io("take a connection", error))?;
                    let (client, site, tunnel) = (self.client.clone(), self.site.clone(), self.tunnel.clone());
                    self.connections.spawn(async move {
                        let site = client.revive(&site).await?;
                        carry(socket, site.open(tunnel).await?).await.map_err(|cause| site.error(cause))
                    });
                }
                Some(ended) = self.connections.join_next() => {
                    if let Err(error) = ended.expect("carrying does not panic") {
                        return Ok(error);
                    }
                }
            }
        }
    }
}

/// It is no failure if the local end goes away.
async fn carry(
    mut socket: TcpStream,
    Call { mut input, mut output, mut reply }: Call<Tunnel>,
) -> protocol::Result<()> {
    socket.set_nodelay(true).ok();
    let (mut reader, mut writer) = socket.split();
    let outward = async {
        let mut buffer = vec![0; CHUNK];
        while let Ok(length) = reader.read(&mut buffer).await {
            if input.send(&(length > 0).then(|| buffer[..length].into())).await.is_err()
                || length == 0
            {
                return std::future::pending().await;
            }
        }
    };
    let inward = async {
        while let Some(segment) = output.recv().await? {
            let written = match segment {
                Some(bytes) => writer.write_all(&bytes).await,
                None => writer.shutdown().await,
            };
            if written.is_err() {
                return Ok(());
            }
        }
        reply.wait().await
    };
    let result = tokio::select! {
        result = inward => result,
        () = outward => Ok(()),
    };
    if result.is_err() {
        // A reset, so that half an answer does not pass for a whole one.
        socket.set_zero_linger().ok();
    }
    result
}
