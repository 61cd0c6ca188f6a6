//! The graph: the four operator crates, joined.

use bergflow_commit::{CommitFiles, SnapshotRow, TableState};
use bergflow_core::{Boundedness, Error, Flow, Loop, Transform};
use bergflow_partition::{AssignPartitions, ParseFolders};
use bergflow_schema::{CheckSchemas, DryRunReport, SchemaChange};
use bergflow_source::{DropKnown, InputFile, ReadFooters, Trigger};
use bergflow_table::catalog::Catalog;
use bergflow_table::{Rejection, RejectionKind, counters};

use crate::AddFilesConfig;

/// Registers each input file in its table: a batch in one snapshot, and a stream in one per trigger.
///
/// The input is paths as text, or the files that `MatchFiles` or `WatchFiles` found.
#[derive(Clone, Debug)]
#[must_use]
pub struct AddFiles {
    config: AddFilesConfig,
    catalog: Option<Catalog>,
}

/// The outputs of [`AddFiles`].
#[non_exhaustive]
#[must_use = "rejected files are lost unless `errors` is read"]
pub struct Added<'s> {
    /// One row per snapshot.
    pub snapshots: Flow<'s, SnapshotRow>,
    /// One row per rejected file.
    pub errors: Flow<'s, Rejection>,
    /// In a dry run, one row per table.
    pub dry_run_report: Flow<'s, DryRunReport>,
    /// Each table that was created or evolved.
    pub schema_changes: Flow<'s, SchemaChange>,
    /// Where each table's metadata is after each commit.
    pub tables: Flow<'s, TableState>,
}

impl AddFiles {
    /// The transform for `config`, which is checked when it is applied.
    pub fn new(config: AddFilesConfig) -> Self {
        Self { config, catalog: None }
    }

    /// Uses a catalog that is already open, such as one shared with a listing, in place of the
    /// config's. See [`AddFilesConfig::open_catalog`].
    pub fn catalog(mut self, catalog: &Catalog) -> Self {
        self.catalog = Some(catalog.clone());
        self
    }
}

impl<'s, T: Into<InputFile> + 'static> Transform<'s, T> for AddFiles {
    type Output = Added<'s>;

    fn expand(self, input: Flow<'s, T>) -> Result<Added<'s>, Error> {
        let Self { config, catalog } = self;
        let graph = input.graph().clone();
        let settings = config.settings(input.boundedness())?;
        let catalog = graph.shared(|| catalog.map_or_else(|| config.open_catalog(), Ok))?;
        let storage = catalog.storage();

        // An epoch starts only once the one before is committed, so the table knows all earlier files.
        let mut files = input.map(Into::<InputFile>::into);
        let mut committed = None;
        if files.boundedness() == Boundedness::Unbounded {
            let (after_commit, gate) = Loop::new(&graph);
            files = files.apply(Trigger::new(settings.trigger, gate))?;
            committed = Some(after_commit);
        }

        let drop_known =
            DropKnown::new(&catalog, settings.destination).branch(&settings.append.branch);
        let new = files.apply(drop_known.readd_removed_files(config.readd_removed_files))?;
        let read = new.files.apply(ReadFooters::new(storage))?;
        let unread = new.errors.merge(read.errors);
        let parse_folders = ParseFolders::new(storage)
            .location_prefix(settings.prefix)
            .discover(config.discover_partitions)
            .new_table_fields(settings.rules.new_table.partition_fields.clone());
        let parsed = read.files.apply(parse_folders)?;
        let check = CheckSchemas::new(&catalog, settings.rules).earlier_errors(unread.clone());
        let checked = parsed.files.apply(check)?;
        let assigned = checked.files.apply(AssignPartitions::new(storage))?;

        let mut entries = assigned.entries;
        if config.dry_run {
            let to_add = graph.context().counter(counters::DRY_RUN_FILES_TO_ADD);
            entries = entries.filter(move |_| {
                to_add.add(1);
                false
            });
        }
        let sink = CommitFiles::new(&catalog).options(settings.append);
        let commits = entries.apply(sink.manifest_file_size(settings.manifest_file_size))?;
        if let Some(committed) = committed {
            committed.close(commits.tables.clone());
            let context = graph.context().clone();
            commits.tables.clone().broadcast().for_each(move |_| {
                context.log_warnings();
                Ok(())
            });
        }
        Ok(Added {
            snapshots: commits.snapshots,
            errors: counted(
                unread.merge(parsed.errors).merge(checked.errors).merge(assigned.errors),
            ),
            dry_run_report: checked.dry_run_report,
            schema_changes: checked.changes,
            tables: commits.tables,
        })
    }
}

fn counted(errors: Flow<'_, Rejection>) -> Flow<'_, Rejection> {
    let names = [counters::FILES_FAILED, counters::ERROR_FILES, counters::FILES_HELD_BACK];
    let [failed, faulty, held_back] = names.map(|name| errors.graph().context().counter(name));
    errors.map(move |row| {
        failed.add(1);
        match row.kind {
            RejectionKind::PathMismatch => {}
            RejectionKind::TableRefused => held_back.add(1),
            _ => faulty.add(1),
        }
        row
    })
}
