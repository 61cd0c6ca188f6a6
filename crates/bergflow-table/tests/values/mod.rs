//! Random values of Iceberg's types, and the same values as the `iceberg` crate holds them.

use bergflow_table::Value;
use iceberg::spec::{Datum, PrimitiveType};
use proptest::test_runner::{Config, RngSeed};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

const MICROS_PER_DAY: i64 = 86_400_000_000;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Favours edges: midnights, zeros, and characters and bytes that cannot be raised.
pub fn random_value(kind: &PrimitiveType, rng: &mut StdRng) -> Value {
    let len = *[0, 1, 2, 4, 16, 17, 30].choose(rng).unwrap();
    match kind {
        PrimitiveType::Boolean => Value::Boolean(rng.random()),
        PrimitiveType::Int => Value::Int(random_integer(32, rng)),
        PrimitiveType::Long => Value::Int(random_integer(64, rng)),
        // Dates and times stay within the calendar.
        PrimitiveType::Date => Value::Int(random_integer(26, rng)),
        PrimitiveType::Time => Value::Int(rng.random_range(0..MICROS_PER_DAY)),
        PrimitiveType::Timestamp | PrimitiveType::Timestamptz => random_time(MICROS_PER_DAY, rng),
        PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs => {
            random_time(1000 * MICROS_PER_DAY, rng)
        }
        PrimitiveType::Float => Value::float((random_float(rng) as f32).into()),
        PrimitiveType::Double => Value::float(random_float(rng)),
        PrimitiveType::Decimal { precision, .. } => {
            let largest = 10_i128.pow(rng.random_range(1..=*precision)) - 1;
            Value::Decimal(rng.random_range(-largest..=largest))
        }
        PrimitiveType::String => {
            let letters = ['a', '\u{7f}', 'é', '\u{d7ff}', char::MAX, char::MAX];
            let text: String = (0..len).map(|_| *letters.choose(rng).unwrap()).collect();
            Value::Bytes(text.into_bytes())
        }
        PrimitiveType::Binary => random_bytes(len, rng),
        PrimitiveType::Fixed(width) => random_bytes(*width, rng),
        PrimitiveType::Uuid => random_bytes(16, rng),
    }
}

fn random_integer(bits: u32, rng: &mut StdRng) -> i64 {
    rng.random::<i64>() >> rng.random_range(64 - bits..64)
}

fn random_time(day: i64, rng: &mut StdRng) -> Value {
    let around_midnight = random_integer(16, rng) * day + rng.random_range(-1..=1_i64);
    Value::Int(if rng.random() { around_midnight } else { random_integer(63, rng) })
}

fn random_float(rng: &mut StdRng) -> f64 {
    let edge = *[f64::NAN, -0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY].choose(rng).unwrap();
    if rng.random() { edge } else { rng.random_range(-1e6..1e6) }
}

fn random_bytes(len: u64, rng: &mut StdRng) -> Value {
    Value::Bytes((0..len).map(|_| *[0, 0x7f, 0x80, 0xff, 0xff].choose(rng).unwrap()).collect())
}

pub fn datum(value: &Value, kind: &PrimitiveType) -> Datum {
    let bytes = match (value, kind) {
        (Value::Boolean(value), _) => vec![u8::from(*value)],
        (Value::Int(value), PrimitiveType::Int | PrimitiveType::Date) => {
            i32::try_from(*value).unwrap().to_le_bytes().to_vec()
        }
        (Value::Int(value), _) => value.to_le_bytes().to_vec(),
        (Value::Float(bits), PrimitiveType::Float) => {
            (f64::from_bits(*bits) as f32).to_le_bytes().to_vec()
        }
        (Value::Float(bits), _) => bits.to_le_bytes().to_vec(),
        (Value::Decimal(value), _) => value.to_be_bytes().to_vec(),
        (Value::Bytes(bytes), _) => bytes.clone(),
    };
    Datum::try_from_bytes(&bytes, kind.clone()).unwrap()
}
