//! Any bytes as the content of one Parquet file.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| bergflow_fuzz::read_data_file("part.parquet", data));
