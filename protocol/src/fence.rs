use serde::{Deserialize, Serialize};

use crate::ByteString;

/// What a request must keep to, which only the machine that has its paths can judge. The default
/// allows everything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fence {
    /// If there are any, each path must lead into one of these directories.
    pub roots: Vec<ByteString>,
    /// If given, Longreach's settings cannot be changed: the account's, any project's, and these.
    pub settings: Option<Vec<ByteString>>,
    /// Sending a secret and overwriting a file need approval.
    pub is_wary: bool,
}
