//! Writing an ORC file from its types, streams and statistics.

use std::io::Write;

use apache_avro::Codec;
use bytes::Bytes;
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, ColumnStatistics, CompressionKind, Type};
use prost::Message;

/// A file of one stripe, in which every column has the same encoding.
#[derive(Clone)]
pub struct File {
    pub footer: proto::Footer,
    pub rows: u64,
    pub streams: Vec<(u32, StreamKind, Vec<u8>)>,
    pub encoding: proto::ColumnEncoding,
    pub zone: &'static str,
    pub codec: CompressionKind,
    pub writer_version: u32,
}

impl File {
    pub fn new(types: Vec<Type>, rows: u64) -> Self {
        Self {
            footer: proto::Footer { types, number_of_rows: Some(rows), ..Default::default() },
            rows,
            streams: Vec::new(),
            encoding: proto::ColumnEncoding::default(),
            zone: "UTC",
            codec: CompressionKind::None,
            writer_version: 9,
        }
    }

    pub fn of_column(column: Type, rows: u64) -> Self {
        Self::new(vec![record(&[("c", 1)]), column], rows)
    }

    /// Ten rows of one column.
    pub fn with_statistics(column: Type, statistics: ColumnStatistics) -> Self {
        let mut file = Self::of_column(column, 10);
        file.footer.statistics = vec![counted(10), statistics];
        file
    }

    pub fn stream(mut self, column: u32, kind: StreamKind, bytes: impl Into<Vec<u8>>) -> Self {
        self.streams.push((column, kind, bytes.into()));
        self
    }

    pub fn bytes(&self) -> Bytes {
        let mut file = b"ORC".to_vec();
        let mut stripe_footer = proto::StripeFooter {
            columns: vec![self.encoding.clone(); self.footer.types.len()],
            writer_timezone: Some(self.zone.to_owned()),
            ..Default::default()
        };
        for (column, kind, plain) in &self.streams {
            let length = Some(append(&mut file, self.codec, plain));
            let (kind, column) = (Some(*kind as i32), Some(*column));
            stripe_footer.streams.push(proto::Stream { kind, column, length });
        }
        let data_length = Some(file.len() as u64 - 3);
        let mut footer = self.footer.clone();
        footer.stripes.push(proto::StripeInformation {
            offset: Some(3),
            data_length,
            footer_length: Some(append(&mut file, self.codec, &stripe_footer.encode_to_vec())),
            number_of_rows: Some(self.rows),
            ..Default::default()
        });
        let postscript = proto::PostScript {
            footer_length: Some(append(&mut file, self.codec, &footer.encode_to_vec())),
            compression: Some(self.codec as i32),
            version: vec![0, 12],
            writer_version: Some(self.writer_version),
            magic: Some("ORC".to_owned()),
            ..Default::default()
        };
        file.extend(postscript.encode_to_vec());
        file.push(postscript.encoded_len() as u8);
        file.into()
    }
}

/// Appends `plain` in chunks so small that values straddle them, and returns the stored length.
fn append(file: &mut Vec<u8>, codec: CompressionKind, plain: &[u8]) -> u64 {
    let start = file.len();
    for chunk in plain.chunks(14) {
        let len = chunk.len() as u8;
        let mut stored = chunk.to_vec();
        match codec {
            CompressionKind::None => {
                file.extend(stored);
                continue;
            }
            CompressionKind::Zlib => {
                let level = flate2::Compression::fast();
                let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), level);
                encoder.write_all(chunk).unwrap();
                stored = encoder.finish().unwrap();
            }
            CompressionKind::Snappy => {
                Codec::Snappy.compress(&mut stored).unwrap();
                stored.truncate(stored.len() - 4);
            }
            CompressionKind::Lzo => {
                stored.insert(0, len + 17);
                stored.extend([17, 0, 0]);
            }
            CompressionKind::Lz4 => stored.insert(0, len << 4),
            CompressionKind::Zstd => {
                Codec::Zstandard(Default::default()).compress(&mut stored).unwrap();
            }
        }
        file.extend_from_slice(&(stored.len() as u32 * 2).to_le_bytes()[..3]);
        file.extend(stored);
    }
    (file.len() - start) as u64
}

pub fn plain(kind: Kind) -> Type {
    Type { kind: Some(kind as i32), ..Default::default() }
}

pub fn nested(kind: Kind, subtypes: &[u32]) -> Type {
    Type { subtypes: subtypes.to_vec(), ..plain(kind) }
}

pub fn record(fields: &[(&str, u32)]) -> Type {
    Type {
        field_names: fields.iter().map(|field| field.0.to_owned()).collect(),
        subtypes: fields.iter().map(|field| field.1).collect(),
        ..plain(Kind::Struct)
    }
}

pub fn marked(kind: Kind, attributes: &[(&str, &str)]) -> Type {
    let attributes = attributes.iter().map(|&(key, value)| proto::StringPair {
        key: Some(format!("iceberg.{key}")),
        value: Some(value.to_owned()),
    });
    Type { attributes: attributes.collect(), ..plain(kind) }
}

pub fn decimal() -> Type {
    Type { precision: Some(9), scale: Some(2), ..plain(Kind::Decimal) }
}

pub fn counted(non_null: u64) -> ColumnStatistics {
    ColumnStatistics { number_of_values: Some(non_null), ..Default::default() }
}

pub fn integers(non_null: u64, min: i64, max: i64) -> ColumnStatistics {
    let bounds = proto::IntegerStatistics { minimum: Some(min), maximum: Some(max), sum: None };
    ColumnStatistics { int_statistics: Some(bounds), ..counted(non_null) }
}

/// A literal run in the first version of the integer encoding.
pub fn unsigned(values: &[u64]) -> Vec<u8> {
    let mut run = vec![(values.len() as u8).wrapping_neg()];
    for &value in values {
        prost::encoding::encode_varint(value, &mut run);
    }
    run
}

pub fn signed(values: &[i64]) -> Vec<u8> {
    let zigzag = values.iter().map(|&value| ((value << 1) ^ (value >> 63)) as u64);
    unsigned(&zigzag.collect::<Vec<_>>())
}

pub fn eight_bits(bits: u8) -> [u8; 2] {
    [0xff, bits]
}
