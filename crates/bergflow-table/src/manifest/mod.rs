//! Manifests, encoded and decoded directly.
//!
//! The stock writer and reader build a value tree per entry, which costs several times what
//! reading the file's footer does. Property tests hold these equal to them.

mod avro;
mod entry;
mod list;
mod reader;
mod schema;
mod writer;

pub use list::ManifestLists;
pub(crate) use list::write_list;
pub use reader::{EntryStatus, ManifestReader, StoredEntry};
pub use writer::{EncodedManifest, ManifestBuffer, NewManifest};
