//! ORC files, built by hand so that each writer's quirks can be reproduced.
#![allow(clippy::unwrap_used)]

#[path = "../scanned/mod.rs"]
mod scanned;
mod write;

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use bergflow_formats::{
    ColumnKind, FileFacts, FormatError, Primitive, Scalar, TimeUnit, holds_null, read_facts,
};
use bytes::Bytes;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, ColumnStatistics, CompressionKind};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use scanned::scanned;
use write::{
    File, counted, decimal, eight_bits, integers, marked, nested, plain, record, signed, unsigned,
};

const CODECS: [CompressionKind; 6] = [
    CompressionKind::None,
    CompressionKind::Zlib,
    CompressionKind::Snappy,
    CompressionKind::Lzo,
    CompressionKind::Lz4,
    CompressionKind::Zstd,
];

fn facts(file: &Bytes) -> Result<FileFacts, FormatError> {
    read_facts("part.orc", Arc::new(file.clone()))
}

fn try_scan(file: &Bytes, path: &[usize]) -> Result<Vec<String>, FormatError> {
    scanned(file, &facts(file)?.schema, path, |value| match value {
        None => "null".to_owned(),
        Some(Scalar::Int(value)) => value.to_string(),
        Some(Scalar::Bytes(bytes)) => String::from_utf8_lossy(bytes).into_owned(),
        Some(other) => format!("{other:?}"),
    })
}

fn scan(file: &File, path: &[usize]) -> String {
    try_scan(&file.bytes(), path).unwrap().join(",")
}

fn try_holds_null(file: &Bytes, path: &[usize]) -> Result<bool, FormatError> {
    let schema = facts(file)?.schema;
    holds_null(Arc::new(file.clone()), &schema, path)
}

#[track_caller]
fn assert_bounds(file: &File, min: Option<Scalar<'_>>, max: Option<Scalar<'_>>, exact: bool) {
    let facts = facts(&file.bytes()).unwrap();
    let found = facts.stats.get(0);
    // As text, which tells the two zeros apart.
    assert_eq!(
        format!("{:?}", (found.min, found.max, found.exact)),
        format!("{:?}", (min, max, exact))
    );
}

/// `s`: {a: 5}, null, {a: null}, {a: -7}. `l`: [1, 2], [], null, [3].
fn nested_file() -> File {
    let types = vec![
        record(&[("s", 1), ("l", 3)]),
        record(&[("a", 2)]),
        plain(Kind::Int),
        nested(Kind::List, &[4]),
        plain(Kind::Long),
    ];
    let mut file = File::new(types, 4)
        .stream(1, StreamKind::Present, eight_bits(0b1011_0000))
        .stream(2, StreamKind::Present, eight_bits(0b1010_0000))
        .stream(2, StreamKind::Data, signed(&[5, -7]))
        .stream(3, StreamKind::Present, eight_bits(0b1101_0000))
        .stream(3, StreamKind::Length, unsigned(&[2, 0, 1]))
        .stream(4, StreamKind::Present, eight_bits(0b1110_0000))
        .stream(4, StreamKind::Data, signed(&[1, 2, 3]));
    file.footer.statistics =
        vec![counted(4), counted(3), integers(2, -7, 5), counted(3), integers(3, 1, 3)];
    file
}

#[test]
fn every_codec_gives_the_same_facts_and_values() {
    for codec in CODECS {
        let file = File { codec, ..nested_file() };
        let facts = facts(&file.bytes()).unwrap();
        assert_eq!((facts.rows, facts.split_offsets), (4, vec![3]));
        assert_eq!(facts.schema.name_of(&[1, 0]), "l.element");
        let (field, element) = (facts.stats.get(0), facts.stats.get(1));
        assert_eq!((field.values, field.nulls), (Some(4), Some(2)));
        assert_eq!((element.values, element.nulls, element.min), (None, None, None));
        assert_bounds(&file, Some(Scalar::Int(-7)), Some(Scalar::Int(5)), true);
        assert_eq!(scan(&file, &[0, 0]), "5,null,null,-7");
    }
}

