//! The only module that knows the serialisation format.

use bincode::config::{self, Config};
use bincode::enc::write::SizeWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Code, Error, MAX_MESSAGE, Result};

/// bincode counts an integer at its width in memory, up to eight times its size on the wire.
const DECODE_LIMIT: usize = 8 * MAX_MESSAGE;

fn format() -> impl Config {
    // Without a limit, bincode allocates whatever length the peer declares.
    config::standard().with_limit::<DECODE_LIMIT>()
}

pub(crate) fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    encode_up_to(message, MAX_MESSAGE)
}

pub(crate) fn encode_up_to(message: &impl Serialize, limit: usize) -> Result<Vec<u8>> {
    let failed = |error| Error::new(Code::Internal, format!("cannot encode a message: {error}"));
    // Measuring first is cheaper than growing a buffer under bulk data.
    let mut size = SizeWriter::default();
    bincode::serde::encode_into_writer(message, &mut size, format()).map_err(failed)?;
    if size.bytes_written > limit {
        let message = format!("the request or its answer is over {} MiB", limit >> 20);
        return Err(Error::new(Code::TooLarge, message).hint("do less in one command"));
    }
    let mut bytes = Vec::with_capacity(size.bytes_written);
    bincode::serde::encode_into_std_write(message, &mut bytes, format()).map_err(failed)?;
    Ok(bytes)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode_with(bytes, format())
}

/// Decodes a value that came in parts.
pub(crate) fn decode_value<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode_with(bytes, config::standard().with_limit::<{ 8 * crate::parts::MAX_VALUE }>())
}

fn decode_with<T: DeserializeOwned>(bytes: &[u8], format: impl Config) -> Result<T> {
    match bincode::serde::borrow_decode_from_slice(bytes, format) {
        Ok((message, length)) if length == bytes.len() => Ok(message),
        Ok(_) => Err(Error::protocol("a message with trailing bytes")),
        Err(error) => Err(Error::protocol(format!("an undecodable message ({error})"))),
    }
}
