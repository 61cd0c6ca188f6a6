//! Rewriting one file, off the worker's thread.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bergflow_formats::{RandomAccess, scan_batches};
use bergflow_storage::Storage;
use bergflow_table::records::{Entry, Unfit};
use bergflow_table::{Fault, ReadFault, RejectionKind, with_file};

use crate::conform::Conformer;
use crate::output::Outputs;
use crate::split::Splitter;

pub(crate) async fn rewrite(
    storage: &Storage,
    unfit: &Unfit,
    dry_run: bool,
) -> Result<Vec<Entry>, ReadFault> {
    let file = &unfit.checked.file;
    let conformer = Conformer::new(&unfit.checked).map_err(ReadFault::File)?;
    let splitter = Splitter::new(unfit, &conformer).map_err(ReadFault::File)?;
    let outputs =
        if dry_run { None } else { Some(Outputs::new(storage, file, conformer.schema()).await?) };
    let mut job = Job { conformer, splitter, outputs, rows: 0 };
    let expected_rows = file.facts.rows;
    let run = move |bytes: Arc<dyn RandomAccess>| {
        let copied = job.copy(bytes, expected_rows);
        Ok(match (copied, job.outputs) {
            (Ok(()), outputs) => Ok(outputs.map(Outputs::into_entries).unwrap_or_default()),
            (Err(fault), outputs) => {
                outputs.into_iter().for_each(Outputs::discard);
                Err(fault)
            }
        })
    };
    with_file(storage, &file.location, file.facts.size, Default::default(), run).await?
}

struct Job {
    conformer: Conformer,
    splitter: Splitter,
    /// `None` in a dry run.
    outputs: Option<Outputs>,
    rows: u64,
}

impl Job {
    fn copy(&mut self, bytes: Arc<dyn RandomAccess>, expected_rows: u64) -> Result<(), ReadFault> {
        let mut taken = Ok(());
        scan_batches(bytes, &mut |batch| {
            taken = self.take(&batch);
            if taken.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        taken?;
        if self.rows != expected_rows {
            let message = format!(
                "its footer counts {expected_rows} rows, but {} were read; it is damaged or \
                 still being written",
                self.rows
            );
            return Err(ReadFault::File(Fault::new(RejectionKind::Corrupt, message)));
        }
        let Some(outputs) = &mut self.outputs else { return Ok(()) };
        if self.rows == 0 {
            // An empty output is how a rerun knows an empty source.
            let empty = RecordBatch::new_empty(Arc::clone(self.conformer.schema()));
            outputs.push(self.splitter.fixed.clone(), empty)?;
        }
        outputs.flush(0)
    }

    fn take(&mut self, batch: &RecordBatch) -> Result<(), ReadFault> {
        self.rows += batch.num_rows() as u64;
        let pieces = self.conformer.conform(batch).and_then(|batch| self.splitter.split(batch));
        let pieces = pieces.map_err(ReadFault::File)?;
        let Some(outputs) = &mut self.outputs else { return Ok(()) };
        pieces.into_iter().try_for_each(|(partition, rows)| outputs.push(partition, rows))
    }
}
