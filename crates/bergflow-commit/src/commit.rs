//! On worker 0: committing each complete epoch.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bergflow_core::{Context, Error, ErrorKind, Flow};
use bergflow_table::catalog::TableName;
use bergflow_table::commit::{Appended, Batch, Committer};
use bergflow_table::{TableError, counters};

use crate::{CommitFiles, Committed, SnapshotRow, TableState};

pub(crate) fn commit(sink: CommitFiles, batches: Flow<'_, Batch>) -> Committed<'_> {
    let context = batches.graph().context().clone();
    let mut committer = Committer::new(sink.catalog, sink.options);
    let mut operator = batches.graph().operator("commit");
    let mut batches = operator.input(batches);
    let (snapshots, snapshot_flow) = operator.output();
    let (tables, table_flow) = operator.output();
    operator.build(async move |mut epochs| {
        while epochs.next().await.is_some() {
            for (name, batch) in by_table(batches.all().await) {
                let appended = committer.append(batch).await.map_err(run_error)?;
                record(&context, &name, &appended);
                if let Some(snapshot) = &appended.snapshot {
                    snapshots.give(SnapshotRow::new(&name, snapshot));
                }
                let metadata_location = appended.metadata_location;
                tables.give(TableState { table: name.to_string(), metadata_location });
            }
        }
        Ok(())
    });
    Committed { snapshots: snapshot_flow, tables: table_flow }
}

fn by_table(batches: Vec<Batch>) -> BTreeMap<TableName, Batch> {
    let mut tables = BTreeMap::<_, Batch>::new();
    for batch in batches {
        match tables.entry(batch.target.view.name.clone()) {
            Entry::Vacant(slot) => drop(slot.insert(batch)),
            Entry::Occupied(mut slot) => {
                slot.get_mut().manifests.extend(batch.manifests);
                slot.get_mut().schemas.extend(batch.schemas);
            }
        }
    }
    tables
}

fn run_error(error: TableError) -> Error {
    let unknown = matches!(error, TableError::OutcomeUnknown { .. });
    Error::new(if unknown { ErrorKind::OutcomeUnknown } else { ErrorKind::Failed }, error)
}

fn record(context: &Context, table: &TableName, appended: &Appended) {
    let counts = [
        (counters::FILES_COMMITTED, appended.files),
        (counters::RECORDS_COMMITTED, appended.rows),
        (counters::MANIFEST_FILES_ADDED, appended.manifests),
        (counters::FILES_SKIPPED, appended.files_skipped),
        (counters::COMMIT_ATTEMPTS, appended.attempts.into()),
        (counters::MANIFESTS_READ, appended.manifests_read),
        (counters::SNAPSHOTS, appended.snapshot.is_some().into()),
    ];
    counts.into_iter().for_each(|(name, count)| context.counter(name).add(count));
    if let Some(snapshot) = &appended.snapshot {
        let (files, id) = (appended.files, snapshot.snapshot_id());
        let change = format!(
            "{table}: snapshot {id} added {files} file{}",
            if files == 1 { "" } else { "s" }
        );
        tracing::info!("{change}");
        context.record_commit(format!("{table} snapshot"), change);
    }
}