#[test]
fn nulls_count_only_where_the_parent_is_present() {
    let mut file = nested_file();
    assert!(try_holds_null(&file.bytes(), &[0]).unwrap());
    assert!(try_holds_null(&file.bytes(), &[0, 0]).unwrap());
    assert!(!try_holds_null(&file.bytes(), &[1, 0]).unwrap());
    file.streams[1].2 = eight_bits(0b1110_0000).to_vec();
    file.streams[5].2 = eight_bits(0b1100_0000).to_vec();
    assert!(!try_holds_null(&file.bytes(), &[0, 0]).unwrap());
    assert!(try_holds_null(&file.bytes(), &[1, 0]).unwrap());
}

#[test]
fn attributes_give_ids_and_types() {
    let nanos = Primitive::Timestamp { unit: TimeUnit::Nanos, utc: true };
    for (ty, expected) in [
        (marked(Kind::Long, &[("long-type", "TIME")]), Primitive::Time(TimeUnit::Micros)),
        (marked(Kind::Binary, &[("binary-type", "UUID")]), Primitive::Uuid),
        (marked(Kind::Binary, &[("binary-type", "FIXED"), ("length", "3")]), Primitive::Fixed(3)),
        (marked(Kind::TimestampInstant, &[("timestamp-unit", "NANOS")]), nanos),
        (plain(Kind::Timestamp), Primitive::Timestamp { unit: TimeUnit::Micros, utc: false }),
    ] {
        let facts = facts(&File::of_column(ty, 0).bytes()).unwrap();
        assert_eq!(facts.schema.columns()[0].kind, ColumnKind::Primitive(expected));
    }

    let types = vec![
        record(&[("u", 1), ("id", 3)]),
        nested(Kind::Union, &[2]),
        plain(Kind::Int),
        marked(Kind::Short, &[("id", "7"), ("required", "true")]),
    ];
    let schema = facts(&File::new(types, 0).bytes()).unwrap().schema;
    let (union, id) = (&schema.columns()[0], &schema.columns()[1]);
    assert_eq!(union.kind, ColumnKind::Unsupported("a union".to_owned()));
    assert_eq!((id.field_id, id.required, id.leaf), (Some(7), true, Some(0)));
}

#[test]
fn float_bounds_allow_for_nan_and_signed_zeros() {
    let file = |min: f64, max: f64, sum: f64| {
        let bounds =
            proto::DoubleStatistics { minimum: Some(min), maximum: Some(max), sum: Some(sum) };
        let statistics = ColumnStatistics { double_statistics: Some(bounds), ..counted(10) };
        File::with_statistics(plain(Kind::Double), statistics)
    };
    let float = |value: f64| Some(Scalar::Float(value));
    assert_bounds(&file(1.0, 2.0, 15.0), float(1.0), float(2.0), true);
    assert_bounds(&file(0.0, -0.0, 0.0), float(-0.0), float(0.0), false);
    assert_bounds(&file(1.0, 2.0, f64::NAN), None, None, false);
}

#[test]
fn string_bounds_allow_for_truncation_padding_and_old_writers() {
    let file = |kind: Kind, maximum: Option<&str>| {
        let bounds = proto::StringStatistics {
            minimum: Some("a ".to_owned()),
            maximum: maximum.map(str::to_owned),
            upper_bound: maximum.is_none().then(|| "n".to_owned()),
            ..Default::default()
        };
        let statistics = ColumnStatistics { string_statistics: Some(bounds), ..counted(10) };
        File::with_statistics(plain(kind), statistics)
    };
    let text = |text: &'static str| Some(Scalar::Bytes(text.as_bytes()));
    assert_bounds(&file(Kind::String, Some("m")), text("a "), text("m"), true);
    assert_bounds(&file(Kind::String, None), text("a "), text("n"), false);
    assert_bounds(&file(Kind::String, Some("\u{fffd}")), text("a "), None, false);
    assert_bounds(&file(Kind::Char, Some("m ")), None, None, false);
    assert_bounds(&File { writer_version: 0, ..file(Kind::String, Some("m")) }, None, None, false);
}

