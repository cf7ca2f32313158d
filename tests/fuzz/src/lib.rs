//! What must hold for any bytes. Each function panics where it does not, and otherwise returns soon.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use longreach::{BooleanStep, Code, JobId, Patch, Place, Query, parse_query};
use longreach_protocol::ops::{Changes, Jobs, List};
use longreach_protocol::{Call, Link, LinkDriver, Operation, Server, Session};

/// Whatever arrives on a link ends in answers or in an error, at either end.
pub fn frames(input: &[u8]) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        let driver =
            || LinkDriver { reader: input, writer: tokio::io::sink(), minds_silence: || true };
        let link = Arc::new(Link::default());
        let server = Server::new(link.clone(), false);
        let error = driver().run(link, |frame| server.deliver(frame).map(drop)).await;
        assert!(matches!(error.code, Code::Protocol | Code::ConnectionLost) && server.is_idle());

        let link = Arc::new(Link::default());
        let session = Arc::new(Session::new(link.clone(), false));
        let fence = Default::default();
        let list = session.open(List { path: Default::default(), depth: 1 }, &fence).await.unwrap();
        let changes = session.open(Changes { path: Default::default() }, &fence).await.unwrap();
        let jobs = session.open(Jobs { name: None }, &fence).await.unwrap();
        session.end(driver().run(link, |frame| session.deliver(frame)).await);
        tokio::join!(drain(list), drain(changes), drain(jobs));
    });
}

async fn drain<O: Operation>(mut call: Call<O>) {
    while let Ok(Some(_)) = call.output.recv().await {}
    call.reply.wait().await.ok();
}

/// A place reads back as itself, and names no target that `ssh` could take for an option.
pub fn place(input: &[u8]) {
    if let Ok(place) = Place::parse(OsStr::from_bytes(input)) {
        let again = Place::parse(place.to_os_string()).unwrap();
        let path = |place: &Place| place.path().trim_prefix(".").to_owned();
        assert_eq!((again.target(), path(&again)), (place.target(), path(&place)));
        let is_harmless =
            |target: &str| !target.starts_with('-') && !target.contains(['\n', ' ', '$', '`', '/']);
        assert!(
            place.target().is_none_or(is_harmless)
                && !place.path().as_os_str().as_bytes().contains(&0)
        );
    }
    if let Ok(id) = String::from_utf8_lossy(input).parse::<JobId>() {
        assert_eq!(id.to_string().parse::<JobId>().unwrap(), id);
    }
}

/// A Boolean query leaves exactly one value, and a literal is the text as it was typed.
pub fn query(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    match parse_query(&text) {
        Ok(Query::Boolean(steps)) => {
            let depth = steps.iter().try_fold(0usize, |depth, step| match step {
                BooleanStep::Literal(_) => Some(depth + 1),
                BooleanStep::Not => depth.checked_sub(1).map(|_| depth),
                BooleanStep::And | BooleanStep::Or => depth.checked_sub(2).map(|rest| rest + 1),
            });
            assert_eq!(depth, Some(1));
        }
        Ok(Query::Literal(literal)) => {
            assert!(literal == text || text.strip_prefix("text:") == Some(&literal))
        }
        _ => {}
    }
}

/// A patch is read or refused as bad input, and a byte-order mark makes no difference.
pub fn patch(input: &[u8]) {
    for strip in [None, Some(1)] {
        let parsed = Patch::parse(input, strip).map_err(|error| error.code());
        std::assert_matches!(parsed, Ok(_) | Err(Code::InvalidInput | Code::Unsupported));
        if input.first().is_some_and(u8::is_ascii) {
            let marked = Patch::parse(&[b"\xef\xbb\xbf", input].concat(), strip)
                .map_err(|error| error.code());
            assert_eq!(format!("{marked:?}"), format!("{parsed:?}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn words() -> Vec<Vec<u8>> {
        let unescape = |word: &str| {
            let mut pieces = word.split("\\x");
            let start = pieces.next().unwrap().bytes();
            let rest = pieces.flat_map(|piece| {
                [u8::from_str_radix(&piece[..2], 16).unwrap()].into_iter().chain(piece[2..].bytes())
            });
            start.chain(rest).collect()
        };
        include_str!("../words.dict")
            .lines()
            .filter_map(|line| line.strip_prefix('"')?.strip_suffix('"'))
            .map(unescape)
            .collect()
    }

    /// The words from `first` to `last`, with a few other bytes between them.
    fn text(first: &[u8], last: &[u8]) -> impl Strategy<Value = Vec<u8>> + use<> {
        let words = words();
        let [first, last] = [first, last]
            .map(|start| words.iter().rposition(|word| word.starts_with(start)).unwrap());
        let piece = prop_oneof![3 => proptest::sample::select(words[first..=last].to_vec()), 1 => vec(any::<u8>(), 1..4), 1 => "[a-c/:-]".prop_map(Vec::from)];
        vec(piece, 0..10).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 3000, ..Default::default() })]

        #[test]
        fn frames(input in text(b"\0\0\0\x0c\x01", b"\0\0\0\x09")) {
            super::frames(&input);
        }

        #[test]
        fn places(input in text(b"ssh:", b"../")) {
            super::place(&input);
        }

        #[test]
        fn queries(input in text(b"bool:", b")")) {
            super::query(&input);
        }

        #[test]
        fn patches(input in text(b"\n", b"\xef")) {
            super::patch(&input);
        }
    }
}
