//! Why a checkpoint cannot be used.

use bergflow_core::{Error, ErrorKind};
use bergflow_storage::{Location, StorageError};

/// The cause of an [`Error`] that concerns a checkpoint.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// The store failed.
    #[error("cannot use the checkpoint: {0}")]
    Storage(#[from] StorageError),
    /// Another run has taken the folder over.
    #[error("another run is using the checkpoint at {0}; give each pipeline a folder of its own")]
    Superseded(Location),
    /// A file of the checkpoint is missing, or is not what was written.
    #[error(
        "the checkpoint {file} is damaged: {cause}; restore it, since a new \
         `checkpoint_location` reads every file again"
    )]
    Damaged {
        /// The file.
        file: Location,
        /// What is wrong with it.
        cause: String,
    },
    /// Another release of Bergflow wrote it.
    #[error("the checkpoint {file} has version {version}; run the Bergflow that wrote it")]
    Version {
        /// The file.
        file: Location,
        /// The version of its format.
        version: u64,
    },
    /// It holds the state of a step that the pipeline lacks.
    #[error(
        "the checkpoint at {folder} holds the state of `{step}`, but no checkpointed step has \
         that name; put the step back as it was, or choose another `checkpoint_location`"
    )]
    UnknownStep {
        /// The checkpoint's folder.
        folder: Location,
        /// The step's name.
        step: String,
    },
    /// Two steps would share their state.
    #[error("two checkpointed steps are called `{0}`; give each a `name` of its own")]
    RepeatedName(String),
    /// A sink's input cannot be replayed.
    #[error("some of its input does not come from a checkpointed stream of files")]
    NotReplayable,
}

impl From<CheckpointError> for Error {
    fn from(error: CheckpointError) -> Self {
        use CheckpointError::{Damaged, Storage, Superseded};
        let failed = matches!(error, Storage(_) | Superseded(_) | Damaged { .. });
        Self::new(if failed { ErrorKind::Failed } else { ErrorKind::Config }, error)
    }
}
