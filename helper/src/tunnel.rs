//! A TCP connection, carried over a stream.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use longreach_protocol::ops::Tunnel;
use longreach_protocol::{CHUNK, Code, Error, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::dispatch::{Context, Handle, Stream};
use crate::run::block_on;

/// For an address that is silent, where there is another to try.
const PATIENCE: Duration = Duration::from_secs(3);

impl Handle for Tunnel {
    fn handle(self, context: Context, stream: Stream<Self>) -> Result<()> {
        let addresses = resolve(&self).map_err(|_| {
            Error::new(Code::Network, format!("the target cannot resolve {}", self.host))
                .hint("check the name, and the target's DNS")
        })?;
        block_on(async {
            tokio::select! {
                result = carry(&self, &addresses, stream) => result,
                () = context.cancellation.cancelled() => Err(Error::cancelled()),
            }
        })
    }
}

fn resolve(Tunnel { host, port }: &Tunnel) -> io::Result<Vec<SocketAddr>> {
    // By RFC 6761, whatever `/etc/hosts` says or lacks.
    if host.rsplit('.').next() == Some("localhost") {
        return Ok(vec![(Ipv4Addr::LOCALHOST, *port).into(), (Ipv6Addr::LOCALHOST, *port).into()]);
    }
    Ok((&**host, *port).to_socket_addrs()?.collect())
}

/// The first address says best why none works: the others are often of a family without a route.
async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut first_error = None;
    for (index, address) in addresses.iter().enumerate() {
        let connected = tokio::select! {
            connected = TcpStream::connect(address) => connected,
            () = tokio::time::sleep(PATIENCE), if index + 1 < addresses.len() => Err(io::ErrorKind::TimedOut.into()),
        };
        match connected {
            Ok(socket) => return socket.set_nodelay(true).map(|()| socket),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    Err(first_error.unwrap_or_else(|| io::ErrorKind::AddrNotAvailable.into()))
}

async fn carry(
    Tunnel { host, port }: &Tunnel,
    addresses: &[SocketAddr],
    Stream { mut input, output }: Stream<Tunnel>,
) -> Result<()> {
    let failed = |action: &str, error| Error {
        code: Code::Network,
        ..Error::io(&format!("{action} port {port} of {host}"), error)
    };
    let socket = connect(addresses).await.map_err(|error| {
        failed("connect to", error)
            .hint("check that a server listens there, as seen from the target")
    })?;
    let ((mut reader, mut writer), mut output) = (socket.into_split(), output.into_inner());
    let outward = async {
        // A server may answer and close without reading all. Its answer still counts.
        while let Some(bytes) = input.recv().await?.ok_or_else(Error::cancelled)? {
            if writer.write_all(&bytes).await.is_err() {
                break;
            }
        }
        writer.shutdown().await.ok();
        Ok(())
    };
    let inward = async {
        let mut buffer = vec![0; CHUNK];
        loop {
            match reader.read(&mut buffer).await.map_err(|error| failed("read from", error))? {
                0 => return output.send(&None).await,
                length => output.send(&Some(buffer[..length].into())).await?,
            }
        }
    };
    tokio::try_join!(outward, inward).map(drop)
}
