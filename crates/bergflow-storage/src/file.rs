//! What a read says about a file.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// A file's size and age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileInfo {
    /// The length in bytes.
    pub size: u64,
    /// The last change, in milliseconds since the Unix epoch.
    pub modified_ms: i64,
}

/// The end of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tail {
    /// The length of the whole file when it was read.
    pub size: u64,
    /// Its last bytes.
    pub bytes: Bytes,
}
