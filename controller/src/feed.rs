//! The output of a read that streams.

use longreach_protocol::{Call, Operation};

use crate::client::{Site, locations};
use crate::{Error, Result};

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

    pub(crate) fn error(&self, cause: longreach_protocol::Error) -> Error {
        Error::remote(cause, locations(&self.sites))
    }
}
