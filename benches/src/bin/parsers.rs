//! `parsers FOLDER...`: times Bergflow's parsers and the libraries' on the Parquet footers and the
//! manifests directly in the folders, from memory. Prints microseconds per footer and per entry.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use bergflow::formats::FactsReader;
use bergflow::storage::Location;
use bergflow::table::manifest::ManifestReader;
use parquet::file::metadata::{
    ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn files_ending_in(suffix: &str) -> Result<Vec<Vec<u8>>> {
    let mut files = Vec::new();
    for folder in std::env::args().skip(1) {
        for entry in std::fs::read_dir(folder)? {
            let path = entry?.path();
            if path.to_string_lossy().ends_with(suffix) {
                files.push(std::fs::read(path)?);
            }
        }
    }
    Ok(files)
}

/// Parses the files over and over for a second. `parse` returns how many items a file had.
fn microseconds(files: &[Vec<u8>], mut parse: impl FnMut(&[u8]) -> Result<usize>) -> Result<f64> {
    let (started, mut items) = (Instant::now(), 0);
    for file in files.iter().cycle().take_while(|_| started.elapsed().as_secs() < 1) {
        items += parse(file)?;
    }
    Ok(started.elapsed().as_secs_f64() * 1e6 / items as f64)
}

fn footer(file: &[u8]) -> Result<&[u8]> {
    let (body, trailer) = file.split_last_chunk::<8>().ok_or("a file is too short")?;
    Ok(&body[body.len() - u32::from_le_bytes(trailer[..4].try_into()?) as usize..])
}

fn main() -> Result<()> {
    let (data, manifests) = (files_ending_in(".parquet")?, files_ending_in("-m0.avro")?);
    let schema =
        ParquetMetaDataReader::decode_schema(footer(data.first().ok_or("no Parquet file")?)?)?;
    // The library at its fastest: it is given the schema, and skips what is not needed.
    let options = ParquetMetaDataOptions::new()
        .with_schema(schema)
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let (mut reader, location) = (FactsReader::default(), Location::parse("/manifest.avro")?);
    let times = json!({
        "footer": microseconds(&data, |file| {
            black_box(reader.read_tail("a.parquet", file.len() as u64, file)?);
            Ok(1)
        })?,
        "library_footer": microseconds(&data, |file| {
            black_box(ParquetMetaDataReader::decode_metadata_with_options(footer(file)?, Some(&options))?);
            Ok(1)
        })?,
        "entry": microseconds(&manifests, |file| {
            let mut entries = 0;
            ManifestReader::new(&location, file).for_each(|_| entries += 1)?;
            Ok(entries)
        })?,
        "library_entry": microseconds(&manifests, |file| Ok(iceberg::spec::Manifest::parse_avro(file)?.entries().len()))?,
    });
    println!("{times}");
    Ok(())
}
