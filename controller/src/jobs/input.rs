//! Typing into a job.

use longreach_protocol::ops::{self, Key, SendToJob, Signal, TerminalSize};
use longreach_protocol::{CHUNK, Call};

use super::JobId;
use crate::rules::{Clearance, Operation, Payload};
use crate::site::Site;
use crate::{Client, Code, Error, Result};

/// Passes things to a job, in order. Only [`JobInput::finish`] says that they have arrived.
pub struct JobInput {
    id: JobId,
    site: Site,
    clearance: Clearance,
    call: Call<SendToJob>,
    reply: Option<Result<u64>>,
}

impl Client {
    /// Begins to send input to a job. The rules cannot see what that will be.
    pub async fn job_input(&self, id: &JobId) -> Result<JobInput> {
        self.job_input_of(id, Payload::Remark("any input, which cannot be shown".into())).await
    }

    /// As [`Self::job_input`], for a caller that sends only what `payload` says.
    pub(crate) async fn job_input_of(&self, id: &JobId, payload: Payload) -> Result<JobInput> {
        let clearance =
            self.clear(self.act_on(id, Operation::JobSend).await?.with(payload)).await?;
        let opened = async {
            let site = clearance.site(self).await?;
            Ok((site.open(SendToJob { name: id.name().into() }).await?, site))
        };
        let (call, site) = opened.await.or_else(|error| clearance.finish(Err(error)))?;
        Ok(JobInput { id: JobId::at(&site, id.name()), site, clearance, call, reply: None })
    }
}

impl JobInput {
    /// The job's id, in the canonical form.
    pub fn id(&self) -> &JobId {
        &self.id
    }

    /// Sends these exact bytes.
    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        for chunk in bytes.chunks(CHUNK) {
            self.send(ops::JobInput::Bytes(chunk.into())).await?;
        }
        Ok(())
    }

    /// Presses a key. Without a terminal, Enter is a newline, `C-c` is `SIGINT` and `C-d` ends the input.
    pub async fn key(&mut self, key: Key) -> Result<()> {
        self.send(ops::JobInput::Key(key)).await
    }

    /// Signals the job's process group.
    pub async fn signal(&mut self, signal: Signal) -> Result<()> {
        self.send(ops::JobInput::Signal(signal)).await
    }

    /// Gives the job's terminal the size of one that shows it. Until this input is finished, that one
    /// is left to answer what the job asks of its terminal.
    pub async fn resize(&mut self, size: TerminalSize) -> Result<()> {
        self.send(ops::JobInput::Resize(size)).await
    }

    /// Makes the job read an end of file. Without a terminal, that is for good.
    pub async fn end(&mut self) -> Result<()> {
        self.send(ops::JobInput::End).await
    }

    /// Waits until the job has been given everything. Returns the cursor after which any answer is
    /// in its log.
    pub async fn finish(mut self) -> Result<u64> {
        self.call.input.send(&ops::JobInput::Done).await.ok();
        self.reply().await
    }

    /// Returns once nothing more can be sent, with the reason. Cancel-safe.
    pub async fn failure(&mut self) -> Error {
        self.reply()
            .await
            .err()
            .unwrap_or_else(|| Error::new(Code::InputClosed, "the job takes no more input"))
    }

    async fn send(&mut self, message: ops::JobInput) -> Result<()> {
        match self.call.input.send(&message).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.failure().await),
        }
    }

    async fn reply(&mut self) -> Result<u64> {
        if let Some(reply) = &self.reply {
            return reply.clone();
        }
        let reply = self.call.reply.wait().await.map_err(|cause| self.site.error(cause));
        self.reply.insert(self.clearance.finish(reply)).clone()
    }
}
