use bergflow::Registry;
use bergflow::yaml::PipelineSpec;

use crate::scratch::Scratch;

const CLEAN: &str = "pipeline:
  type: chain
  transforms:
    - type: Create
      name: Données \"brutes\"
      config:
        elements:
          - {a: 1, b: café}
    - type: LogForTesting
";

fn fingerprint(bytes: &[u8]) -> String {
    let scratch = Scratch::new();
    scratch.write("p.yaml", bytes);
    PipelineSpec::read(&scratch.path("p.yaml")).unwrap().fingerprint()
}

#[test]
fn the_way_a_file_is_saved_does_not_matter() {
    let marked = format!("\u{feff}{CLEAN}");
    let variants: [Vec<u8>; 7] = [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.clone().into(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', " \t\n\t\n").into(),
        CLEAN.replace("café", "'café'").into(),
        format!("# Note\n---\n{CLEAN}...\n").into(),
        format!("{CLEAN}options: {{runner: DataflowRunner}}").into(),
    ];
    for variant in variants {
        assert_eq!(fingerprint(&variant), fingerprint(CLEAN.as_bytes()));
    }
}

#[test]
fn another_meaning_has_another_fingerprint() {
    for row in ["a: 2, b: café", "a: '1', b: café", "b: café, a: 1"] {
        let other = CLEAN.replace("a: 1, b: café", row);
        assert_ne!(fingerprint(other.as_bytes()), fingerprint(CLEAN.as_bytes()), "{row}");
    }
}

#[test]
fn options_get_a_notice_without_their_values() {
    let spec =
        PipelineSpec::parse("p.yaml", &format!("{CLEAN}options: {{token: hunter2}}")).unwrap();
    let notice = "p.yaml, line 10: `options` are for Beam's runners, and are ignored: token";
    assert_eq!(spec.notices(), [notice]);
}

#[test]
fn the_graph_shows_names_and_no_config() {
    let graph = PipelineSpec::parse("p.yaml", CLEAN).unwrap().mermaid(&Registry::standard());
    let expected = "flowchart TD
    step0[\"Données #34;brutes#34;<br/>Create\"]
    step1[\"LogForTesting\"]
    step0 --> step1
";
    assert_eq!(graph.unwrap(), expected);
}
