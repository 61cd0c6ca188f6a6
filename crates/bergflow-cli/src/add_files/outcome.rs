//! Carrying a run's results out of the pipeline.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use bergflow::timely::ExchangeData;
use bergflow::{Added, DryRunReport, Flow, Rejection, RejectionKind, SchemaChange, SnapshotRow};

use crate::terminal;

const EXAMPLES_PER_KIND: usize = 3;

#[derive(Default)]
pub struct Outcome {
    pub snapshots: Vec<SnapshotRow>,
    pub schema_changes: Vec<SchemaChange>,
    pub reports: Vec<DryRunReport>,
    /// Each table's latest metadata file.
    pub metadata: BTreeMap<String, String>,
    pub rejections: BTreeMap<RejectionKind, Rejected>,
}

/// The files that were rejected for one kind of cause.
#[derive(Default)]
pub struct Rejected {
    pub files: u64,
    /// The first few in path order.
    pub examples: BTreeSet<Rejection>,
}

pub struct Collector {
    outcome: Arc<Mutex<Outcome>>,
    names_rejections: bool,
}

impl Collector {
    /// `names_rejections` puts every rejected file on stderr.
    pub fn new(names_rejections: bool) -> Self {
        Self { outcome: Arc::default(), names_rejections }
    }

    pub fn collect(&self, added: Added<'_>) {
        self.keep(added.snapshots, |outcome, row| outcome.snapshots.push(row));
        self.keep(added.schema_changes, |outcome, row| outcome.schema_changes.push(row));
        self.keep(added.dry_run_report, |outcome, row| outcome.reports.push(row));
        self.keep(added.tables, |outcome, row| {
            drop(outcome.metadata.insert(row.table, row.metadata_location))
        });
        let names_rejections = self.names_rejections;
        self.keep(added.errors, move |outcome, row| {
            if names_rejections {
                terminal::tell(terminal::printable(&format!(
                    "rejected {}: {}",
                    row.file, row.error
                )));
            }
            let rejected = outcome.rejections.entry(row.kind).or_default();
            rejected.files += 1;
            rejected.examples.insert(row);
            if rejected.examples.len() > EXAMPLES_PER_KIND {
                rejected.examples.pop_last();
            }
        });
    }

    fn keep<T: ExchangeData>(&self, rows: Flow<'_, T>, keep: impl Fn(&mut Outcome, T) + 'static) {
        let outcome = Arc::clone(&self.outcome);
        rows.gather().for_each(move |row| {
            keep(&mut outcome.lock().unwrap_or_else(PoisonError::into_inner), row);
            Ok(())
        });
    }

    pub fn finish(self) -> Outcome {
        std::mem::take(&mut self.outcome.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
