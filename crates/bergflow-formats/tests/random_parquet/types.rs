//! Parquet's column types, and awkward values of each.

use bergflow_formats::TimeUnit::{Micros, Millis, Nanos};
use bergflow_formats::{Primitive, Scalar, TimeUnit};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

/// A [`Scalar`] that owns its bytes.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Value {
    Boolean(bool),
    Int(i64),
    Float(f64),
    Decimal(i128),
    Bytes(Vec<u8>),
}

impl Value {
    pub fn as_scalar(&self) -> Scalar<'_> {
        match self {
            Self::Boolean(value) => Scalar::Boolean(*value),
            Self::Int(value) => Scalar::Int(*value),
            Self::Float(value) => Scalar::Float(*value),
            Self::Decimal(value) => Scalar::Decimal(*value),
            Self::Bytes(value) => Scalar::Bytes(value),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Domain {
    Boolean,
    Signed(u32),
    Unsigned(u32),
    Float,
    Double,
    Digits(u32),
    Text,
    Binary,
    Fixed(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct LeafType {
    pub physical: &'static str,
    pub annotation: &'static str,
    /// `None` if Iceberg has no such type.
    pub read_as: Option<Primitive>,
    domain: Domain,
}

pub const STRING: LeafType = LeafType {
    physical: "BYTE_ARRAY",
    annotation: "(STRING)",
    read_as: Some(Primitive::String),
    domain: Domain::Text,
};

pub fn supported_types() -> Vec<LeafType> {
    use Domain::{Digits, Fixed, Signed, Text, Unsigned};
    let timestamp = |unit: TimeUnit, utc| Primitive::Timestamp { unit, utc };
    let decimal = |precision, scale| Primitive::Decimal { precision, scale };
    let types = [
        ("BOOLEAN", "", Primitive::Boolean, Domain::Boolean),
        ("INT32", "", Primitive::Int, Signed(32)),
        ("INT32", "(INTEGER(8,true))", Primitive::Int, Signed(8)),
        ("INT32", "(INTEGER(16,false))", Primitive::Int, Unsigned(16)),
        ("INT32", "(INTEGER(32,false))", Primitive::UnsignedInt, Unsigned(32)),
        ("INT32", "(UINT_32)", Primitive::UnsignedInt, Unsigned(32)),
        ("INT32", "(DATE)", Primitive::Date, Signed(32)),
        ("INT32", "(TIME(MILLIS,true))", Primitive::Time(Millis), Unsigned(26)),
        ("INT32", "(DECIMAL(9,2))", decimal(9, 2), Digits(9)),
        ("INT32", "(UNKNOWN)", Primitive::Null, Signed(32)),
        ("INT64", "", Primitive::Long, Signed(64)),
        ("INT64", "(INT_64)", Primitive::Long, Signed(64)),
        ("INT64", "(TIME_MICROS)", Primitive::Time(Micros), Unsigned(36)),
        ("INT64", "(TIME(NANOS,false))", Primitive::Time(Nanos), Unsigned(46)),
        ("INT64", "(TIMESTAMP_MILLIS)", timestamp(Millis, true), Signed(64)),
        ("INT64", "(TIMESTAMP(MILLIS,false))", timestamp(Millis, false), Signed(64)),
        ("INT64", "(TIMESTAMP(MICROS,true))", timestamp(Micros, true), Signed(64)),
        ("INT64", "(TIMESTAMP(NANOS,false))", timestamp(Nanos, false), Signed(64)),
        ("INT64", "(DECIMAL(18,0))", decimal(18, 0), Digits(18)),
        ("INT96", "", Primitive::Int96, Signed(56)),
        ("FLOAT", "", Primitive::Float, Domain::Float),
        ("DOUBLE", "", Primitive::Double, Domain::Double),
        ("BYTE_ARRAY", "", Primitive::Binary, Domain::Binary),
        ("BYTE_ARRAY", "(BSON)", Primitive::Binary, Domain::Binary),
        ("BYTE_ARRAY", "(STRING)", Primitive::String, Text),
        ("BYTE_ARRAY", "(UTF8)", Primitive::String, Text),
        ("BYTE_ARRAY", "(ENUM)", Primitive::String, Text),
        ("BYTE_ARRAY", "(JSON)", Primitive::String, Text),
        ("BYTE_ARRAY", "(DECIMAL(30,4))", decimal(30, 4), Digits(30)),
        ("FIXED_LEN_BYTE_ARRAY(5)", "", Primitive::Fixed(5), Fixed(5)),
        ("FIXED_LEN_BYTE_ARRAY(5)", "(DECIMAL(11,3))", decimal(11, 3), Digits(11)),
        ("FIXED_LEN_BYTE_ARRAY(16)", "(DECIMAL(38,10))", decimal(38, 10), Digits(38)),
        ("FIXED_LEN_BYTE_ARRAY(16)", "(UUID)", Primitive::Uuid, Fixed(16)),
    ];
    let leaf = |(physical, annotation, read_as, domain)| LeafType {
        physical,
        annotation,
        read_as: Some(read_as),
        domain,
    };
    types.map(leaf).to_vec()
}

pub fn all_types() -> Vec<LeafType> {
    let unsupported = [
        ("INT64", "(INTEGER(64,false))", Domain::Unsigned(63)),
        ("FIXED_LEN_BYTE_ARRAY(2)", "(FLOAT16)", Domain::Fixed(2)),
        ("FIXED_LEN_BYTE_ARRAY(12)", "(INTERVAL)", Domain::Fixed(12)),
        ("FIXED_LEN_BYTE_ARRAY(20)", "(DECIMAL(45,0))", Domain::Fixed(20)),
    ];
    let leaf =
        |(physical, annotation, domain)| LeafType { physical, annotation, read_as: None, domain };
    [supported_types(), unsupported.map(leaf).to_vec()].concat()
}

impl LeafType {
    pub fn random_value(&self, rng: &mut StdRng) -> Value {
        // Long enough to be cut at the library's default of 64 bytes.
        let len = *[0, 1, 2, 5, 70].choose(rng).unwrap();
        match self.domain {
            Domain::Boolean => Value::Boolean(rng.random()),
            Domain::Signed(bits) => Value::Int(random_word(rng) >> (64 - bits)),
            Domain::Unsigned(bits) => Value::Int((random_word(rng) as u64 >> (64 - bits)) as i64),
            Domain::Float => Value::Float((random_float(rng) as f32).into()),
            Domain::Double => Value::Float(random_float(rng)),
            Domain::Digits(digits) => {
                let largest = 10_i128.pow(rng.random_range(1..=digits)) - 1;
                Value::Decimal(rng.random_range(-largest..=largest))
            }
            Domain::Text => {
                let letters = ['\0', 'a', 'b', '\u{7f}', 'é', '\u{d7ff}', char::MAX];
                let text: String = (0..len).map(|_| *letters.choose(rng).unwrap()).collect();
                Value::Bytes(text.into_bytes())
            }
            Domain::Binary => random_bytes(rng, len),
            Domain::Fixed(width) => random_bytes(rng, width),
        }
    }
}

fn random_word(rng: &mut StdRng) -> i64 {
    let edge = *[i64::MIN, -1, 0, i64::MAX].choose(rng).unwrap();
    if rng.random_bool(0.1) { edge } else { rng.random() }
}

fn random_float(rng: &mut StdRng) -> f64 {
    let edge = *[f64::NAN, -0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY].choose(rng).unwrap();
    if rng.random_bool(0.5) { edge } else { rng.random_range(-1e6..1e6) }
}

fn random_bytes(rng: &mut StdRng, len: usize) -> Value {
    Value::Bytes((0..len).map(|_| *[0, 1, 0x7f, 0x80, 0xff].choose(rng).unwrap()).collect())
}
