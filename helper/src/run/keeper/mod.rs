//! The keeper: the process that starts one command, and stays its parent.

mod family;
mod recorder;
mod spawn;

use std::cell::{Cell, OnceCell};
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use family::Family;
use longreach_protocol::Error;
use longreach_protocol::ops::{Cause, Signal, Started};
use recorder::Recorder;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use super::ends::Outputs;
use super::line::{self, Line};
use super::orders::{Launch, Order, Progress, Report, Verdict};
use super::{after, tree};
use crate::platform;

/// What a keeper is called in a list of processes.
pub(super) const NAME: &str = "longreach-keeper";

/// The helper's command that runs a keeper, with the line to its helper as stdin.
pub const COMMAND: &str = "keep";

struct Keeper {
    family: Family,
    /// Set once the command is a job.
    recorder: OnceCell<Recorder>,
    /// How many real terminals show the job.
    attached: Cell<u32>,
}

/// Is a keeper, until its command is done with.
pub fn keep() -> io::Result<()> {
    platform::close_inherited_descriptors();
    // What ends the helper's session must not end this.
    rustix::process::setsid()?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    nix::sys::prctl::set_name(c"longreach-keep").ok();
    let owner = io::stdin().as_fd().try_clone_to_owned()?.into();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, async { run(Line::inherited(owner)?).await })
}

async fn run(mut owner: Line) -> io::Result<()> {
    let (children, mut terminate) =
        (signal(SignalKind::child())?, signal(SignalKind::terminate())?);
    let name = format!("longreach-{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
    let listener = line::listen(&name);
    let Some(launch) = owner.recv::<Launch>().await else { return Ok(()) };
    let started = listener
        .map_err(|error| Error::io("listen for signals to the command", error))
        .and_then(|listener| Ok((listener, spawn::spawn(&launch, &owner.take_descriptors())?)));
    let (listener, pid) = match started {
        Ok(started) => started,
        Err(error) => return owner.send(&Report::Failed(error), &[]).await,
    };
    // If the helper has gone, that is seen below.
    owner
        .send(&Report::Started(Started { pid, identity: tree::identity(pid), keeper: name }), &[])
        .await
        .ok();

    let keeper = Rc::new(Keeper {
        family: Family::new(pid, &launch),
        recorder: OnceCell::new(),
        attached: Cell::new(0),
    });
    let family = &keeper.family;
    let enforce = async {
        let mut timeout = launch.timeout;
        loop {
            tokio::select! {
                () = after(timeout.take()) => family.end(Signal::Term, None, Cause::TimedOut).await,
                _ = terminate.recv() => family.end(Signal::Term, None, Cause::Stopped).await,
            }
        }
    };
    tokio::select! {
        () = family.reap(children) => {}
        () = enforce => {}
        () = keeper.clone().accept(listener) => {}
        result = keeper.serve_owner(owner, launch.hangs_up) => result?,
    }
    Ok(())
}

impl Keeper {
    async fn serve_owner(&self, mut owner: Line, hangs_up: bool) -> io::Result<()> {
        let verdict = tokio::select! {
            verdict = owner.recv() => verdict,
            outcome = self.family.outcome() => {
                owner.ask(&outcome.map_or_else(Report::Failed, Report::Ended)).await
            }
        };
        let adopted = match verdict {
            Some(Verdict::Release) => {
                // A closed pipe would kill it at its next line.
                Outputs::new(owner.take_descriptors())?.discard().await;
                return Ok(());
            }
            Some(Verdict::Adopt(adoption)) => {
                Recorder::start(adoption, owner.take_descriptors()).ok()
            }
            None if hangs_up => return Ok(()),
            None => None,
        };
        let Some((recorder, outputs)) = adopted else {
            self.family.end(Signal::Term, None, Cause::Stopped).await;
            return Ok(());
        };
        let recorder = self.recorder.get_or_init(|| recorder);
        owner.send(&Report::Adopted, &[]).await.ok();
        recorder.record(outputs, &self.family, &self.attached).await;
        Ok(())
    }

    async fn accept(self: Rc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => {
                    Line::checked(socket)
                        .map(|line| tokio::task::spawn_local(self.clone().serve(line)));
                }
                // Out of descriptors, until a client leaves.
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
            }
        }
    }

    async fn serve(self: Rc<Self>, mut line: Line) {
        let mut is_attached = false;
        while let Some(order) = line.recv().await {
            if matches!(order, Order::Resize(_)) && !std::mem::replace(&mut is_attached, true) {
                self.attached.update(|count| count + 1);
            }
            if self.obey(order, &mut line).await.is_err() {
                break;
            }
        }
        self.attached.update(|count| count - u32::from(is_attached));
    }

    async fn obey(&self, order: Order, line: &mut Line) -> io::Result<()> {
        let mut input = None;
        match (order, self.recorder.get()) {
            (Order::Signal(signal), _) => self.family.signal_group(tree::number(signal)),
            (Order::End { signal, grace }, recorder) => {
                self.family.end(signal, grace, Cause::Stopped).await;
                if let Some(recorder) = recorder.filter(|_| !self.family.is_running()) {
                    recorder.passed(u64::MAX).await;
                }
            }
            (Order::Await(cursor), Some(recorder)) => tokio::select! {
                () = recorder.passed(cursor) => {}
                () = line.closed() => return Err(io::ErrorKind::BrokenPipe.into()),
            },
            (Order::Input, Some(recorder)) => input = recorder.input(),
            (Order::CloseInput, Some(recorder)) => recorder.close_input(),
            (Order::Resize(size), Some(recorder)) => recorder.resize(size),
            (Order::Screen, recorder) => {
                return line.send(&recorder.and_then(Recorder::screen), &[]).await;
            }
            _ => {}
        }
        let progress = Progress {
            has_processes: self.family.has_processes(),
            survivors: self.family.survivors(),
            ..self.recorder.get().map(Recorder::progress).unwrap_or_default()
        };
        line.send(&progress, input.as_ref().map(AsFd::as_fd).as_slice()).await
    }
}
