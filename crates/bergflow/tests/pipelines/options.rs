use bergflow::Error;
use serde_json::json;

use crate::scratch::{Scratch, assert_refused};

const WATCH: &str = "{type: WatchFiles, config: {file_pattern: $DIR/in}}";

/// Runs a chain whose first step is on line 5.
fn run(scratch: &Scratch, options: &str, steps: &[&str]) -> Result<(), Error> {
    let steps = steps.join("\n  - ");
    let text = format!("options: {options}\npipeline:\n  type: chain\n  transforms:\n  - {steps}");
    scratch.run(&text).map(drop)
}

#[test]
fn a_reader_takes_its_paths_from_an_input() {
    let scratch = Scratch::new();
    scratch.write("in/a.jsonl", "{\"id\": 1}\n");
    scratch.write("in/b.jsonl", "{\"id\": 2}\n");
    let (create, list) = ("{type: Create, config: {elements: [$DIR/in]}}", "{type: MatchAll}");
    let read = "{type: ReadFromJson, config: {schema_from: $DIR/in/a.jsonl}}";
    assert_eq!(scratch.output_of(&[create, list, read]), [json!({"id": 1}), json!({"id": 2})]);
    assert_refused(scratch.chain(&[create, list, "{type: ReadFromJson}"]), 6, "`schema_from`");
}

#[test]
fn a_bad_option_is_refused_with_its_line() {
    let outcome = run(&Scratch::new(), "\n  bigquery_timeout_seconds: 0", &[WATCH]);
    assert_refused(outcome, 2, "`bigquery_timeout_seconds`");
}

#[test]
fn a_checkpoint_cannot_cover_add_files() {
    let scratch = Scratch::new();
    let paths = "{type: MapToFields, config: {fields: {path: path}}}";
    let add = "{type: IcebergAddFiles, config: {table: db.t, triggering_frequency_seconds: 1, \
               catalog_properties: {warehouse: $DIR/warehouse}}}";
    let outcome = run(&scratch, "{checkpoint_location: $DIR/state}", &[WATCH, paths, add]);
    assert_refused(outcome, 7, "`checkpoint_location`");
}

#[cfg(feature = "bigquery")]
#[test]
fn exactly_once_needs_a_checkpoint() {
    let options = "{bigquery_endpoint: 'http://127.0.0.1:1', \
                   bigquery_storage_endpoint: 'http://127.0.0.1:1'}";
    let write = "{type: WriteToBigQuery, config: {table: proj.ds.t}}";
    assert_refused(run(&Scratch::new(), options, &[WATCH, write]), 6, "`checkpoint_location`");
}
