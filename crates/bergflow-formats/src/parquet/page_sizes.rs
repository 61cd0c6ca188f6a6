//! Refusing a page's claimed size before the library makes room to decompress it.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::thrift::{I32, Malformed, Thrift};

/// A page this small is read whatever the footer says of its chunk.
const HARMLESS_BYTES: i64 = 16 << 20;
/// A header starts with the page's type and its uncompressed size, which take no more than this.
const SIZE_PREFIX_BYTES: usize = 8;

/// A file in which no page may be larger than one column chunk.
pub(super) struct SizeChecked<R> {
    file: Arc<R>,
    most: i64,
}

impl<R> SizeChecked<R> {
    pub(super) fn new(file: Arc<R>, chunk: &ColumnChunkMetaData) -> Self {
        Self { file, most: chunk.uncompressed_size().max(HARMLESS_BYTES) }
    }
}

impl<R: ChunkReader> Length for SizeChecked<R> {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl<R: ChunkReader> ChunkReader for SizeChecked<R> {
    type T = Header<R::T>;

    /// The library streams only page headers, and takes bodies with `get_bytes`.
    fn get_read(&self, offset: u64) -> Result<Self::T> {
        Ok(Header { bytes: self.file.get_read(offset)?, prefix: Vec::new(), most: self.most })
    }

    fn get_bytes(&self, offset: u64, len: usize) -> Result<Bytes> {
        self.file.get_bytes(offset, len)
    }
}

pub(super) struct Header<T> {
    bytes: T,
    prefix: Vec<u8>,
    most: i64,
}

impl<T: Read> Read for Header<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        let missing = SIZE_PREFIX_BYTES - self.prefix.len();
        self.prefix.extend(buffer[..count].iter().take(missing));
        if missing > 0 && claimed_size(Thrift(&self.prefix)).is_ok_and(|size| size > self.most) {
            return Err(io::Error::other("a page claims more bytes than its column chunk holds"));
        }
        Ok(count)
    }
}

fn claimed_size(mut header: Thrift) -> Result<i64, Malformed> {
    let mut id = 0;
    loop {
        match header.field(&mut id)?.ok_or(Malformed)? {
            (2, _) => return header.int(),
            _ => header.skip(I32)?,
        }
    }
}
