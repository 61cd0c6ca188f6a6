//! The Arrow types in which a file's rows are read.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as Physical;
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;

/// Adds Arrow types to a Parquet footer. They follow the Parquet schema alone, not the writer's
/// hints, and INT96 is an instant in microseconds.
pub fn with_arrow_types(footer: ParquetMetaData) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(Arc::new(footer), options.clone())?;
    let leaves = plain.metadata().file_metadata().schema_descr().columns().iter();
    let is_int96: Vec<bool> = leaves.map(|leaf| leaf.physical_type() == Physical::INT96).collect();
    if !is_int96.contains(&true) {
        return Ok(plain);
    }
    let mut is_int96 = is_int96.into_iter();
    let fields: Fields =
        plain.schema().fields().iter().map(|it| in_micros(it, &mut is_int96)).collect();
    let options = options.with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(Arc::clone(plain.metadata()), options)
}

/// Nanoseconds, the default for INT96, silently wrap for a date such as 9999-12-31.
fn in_micros(field: &FieldRef, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|it| in_micros(it, is_int96)).collect())
        }
        DataType::List(element) => DataType::List(in_micros(element, is_int96)),
        DataType::Map(entries, sorted) => DataType::Map(in_micros(entries, is_int96), *sorted),
        plain => match is_int96.next() {
            Some(true) => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            _ => plain.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(kind))
}
