//! What the table knows of each source file.

use std::collections::BTreeMap;
use std::sync::Arc;

use bergflow_core::{Error, Flow, Graph};
use bergflow_storage::{FileInfo, Fingerprint};
use bergflow_table::commit::{Action, Edit};
use bergflow_table::history::{self, FileState, ManifestTask};
use bergflow_table::manifest::{FileEntry, ManifestLists, ManifestRef};
use bergflow_table::{Provenance, TableError, TableView, Target};
use serde::{Deserialize, Serialize};

use super::Job;
use crate::entries::{Place, ReadEntries};

/// An entry that is live, or that another engine removed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Known {
    /// The source file, which for a rewritten one is not at `path`.
    pub(super) source: Fingerprint,
    pub(super) path: String,
    pub(super) size: u64,
    rows: u64,
    pub(super) provenance: Option<Box<Provenance>>,
    pub(super) is_live: bool,
    /// A time before which its footer was not read, unless its snapshot has expired.
    read_from_ms: Option<i64>,
    pub(super) place: Place,
}

/// How a file compares with the entries for its path.
pub(super) enum Likeness {
    Same,
    /// Only its footer can tell, against the entry with this index.
    Unsure(usize),
    Changed,
}

impl Known {
    /// `slack_ms` is how far a file's time may lag behind this machine's clock.
    pub(super) fn likeness(entries: &[Self], file: FileInfo, slack_ms: i64) -> Likeness {
        let size = |entry: &Self| entry.provenance.as_ref().map_or(entry.size, |it| it.size);
        let same_size = entries.iter().enumerate().filter(|(_, entry)| size(entry) == file.size);
        match same_size.max_by_key(|(_, entry)| entry.read_from_ms) {
            None => Likeness::Changed,
            Some((_, entry))
                if entry.read_from_ms > Some(file.modified_ms.saturating_add(slack_ms)) =>
            {
                Likeness::Same
            }
            Some((index, _)) => Likeness::Unsure(index),
        }
    }

    /// Whether dropping `entries` would take all of their source's rows out of the table.
    pub(super) fn hold_all_rows(entries: &[Self]) -> bool {
        let rows = entries.iter().map(|entry| entry.rows).fold(0, u64::saturating_add);
        entries.iter().all(|entry| {
            entry.is_live && entry.provenance.as_ref().is_none_or(|it| it.rows <= rows)
        })
    }

    pub(super) fn drop_all(entries: &[Self]) -> Vec<Edit> {
        entries.iter().map(|entry| entry.place.edit(Action::Drop)).collect()
    }
}

/// What the entries of one manifest are read with.
#[derive(Clone, Serialize, Deserialize)]
struct Task {
    manifest: ManifestTask,
    table: u128,
    read_times: Arc<BTreeMap<i64, i64>>,
}

impl Task {
    fn known(&self, place: Place, entry: FileEntry) -> Option<Known> {
        let [size, rows] =
            [entry.contents.size, entry.contents.rows].map(|it| it.max(0).unsigned_abs());
        let state =
            self.manifest.state(entry.is_deleted, size).filter(|it| *it != FileState::Released)?;
        let provenance = Provenance::of(&entry.path, self.table);
        Some(Known {
            source: provenance.map_or_else(|| Fingerprint::of(&entry.path), |it| it.source),
            path: entry.path,
            size,
            rows,
            provenance: provenance.map(Box::new),
            is_live: state != FileState::Removed,
            read_from_ms: self.read_times.get(&entry.snapshot_id).copied(),
            place,
        })
    }
}

/// The table, on every worker, and its entries, each on the worker of its source's path.
pub(super) fn read<'s>(job: &Arc<Job>, graph: &Graph<'s>) -> (Flow<'s, Target>, Flow<'s, Known>) {
    let read =
        ReadEntries { catalog: job.catalog.clone(), table: job.table.clone(), with_metrics: false };
    let (job, context, is_leader) = (Arc::clone(job), graph.context().clone(), graph.is_leader());
    let mut operator = graph.operator("open table");
    let (targets, target_flow) = operator.output();
    let (tasks, task_flow) = operator.output();
    operator.build(async move |_| {
        if is_leader {
            let (target, manifests) = open(&job).await.map_err(Error::failed)?;
            for warning in &target.view.warnings {
                context.warn(format!("table {}: {warning}", job.table), 0);
            }
            targets.give(target);
            tasks.give_all(manifests);
        }
        Ok(())
    });
    let known = read.apply(task_flow, Task::known);
    (target_flow.broadcast(), known.exchange(|known| known.source.0 as u64))
}

async fn open(job: &Job) -> Result<(Target, Vec<(ManifestRef, Task)>), TableError> {
    let Some(loaded) = job.catalog.load(&job.table).await? else {
        return Ok((Target::new(TableView::missing(&job.table)?, None), Vec::new()));
    };
    let head = history::head(&loaded, &job.branch)?.map(|snapshot| snapshot.snapshot_id());
    let mut lists = ManifestLists::new(job.catalog.storage().clone());
    let changes = history::changes(&mut lists, &loaded, &job.branch, None).await?;
    let (table, read_times) =
        (loaded.metadata.uuid().as_u128(), Arc::new(history::read_times(&loaded.metadata)));
    let task = |manifest: ManifestTask| {
        (manifest.manifest().clone(), Task { manifest, table, read_times: Arc::clone(&read_times) })
    };
    Ok((Target::new(TableView::of(&loaded)?, head), changes.tasks.into_iter().map(task).collect()))
}
