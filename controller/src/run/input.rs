use longreach_protocol::ops::{RunInput, TerminalSize};
use longreach_protocol::{CHUNK, Sender};

use crate::{Code, Error, Result};

/// A running command's input. Dropping it is the end of file.
pub struct ChildInput(
    /// Gone while a message is being sent, and so for good if that is cut short: input with a piece
    /// missing must not seem to end well.
    pub(super) Option<Sender<RunInput>>,
);

impl ChildInput {
    /// Sends `bytes`, waiting while the command is a few megabytes behind. Fails with
    /// [`Code::InputClosed`] once it has ended. Not cancel-safe.
    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        for chunk in bytes.chunks(CHUNK) {
            self.send(RunInput::Bytes(chunk.into())).await?;
        }
        Ok(())
    }

    /// Changes the size of its terminal, if it has one.
    pub async fn resize(&mut self, size: TerminalSize) -> Result<()> {
        self.send(RunInput::Resize(size)).await
    }

    async fn send(&mut self, message: RunInput) -> Result<()> {
        let closed = || Error::new(Code::InputClosed, "the command takes no more input");
        let mut sender = self.0.take().ok_or_else(closed)?;
        sender.send(&message).await.map_err(|_| closed())?;
        self.0 = Some(sender);
        Ok(())
    }
}

impl Drop for ChildInput {
    fn drop(&mut self) {
        if let (Some(mut sender), Ok(runtime)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move { sender.send(&RunInput::End).await });
        }
    }
}
