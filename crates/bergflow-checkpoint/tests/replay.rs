//! A stream that fails at each phase of a commit, and is run again.
#![allow(clippy::unwrap_used)]

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bergflow_checkpoint::{Checkpoint, Committer, Occasion, SourceFile};
use bergflow_core::{Create, Error, ErrorKind, Pipeline};
use bergflow_storage::{Location, Storage};
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    InAnotherSink,
    InCommit,
}

type Commits = Arc<Mutex<Vec<(String, Occasion)>>>;

struct Recorder(Commits, Fault);

impl Committer for Recorder {
    type Prepared = String;

    async fn commit(&self, paths: Vec<String>, occasion: Occasion) -> Result<(), Error> {
        if self.1 == Fault::InCommit {
            return Err(Error::failed("the commit failed"));
        }
        self.0.lock().unwrap().extend(paths.into_iter().map(|path| (path, occasion)));
        Ok(())
    }
}

/// The commits that a run over `paths` made, sorted. It has as many workers as paths.
fn run(
    folder: &TempDir,
    source: &str,
    paths: &[&str],
    fault: Fault,
) -> Result<Vec<(String, Occasion)>, Error> {
    let folder = Location::parse(folder.path().to_str().unwrap()).unwrap();
    let files: Vec<_> = paths.iter().map(|path| SourceFile::new(*path, None)).collect();
    let commits = Commits::default();
    Pipeline::new().workers(paths.len()).run(|graph| {
        Checkpoint::scope(graph, Storage::default(), folder.clone(), |checkpoint| {
            let found = graph.source(Create::new(files.clone()))?;
            let paths = checkpoint.source(source, found)?.spread().map(|file| file.path);
            let mut operator = graph.operator("slow sink");
            let _unread = operator.input(paths.clone());
            operator.build(async move |mut epochs| {
                while epochs.next().await.is_some() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    if fault == Fault::InAnotherSink {
                        return Err(Error::failed("the other sink failed"));
                    }
                }
                Ok(())
            });
            checkpoint.sink("sink", Duration::ZERO, paths, Recorder(commits.clone(), fault))
        })
    })?;
    let mut commits = commits.lock().unwrap().clone();
    commits.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(commits)
}

#[test]
fn an_epoch_that_any_sink_failed_is_replayed() {
    let folder = TempDir::new().unwrap();
    run(&folder, "watch", &["a", "b"], Fault::InAnotherSink).unwrap_err();
    let commits = run(&folder, "watch", &["a", "b", "c"], Fault::None).unwrap();
    assert_eq!(commits, ["a", "b", "c"].map(|path| (path.to_owned(), Occasion::First)));
    assert!(run(&folder, "watch", &["a"], Fault::None).unwrap().is_empty());
}

#[test]
fn a_stored_epoch_is_committed_by_the_next_run_and_not_replayed() {
    let folder = TempDir::new().unwrap();
    run(&folder, "watch", &["a"], Fault::InCommit).unwrap_err();
    let commits = run(&folder, "watch", &["a", "b"], Fault::None).unwrap();
    assert_eq!(commits, [("a".to_owned(), Occasion::Recovery), ("b".to_owned(), Occasion::First)]);
}

#[test]
fn a_renamed_source_is_refused() {
    let folder = TempDir::new().unwrap();
    run(&folder, "watch", &["a"], Fault::None).unwrap();
    let error = run(&folder, "renamed", &["a"], Fault::None).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config, "{error}");
}
