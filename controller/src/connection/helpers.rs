//! The helpers that the build script has put inside this library.

use std::fs::File;
use std::path::PathBuf;
use std::sync::OnceLock;

use longreach_helper::platform::program_in_memory;
use longreach_protocol::{Code, Error, Result};

pub(super) struct EmbeddedHelper {
    pub(super) cpu: &'static str,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    libc: &'static str,
    pub(super) hash: &'static str,
    pub(super) size: usize,
    pub(super) gzip: &'static [u8],
    pub(super) zstd: &'static [u8],
}

pub(super) static HELPERS: &[EmbeddedHelper] = include!(concat!(env!("OUT_DIR"), "/helpers.rs"));

impl EmbeddedHelper {
    pub(super) fn unpack(&self) -> Vec<u8> {
        zstd::bulk::decompress(self.zstd, self.size).expect("the build script packed it")
    }
}

/// A helper's binary for this machine, to keep the commands that run here.
pub(super) fn local_program() -> Result<PathBuf> {
    static PROGRAM: OnceLock<(File, PathBuf)> = OnceLock::new();
    if let Some((_, path)) = PROGRAM.get() {
        return Ok(path.clone());
    }
    let helper =
        HELPERS.iter().find(|helper| helper.cpu == std::env::consts::ARCH).ok_or_else(|| {
            Error::new(Code::Unsupported, "this build has no helper for this machine")
                .hint("name a target")
        })?;
    let program = program_in_memory(&helper.unpack())
        .map_err(|error| Error::io("unpack the helper", error))?;
    Ok(PROGRAM.get_or_init(|| program).1.clone())
}

/// A line for each helper that this build can upload.
#[cfg(feature = "cli")]
pub(crate) fn describe_helpers() -> impl Iterator<Item = String> {
    HELPERS
        .iter()
        .map(|EmbeddedHelper { cpu, libc, hash, .. }| format!("{cpu}, static {libc}, {hash}"))
}
