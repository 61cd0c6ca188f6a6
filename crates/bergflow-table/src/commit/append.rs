//! The commit loop.

use std::collections::HashMap;

use bergflow_storage::Location;
use iceberg::spec::Snapshot;

use super::overlap::{Overlap, check_still_fits};
use super::snapshot::{ADDED_FILES, ADDED_MANIFESTS, ADDED_ROWS, CORRECTED_ENTRIES, DELETED_FILES};
use super::stage::{Attempt, Change};
use super::{AppendOptions, Appended, Backoff, Batch, Revision};
use crate::catalog::{Catalog, CommitOutcome, LoadedTable};
use crate::manifest::ManifestLists;
use crate::{TableError, TableView, history};

/// Appends batches to the tables of one catalog.
pub struct Committer {
    catalog: Catalog,
    options: AppendOptions,
    lists: ManifestLists,
}

/// One batch on its way into a table.
struct Progress {
    change: Change,
    offered: u64,
    /// The snapshot as of which the batch holds only new files.
    checked_as_of: Option<i64>,
    overlap: Overlap,
    attempts: u32,
    manifests_read: u64,
    /// Why an attempt may have landed unseen. From then on nothing is deleted.
    doubt: Option<String>,
    properties: HashMap<String, String>,
}

impl Committer {
    /// A committer that appends as `options` say.
    pub fn new(catalog: Catalog, options: AppendOptions) -> Self {
        let lists = ManifestLists::new(catalog.storage().clone());
        Self { catalog, options, lists }
    }

    /// Commits `batch` in one snapshot, less the files that others have registered meanwhile.
    pub async fn append(&mut self, batch: Batch) -> Result<Appended, TableError> {
        self.commit(Change::new(batch, None, Vec::new())).await
    }

    /// Commits `revision` in one snapshot, along with the files of `batch` if there is one.
    pub async fn revise(
        &mut self,
        revision: Revision,
        batch: Option<Batch>,
    ) -> Result<Appended, TableError> {
        let Revision { target, purpose, edits } = revision;
        let batch = batch.unwrap_or(Batch { target, manifests: Vec::new(), schemas: Vec::new() });
        self.commit(Change::new(batch, Some(purpose), edits)).await
    }

    async fn commit(&mut self, change: Change) -> Result<Appended, TableError> {
        let batch = &change.batch;
        let mut progress = Progress {
            offered: batch.manifests.iter().map(|manifest| u64::from(manifest.files)).sum(),
            checked_as_of: batch.target.known_as_of,
            change,
            overlap: Overlap::default(),
            attempts: 0,
            manifests_read: 0,
            doubt: None,
            properties: HashMap::new(),
        };
        let result = match (self.retry(&mut progress).await, progress.doubt.clone()) {
            (Err(last), Some(doubt)) => self.look_for_snapshot(&progress, &doubt, &last).await,
            (result, _) => result,
        };
        if progress.doubt.is_none() {
            let Change { batch, copies, .. } = &progress.change;
            let written = batch.manifests.iter().map(|manifest| &manifest.location).chain(copies);
            for unused in written.filter(|_| result.is_err()).chain(&progress.overlap.replaced) {
                self.discard(unused).await;
            }
        }
        result.map(|table| progress.outcome(&table))
    }

    /// Returns the table once it has the batch's snapshot, or all of its files from others.
    async fn retry(&mut self, progress: &mut Progress) -> Result<LoadedTable, TableError> {
        let name = progress.change.batch.target.view.name.clone();
        let mut backoff = Backoff::for_commits();
        loop {
            let dropped =
                || TableError::refused(&name, "it was dropped while files were being read");
            let table = self.catalog.load(&name).await?.ok_or_else(dropped)?;
            if progress.snapshot_in(&table).is_some() {
                return Ok(table);
            }
            progress.properties.clone_from(table.metadata.properties());
            let view = check_still_fits(&progress.change.batch, &table)?;
            self.drop_known_files(progress, &table).await?;
            if progress.change.is_empty(&view) {
                return Ok(table);
            }
            let cause = match self.attempt(progress, &table, &view).await? {
                CommitOutcome::Committed(table) => return Ok(table),
                CommitOutcome::Conflict(cause) => cause,
                CommitOutcome::Unknown(cause) => progress.doubt.insert(cause).clone(),
            };
            tracing::debug!("commit attempt {} on {name} failed: {cause}", progress.attempts);
            if !backoff.wait(&progress.properties).await {
                let attempts = progress.attempts;
                return Err(TableError::RetriesExhausted { table: name, attempts, cause });
            }
        }
    }

