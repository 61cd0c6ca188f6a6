//! Handing shredded rows to the library's writer.

use std::sync::Arc;

use bytes::Bytes;
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{DataType, Int96};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::{Leaf, Slot, Value};

pub fn file(message: &str, properties: WriterProperties, leaves: &[Leaf], groups: usize) -> Bytes {
    let schema = Arc::new(parse_message_type(message).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties)).unwrap();
    for index in 0..groups {
        let mut group = file.next_row_group().unwrap();
        for leaf in leaves {
            let slots: Vec<_> = leaf.slots.iter().filter(|slot| slot.row_group == index).collect();
            let mut column = group.next_column().unwrap().unwrap();
            write_chunk(column.untyped(), &slots);
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap().into()
}

fn write_chunk(writer: &mut ColumnWriter<'_>, slots: &[&Slot]) {
    match writer {
        ColumnWriter::BoolColumnWriter(to) => write(to, slots, |v| *v == Value::Boolean(true)),
        ColumnWriter::Int32ColumnWriter(to) => write(to, slots, |v| integer(v) as i32),
        ColumnWriter::Int64ColumnWriter(to) => write(to, slots, integer),
        ColumnWriter::Int96ColumnWriter(to) => write(to, slots, |v| int96(integer(v))),
        ColumnWriter::FloatColumnWriter(to) => write(to, slots, |v| float(v) as f32),
        ColumnWriter::DoubleColumnWriter(to) => write(to, slots, float),
        // Decimals get one width, because the library misorders those of different lengths.
        ColumnWriter::ByteArrayColumnWriter(to) => write(to, slots, |v| bytes(v, 16).into()),
        ColumnWriter::FixedLenByteArrayColumnWriter(to) => {
            let width = to.get_descriptor().type_length() as usize;
            write(to, slots, |v| bytes(v, width).into());
        }
    }
}

fn write<T: DataType>(
    writer: &mut ColumnWriterImpl<'_, T>,
    slots: &[&Slot],
    physical: impl Fn(&Value) -> T::T,
) {
    let values: Vec<_> =
        slots.iter().filter_map(|slot| slot.value.as_ref()).map(physical).collect();
    let (definitions, repetitions): (Vec<i16>, Vec<i16>) =
        slots.iter().map(|slot| (slot.levels.definition, slot.levels.repetition)).unzip();
    writer.write_batch(&values[..], Some(&definitions[..]), Some(&repetitions[..])).unwrap();
}

fn integer(value: &Value) -> i64 {
    match value {
        Value::Int(value) => *value,
        Value::Decimal(value) => *value as i64,
        other => panic!("{other:?} is not an integer"),
    }
}

fn float(value: &Value) -> f64 {
    let Value::Float(value) = value else { panic!("{value:?} is not a float") };
    *value
}

fn bytes(value: &Value, decimal_width: usize) -> Vec<u8> {
    match value {
        Value::Bytes(bytes) => bytes.clone(),
        Value::Decimal(value) => value.to_be_bytes()[16 - decimal_width..].to_vec(),
        other => panic!("{other:?} is not stored as bytes"),
    }
}

fn int96(micros: i64) -> Int96 {
    const MICROS_PER_DAY: i64 = 86_400_000_000;
    const JULIAN_DAY_OF_1970: i64 = 2_440_588;
    let nanos = micros.rem_euclid(MICROS_PER_DAY) * 1000;
    let day = micros.div_euclid(MICROS_PER_DAY) + JULIAN_DAY_OF_1970;
    Int96::from(vec![nanos as u32, (nanos >> 32) as u32, day as u32])
}
