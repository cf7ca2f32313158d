//! Chooses the files that are worth parsing, and sends them whole.

use std::io::{self, Read};

use longreach_protocol::ops::{MAX_SNAPSHOT, Sieve, Token};
use longreach_protocol::{Error, Result};
use memchr::memmem::Finder;

use super::opener::Opener;
use super::results::ResultWriter;
use super::walk::{Candidate, Walk};

/// A sieve, with a finder for each of its tokens.
type Mesh<'a> = (&'a Sieve, Vec<Finder<'a>>);

pub(super) fn search(walk: &Walk, sieves: &[Sieve]) -> Result<()> {
    let meshes: &Vec<Mesh> = &sieves
        .iter()
        .map(|sieve| (sieve, sieve.tokens.iter().map(|token| Finder::new(&token.text)).collect()))
        .collect();
    walk.run(|| {
        let (mut writer, mut opener) = (walk.results.writer(), Opener::default());
        move |file: Candidate| {
            writer.count_file();
            let extension = file.path.extension().unwrap_or_default();
            let applies = |(sieve, _): &&Mesh| {
                file.is_named() || sieve.extensions.iter().any(|known| **known == *extension)
            };
            let meshes: Vec<_> = meshes.iter().filter(applies).collect();
            if meshes.is_empty() {
                return;
            }
            match offer(&file, &meshes, &mut opener, &mut writer) {
                Ok(true) => {}
                Ok(false) => walk.results.note(Sieve::too_large().at(file.path)),
                Err(error) => walk.results.note(Error::io("read it", error).at(file.path)),
            }
        }
    });
    Ok(())
}

/// Returns `false` if the file may match, and is too large.
fn offer(
    file: &Candidate,
    meshes: &[&Mesh],
    opener: &mut Opener,
    writer: &mut ResultWriter,
) -> io::Result<bool> {
    let mut whole;
    let text = match opener.open(file.path)? {
        (text, None) => text,
        (start, Some(rest)) => {
            whole = start.to_vec();
            rest.take(MAX_SNAPSHOT).read_to_end(&mut whole)?;
            &whole
        }
    };
    // Tokens cannot be looked for in UTF-16, or in what has not been read.
    let is_opaque = super::is_utf16(text) || text.len() as u64 > MAX_SNAPSHOT;
    let passes = |(sieve, finders): &&Mesh| {
        sieve.tokens.iter().zip(finders).all(|(token, finder)| holds(text, token, finder))
    };
    if is_opaque || meshes.iter().any(passes) {
        if text.len() > Sieve::MAX_SOURCE {
            return Ok(false);
        }
        writer.start_file(file.root, file.relative);
        writer.line(1, text, false, Vec::new());
        writer.end_file();
    }
    Ok(true)
}

fn holds(text: &[u8], token: &Token, finder: &Finder) -> bool {
    let goes_on =
        |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphabetic() || *byte == b'_');
    finder.find_iter(text).any(|start| {
        !token.is_name
            || !(goes_on(text[..start].last()) || goes_on(text.get(start + token.text.len())))
    })
}
