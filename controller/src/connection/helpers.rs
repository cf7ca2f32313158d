//! The helpers that the build script has put inside this library.

pub(super) struct EmbeddedHelper {
    pub(super) cpu: &'static str,
    libc: &'static str,
    pub(super) hash: &'static str,
    pub(super) size: usize,
    pub(super) gzip: &'static [u8],
}

pub(super) static HELPERS: &[EmbeddedHelper] = include!(concat!(env!("OUT_DIR"), "/helpers.rs"));

/// A helper that this build can upload.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CarriedHelper {
    /// As `uname -m` names it.
    pub cpu: &'static str,
    /// The C library that is linked in statically: `musl` or `glibc`.
    pub libc: &'static str,
    /// The content hash under which targets cache it.
    pub hash: &'static str,
}

/// The helpers that this build can upload, one for each CPU.
///
/// ```
/// assert!(longreach::carried_helpers().any(|helper| helper.cpu == std::env::consts::ARCH));
/// ```
pub fn carried_helpers() -> impl Iterator<Item = CarriedHelper> {
    HELPERS.iter().map(|&EmbeddedHelper { cpu, libc, hash, .. }| CarriedHelper { cpu, libc, hash })
}
