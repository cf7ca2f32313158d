//! The output of a read that streams.

use longreach_protocol::{self as protocol, Call, Code, Operation, Receiver};

use crate::site::{Site, locations};
use crate::{Error, Result};

/// The most that a call gathers into its answer, so that a target cannot fill this machine's memory.
const MAX_GATHERED_ITEMS: usize = 500_000;
const MAX_GATHERED_BYTES: u64 = 256 << 20;

/// Fails once `items`, which came from `output`, are too many to be held.
pub(crate) fn check_gathered<T: serde::de::DeserializeOwned>(
    items: usize,
    output: &Receiver<T>,
) -> protocol::Result<()> {
    check_size(items, output.received())
}

pub(crate) fn check_size(items: usize, bytes: u64) -> protocol::Result<()> {
    if items <= MAX_GATHERED_ITEMS && bytes <= MAX_GATHERED_BYTES {
        return Ok(());
    }
    let message = format!(
        "the answer has over {MAX_GATHERED_ITEMS} items or {} MiB",
        MAX_GATHERED_BYTES >> 20
    );
    Err(protocol::Error::new(Code::TooLarge, message).hint("ask for less at a time"))
}

pub(crate) struct Feed<O: Operation> {
    pub(crate) sites: Vec<Site>,
    call: Option<Call<O>>,
    first: Option<O::Output>,
    /// Set once the operation has ended well.
    pub(crate) reply: Option<O::Reply>,
}

impl<O: Operation> Feed<O> {
    /// Starts `operation`, which concerns `sites`, and waits for its first word. Up to here nothing
    /// has reached the caller, so this can be tried again.
    pub(crate) async fn open(sites: Vec<Site>, operation: O) -> Result<Self> {
        let call = Some(sites[0].open(operation).await?);
        let mut feed = Self { sites, call, first: None, reply: None };
        feed.first = feed.next().await?;
        Ok(feed)
    }

    /// Cancel-safe.
    pub(crate) async fn next(&mut self) -> Result<Option<O::Output>> {
        let Some(call) = self.call.as_mut().filter(|_| self.first.is_none()) else {
            return Ok(self.first.take());
        };
        let ending = match call.output.recv().await {
            Ok(Some(output)) => return Ok(Some(output)),
            Ok(None) => call.reply.wait().await,
            Err(error) => Err(error),
        };
        self.call = None;
        self.reply = Some(ending.map_err(|cause| self.error(cause))?);
        Ok(None)
    }

    /// Like [`Self::next`], for a caller that holds on to its `items` so far.
    pub(crate) async fn gather(&mut self, items: usize) -> Result<Option<O::Output>> {
        self.check(items)?;
        self.next().await
    }

    pub(crate) fn check(&self, items: usize) -> Result<()> {
        self.call
            .iter()
            .try_for_each(|call| check_gathered(items, &call.output))
            .map_err(|cause| self.error(cause))
    }

    pub(crate) fn error(&self, cause: longreach_protocol::Error) -> Error {
        Error::remote(cause, locations(&self.sites))
    }
}
