//! The Iceberg side of Bergflow, with no dataflow: catalogs, manifests, the atomic commit, how a
//! file's columns bind to a table's, and the records that pass between the operators.

pub mod binding;
pub mod catalog;
pub mod commit;
pub mod counters;
mod error;
mod file_access;
pub mod grammar;
pub mod history;
mod json;
pub mod manifest;
pub mod mapping;
mod metrics;
pub mod records;
mod rejection;
mod transform;
pub mod types;
mod value;
mod view;

pub use error::TableError;
pub use file_access::{ReadFault, with_file};
pub use rejection::{Fault, Rejection, RejectionKind};
pub use transform::apply_transform;
pub use value::Value;
pub use view::{Stored, TableView, Target};
