//! The one message that comes before any frame.

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::ops::ReceiptBook;
use crate::{ByteString, Error, MAX_MESSAGE, Result, codec};

/// What a controller needs to know of a machine before its first request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub home: ByteString,
    /// The running helper's file. Empty when the helper runs in the controller's process.
    pub executable: ByteString,
    pub pid: u32,
    pub receipts: Option<ReceiptBook>,
}

/// Greets the controller. A holder that could not reach its target sends the reason instead.
pub async fn write_greeting(
    pipe: &mut (impl AsyncWrite + Unpin),
    greeting: &Result<Hello>,
) -> Result<()> {
    let message = codec::encode(greeting)?;
    let framed = [&(message.len() as u32).to_be_bytes()[..], &message].concat();
    pipe.write_all(&framed).await.map_err(lost)
}

/// Reads exactly what [`write_greeting`] wrote.
pub async fn read_greeting(pipe: &mut (impl AsyncRead + Unpin)) -> Result<Hello> {
    let length = pipe.read_u32().await.map_err(lost)? as usize;
    if length > MAX_MESSAGE {
        return Err(Error::protocol("an oversized greeting"));
    }
    let mut message = vec![0; length];
    pipe.read_exact(&mut message).await.map_err(lost)?;
    codec::decode(&message)?
}

fn lost(error: std::io::Error) -> Error {
    Error::connection_lost(error.to_string())
}
