//! The Debug Adapter Protocol's messages, among whatever else an adapter prints.

use serde_json::Value;

const HEADER: &[u8] = b"Content-Length: ";

/// A larger length is taken for other text.
const MAX_MESSAGE: usize = 32 << 20;

/// Further header fields are allowed.
const MAX_HEADER: usize = 256;

pub(super) fn encode(message: &Value) -> Vec<u8> {
    let body = message.to_string();
    [HEADER, format!("{}\r\n\r\n{body}", body.len()).as_bytes()].concat()
}

#[derive(Debug, PartialEq)]
pub(super) enum Piece {
    Message(Value),
    /// From the adapter's stderr, or what is left of a message whose start the log has lost.
    Other(Vec<u8>),
}

/// The first piece of `bytes` and its length, unless more has to come for that.
pub(super) fn decode(bytes: &[u8]) -> Option<(Piece, usize)> {
    let other =
        |length: usize| (length > 0).then(|| (Piece::Other(bytes[..length].into()), length));
    if !bytes.starts_with(HEADER) {
        let may_start = |start: &usize| HEADER.starts_with(&bytes[*start..]);
        return other(memchr::memmem::find(bytes, HEADER).or_else(|| {
            (bytes.len().saturating_sub(HEADER.len())..=bytes.len()).find(may_start)
        })?);
    }
    let Some(end) = memchr::memmem::find(&bytes[..bytes.len().min(MAX_HEADER)], b"\r\n\r\n") else {
        return other(HEADER.len()).filter(|_| bytes.len() >= MAX_HEADER);
    };
    let length = String::from_utf8_lossy(&bytes[HEADER.len()..end])
        .lines()
        .next()
        .and_then(|digits| digits.trim().parse::<usize>().ok());
    let Some(length) = length.filter(|length| *length <= MAX_MESSAGE) else {
        return other(HEADER.len());
    };
    let body = bytes.get(end + 4..end + 4 + length)?;
    match serde_json::from_str(&String::from_utf8_lossy(body)).ok().filter(Value::is_object) {
        Some(message) => Some((Piece::Message(message), end + 4 + length)),
        None => other(end + 4),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn messages_are_found_among_other_text_however_it_arrives() {
        let messages = [json!({ "text": "é Content-Length: 2\r\n\r\n{}" }), json!({ "seq": 2 })];
        let log = [
            b"warning\nContent-Length: x\r\n\r\n",
            &*encode(&messages[0]),
            b"Content",
            &encode(&messages[1]),
        ]
        .concat();
        for size in 1..log.len() {
            let (mut unread, mut found, mut other) = (Vec::new(), Vec::new(), Vec::new());
            for chunk in log.chunks(size) {
                unread.extend_from_slice(chunk);
                while let Some((piece, length)) = decode(&unread) {
                    unread.drain(..length);
                    match piece {
                        Piece::Message(message) => found.push(message),
                        Piece::Other(bytes) => other.extend(bytes),
                    }
                }
            }
            assert_eq!(
                (&found[..], &other[..]),
                (&messages[..], &b"warning\nContent-Length: x\r\n\r\nContent"[..]),
                "{size}"
            );
        }
    }
}
