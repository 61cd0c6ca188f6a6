use bergflow::ErrorKind;
use serde_json::json;

use crate::scratch::Scratch;

const READ_JSON: &str = "{type: ReadFromJson, config: {path: $DIR/in}}";

#[test]
fn create_infers_types_and_keeps_codes_as_text() {
    let rows = Scratch::new().output_of(&["{type: Create, config: {elements: [\
        {n: 1, zip: 007, at: {tags: [a]}}, {n: 2.5, zip: '12', ok: true}]}}"]);
    let expected = [
        json!({"n": 1.0, "zip": "007", "at": {"tags": ["a"]}, "ok": null}),
        json!({"n": 2.5, "zip": "12", "at": null, "ok": true}),
    ];
    assert_eq!(rows, expected);
}

#[test]
fn map_to_fields_picks_renames_and_drops() {
    let rows = Scratch::new().output_of(&[
        "{type: Create, config: {elements: [{a: 1, b: 2, c: 3}]}}",
        "{type: MapToFields, config: {append: true, drop: [a, b], fields: {a: b}}}",
        "{type: MapToFields, config: {language: python, fields: {x: a, y: {expression: c}}}}",
    ]);
    assert_eq!(rows, [json!({"x": 2, "y": 3})]);
}

#[test]
fn steps_may_be_nested_merged_and_in_any_order() {
    let scratch = Scratch::new();
    let text = "
pipeline:
  transforms:
    - {type: WriteToJson, input: Inner.renamed, config: {path: $DIR/out.jsonl}}
    - type: composite
      name: Inner
      input: {rows: Flatten}
      transforms:
        - type: chain
          input: rows
          transforms:
            - {type: LogForTesting}
            - {type: MapToFields, config: {fields: {id: a}}}
      output: {renamed: chain}
    - {type: Flatten, input: [One, Two]}
    - {type: Create, name: One, config: {elements: [{a: 1, b: x}]}}
    - {type: Create, name: Two, config: {elements: [{b: y, a: 2}]}}
";
    scratch.run(text).unwrap();
    assert_eq!(scratch.rows("out.jsonl"), [json!({"id": 1}), json!({"id": 2})]);
}

#[test]
fn rows_survive_json_and_parquet_and_no_file_is_replaced() {
    let scratch = Scratch::new();
    for file in 0..4 {
        let line = |n| format!("{{\"id\": {}, \"tags\": [\"é\"]}}\r\n\r\n", file * 5000 + n);
        scratch.write(&format!("in/{file}.jsonl"), (0..5000).map(line).collect::<String>());
    }
    let copy = [READ_JSON, "{type: WriteToParquet, config: {path: $DIR/lake/rows}}"];
    let (first, second) = (scratch.output_of(&copy), scratch.output_of(&copy));
    assert_eq!(first.len(), 3, "each worker writes a file");
    assert!(first.iter().all(|path| !second.contains(path)));

    let rows = scratch.output_of(&["{type: ReadFromParquet, config: {path: $DIR/lake}}"]);
    let mut ids: Vec<i64> = rows.iter().map(|row| row["id"].as_i64().unwrap()).collect();
    ids.sort_unstable();
    assert_eq!(ids, (0..20_000).flat_map(|id| [id, id]).collect::<Vec<i64>>());
    assert_eq!(rows[0]["tags"], json!(["é"]));
}

#[test]
fn a_decimal_after_the_sample_is_not_cut_to_an_integer() {
    let scratch = Scratch::new();
    scratch.write("in/a.jsonl", "{\"n\": 1}\n".repeat(150_000) + "{\"n\": 1.5}\n");
    let error = scratch.chain(&["{type: ReadFromJson, config: {path: $DIR/in, sample_mib: 1}}"]);
    let message = error.unwrap_err().to_string();
    assert!(message.contains("a.jsonl, line 150001: the field `n` is a decimal"), "{message}");
    assert!(scratch.output_of(&[READ_JSON]).contains(&json!({"n": 1.5})));
}

#[test]
fn match_all_lists_sizes_and_can_insist_on_a_match() {
    let scratch = Scratch::new();
    scratch.write("in/a/one.txt", "1");
    scratch.write("in/b/three.txt", "123");
    scratch.write("in/b/other.csv", "12");
    let patterns = "{type: Create, config: {elements: ['$DIR/in/**.txt', $DIR/missing, null]}}";
    let sizes = "{type: MapToFields, config: {fields: {size: size_in_bytes}}}";
    let rows = scratch.output_of(&[patterns, "{type: MatchAll}", sizes]);
    assert_eq!(rows, [json!({"size": 1}), json!({"size": 3})]);

    let strict = "{type: MatchAll, config: {empty_match_treatment: ALLOW_IF_WILDCARD}}";
    let error = scratch.chain(&[patterns, strict]).unwrap_err();
    assert_eq!((error.kind(), error.step()), (ErrorKind::Failed, Some("MatchAll")));
    assert!(error.to_string().contains("/missing"), "{error}");
}
