//! Checkpoints that make a stream of files replayable, and its sinks exactly-once.
//!
//! A [`Checkpoint`] releases new files in epochs. Once every operator downstream has finished an
//! epoch, it stores that epoch's files and what each sink has prepared, in one atomic write. Only
//! then does a sink's [`Committer`] make the rows visible. A restart repeats the last commit, and
//! releases the files that are in no checkpoint. Nothing is stored by worker, so the number of
//! workers may change.

mod checkpoint;
mod commit;
mod error;
mod log;
mod release;

pub use checkpoint::Checkpoint;
pub use commit::{Committer, Occasion};
pub use error::CheckpointError;
pub use release::SourceFile;
