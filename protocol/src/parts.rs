//! One value that may be too large for a message.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{ByteString, CHUNK, Error, Receiver, Result, Sender, codec};

/// The largest value that is sent in parts: an old and a new text of the largest size, and a little.
pub(crate) const MAX_VALUE: usize = 80 << 20;

/// A piece of an encoded `T`.
#[derive(Serialize, Deserialize)]
pub struct Part<T> {
    bytes: ByteString,
    is_last: bool,
    whole: PhantomData<fn() -> T>,
}

/// A `T` that is ready to be sent, any number of times.
pub struct Parts<T>(Vec<u8>, PhantomData<fn() -> T>);

impl<T: Serialize> Parts<T> {
    pub fn new(value: &T) -> Result<Self> {
        Ok(Self(codec::encode_up_to(value, MAX_VALUE)?, PhantomData))
    }

    pub async fn send(&self, sender: &mut Sender<Part<T>>) -> Result<()> {
        let mut chunks = self.0.chunks(CHUNK).peekable();
        while let Some(chunk) = chunks.next() {
            sender
                .send(&Part {
                    bytes: chunk.into(),
                    is_last: chunks.peek().is_none(),
                    whole: PhantomData,
                })
                .await?;
        }
        Ok(())
    }
}

impl<T: DeserializeOwned> Receiver<Part<T>> {
    /// The value, once all of it has arrived.
    pub async fn recv_whole(&mut self) -> Result<T> {
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_VALUE {
            let part = self.recv().await?.ok_or_else(Error::cancelled)?;
            bytes.extend_from_slice(&part.bytes);
            if part.is_last {
                return codec::decode_value(&bytes);
            }
        }
        Err(Error::protocol("an oversized value"))
    }
}
