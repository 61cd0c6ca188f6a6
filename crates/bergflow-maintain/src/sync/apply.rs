//! Turning the differences into files to register and entries to drop, once they are cleared.

use std::sync::Arc;

use bergflow_core::Flow;
use bergflow_source::NewFile;
use bergflow_table::commit::{Purpose, Revision};
use bergflow_table::{Rejection, Target, counters};

use super::guard::Clearance;
use super::{Change, ChangeKind, FileChange, Job};

pub(super) struct Applied<'s> {
    pub(super) files: Flow<'s, NewFile>,
    pub(super) revisions: Flow<'s, Revision>,
    pub(super) changes: Flow<'s, FileChange>,
    pub(super) errors: Flow<'s, Rejection>,
}

pub(super) fn apply<'s>(
    job: &Job,
    target: Flow<'s, Target>,
    clearance: Flow<'s, Clearance>,
    changes: Flow<'s, Change>,
) -> Applied<'s> {
    let (dry_run, replaced) =
        (job.dry_run, changes.graph().context().counter(counters::FILES_CHANGED));
    let mut operator = changes.graph().operator("apply changes");
    let (mut target, mut clearance, mut changes) =
        (operator.input(target), operator.input(clearance), operator.input(changes));
    let (files, file_flow) = operator.output();
    let (revisions, revision_flow) = operator.output();
    let (rows, row_flow) = operator.output();
    let (errors, error_flow) = operator.output();
    operator.build(async move |mut epochs| {
        while epochs.next().await.is_some() {
            let cleared = (target.all().await.pop(), clearance.all().await.pop());
            let (Some(target), Some(Clearance { may_remove })) = cleared else { continue };
            let (target, mut edits) = (Arc::new(target), Vec::new());
            while let Some(batch) = changes.next().await {
                for change in batch {
                    let (file, change) = match change {
                        Change::Remove(..) if !may_remove => continue,
                        Change::Remove(source, drops) => {
                            edits.extend(drops);
                            rows.give(FileChange {
                                file: source.to_string(),
                                change: ChangeKind::Remove,
                            });
                            continue;
                        }
                        Change::Add(file) => (file, ChangeKind::Add),
                        // The old entries are false, so they go even if the new file is rejected.
                        Change::Replace(file, drops) => {
                            edits.extend(drops);
                            replaced.add(1);
                            (file, ChangeKind::Replace)
                        }
                    };
                    rows.give(FileChange { file: file.path().to_owned(), change });
                    match NewFile::new(file, &target) {
                        Ok(file) => files.give(file),
                        Err(row) => errors.give(row),
                    }
                }
                epochs.room().await;
            }
            if !dry_run {
                revisions.give(Revision {
                    target: Target::clone(&target),
                    purpose: Purpose::Sync,
                    edits,
                });
            }
        }
        Ok(())
    });
    Applied { files: file_flow, revisions: revision_flow, changes: row_flow, errors: error_flow }
}
