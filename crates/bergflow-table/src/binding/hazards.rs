//! Valid files that some engines read wrongly, as measured on Spark 3.5 with Iceberg 1.10,
//! PyIceberg 0.12 and DuckDB 1.5.

use bergflow_formats::{FileFormat, Primitive, TimeUnit};
use iceberg::spec::PrimitiveType;

use crate::types::is_nanos;

/// The hazard of reading a file's column of type `file` as `table`.
pub(super) fn of_type(
    format: FileFormat,
    name: &str,
    file: Primitive,
    table: &PrimitiveType,
) -> Option<String> {
    let (stored_as, effect) = match file {
        _ if format != FileFormat::Parquet => return None,
        Primitive::Timestamp { unit: TimeUnit::Millis, .. } if !is_nanos(table) => {
            ("timestamps in milliseconds", "Spark silently reads 2020 as 1970")
        }
        Primitive::Timestamp { unit: TimeUnit::Nanos, .. } if !is_nanos(table) => {
            ("timestamps in nanoseconds", "Spark silently reads 2020 as the year 52302")
        }
        Primitive::UnsignedInt => ("unsigned integers", "Spark's scans fail"),
        Primitive::Null => ("Parquet's null type", "Spark's and PyIceberg's scans fail"),
        _ => return None,
    };
    Some(format!("column `{name}` holds {stored_as} under the type {table}, so {effect}"))
}

/// The hazard of a nested column that the name mapping lacks.
pub(super) fn of_unmapped(name: &str) -> String {
    format!("nested column `{name}` is not in the table's name mapping, so PyIceberg's scans fail")
}
