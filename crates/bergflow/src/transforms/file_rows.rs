//! The rows that describe files.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use bergflow_core::{Error, Flow};
use bergflow_storage::FileInfo;
use serde::Serialize;

use crate::rows::Rows;

/// An entry that cannot be examined has only a path, so that a later step can report it.
#[derive(Serialize)]
pub(super) struct FileRow {
    path: String,
    size_in_bytes: Option<u64>,
    last_updated_in_seconds: Option<f64>,
}

impl FileRow {
    pub(super) fn new(path: &str, info: Option<FileInfo>) -> Self {
        Self {
            path: path.to_owned(),
            size_in_bytes: info.map(|info| info.size),
            last_updated_in_seconds: info.map(|info| info.modified_ms as f64 / 1000.0),
        }
    }
}

pub(super) fn file_rows(files: Flow<'_, FileRow>) -> Result<Rows<'_>, Error> {
    let schema = Schema::new(vec![
        Field::new("path", DataType::Utf8, false),
        Field::new("size_in_bytes", DataType::Int64, true),
        Field::new("last_updated_in_seconds", DataType::Float64, true),
    ]);
    Rows::from_records(Arc::new(schema), files)
}
