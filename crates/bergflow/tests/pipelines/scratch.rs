//! A folder to run pipelines in. In their text, `$DIR` stands for it.

use std::fs;
use std::path::PathBuf;

use bergflow::yaml::PipelineSpec;
use bergflow::{Error, ErrorKind, Pipeline, Registry, Report};
use serde_json::Value;
use tempfile::TempDir;

pub struct Scratch {
    folder: TempDir,
    pub registry: Registry,
}

impl Scratch {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), registry: Registry::standard() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn run(&self, text: &str) -> Result<Report, Error> {
        let text = text.replace("$DIR", self.folder.path().to_str().unwrap());
        let spec = PipelineSpec::parse("p.yaml", &text)?;
        Pipeline::new().workers(3).run(|graph| spec.build(graph, &self.registry))
    }

    /// Runs a chain whose first step is on line 4.
    pub fn chain(&self, steps: &[&str]) -> Result<Report, Error> {
        self.run(&format!(
            "pipeline:\n  type: chain\n  transforms:\n  - {}\n",
            steps.join("\n  - ")
        ))
    }

    /// The rows that a chain ends with.
    pub fn output_of(&self, steps: &[&str]) -> Vec<Value> {
        let sink = "{type: WriteToJson, config: {path: $DIR/out.jsonl}}";
        self.chain(&[steps, &[sink][..]].concat()).unwrap();
        self.rows("out.jsonl")
    }

    /// The lines of a JSON Lines file, in the order of their text.
    pub fn rows(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.path(name)).unwrap();
        let mut lines: Vec<&str> = text.lines().collect();
        lines.sort_unstable();
        lines.into_iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Error>, line: usize, words: &str) {
    let error = outcome.unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Config, "{message}");
    assert!(message.starts_with(&format!("p.yaml, line {line}: ")), "{message}");
    assert!(message.contains(words), "{message}");
}
