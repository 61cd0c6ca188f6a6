//! Avro files, built by hand so that they can be as odd as the format allows.
#![allow(clippy::unwrap_used)]

mod scanned;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use apache_avro::Codec;
use bergflow_formats::{
    Column, ColumnKind, FileFacts, FormatError, Primitive, RandomAccess, Scalar, TimeUnit,
    holds_null, read_facts,
};
use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use scanned::scanned;

const SYNC: &[u8] = b"0123456789abcdef";

fn codecs() -> [Codec; 6] {
    [
        Codec::Null,
        Codec::Deflate(Default::default()),
        Codec::Snappy,
        Codec::Zstandard(Default::default()),
        Codec::Bzip2(apache_avro::Bzip2Settings::new(1)),
        Codec::Xz(apache_avro::XzSettings::new(1)),
    ]
}

fn longs(values: &[i64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &value in values {
        prost::encoding::encode_varint(((value << 1) ^ (value >> 63)) as u64, &mut bytes);
    }
    bytes
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [longs(&[bytes.len() as i64]), bytes.to_vec()].concat()
}

fn container(schema: &str, codec: Codec, blocks: Vec<(i64, Vec<u8>)>) -> Bytes {
    let codec_name: &str = codec.into();
    let mut file = b"Obj\x01\x04".to_vec();
    for text in ["avro.schema", schema, "avro.codec", codec_name] {
        file.extend(sized(text.as_bytes()));
    }
    file.push(0);
    file.extend_from_slice(SYNC);
    for (rows, mut data) in blocks {
        codec.compress(&mut data).unwrap();
        file.extend([longs(&[rows]), sized(&data), SYNC.to_vec()].concat());
    }
    file.into()
}

fn record(name: &str, fields: &[(&str, &str)]) -> String {
    let fields: Vec<String> =
        fields.iter().map(|(name, ty)| format!(r#"{{"name":"{name}","type":{ty}}}"#)).collect();
    format!(r#"{{"type":"record","name":"{name}","fields":[{}]}}"#, fields.join(","))
}

fn facts(file: &Bytes) -> Result<FileFacts, FormatError> {
    read_facts("part.avro", Arc::new(file.clone()))
}

fn column(ty: &str) -> Result<Column, FormatError> {
    let file = container(&record("row", &[("c", ty)]), Codec::Null, Vec::new());
    Ok(facts(&file)?.schema.columns()[0].clone())
}

fn scan(file: &Bytes, path: &[usize]) -> Result<String, FormatError> {
    let values = scanned(file, &facts(file)?.schema, path, |value| match value {
        None => "null".to_owned(),
        Some(Scalar::Bytes(bytes)) => String::from_utf8_lossy(bytes).into_owned(),
        Some(other) => format!("{other:?}"),
    })?;
    Ok(values.join(","))
}

fn has_null(file: &Bytes, path: &[usize]) -> Result<bool, FormatError> {
    let schema = facts(file)?.schema;
    holds_null(Arc::new(file.clone()), &schema, path)
}

/// Two blocks, of one row each.
fn sample(codec: Codec) -> Bytes {
    let inner = format!(r#"["null",{}]"#, record("inner", &[("n", r#"["long","null"]"#)]));
    let fields = [
        ("list", r#"{"type":"array","items":["null","int"]}"#),
        ("map", r#"{"type":"map","values":["null","int"]}"#),
        ("inner", inner.as_str()),
        ("suit", r#"{"type":"enum","name":"suit","symbols":["club","heart"]}"#),
        ("price", r#"{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}"#),
    ];
    // [4], {k: null}, {n: -9}, heart, -2.00
    let first =
        [longs(&[-1, 2, 1, 4, 0, 1]), sized(b"k"), longs(&[0, 0, 1, 0, -9, 1]), sized(&[0xff, 56])];
    // [], {}, null, club, 0.07
    let second = [longs(&[0, 0, 0, 0]), sized(&[7])];
    container(&record("row", &fields), codec, vec![(1, first.concat()), (1, second.concat())])
}

#[test]
fn every_codec_gives_the_same_rows() {
    for codec in codecs() {
        let file = sample(codec);
        let facts = facts(&file).unwrap();
        assert_eq!((facts.rows, facts.stats.iter().count()), (2, 0));
        assert_eq!(scan(&file, &[2, 0]).unwrap(), "Int(-9),null");
        assert_eq!(scan(&file, &[3]).unwrap(), "heart,club");
        assert_eq!(scan(&file, &[4]).unwrap(), "Decimal(-200),Decimal(7)");
    }
}

#[test]
fn nulls_count_only_where_the_parent_is_present() {
    let file = sample(Codec::Null);
    assert!(!has_null(&file, &[0, 0]).unwrap());
    assert!(!has_null(&file, &[1, 0]).unwrap());
    assert!(has_null(&file, &[1, 1]).unwrap());
    assert!(has_null(&file, &[2]).unwrap());
    assert!(!has_null(&file, &[2, 0]).unwrap());
}

#[test]
fn logical_types_apply_only_where_valid() {
    let timestamp = |unit, utc| Primitive::Timestamp { unit, utc };
    for (attributes, expected) in [
        (r#""int","logicalType":"date""#, Primitive::Date),
        (r#""long","logicalType":"date""#, Primitive::Long),
        (r#""int","logicalType":"time-millis""#, Primitive::Time(TimeUnit::Millis)),
        (r#""long","logicalType":"timestamp-millis""#, timestamp(TimeUnit::Millis, false)),
        (
            r#""long","logicalType":"timestamp-nanos","adjust-to-utc":true"#,
            timestamp(TimeUnit::Nanos, true),
        ),
        (r#""fixed","name":"f","size":16,"logicalType":"uuid""#, Primitive::Uuid),
        (
            r#""fixed","name":"f","size":4,"logicalType":"decimal","precision":9"#,
            Primitive::Decimal { precision: 9, scale: 0 },
        ),
        (
            r#""fixed","name":"f","size":4,"logicalType":"decimal","precision":10"#,
            Primitive::Fixed(4),
        ),
    ] {
        let column = column(&format!(r#"{{"type":{attributes}}}"#)).unwrap();
        assert_eq!(column.kind, ColumnKind::Primitive(expected), "{attributes}");
    }
}

#[test]
fn ids_are_found_on_fields_lists_and_both_kinds_of_map() {
    let children = |ty: &str| {
        let column = column(ty).unwrap();
        let children = column.children.iter().map(|child| (child.field_id, child.required));
        (column.kind.clone(), children.collect::<Vec<_>>())
    };
    assert_eq!(
        children(r#"{"type":"array","items":"int","element-id":3}"#),
        (ColumnKind::List, vec![(Some(3), true)])
    );
    let map = (ColumnKind::Map, vec![(Some(4), true), (Some(5), false)]);
    assert_eq!(children(r#"{"type":"map","values":["null","int"],"key-id":4,"value-id":5}"#), map);
    let pairs = r#"{"type":"array","logicalType":"map","items":{"type":"record","name":"k4_v5",
        "fields":[{"name":"key","type":"int","field-id":4},
                  {"name":"value","type":["null","int"],"field-id":"5"}]}}"#;
    assert_eq!(children(pairs), map);
}

#[test]
fn named_types_unfold_but_recursion_and_unions_do_not() {
    let point = record("point", &[("x", r#""int""#)]);
    let fields = [("from", point.as_str()), ("to", r#""point""#), ("next", r#"["null","a.line"]"#)];
    let line = column(&record("a.line", &fields)).unwrap();
    assert_eq!(line.children[1].children[0].leaf, Some(1));
    assert_eq!(line.children[2].kind, ColumnKind::Unsupported("a recursive type".to_owned()));
    let union = column(r#"["null","int","string"]"#).unwrap();
    assert!(matches!(union.kind, ColumnKind::Unsupported(_)));
}

#[test]
fn depth_and_expansion_are_limited() {
    let deep = |depth: usize| {
        column(&(1..depth).fold(r#""int""#.to_owned(), |inner, level| {
            format!(r#"["null",{}]"#, record(&format!("r{level}"), &[("f", inner.as_str())]))
        }))
    };
    assert!(deep(100).is_ok());
    assert!(matches!(deep(101), Err(FormatError::TooDeep)));
    assert!(matches!(deep(500), Err(FormatError::TooDeep)));

    let doubling = (1..60).fold(record("r0", &[("f", r#""int""#)]), |inner, level: u32| {
        let again = format!(r#""r{}""#, level - 1);
        record(&format!("r{level}"), &[("a", inner.as_str()), ("b", again.as_str())])
    });
    assert!(column(&doubling).unwrap_err().to_string().contains("more than 200000 columns"));
}

#[test]
fn an_endless_array_of_nulls_is_skipped_at_once() {
    let schema = record("row", &[("a", r#"{"type":"array","items":"null"}"#), ("n", r#""int""#)]);
    let file = container(&schema, Codec::Null, vec![(1, longs(&[i64::MAX, 0, 6]))]);
    assert_eq!(scan(&file, &[1]).unwrap(), "Int(6)");
}

struct Metered {
    file: Bytes,
    reads: AtomicU64,
    bytes: AtomicU64,
}

impl RandomAccess for Metered {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_at(&self, offset: u64, len: usize) -> io::Result<Bytes> {
        self.reads.fetch_add(1, Relaxed);
        self.bytes.fetch_add(len as u64, Relaxed);
        self.file.read_at(offset, len)
    }
}

#[test]
fn counting_reads_small_blocks_together_and_skips_large_ones() {
    let cost = |blocks: usize, block_len: usize| {
        let schema = record("row", &[("n", r#""int""#)]);
        let file = container(&schema, Codec::Null, vec![(10, vec![0; block_len]); blocks]);
        let file = Arc::new(Metered { file, reads: AtomicU64::new(0), bytes: AtomicU64::new(0) });
        assert_eq!(read_facts("part.avro", file.clone()).unwrap().rows, 10 * blocks as u64);
        (file.reads.load(Relaxed), file.bytes.load(Relaxed))
    };
    assert!(cost(200, 16_000).0 <= 4);
    assert!(cost(4, 2 << 20).1 < 200_000);
}

#[test]
fn a_cut_or_a_wrong_sync_marker_is_refused() {
    let file = sample(Codec::Null);
    for len in 0..file.len() {
        let cut = file.slice(..len);
        // A file cut between blocks is a valid, shorter one.
        assert_eq!(facts(&cut).is_ok(), cut.ends_with(SYNC), "cut to {len}");
    }
    let mut damaged = file.to_vec();
    damaged[file.len() - 1] ^= 1;
    assert!(facts(&damaged.into()).unwrap_err().to_string().contains("sync marker"));
}

#[test]
fn damage_never_panics() {
    let mut rng = StdRng::seed_from_u64(1);
    for codec in codecs() {
        let file = sample(codec);
        for _ in 0..3_000 {
            let mut damaged = file.to_vec();
            damaged[rng.random_range(0..file.len())] = rng.random();
            let damaged = Bytes::from(damaged);
            let errors = [scan(&damaged, &[4]).err(), has_null(&damaged, &[1, 1]).err()];
            for error in errors.into_iter().flatten() {
                // The wording of a caught panic.
                assert!(!error.to_string().contains("cannot be decoded"), "{damaged:?}");
            }
        }
    }
}
