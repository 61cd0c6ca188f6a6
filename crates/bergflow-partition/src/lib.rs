//! The partition-parse operators of Bergflow.
//!
//! [`ParseFolders`] runs before the schema is planned, so that a file whose folders are wrong never
//! shapes the table. [`AssignPartitions`] runs after it, and gives each file the partition of all
//! its rows. A value is proven, from the footer or else from the column itself, and never guessed.

mod assign;
mod folders;
mod layout;
mod parse;
mod prove;
mod text;

pub use assign::{AssignPartitions, Assigned};
pub use parse::{ParseFolders, Parsed};
