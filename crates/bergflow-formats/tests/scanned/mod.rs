//! Collecting the values of a scan.

use std::ops::ControlFlow;
use std::sync::Arc;

use bergflow_formats::{FileSchema, FormatError, Scalar, scan_values};
use bytes::Bytes;

/// Every value at `path`, as `show` writes it.
pub fn scanned(
    file: &Bytes,
    schema: &FileSchema,
    path: &[usize],
    show: impl Fn(Option<Scalar<'_>>) -> String,
) -> Result<Vec<String>, FormatError> {
    let mut values = Vec::new();
    scan_values(Arc::new(file.clone()), schema, path, &mut |value| {
        values.push(show(value));
        ControlFlow::Continue(())
    })?;
    Ok(values)
}
