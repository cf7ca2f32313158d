//! Structural search, replacement and outlines. The helper sends the files that hold a pattern's
//! tokens, and they are parsed here.

mod language;
mod matches;
mod outline;
mod parsing;
mod pattern;
mod rewrite;
mod source;

pub(crate) use matches::Matches;
pub use outline::{Definition, Outline};
