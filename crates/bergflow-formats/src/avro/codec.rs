//! Decompressing a block of rows.

use std::io::Read;

use bytes::Bytes;
use flate2::bufread::DeflateDecoder;

use super::corrupt;
use super::zstd::decompress_zstd;
use crate::FormatError;

/// The largest block that a scan holds in memory. Writers aim for 64 KB.
pub(super) const MAX_BLOCK_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
    Bzip2,
    Xz,
}

impl Codec {
    pub(super) fn named(name: &[u8]) -> Result<Self, FormatError> {
        Ok(match name {
            b"null" => Self::Null,
            b"deflate" => Self::Deflate,
            b"snappy" => Self::Snappy,
            b"zstandard" => Self::Zstandard,
            b"bzip2" => Self::Bzip2,
            b"xz" => Self::Xz,
            _ => {
                let name = String::from_utf8_lossy(name);
                return Err(corrupt(format!("its codec, {name:.40}, is unknown")));
            }
        })
    }

    pub(super) fn decompress(self, stored: Bytes) -> Result<Bytes, FormatError> {
        let plain = match self {
            Self::Null => return Ok(stored),
            Self::Deflate => inflate(&stored),
            Self::Snappy => snappy(&stored),
            Self::Zstandard => decompress_zstd(&stored),
            Self::Bzip2 => bzip2(&stored),
            Self::Xz => xz(&stored),
        };
        plain
            .filter(|plain| plain.len() as u64 <= MAX_BLOCK_BYTES)
            .map(Bytes::from)
            .ok_or_else(|| corrupt(format!("a {self:?} block is damaged or above 256 MiB")))
    }
}

fn inflate(stored: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    DeflateDecoder::new(stored).take(MAX_BLOCK_BYTES + 1).read_to_end(&mut plain).ok()?;
    Some(plain)
}

fn snappy(stored: &[u8]) -> Option<Vec<u8>> {
    // The library assumes that the checksum is there, and allocates the declared length.
    let (mut body, _checksum) = stored.split_last_chunk::<4>()?;
    if prost::encoding::decode_varint(&mut body).ok()? > MAX_BLOCK_BYTES {
        return None;
    }
    with_library(apache_avro::Codec::Snappy, stored)
}

// The library panics on a damaged bzip2 or xz stream. Only the framing can be checked beforehand;
// damage further in is left to `Source::decode`.
fn bzip2(stored: &[u8]) -> Option<Vec<u8>> {
    if !stored.starts_with(b"BZh") {
        return None;
    }
    with_library(apache_avro::Codec::Bzip2(Default::default()), stored)
}

fn xz(stored: &[u8]) -> Option<Vec<u8>> {
    if !(stored.starts_with(b"\xfd7zXZ\0") && stored.ends_with(b"YZ")) {
        return None;
    }
    with_library(apache_avro::Codec::Xz(Default::default()), stored)
}

pub(super) fn with_library(codec: apache_avro::Codec, stored: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = stored.to_vec();
    codec.decompress(&mut bytes).ok()?;
    Some(bytes)
}
