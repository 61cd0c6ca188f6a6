//! One stream of a column, decompressed a chunk at a time.

use bytes::{Buf, Bytes};

use super::compression::Compression;
use super::corrupt;
use crate::FormatError;

pub(super) struct Stream {
    compression: Compression,
    stored: Bytes,
    chunk: Bytes,
}

impl Stream {
    pub(super) fn new(compression: Compression, stored: Bytes) -> Self {
        Self { compression, stored, chunk: Bytes::new() }
    }

    fn fill(&mut self) -> Result<(), FormatError> {
        while self.chunk.is_empty() {
            if self.stored.is_empty() {
                return Err(corrupt("a column has fewer values than its stripe has rows"));
            }
            self.chunk = self.compression.next_chunk(&mut self.stored)?;
        }
        Ok(())
    }

    pub(super) fn byte(&mut self) -> Result<u8, FormatError> {
        self.fill()?;
        Ok(self.chunk.get_u8())
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], FormatError> {
        let mut bytes = [0; N];
        for byte in &mut bytes {
            *byte = self.byte()?;
        }
        Ok(bytes)
    }

    pub(super) fn big_endian(&mut self, width: u8) -> Result<u64, FormatError> {
        let mut value = 0;
        for _ in 0..width {
            value = (value << 8) | u64::from(self.byte()?);
        }
        Ok(value)
    }

    pub(super) fn varint(&mut self) -> Result<u128, FormatError> {
        let mut value = 0;
        for shift in (0..u128::BITS).step_by(7) {
            let byte = self.byte()?;
            value |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(corrupt("a number is too long"))
    }

    /// Grows `buffer` only by bytes that exist, whatever `len` claims.
    pub(super) fn append(
        &mut self,
        mut len: usize,
        buffer: &mut Vec<u8>,
    ) -> Result<(), FormatError> {
        while len > 0 {
            self.fill()?;
            let step = len.min(self.chunk.len());
            buffer.extend_from_slice(&self.chunk[..step]);
            self.chunk.advance(step);
            len -= step;
        }
        Ok(())
    }
}
