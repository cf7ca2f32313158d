//! The holder's own process.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use longreach_protocol::{
    CallerId, Code, FrameSink, Hello, Link, LinkDriver, Result, Switchboard, write_greeting,
};
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::{ATTACH, ROUTE_VARIABLE, STOP, lock, socket};
use crate::connection::deploy::{self, Channel};
use crate::targets::Route;

/// Runs until the channel ends, it has been idle for long enough, or a caller stops it.
pub(crate) fn serve() -> io::Result<()> {
    longreach_helper::platform::close_inherited_descriptors();
    let route = serde_json::from_str(&std::env::var(ROUTE_VARIABLE).map_err(io::Error::other)?)?;
    let listener =
        std::os::unix::net::UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { hold(&route, UnixListener::from_std(listener)?).await })
}

struct Holder {
    switchboard: Switchboard,
    /// Set once the channel is open or has failed.
    greeting: watch::Sender<Option<Result<Hello>>>,
    stop: Notify,
}

async fn hold(route: &Route, listener: UnixListener) -> io::Result<()> {
    let link = Arc::new(Link::default());
    let switchboard = Switchboard::new(link.clone());
    let holder =
        Arc::new(Holder { switchboard, greeting: watch::Sender::new(None), stop: Notify::new() });
    let mut callers = JoinSet::new();
    let accept = async {
        for caller in 0..CallerId::MAX {
            match listener.accept().await {
                Ok((stream, _)) => drop(callers.spawn(holder.clone().attend(caller, stream))),
                // Out of descriptors, until a caller leaves.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
            while callers.try_join_next().is_some() {}
        }
    };
    tokio::select! {
        () = accept => {}
        () = holder.stop.notified() => {}
        () = holder.relay(route, link) => {}
    }

    let lock = lock(route)?;
    std::fs::remove_file(socket(route)).ok();
    drop(lock);
    if matches!(*holder.greeting.borrow(), Some(Err(_))) {
        // All who were waiting hear the reason, or each would try the login again.
        let listener = listener.into_std()?;
        while let Ok((stream, _)) = listener.accept() {
            stream.set_nonblocking(true)?;
            callers.spawn(holder.clone().attend(0, UnixStream::from_std(stream)?));
        }
        tokio::time::timeout(Duration::from_secs(1), callers.join_all()).await.ok();
    }
    Ok(())
}

impl Holder {
    async fn relay(&self, route: &Route, link: Arc<Link>) {
        let opened = deploy::open(route).await;
        self.greeting.send_replace(Some(
            opened.as_ref().map(|channel| channel.hello.clone()).map_err(Clone::clone),
        ));
        let Ok(Channel { reader, writer, child: _child, .. }) = opened else { return };

        let limit = Duration::from_secs(route.settings.keep_warm.into());
        let idle = async {
            let mut left = limit;
            while !left.is_zero() {
                tokio::time::sleep(left).await;
                left = limit.saturating_sub(self.switchboard.idle_time());
            }
        };
        let driver = LinkDriver { reader, writer, minds_silence: || true };
        tokio::select! {
            error = driver.run(link, |frame| self.switchboard.deliver_from_server(frame)) => {
                if error.code == Code::Protocol {
                    // Otherwise callers would see a lost connection, and try again.
                    self.switchboard.fail_all(error);
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
            () = idle => {}
        }
    }

    async fn attend(self: Arc<Self>, caller: CallerId, mut stream: UnixStream) {
        match stream.read_u8().await {
            Ok(ATTACH) => {}
            Ok(STOP) => {
                self.stop.notify_one();
                // The stream stays open until the process ends, which the caller waits for.
                return std::future::pending().await;
            }
            _ => return,
        }
        let greeting = self
            .greeting
            .subscribe()
            .wait_for(Option::is_some)
            .await
            .map(|greeting| greeting.clone());
        let Ok(Some(greeting)) = greeting else { return };
        if write_greeting(&mut stream, &greeting).await.is_err() || greeting.is_err() {
            return;
        }
        let (link, (reader, writer)) = (Arc::new(Link::default()), stream.split());
        let sink: Arc<dyn FrameSink> = link.clone();
        let deliver = |frame| {
            self.switchboard.deliver_from_caller(caller, &sink, frame);
            Ok(())
        };
        // A caller that is silent is only suspended. One that has gone has closed its socket.
        LinkDriver { reader, writer, minds_silence: || false }.run(link, deliver).await;
        self.switchboard.hang_up(caller);
    }
}
