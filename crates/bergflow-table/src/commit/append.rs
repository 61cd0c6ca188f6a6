//! The commit loop.

use std::collections::HashMap;

use bergflow_storage::Location;
use iceberg::spec::{Snapshot, SnapshotReference, SnapshotRetention};
use iceberg::{TableRequirement, TableUpdate};

use super::overlap::{Overlap, check_still_fits};
use super::snapshot::{ADDED_FILES, ADDED_MANIFESTS, ADDED_ROWS, summary};
use super::{AppendOptions, Appended, Backoff, Batch};
use crate::catalog::{Catalog, CommitOutcome, LoadedTable};
use crate::manifest::{ManifestLists, write_list};
use crate::{TableError, TableView, history, mapping};

/// Appends batches to the tables of one catalog.
pub struct Committer {
    catalog: Catalog,
    options: AppendOptions,
    lists: ManifestLists,
}

/// One batch on its way into a table.
struct Progress {
    batch: Batch,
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
        let mut progress = Progress {
            offered: batch.manifests.iter().map(|manifest| u64::from(manifest.files)).sum(),
            checked_as_of: batch.target.known_as_of,
            batch,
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
            let uncommitted = progress.batch.manifests.iter().filter(|_| result.is_err());
            for unused in uncommitted.map(|m| &m.location).chain(&progress.overlap.replaced) {
                self.discard(unused).await;
            }
        }
        result.map(|table| progress.outcome(&table))
    }

    /// Returns the table once it has the batch's snapshot, or all of its files from others.
    async fn retry(&mut self, progress: &mut Progress) -> Result<LoadedTable, TableError> {
        let name = progress.batch.target.view.name.clone();
        let mut backoff = Backoff::for_commits();
        loop {
            let dropped =
                || TableError::refused(&name, "it was dropped while files were being read");
            let table = self.catalog.load(&name).await?.ok_or_else(dropped)?;
            if progress.snapshot_in(&table).is_some() {
                return Ok(table);
            }
            progress.properties.clone_from(table.metadata.properties());
            let view = check_still_fits(&progress.batch, &table)?;
            self.drop_known_files(progress, &table).await?;
            if progress.batch.manifests.is_empty() {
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
        let tasks = history::changes(&mut self.lists, &table.metadata, head, since).await?.tasks;
        let (storage, readd) = (self.catalog.storage(), self.options.readd_removed_files);
        progress.overlap.remove(storage, &mut progress.batch, &tasks, readd).await?;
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
        let (list, snapshot) = self.write_snapshot(&progress.batch, table).await?;
        let (metadata, branch) = (&table.metadata, &self.options.branch);
        let reference = table.refs.get(branch);
        // Every attempt requires the head that it was built on, so at most one of them can land.
        let requirements = vec![
            TableRequirement::UuidMatch { uuid: metadata.uuid() },
            TableRequirement::RefSnapshotIdMatch {
                r#ref: branch.clone(),
                snapshot_id: reference.map(|reference| reference.snapshot_id),
            },
            TableRequirement::CurrentSchemaIdMatch {
                current_schema_id: metadata.current_schema_id(),
            },
        ];
        let retention = reference.map(|reference| reference.retention.clone());
        let retention = retention.unwrap_or_else(|| SnapshotRetention::branch(None, None, None));
        let reference = SnapshotReference::new(snapshot.snapshot_id(), retention);
        let mut updates = vec![
            TableUpdate::AddSnapshot { snapshot },
            TableUpdate::SetSnapshotRef { ref_name: branch.clone(), reference },
        ];
        updates.extend(view.mapping.update().map(|text| TableUpdate::SetProperties {
            updates: HashMap::from([(mapping::PROPERTY.to_owned(), text)]),
        }));

        progress.attempts += 1;
        let outcome = self.catalog.commit(table, requirements, updates).await;
        if progress.doubt.is_none() && matches!(outcome, Err(_) | Ok(CommitOutcome::Conflict(_))) {
            self.discard(&list).await;
        }
        Ok(outcome?)
    }

    /// Writes a manifest list for this attempt, and returns it with the snapshot that points to it.
    async fn write_snapshot(
        &mut self,
        batch: &Batch,
        table: &LoadedTable,
    ) -> Result<(Location, Snapshot), TableError> {
        let (metadata, id) = (&*table.metadata, batch.target.snapshot_id);
        let parent = history::head(table, &self.options.branch)?;
        let parent_id = parent.map(Snapshot::snapshot_id);
        let kept = self.lists.of(metadata, parent).await?;
        let added = batch.manifests.iter().map(|manifest| manifest.list_entry(&batch.target));
        // A manifest of deleted entries alone belongs to the snapshot that wrote it.
        let live = kept.iter().filter(|m| m.has_added_files() || m.has_existing_files());
        let manifests = added.chain(live.cloned()).collect();

        let folder =
            metadata.metadata_location().map_err(|e| TableError::refused(&table.name, e))?;
        let list =
            Location::parse(&folder)?.join(&format!("snap-{id}-{}.avro", uuid::Uuid::new_v4()));
        let written = write_list(metadata, id, parent_id, manifests).await;
        let (bytes, row_ids) = written.map_err(|cause| TableError::metadata(&list, cause))?;
        self.catalog.storage().write(&list, bytes).await?;

        let snapshot = Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(parent_id)
            .with_sequence_number(metadata.next_sequence_number())
            // Another writer's clock may be ahead of ours.
            .with_timestamp_ms(
                chrono::Utc::now().timestamp_millis().max(metadata.last_updated_ms()),
            )
            .with_manifest_list(list.as_str())
            .with_summary(summary(&batch.manifests, parent, &kept, &self.options))
            .with_schema_id(metadata.current_schema_id());
        let snapshot = match row_ids {
            Some(count) => snapshot.with_row_range(metadata.next_row_id(), count).build(),
            None => snapshot.build(),
        };
        Ok((list, snapshot))
    }

    /// After the last attempt: an earlier one of unknown outcome may still show up.
    async fn look_for_snapshot(
        &self,
        progress: &Progress,
        doubt: &str,
        last: &TableError,
    ) -> Result<LoadedTable, TableError> {
        let name = &progress.batch.target.view.name;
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
        Some(table.metadata.snapshot_by_id(self.batch.target.snapshot_id)?)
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
            files_skipped: self.offered.saturating_sub(files),
            attempts: self.attempts,
            manifests_read: self.manifests_read,
        }
    }
}
