//! After a change's answer was lost: reconnects, and asks what became of it. It is never sent again.

use longreach_protocol::ops::{FileReport, Settle, Settled};
use longreach_protocol::{self as protocol, Never, Operation, Reply};

use crate::client::{RETRY_PERIOD, try_again};
use crate::site::Site;
use crate::{Client, Code, Effect, Error};

impl Client {
    /// Runs a change that has only a reply.
    pub(crate) async fn call_and_settle<O: Operation<Output = Never>>(
        &self,
        site: &Site,
        operation: O,
    ) -> protocol::Result<O::Reply> {
        let mut reply = site.send(operation).await?.reply;
        self.wait_and_settle(site, &mut reply).await.map_err(|(cause, _)| cause)
    }

    /// Like [`Reply::wait`], but an effect stays unknown only where the target cannot tell. It then
    /// also says how each file fared.
    pub(crate) async fn wait_and_settle<O: Operation>(
        &self,
        site: &Site,
        reply: &mut Reply<O>,
    ) -> Result<O::Reply, (protocol::Error, Vec<FileReport>)> {
        match reply.wait().await {
            Ok(reply) => Ok(reply),
            Err(cause) => Err(self.settle(site, reply, cause).await),
        }
    }

    /// Gives the failure of `reply` its true effect, if that was lost with the connection.
    pub(crate) async fn settle<O: Operation>(
        &self,
        site: &Site,
        reply: &Reply<O>,
        lost: protocol::Error,
    ) -> (protocol::Error, Vec<FileReport>) {
        let is_lost = (lost.code, lost.effect) == (Code::ConnectionLost, Effect::Unknown);
        let Some(book) =
            site.connection.hello.receipts.as_ref().filter(|_| is_lost && O::EFFECT.is_some())
        else {
            return (lost, Vec::new());
        };
        let ask = || async {
            let site = self.locate_end_of_copy(site.location.place()).await?;
            site.call(Settle { book: book.clone(), ticket: reply.ticket(), age: reply.age() })
                .await
                .map_err(Error::from)
        };
        // Boxed below, so that its size is not that of every change's future.
        let asking = try_again(lost.clone().into(), RETRY_PERIOD, ask);
        let Some(Ok(Settled { effect, failure, files })) =
            self.interruption().run_until_cancelled(Box::pin(asking)).await
        else {
            return (lost, Vec::new());
        };
        // That it was cancelled only follows from the loss.
        if let Some(failure) =
            failure.filter(|failure| failure.code != Code::Cancelled || effect == Effect::Applied)
        {
            return (failure, files);
        }
        let hint = match effect {
            Effect::Applied => "the target was reached again and asked; nothing more needs doing",
            Effect::NotApplied | Effect::Partial => {
                "the target was reached again and asked; run it again"
            }
            Effect::Unknown => return (lost, files),
        };
        (lost.with_effect(effect).hint(hint), files)
    }
}
