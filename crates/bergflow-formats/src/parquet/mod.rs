//! Parquet footers and columns.

mod footer;
mod page_sizes;
mod pages;
mod scan;
mod schema;
mod statistics;
mod thrift;

pub(crate) use footer::FooterReader;
pub(crate) use pages::open_pages;
pub(crate) use scan::{holds_null, scan_values};

use crate::{FileFormat, FormatError};

#[cold]
pub(crate) fn corrupt(cause: impl std::fmt::Display) -> FormatError {
    FormatError::corrupt(FileFormat::Parquet, cause)
}