#[test]
fn timestamp_bounds_are_widened() {
    let file = |min: i64, max: i64| {
        let (minimum_utc, maximum_utc) = (Some(min), Some(max));
        let bounds = proto::TimestampStatistics { minimum_utc, maximum_utc, ..Default::default() };
        let statistics = ColumnStatistics { timestamp_statistics: Some(bounds), ..counted(10) };
        File::with_statistics(plain(Kind::Timestamp), statistics)
    };
    let int = |value: i64| Some(Scalar::Int(value));
    let recent = file(1_700_000_000_000, 1_700_000_000_001);
    assert_bounds(&recent, int(1_700_000_000_000_000), int(1_700_000_000_001_999), false);
    assert_bounds(&File { writer_version: 5, ..recent }, None, None, false);
    assert_bounds(&file(-9_000, -5_000), int(-11_000_000), int(-2_999_001), false);
    assert_bounds(&file(i64::MIN, i64::MAX), None, None, false);
}

#[test]
fn decimal_and_date_bounds_are_kept_only_where_sure() {
    let (minimum, maximum) = (Some("-0.5".to_owned()), Some("12".to_owned()));
    let bounds = proto::DecimalStatistics { minimum, maximum, sum: None };
    let statistics = ColumnStatistics { decimal_statistics: Some(bounds), ..counted(10) };
    let file = File::with_statistics(decimal(), statistics);
    assert_bounds(&file, Some(Scalar::Decimal(-50)), Some(Scalar::Decimal(1200)), true);
    assert_bounds(&File { writer_version: 6, ..file }, None, None, false);

    let bounds = proto::DateStatistics { minimum: Some(-719_164), maximum: Some(19_000) };
    let statistics = ColumnStatistics { date_statistics: Some(bounds), ..counted(10) };
    let file = File::with_statistics(plain(Kind::Date), statistics);
    assert_bounds(&file, None, Some(Scalar::Int(19_000)), false);
}

#[test]
fn contradictory_counts_are_dropped() {
    for (non_null, has_null, nulls) in
        [(8, None, Some(2)), (8, Some(false), None), (10, Some(true), None), (11, None, None)]
    {
        let statistics = ColumnStatistics { has_null, ..counted(non_null) };
        let file = File::with_statistics(plain(Kind::Int), statistics);
        assert_eq!(facts(&file.bytes()).unwrap().stats.get(0).nulls, nulls);
    }
}

#[test]
fn every_kind_of_integer_run_decodes() {
    let runs = |encoding: Encoding, rows: u64, data: &[u8]| {
        let mut file = File::of_column(plain(Kind::Long), rows).stream(1, StreamKind::Data, data);
        file.encoding.set_kind(encoding);
        scan(&file, &[0])
    };
    assert_eq!(runs(Encoding::Direct, 4, &[1, 0xff, 2]), "1,0,-1,-2");
    assert_eq!(runs(Encoding::DirectV2, 3, &[0x08, 0x27, 0x10]), "5000,5000,5000");
    assert_eq!(runs(Encoding::DirectV2, 2, &[0x5e, 1, 0x5c, 0xa1, 0xab, 0x1e]), "-11857,21903");
    let patched = [0x8e, 3, 0x2b, 0x21, 0x07, 0xd0, 0x1e, 0, 0x14, 0x70, 0xfc, 0xe8];
    assert_eq!(runs(Encoding::DirectV2, 4, &patched), "2030,2000,2020,1000000");
    assert_eq!(runs(Encoding::DirectV2, 6, &[0xc6, 5, 2, 2, 0x22, 0x42]), "1,2,4,6,10,12");
}

#[test]
fn dictionaries_decimals_and_zones_read_as_in_java() {
    let mut chars = File::of_column(plain(Kind::Char), 3)
        .stream(1, StreamKind::Data, unsigned(&[1, 0, 1]))
        .stream(1, StreamKind::Length, unsigned(&[3, 3]))
        .stream(1, StreamKind::DictionaryData, "a  bcd");
    chars.encoding.set_kind(Encoding::Dictionary);
    chars.encoding.dictionary_size = Some(2);
    assert_eq!(scan(&chars, &[0]), "bcd,a,bcd");

    let decimals = File::of_column(decimal(), 2).stream(1, StreamKind::Data, [10_u8, 29]);
    let decimals = decimals.stream(1, StreamKind::Secondary, signed(&[0, 3]));
    assert_eq!(scan(&decimals, &[0]), "Decimal(500),Decimal(-2)");

    // 181 days and a microsecond into 2015, by when daylight saving has moved the clock.
    let timestamps = |kind: Kind| {
        File { zone: "America/Los_Angeles", ..File::of_column(plain(kind), 1) }
            .stream(1, StreamKind::Data, signed(&[181 * 86_400]))
            .stream(1, StreamKind::Secondary, unsigned(&[0b1010]))
    };
    assert_eq!(scan(&timestamps(Kind::Timestamp), &[0]), "1435712400000001");
    assert_eq!(scan(&timestamps(Kind::TimestampInstant), &[0]), "1435708800000001");
}

