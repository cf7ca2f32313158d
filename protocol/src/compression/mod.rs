//! One zstd stream per direction of a stream, flushed at every message, so that small files
//! compress as well as they would in one archive. Its level follows the link.

mod dial;

use std::io::Write;
use std::time::Instant;

use bytes::Bytes;
use dial::Dial;
use zstd::stream::raw::{CParameter, DParameter, Decoder, InBuffer, Operation, OutBuffer};
use zstd::stream::write::Encoder;

use crate::{Code, Error, MAX_MESSAGE, Packet, Result};

/// Setting up zstd costs more than sending this much as it is.
const WORTH_COMPRESSING: usize = 8 << 10;

const WINDOW_LOG: u32 = 21;

/// What is assumed until the link has been measured.
pub(crate) const ASSUMED_RATE: u64 = 40_000_000;

/// Up to this rate, even the weakest level costs less than the encryption that it saves.
const MAX_RATE: u64 = 1_000_000_000;

/// Up to this level, speed matters more than a window across messages.
const LAST_UNWINDOWED_LEVEL: i32 = 1;

/// On a link faster than this, one core may not compress enough to keep it busy.
const FAST_RATE: u64 = 50_000_000;

/// With less than this on its way, such a link is about to fall idle.
const STARVING: usize = 512 << 10;

/// After a message that would not shrink, this much is sent as it is before the next try.
const RESPITE: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Compressor {
    level: Option<i32>,
    /// The open zstd frame of a windowed level.
    windowed: Option<Encoder<'static, Vec<u8>>>,
    unwindowed: Option<zstd::bulk::Compressor<'static>>,
    total: usize,
    /// The `total` up to which nothing is compressed.
    plain_until: usize,
    dial: Dial,
}

impl Compressor {
    /// Packs `message` for a path that carries `rate` bytes a second, and has `in_flight` bytes of
    /// this stream on it.
    pub(crate) fn pack(&mut self, message: Vec<u8>, rate: u64, in_flight: usize) -> Result<Packet> {
        self.total += message.len();
        let would_wait =
            rate > FAST_RATE && (in_flight < STARVING || self.total < self.plain_until);
        if would_wait || rate > MAX_RATE || self.total < WORTH_COMPRESSING {
            return Ok(Packet { compressed: false, bytes: message.into() });
        }
        let start = Instant::now();
        let level = self.dial.level(rate, in_flight, start);
        let bytes = self
            .compress(&message, level)
            .map_err(|error| Error::new(Code::Internal, format!("cannot compress: {error}")))?;
        self.dial.measured(rate, message.len(), bytes.len(), [start, Instant::now()]);
        if message.len() >= WORTH_COMPRESSING && bytes.len() >= message.len() {
            self.plain_until = self.total + RESPITE;
        }
        Ok(Packet { compressed: true, bytes: bytes.into() })
    }

    fn compress(&mut self, message: &[u8], level: i32) -> std::io::Result<Vec<u8>> {
        let is_new_level = self.level.replace(level) != Some(level);
        let ending = self.windowed.take_if(|_| is_new_level).map(Encoder::finish);
        let mut bytes = ending.transpose()?.unwrap_or_default();
        if level <= LAST_UNWINDOWED_LEVEL {
            let compressor = self.unwindowed.get_or_insert_default();
            compressor.set_compression_level(level)?;
            let frame = compressor.compress(message)?;
            return Ok(if bytes.is_empty() { frame } else { [bytes, frame].concat() });
        }
        let encoder = match &mut self.windowed {
            Some(encoder) => encoder,
            None => {
                let encoder =
                    self.windowed.insert(Encoder::new(std::mem::take(&mut bytes), level)?);
                encoder.set_parameter(CParameter::WindowLog(WINDOW_LOG))?;
                encoder
            }
        };
        encoder.write_all(message)?;
        encoder.flush()?;
        Ok(std::mem::take(encoder.get_mut()))
    }
}

#[derive(Default)]
pub(crate) struct Decompressor(Option<Decoder<'static>>);

impl Decompressor {
    pub(crate) fn unpack(&mut self, packet: Packet) -> Result<Bytes> {
        if !packet.compressed {
            return Ok(packet.bytes);
        }
        self.decompress(&packet.bytes)
            .map(Bytes::from)
            .map_err(|error| Error::protocol(format!("bad compressed data ({error})")))
    }

    fn decompress(&mut self, bytes: &[u8]) -> std::io::Result<Vec<u8>> {
        let decoder = match &mut self.0 {
            Some(decoder) => decoder,
            None => {
                let decoder = self.0.insert(Decoder::new()?);
                decoder.set_parameter(DParameter::WindowLogMax(WINDOW_LOG))?;
                decoder
            }
        };
        let (mut input, mut message) = (InBuffer::around(bytes), Vec::new());
        // A full buffer may mean that zstd holds more.
        while input.pos() < bytes.len() || message.len() == message.capacity() {
            message.reserve(2 * crate::CHUNK);
            let filled = message.len();
            decoder.run(&mut input, &mut OutBuffer::around_pos(&mut message, filled))?;
            if message.len() > MAX_MESSAGE {
                return Err(std::io::Error::other("it is over the size limit"));
            }
        }
        Ok(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_every_change_of_level() {
        let (mut compressor, mut decompressor) = (Compressor::default(), Decompressor::default());
        let rates = [1, u64::MAX, 1, 100_000_000, 100_000_000, 10_000_000, u64::MAX, 40_000_000];
        let lengths = [10, 300_000, MAX_MESSAGE, 1, 256 << 10, 70_000, 9, 500_000];
        for (rate, length) in rates.into_iter().zip(lengths) {
            let message: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
            compressor.dial = Dial::default();
            let packet = compressor.pack(message.clone(), rate, STARVING).unwrap();
            assert_eq!(packet.compressed, rate != u64::MAX && length != 10);
            assert_eq!(decompressor.unpack(packet).unwrap(), message);
        }
    }

    #[test]
    fn a_fast_link_does_not_wait_for_the_compressor() {
        let is_compressed = |rate, in_flight| {
            Compressor::default().pack(vec![0; 100_000], rate, in_flight).unwrap().compressed
        };
        assert!(!is_compressed(125_000_000, 0));
        assert!(is_compressed(125_000_000, STARVING) && is_compressed(12_500_000, 0));
    }

    #[test]
    fn a_decompression_bomb_is_refused() {
        let bomb = Compressor::default().pack(vec![0; 8 * MAX_MESSAGE], 1, 0).unwrap();
        assert!(bomb.bytes.len() < 4096);
        assert_eq!(Decompressor::default().unpack(bomb).unwrap_err().code, Code::Protocol);
    }
}
