//! Any bytes as a manifest.
#![no_main]

use bergflow_storage::Location;
use bergflow_table::manifest::ManifestReader;

const LOCATION: &str = "file:///table/metadata/m0.avro";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let location = Location::parse(LOCATION).unwrap();
    let read = ManifestReader::new(&location, data).for_each(|entry| {
        assert!(i64::try_from(entry.rows.max(entry.size)).is_ok(), "{entry:?}");
    });
    if let Err(error) = read {
        assert!(error.to_string().contains(LOCATION), "{error}");
    }
});
