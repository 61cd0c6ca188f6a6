use std::collections::BTreeMap;
use std::sync::Arc;

use bergflow::arrow::array::{ArrayRef, RecordBatch, StringArray};
use bergflow::arrow::datatypes::{DataType, Field, Schema};
use bergflow::rows::{BadKey, Batch, Rows, SchemaTransform, Step};
use bergflow::{Error, Registry};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::scratch::{Scratch, assert_refused};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Translate {
    /// The field to translate.
    field: String,
    #[serde(default)]
    words: BTreeMap<String, String>,
}

impl SchemaTransform for Translate {
    const NAME: &'static str = "Translate";
    const SUMMARY: &'static str = "Looks words up.";

    fn expand(self, step: &mut Step<'_>) -> Result<(), Error> {
        let words = step.input()?.strings(&self.field);
        let words = words.map_err(|error| BadKey::at(&["field"], error))?;
        let found = words.spread().map(move |word| json!({"word": self.words.get(&word)}));
        let schema = Schema::new(vec![Field::new("word", DataType::Utf8, true)]);
        step.output(Rows::from_records(Arc::new(schema), found)?);
        Ok(())
    }
}

#[test]
fn a_users_transform_runs_between_standard_ones() {
    let mut scratch = Scratch::new();
    scratch.registry.register::<Translate>();
    let create = "{type: Create, config: {elements: [one, sure, other]}}";
    let translate = "{type: Translate, config: {field: element, words: {one: 1.0, sure: true}}}";
    let rows = scratch.output_of(&[create, translate]);
    assert_eq!(rows, [json!({"word": "1.0"}), json!({"word": "true"}), json!({"word": null})]);

    let misspelt = "type: Translate\n    config:\n      field: elment";
    assert_refused(scratch.chain(&[create, misspelt]), 7, "the nearest is `element`");
}

#[test]
fn keys_and_the_file_schema_come_from_the_config_type() {
    let mut registry = Registry::standard();
    registry.register::<Translate>();
    let keys = registry.find("Translate").unwrap().keys();
    let seen: Vec<_> = keys.iter().map(|key| (&*key.name, &*key.kind, key.required)).collect();
    assert_eq!(seen, [("field", "string", true), ("words", "map of string", false)]);
    assert_eq!(keys[0].description, "The field to translate.");

    assert_eq!(registry.find("LogForTesting").unwrap().keys()[0].kind, "ERROR | INFO | DEBUG");
    assert_eq!(registry.find("WatchFiles").unwrap().keys()[1].default.as_deref(), Some("10.0"));
    let schema = registry.json_schema();
    let types = schema["definitions"]["step"]["properties"]["type"]["enum"].as_array().unwrap();
    assert!(types.contains(&json!("Translate")));
}

#[test]
fn a_transform_is_found_by_its_beam_identifier() {
    let registry = Registry::standard();
    let found = registry.find("beam:schematransform:iceberg_add_files:v1").unwrap();
    assert_eq!(found.name, "IcebergAddFiles");
    let error = registry.find("icebergaddfile").unwrap_err().to_string();
    assert!(error.contains("the nearest is `IcebergAddFiles`"), "{error}");
}

#[test]
fn a_batch_survives_the_encoding_between_processes() {
    let column: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None, Some("é")]));
    let batch = Batch(RecordBatch::try_from_iter([("word", column)]).unwrap().slice(1, 2));
    let bytes = bincode::serialize(&batch).unwrap();
    assert_eq!(bincode::deserialize::<Batch>(&bytes).unwrap(), batch);
}
