//! Frames and their bytes: a big-endian `u32` length, a kind, a `u64` subject, then the payload.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

use crate::{Error, MAX_MESSAGE, Result};

/// Chosen by the end that opens the stream, and never reused.
pub type StreamId = u64;

/// One message of a stream, as it travels. A relay passes it on without looking inside.
#[derive(Clone, Debug, PartialEq)]
pub struct Packet {
    pub(crate) compressed: bool,
    pub(crate) bytes: Bytes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub stream: StreamId,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    /// The request that starts a stream.
    Open(Bytes),
    Data(Packet),
    /// Lets the other end send `bytes` more. `rate` is that of the slowest link that its data has
    /// to cross, in bytes a second: every hop lowers it to what it has measured.
    Credit {
        bytes: u32,
        rate: u64,
    },
    /// Asks the server to stop. It still answers with `Done`.
    Cancel,
    /// The reply that ends a stream.
    Done(Bytes),
}

/// Somewhere to put frames. It never blocks: credit bounds what each stream can have queued.
pub trait FrameSink: Send + Sync {
    fn send(&self, frame: Frame);

    /// Forgets the data still queued for a cancelled stream.
    fn discard(&self, _stream: StreamId) {}
}

/// Anything on the wire. All but `Frame` concern one hop only.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wire {
    Frame(Frame),
    /// How many bulk frames have arrived so far.
    Ack(u64),
    Ping,
    Pong,
}

const OPEN: u8 = 1;
const PLAIN_DATA: u8 = 2;
const COMPRESSED_DATA: u8 = 3;
const CREDIT: u8 = 4;
const CANCEL: u8 = 5;
const DONE: u8 = 6;
const ACK: u8 = 7;
const PING: u8 = 8;
const PONG: u8 = 9;

const KIND_AND_SUBJECT: usize = 1 + 8;

/// Leaves room for a message that compression made longer.
pub(crate) const MAX_FRAME: usize = MAX_MESSAGE + (64 << 10);

impl Wire {
    /// Appends the head of this frame to `out` and returns the rest, so that it need not be copied.
    pub(crate) fn encode(self, out: &mut BytesMut) -> Bytes {
        let (kind, subject, payload) = match self {
            Self::Ack(count) => (ACK, count, Bytes::new()),
            Self::Ping => (PING, 0, Bytes::new()),
            Self::Pong => (PONG, 0, Bytes::new()),
            Self::Frame(Frame { stream, body }) => match body {
                Body::Open(request) => (OPEN, stream, request),
                Body::Data(Packet { compressed: false, bytes }) => (PLAIN_DATA, stream, bytes),
                Body::Data(Packet { compressed: true, bytes }) => (COMPRESSED_DATA, stream, bytes),
                Body::Credit { bytes, rate } => (
                    CREDIT,
                    stream,
                    [&bytes.to_be_bytes()[..], &rate.to_be_bytes()].concat().into(),
                ),
                Body::Cancel => (CANCEL, stream, Bytes::new()),
                Body::Done(reply) => (DONE, stream, reply),
            },
        };
        out.put_u32((KIND_AND_SUBJECT + payload.len()) as u32);
        out.put_u8(kind);
        out.put_u64(subject);
        payload
    }

    fn parse(mut bytes: Bytes) -> Option<Self> {
        let kind = bytes.try_get_u8().ok()?;
        let subject = bytes.try_get_u64().ok()?;
        let body = match kind {
            ACK => return Some(Self::Ack(subject)),
            PING => return Some(Self::Ping),
            PONG => return Some(Self::Pong),
            OPEN => Body::Open(bytes),
            PLAIN_DATA => Body::Data(Packet { compressed: false, bytes }),
            COMPRESSED_DATA => Body::Data(Packet { compressed: true, bytes }),
            CREDIT => {
                Body::Credit { bytes: bytes.try_get_u32().ok()?, rate: bytes.try_get_u64().ok()? }
            }
            CANCEL => Body::Cancel,
            DONE => Body::Done(bytes),
            _ => return None,
        };
        Some(Self::Frame(Frame { stream: subject, body }))
    }
}

pub(crate) struct WireDecoder(LengthDelimitedCodec);

impl WireDecoder {
    pub(crate) fn new() -> Self {
        Self(LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME).new_codec())
    }

    /// Takes the first frame out of `buffer`, once all of it is there.
    pub(crate) fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Wire>> {
        let frame = self.0.decode(buffer).map_err(|_| Error::protocol("an oversized frame"))?;
        frame
            .map(|bytes| Wire::parse(bytes.freeze()).ok_or_else(|| Error::protocol("a bad frame")))
            .transpose()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Code;

    fn any_wire() -> impl Strategy<Value = Wire> {
        let bytes = || vec(any::<u8>(), 0..64).prop_map(Bytes::from);
        let body = prop_oneof![
            bytes().prop_map(Body::Open),
            (any::<bool>(), bytes())
                .prop_map(|(compressed, bytes)| Body::Data(Packet { compressed, bytes })),
            any::<(u32, u64)>().prop_map(|(bytes, rate)| Body::Credit { bytes, rate }),
            Just(Body::Cancel),
            bytes().prop_map(Body::Done),
        ];
        prop_oneof![
            (any::<u64>(), body).prop_map(|(stream, body)| Wire::Frame(Frame { stream, body })),
            any::<u64>().prop_map(Wire::Ack),
            Just(Wire::Ping),
            Just(Wire::Pong),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn frames_survive_any_split(frames in vec(any_wire(), 0..8), piece in 1..40usize) {
            let mut encoded = BytesMut::new();
            for frame in &frames {
                let payload = frame.clone().encode(&mut encoded);
                encoded.extend(payload);
            }
            let (mut decoder, mut buffer) = (WireDecoder::new(), BytesMut::new());
            let mut decoded = Vec::new();
            for piece in encoded.chunks(piece) {
                buffer.extend(piece);
                decoded.extend(std::iter::from_fn(|| decoder.decode(&mut buffer).unwrap()));
            }
            prop_assert_eq!(decoded, frames);
        }
    }

    #[test]
    fn bad_frames_are_refused_from_their_first_bytes() {
        let oversized = &[0xff; 4][..];
        let too_short = &[0, 0, 0, 1, OPEN];
        let unknown_kind = &[0, 0, 0, 9, 99, 0, 0, 0, 0, 0, 0, 0, 0];
        for bytes in [oversized, too_short, unknown_kind] {
            let error = WireDecoder::new().decode(&mut bytes.into()).unwrap_err();
            assert_eq!(error.code, Code::Protocol);
        }
    }
}
