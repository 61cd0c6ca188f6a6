//! The primitives of Avro's binary encoding. Each function takes its value off the front of `data`.

use super::corrupt;
use crate::FormatError;

pub(super) const MAX_LONG_BYTES: u64 = 10;

pub(super) fn long(data: &mut &[u8]) -> Result<i64, FormatError> {
    let zigzag = prost::encoding::decode_varint(data)
        .map_err(|_| corrupt("a number is cut short or too long"))?;
    Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// A length, count or index.
pub(super) fn size(data: &mut &[u8]) -> Result<u64, FormatError> {
    u64::try_from(long(data)?).map_err(|_| corrupt("a length is negative"))
}

pub(super) fn fixed<'a>(data: &mut &'a [u8], len: u64) -> Result<&'a [u8], FormatError> {
    usize::try_from(len).ok().and_then(|len| data.split_off(..len)).ok_or_else(cut_short)
}

pub(super) fn array<const N: usize>(data: &mut &[u8]) -> Result<[u8; N], FormatError> {
    fixed(data, N as u64)?.try_into().map_err(|_| cut_short())
}

pub(super) fn bytes<'a>(data: &mut &'a [u8]) -> Result<&'a [u8], FormatError> {
    let len = size(data)?;
    fixed(data, len)
}

/// How many items of an array or map come next. Zero ends it.
pub(super) fn item_count(data: &mut &[u8]) -> Result<u64, FormatError> {
    let count = long(data)?;
    // A negative count is followed by the size of the items in bytes.
    if count < 0 {
        size(data)?;
    }
    Ok(count.unsigned_abs())
}

fn cut_short() -> FormatError {
    corrupt("a value runs past the end of its block")
}
