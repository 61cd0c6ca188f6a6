//! Zstandard with a limit on the output, which the library's codec lacks.

use super::codec::{MAX_BLOCK_BYTES, with_library};

const FRAME_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
/// The most that one block of a frame expands to.
const FULL_BLOCK_BYTES: u64 = 128 << 10;

/// `None` if `stored` is damaged or could expand past [`MAX_BLOCK_BYTES`].
pub(crate) fn decompress_zstd(stored: &[u8]) -> Option<Vec<u8>> {
    let (mut rest, mut bound) = (stored, 0);
    while !rest.is_empty() {
        bound += skip_frame(&mut rest)?;
    }
    if bound > MAX_BLOCK_BYTES {
        return None;
    }
    with_library(apache_avro::Codec::Zstandard(Default::default()), stored)
}

/// Passes over one frame (RFC 8878), and returns the most that it can expand to.
fn skip_frame(rest: &mut &[u8]) -> Option<u64> {
    *rest = rest.strip_prefix(FRAME_MAGIC)?;
    let descriptor = usize::from(*rest.split_off_first()?);
    let single_segment = (descriptor >> 5) & 1;
    let window_bytes = 1 - single_segment;
    let dictionary_bytes = [0, 1, 2, 4][descriptor & 3];
    let content_size_bytes = [single_segment, 2, 4, 8][descriptor >> 6];
    rest.split_off(..window_bytes + dictionary_bytes + content_size_bytes)?;

    let mut bound = 0;
    loop {
        let bytes = rest.split_off(..3)?;
        let header = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]);
        let size = header >> 3;
        let (stored, expanded) = match (header >> 1) & 3 {
            0 => (size, u64::from(size)),
            1 => (1, u64::from(size)),
            _ => (size, FULL_BLOCK_BYTES),
        };
        rest.split_off(..stored as usize)?;
        bound += expanded;
        if header & 1 == 1 {
            let checksum_bytes = if descriptor & 4 == 0 { 0 } else { 4 };
            rest.split_off(..checksum_bytes)?;
            return Some(bound);
        }
    }
}
