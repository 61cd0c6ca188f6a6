//! The run-length encodings of bytes, booleans and integers.

use super::corrupt;
use super::stream::Stream;
use crate::FormatError;

pub(super) struct ByteRuns {
    stream: Stream,
    left: u8,
    repeated: Option<u8>,
}

impl ByteRuns {
    pub(super) fn new(stream: Stream) -> Self {
        Self { stream, left: 0, repeated: None }
    }

    pub(super) fn read(&mut self) -> Result<u8, FormatError> {
        if self.left == 0 {
            (self.left, self.repeated) = match self.stream.byte()? {
                header @ 0..0x80 => (header + 3, Some(self.stream.byte()?)),
                header => (header.wrapping_neg(), None),
            };
        }
        self.left -= 1;
        match self.repeated {
            Some(byte) => Ok(byte),
            None => self.stream.byte(),
        }
    }
}

pub(super) struct Booleans {
    bytes: ByteRuns,
    byte: u8,
    bits_left: u8,
}

impl Booleans {
    pub(super) fn new(stream: Stream) -> Self {
        Self { bytes: ByteRuns::new(stream), byte: 0, bits_left: 0 }
    }

    pub(super) fn read(&mut self) -> Result<bool, FormatError> {
        if self.bits_left == 0 {
            (self.byte, self.bits_left) = (self.bytes.read()?, 8);
        }
        self.bits_left -= 1;
        Ok((self.byte >> self.bits_left) & 1 == 1)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Version {
    One,
    Two,
}

#[derive(Clone, Copy)]
pub(super) enum Sign {
    Signed,
    Unsigned,
}

impl Sign {
    fn decode(self, stored: u64) -> i64 {
        match self {
            Self::Signed => (stored >> 1) as i64 ^ -((stored & 1) as i64),
            Self::Unsigned => stored as i64,
        }
    }
}

/// The bit widths that version 2 can name, indexed by their code.
const WIDTHS: [u32; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28,
    30, 32, 40, 48, 56, 64,
];

/// Arithmetic wraps, as it does in the writers.
pub(super) struct Integers {
    stream: Stream,
    version: Version,
    sign: Sign,
    run: std::vec::IntoIter<i64>,
}

impl Integers {
    pub(super) fn new(stream: Stream, version: Version, sign: Sign) -> Self {
        Self { stream, version, sign, run: Vec::new().into_iter() }
    }

    pub(super) fn read(&mut self) -> Result<i64, FormatError> {
        loop {
            if let Some(value) = self.run.next() {
                return Ok(value);
            }
            let header = self.stream.byte()?;
            let run = match (self.version, header >> 6) {
                (Version::One, 0 | 1) => self.stepped(header),
                (Version::One, _) => self.literals(header),
                (Version::Two, 0) => self.short_repeat(header),
                (Version::Two, 1) => self.direct(header),
                (Version::Two, 2) => self.patched_base(header),
                (Version::Two, _) => self.delta(header),
            };
            self.run = run?.into_iter();
        }
    }

    /// A length or an index. Java holds these in 32 bits.
    pub(super) fn read_size(&mut self) -> Result<usize, FormatError> {
        match self.read()? {
            size @ 0..=0x7fff_ffff => Ok(size as usize),
            _ => Err(corrupt("a length is out of range")),
        }
    }

    fn stepped(&mut self, header: u8) -> Result<Vec<i64>, FormatError> {
        let step = i64::from(self.stream.byte()? as i8);
        let first = self.varint(self.sign)?;
        Ok(progression(first, step, usize::from(header) + 3))
    }

    fn literals(&mut self, header: u8) -> Result<Vec<i64>, FormatError> {
        (0..header.wrapping_neg()).map(|_| self.varint(self.sign)).collect()
    }

    fn short_repeat(&mut self, header: u8) -> Result<Vec<i64>, FormatError> {
        let value = self.sign.decode(self.stream.big_endian((header >> 3) + 1)?);
        Ok(vec![value; usize::from(header & 7) + 3])
    }

    fn direct(&mut self, header: u8) -> Result<Vec<i64>, FormatError> {
        let (width, len) = self.width_and_len(header)?;
        Ok(self.unpack(width, len)?.into_iter().map(|stored| self.sign.decode(stored)).collect())
    }

    fn patched_base(&mut self, header: u8) -> Result<Vec<i64>, FormatError> {
        let damaged = || corrupt("a run of integers has an impossible patch");
        let (width, len) = self.width_and_len(header)?;
        let [third, fourth] = self.stream.array()?;
        let base_bytes = (third >> 5) + 1;
        let patch_width = WIDTHS[usize::from(third & 31)];
        let gap_width = u32::from(fourth >> 5) + 1;
        let entry_width = WIDTHS.into_iter().find(|&fixed| fixed >= gap_width + patch_width);

        let base = self.stream.big_endian(base_bytes)?;
        let sign_bit = 1_u64 << (base_bytes * 8 - 1);
        let magnitude = (base & !sign_bit) as i64;
        let base = if base & sign_bit == 0 { magnitude } else { -magnitude };

        let mut offsets = self.unpack(width, len)?;
        let mut position = 0_usize;
        for entry in self.unpack(entry_width.ok_or_else(damaged)?, usize::from(fourth & 31))? {
            position += (entry >> patch_width) as usize;
            let patch = entry & ((1_u64 << patch_width) - 1);
            *offsets.get_mut(position).ok_or_else(damaged)? |=
                patch.checked_shl(width).ok_or_else(damaged)?;
        }
        Ok(offsets.into_iter().map(|offset| base.wrapping_add(offset as i64)).collect())
    }

    fn delta(&mut self, header: u8) -> Result<Vec<i64>, FormatError> {
        let (width, len) = self.width_and_len(header)?;
        let first = self.varint(self.sign)?;
        let step = self.varint(Sign::Signed)?;
        // Here the code for one bit means that every step is the same.
        if width == 1 {
            return Ok(progression(first, step, len));
        }
        let mut last = first.wrapping_add(step);
        let mut run = vec![first, last];
        for delta in self.unpack(width, len.saturating_sub(2))? {
            let delta = delta as i64;
            last = if step < 0 { last.wrapping_sub(delta) } else { last.wrapping_add(delta) };
            run.push(last);
        }
        Ok(run)
    }

    fn width_and_len(&mut self, header: u8) -> Result<(u32, usize), FormatError> {
        let len = u16::from_be_bytes([header & 1, self.stream.byte()?]);
        Ok((WIDTHS[usize::from((header >> 1) & 31)], usize::from(len) + 1))
    }

    fn varint(&mut self, sign: Sign) -> Result<i64, FormatError> {
        Ok(sign.decode(self.stream.varint()? as u64))
    }

    fn unpack(&mut self, width: u32, len: usize) -> Result<Vec<u64>, FormatError> {
        let mask = u64::MAX >> (64 - width);
        let (mut buffer, mut bits) = (0_u128, 0_u32);
        let mut values = Vec::with_capacity(len);
        for _ in 0..len {
            while bits < width {
                buffer = (buffer << 8) | u128::from(self.stream.byte()?);
                bits += 8;
            }
            bits -= width;
            values.push((buffer >> bits) as u64 & mask);
        }
        Ok(values)
    }
}

fn progression(first: i64, step: i64, len: usize) -> Vec<i64> {
    (0..len as i64).map(|index| first.wrapping_add(step.wrapping_mul(index))).collect()
}
