//! Reading all columns of a Parquet file, a few rows at a time.

use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{ChunkReader, Length};

use crate::parquet::{checked_batches, corrupt};
use crate::source::Source;
use crate::{FileFormat, FormatError, RandomAccess};

const BATCH_BYTES: i64 = 4 << 20;
const MAX_BATCH_ROWS: i64 = 8192;

/// Shows `visit` the rows of a Parquet file, while holding about a page per column. Types follow the
/// Parquet schema alone, and INT96 is read in microseconds.
pub fn scan_batches(
    file: Arc<dyn RandomAccess>,
    visit: &mut dyn FnMut(RecordBatch) -> ControlFlow<()>,
) -> Result<(), FormatError> {
    Source::decode(file, FileFormat::Parquet, |source| {
        let pages = Arc::new(Pages(source.clone()));
        let metadata = open(&pages).map_err(corrupt)?;
        let groups = metadata.metadata().row_groups().iter();
        let row_bytes = groups.map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
        let rows = (BATCH_BYTES / row_bytes.unwrap_or(1).max(1)).clamp(1, MAX_BATCH_ROWS);
        let leaves = vec![pages; metadata.parquet_schema().num_columns()];
        let groups = 0..metadata.metadata().num_row_groups();
        for batch in checked_batches(leaves, &metadata, groups, rows as usize).map_err(corrupt)? {
            if visit(batch.map_err(corrupt)?).is_break() {
                break;
            }
        }
        Ok(())
    })
}

/// The value of `key` in a Parquet file's footer.
pub fn footer_property(
    file: Arc<dyn RandomAccess>,
    key: &str,
) -> Result<Option<String>, FormatError> {
    Source::decode(file, FileFormat::Parquet, |source| {
        let footer = ParquetMetaDataReader::new().parse_and_finish(&Pages(source.clone()));
        let footer = footer.map_err(corrupt)?;
        let mut pairs = footer.file_metadata().key_value_metadata().into_iter().flatten();
        Ok(pairs.find(|pair| pair.key == key).and_then(|pair| pair.value.clone()))
    })
}

fn open(pages: &Pages) -> Result<ArrowReaderMetadata, ParquetError> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::load(pages, options.clone())?;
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
            Some(true) => DataType::Timestamp(TimeUnit::Microsecond, None),
            _ => plain.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(kind))
}

struct Pages(Source);

impl Length for Pages {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for Pages {
    type T = BufReader<Onward>;

    fn get_read(&self, offset: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(Onward { source: self.0.clone(), offset }))
    }

    fn get_bytes(&self, offset: u64, len: usize) -> Result<Bytes, ParquetError> {
        Ok(self.0.read(offset, len as u64)?)
    }
}

struct Onward {
    source: Source,
    offset: u64,
}

impl Read for Onward {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.size().saturating_sub(self.offset).min(buffer.len() as u64);
        buffer[..len as usize].copy_from_slice(&self.source.read(self.offset, len)?);
        self.offset += len;
        Ok(len as usize)
    }
}