    async fn drop_known_files(
        &mut self,
        progress: &mut Progress,
        table: &LoadedTable,
    ) -> Result<(), TableError> {
        let head = history::head(table, &self.options.branch)?;
        let since = progress.checked_as_of;
        let changes = history::changes(&mut self.lists, table, &self.options.branch, since).await?;
        // The old entry of a file that is being replaced would pass for another writer's.
        if changes.from_scratch && progress.change.reviser.has_edits() {
            return Err(TableError::Outdated(table.name.clone()));
        }
        let tasks = changes.tasks;
        let (storage, readd) = (self.catalog.storage(), self.options.readd_removed_files);
        progress.overlap.remove(storage, &mut progress.change.batch, &tasks, readd).await?;
        progress.manifests_read += tasks.len() as u64;
        progress.checked_as_of = head.map(Snapshot::snapshot_id);
        Ok(())
    }

    async fn attempt(
        &mut self,
        progress: &mut Progress,
        table: &LoadedTable,
        view: &TableView,
    ) -> Result<CommitOutcome, TableError> {
        let mut attempt = Attempt::new(self.catalog.storage(), table, view);
        attempt.stage(&mut progress.change, &mut self.lists, &self.options).await?;
        let Attempt { requirements, updates, lists, .. } = attempt;
        progress.attempts += 1;
        let outcome = self.catalog.commit(table, requirements, updates).await;
        if progress.doubt.is_none() && matches!(outcome, Err(_) | Ok(CommitOutcome::Conflict(_))) {
            for list in &lists {
                self.discard(list).await;
            }
        }
        Ok(outcome?)
    }

    /// After the last attempt: an earlier one of unknown outcome may still show up.
    async fn look_for_snapshot(
        &self,
        progress: &Progress,
        doubt: &str,
        last: &TableError,
    ) -> Result<LoadedTable, TableError> {
        let name = &progress.change.batch.target.view.name;
        let mut backoff = Backoff::for_status_checks();
        loop {
            if let Ok(Some(table)) = self.catalog.load(name).await
                && progress.snapshot_in(&table).is_some()
            {
                return Ok(table);
            }
            if !backoff.wait(&progress.properties).await {
                let cause = match last {
                    TableError::RetriesExhausted { .. } => doubt.to_owned(),
                    other => format!("{doubt}; then {other}"),
                };
                return Err(TableError::OutcomeUnknown { table: name.clone(), cause });
            }
        }
    }

    async fn discard(&self, location: &Location) {
        if let Err(cause) = self.catalog.storage().delete(location).await {
            tracing::warn!("an unused metadata file stays behind: {cause}");
        }
    }
}

impl Progress {
    fn snapshot_in<'t>(&self, table: &'t LoadedTable) -> Option<&'t Snapshot> {
        Some(table.metadata.snapshot_by_id(self.change.batch.target.snapshot_id)?)
    }

    /// The counts come from the snapshot, since it may be that of an earlier attempt.
    fn outcome(&self, table: &LoadedTable) -> Appended {
        let snapshot = self.snapshot_in(table);
        let count = |key| snapshot?.summary().additional_properties.get(key)?.parse::<u64>().ok();
        let files = count(ADDED_FILES).unwrap_or(0);
        Appended {
            snapshot: snapshot.cloned(),
            metadata_location: table.metadata_location.clone(),
            files,
            rows: count(ADDED_ROWS).unwrap_or(0),
            manifests: count(ADDED_MANIFESTS).unwrap_or(0),
            files_removed: count(DELETED_FILES).unwrap_or(0),
            entries_corrected: count(CORRECTED_ENTRIES).unwrap_or(0),
            files_skipped: self.offered.saturating_sub(files),
            attempts: self.attempts,
            manifests_read: self.manifests_read,
        }
    }
}
