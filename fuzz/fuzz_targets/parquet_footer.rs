//! Any bytes as the content of one Parquet file.
#![no_main]

libfuzzer_sys::fuzz_target!(
    init: bergflow_fuzz::allow_caught_panics_of_dependencies(),
    |data: &[u8]| bergflow_fuzz::read_data_file("part.parquet", data)
);