#[test]
fn reads_the_stripes_of_another_writer() {
    let longs: Vec<i64> = (0..2_000_i64).map(|row| row * row % 977 - 400).collect();
    let flags: Vec<Option<bool>> =
        (0..2_000).map(|row| (row % 7 > 0).then_some(row % 3 == 0)).collect();
    let words: Vec<String> = longs.iter().map(i64::to_string).collect();
    let batch = RecordBatch::try_from_iter([
        ("long", Arc::new(Int64Array::from(longs)) as ArrayRef),
        ("word", Arc::new(StringArray::from(words.clone())) as ArrayRef),
        ("flag", Arc::new(BooleanArray::from(flags)) as ArrayRef),
    ])
    .unwrap();
    let mut file: Vec<u8> = Vec::new();
    let builder = orc_rust::ArrowWriterBuilder::new(&mut file, batch.schema());
    let mut writer = builder.try_build().unwrap();
    writer.write(&batch.slice(0, 1_200)).unwrap();
    writer.flush_stripe().unwrap();
    writer.write(&batch.slice(1_200, 800)).unwrap();
    writer.close().unwrap();

    let file = Bytes::from(file);
    let facts = facts(&file).unwrap();
    assert_eq!((facts.rows, facts.split_offsets.len()), (2_000, 2));
    assert_eq!(facts.stats.get(0).nulls, None);
    assert_eq!(try_scan(&file, &[0]).unwrap(), words);
    assert_eq!(try_scan(&file, &[1]).unwrap(), words);
    let flags = try_scan(&file, &[2]).unwrap();
    assert_eq!(flags[..4].join(","), "null,Boolean(false),Boolean(false),Boolean(true)");
    assert!(!try_holds_null(&file, &[0]).unwrap());
    assert!(try_holds_null(&file, &[2]).unwrap());
}

#[test]
fn limits_cycles_and_encryption_are_refused() {
    let deep = |depth: u32| {
        let structs = (1..=depth).map(|child| record(&[("f", child)]));
        facts(&File::new(structs.chain([plain(Kind::Int)]).collect(), 0).bytes())
    };
    assert!(deep(100).is_ok());
    assert!(matches!(deep(101), Err(FormatError::TooDeep)));
    assert!(matches!(deep(20_000), Err(FormatError::TooDeep)));

    let cycle = File::of_column(record(&[("again", 1)]), 0);
    assert!(matches!(facts(&cycle.bytes()), Err(FormatError::Corrupt { .. })));

    let mut encrypted = nested_file();
    let variants = vec![proto::EncryptionVariant::default()];
    encrypted.footer.encryption = Some(proto::Encryption { variants, ..Default::default() });
    assert!(matches!(facts(&encrypted.bytes()), Err(FormatError::Encrypted)));
}

#[test]
fn damage_never_panics() {
    let mut rng = StdRng::seed_from_u64(1);
    for codec in CODECS {
        let file = File { codec, ..nested_file() }.bytes();
        for len in 0..file.len() {
            assert!(facts(&file.slice(..len)).is_err(), "{codec:?} cut to {len}");
        }
        for _ in 0..1_000 {
            let mut damaged = file.to_vec();
            damaged[rng.random_range(0..file.len())] = rng.random();
            let damaged = Bytes::from(damaged);
            let errors =
                [try_scan(&damaged, &[0, 0]).err(), try_holds_null(&damaged, &[1, 0]).err()];
            for error in errors.into_iter().flatten() {
                // The wording of a caught panic.
                assert!(!error.to_string().contains("cannot be decoded"), "{damaged:?}");
            }
        }
    }
}
