//! Telling from its footer whether a file that kept its size has changed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use bergflow_core::operator::yield_now;
use bergflow_core::{Error, Flow};
use bergflow_source::InputFile;
use bergflow_table::binding::{Binding, PerSchema};
use bergflow_table::catalog::TableName;
use bergflow_table::commit::Edit;
use bergflow_table::manifest::{ByField, Contents, ManifestEntries};
use bergflow_table::records::{Candidate, Checked};
use bergflow_table::{
    Fault, FooterFetcher, Provenance, ReadFault, Rejection, RejectionKind, Target, counters,
    parse_bound,
};
use futures::{StreamExt, stream};
use iceberg::spec::PrimitiveType;
use serde::{Deserialize, Serialize};

use super::known::Known;
use super::{Change, Job};

const FILES_PER_TURN: u64 = 256;

/// A file that has been modified since it was registered.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Suspect {
    pub(super) file: InputFile,
    /// The entry to compare it with.
    pub(super) witness: Known,
    /// The edits that take its old rows out, if any can.
    pub(super) edits: Option<Vec<Edit>>,
}

/// What becomes of a file that has changed.
pub(super) fn changed(
    file: InputFile,
    edits: Option<Vec<Edit>>,
    table: &TableName,
) -> Result<Change, Rejection> {
    let Some(edits) = edits else {
        let message = "it has changed since another engine compacted or deleted its rows, so the \
                       old ones cannot be told apart; delete them from the table, then run again \
                       with readd_removed_files";
        return Err(Fault::new(RejectionKind::SourceChanged, message).of(file.path(), table));
    };
    Ok(Change::Replace(file, edits))
}

/// The first pass kept no metrics, so the suspects go to where their manifest is read again.
pub(super) fn confirm<'s>(
    job: &Arc<Job>,
    target: Flow<'s, Target>,
    suspects: Flow<'s, Suspect>,
) -> (Flow<'s, Change>, Flow<'s, Rejection>) {
    let (job, context) = (Arc::clone(job), suspects.graph().context().clone());
    let suspects =
        suspects.exchange(|it| it.witness.place.manifest.location.fingerprint().0 as u64);
    let mut operator = suspects.graph().operator("compare footers");
    let (mut target, mut suspects) = (operator.input(target), operator.input(suspects));
    let (changes, change_flow) = operator.output();
    let (errors, error_flow) = operator.output();
    operator.build(async move |mut epochs| {
        let storage = job.catalog.storage();
        let [read, skipped] =
            [counters::FOOTERS_READ, counters::FILES_SKIPPED].map(|name| context.counter(name));
        while epochs.next().await.is_some() {
            let Some(target) = target.all().await.pop() else { continue };
            let judge = &Judge {
                job: &job,
                target: Arc::new(target),
                footers: FooterFetcher::new(storage),
                bindings: Default::default(),
            };
            let mut suspects = suspects.all().await;
            suspects.sort_by(|a, b| {
                a.witness.place.manifest.location.cmp(&b.witness.place.manifest.location)
            });
            while let Some(manifest) =
                suspects.last().map(|it| Arc::clone(&it.witness.place.manifest))
            {
                let start = suspects
                    .partition_point(|it| it.witness.place.manifest.location < manifest.location);
                let mut wanted: BTreeMap<_, _> =
                    suspects.drain(start..).map(|it| (it.witness.place.position, it)).collect();
                let bytes = storage.read(&manifest.location).await.map_err(Error::failed)?;
                let entries = ManifestEntries::new(&manifest, &bytes).map_err(Error::failed)?;
                let pairs = entries.filter_map(|entry| match entry {
                    Ok(entry) => wanted.remove(&entry.position).map(|it| Ok((it, entry.contents))),
                    Err(error) => Some(Err(Error::failed(error))),
                });
                let verdicts = stream::iter(pairs).map(|pair| async move {
                    let (suspect, claimed): (Suspect, Contents) = pair?;
                    Ok::<_, Error>((judge.is_same(&suspect, &claimed).await, suspect))
                });
                let (mut verdicts, mut count) =
                    (verdicts.buffer_unordered(storage.max_in_flight()), 0_u64);
                while let Some(verdict) = verdicts.next().await {
                    let (is_same, Suspect { file, edits, .. }) = verdict?;
                    match is_same {
                        Ok(true) => skipped.add(1),
                        Ok(false) => match changed(file, edits, &job.table) {
                            Ok(change) => changes.give(change),
                            Err(row) => errors.give(row),
                        },
                        Err(ReadFault::File(fault)) => {
                            errors.give(fault.of(file.path(), &job.table))
                        }
                        Err(ReadFault::Run(cause)) => return Err(Error::failed(cause)),
                    }
                    read.add(1);
                    count += 1;
                    if count.is_multiple_of(FILES_PER_TURN) {
                        yield_now().await;
                    }
                }
            }
        }
        Ok(())
    });
    (change_flow, error_flow)
}

struct Judge<'a> {
    job: &'a Job,
    target: Arc<Target>,
    footers: FooterFetcher,
    bindings: RefCell<PerSchema<Binding>>,
}

impl Judge<'_> {
    async fn is_same(&self, suspect: &Suspect, claimed: &Contents) -> Result<bool, ReadFault> {
        let Some(location) = suspect.file.location() else { return Ok(true) };
        if let Some(provenance) = &suspect.witness.provenance {
            return Ok(Provenance::tail_hash(self.job.catalog.storage(), location).await?
                == provenance.tail);
        }
        let facts = match self.footers.facts(location, Some(suspect.witness.size)).await {
            // It could be decoded when it was registered.
            Err(ReadFault::File(fault))
                if !matches!(fault.kind, RejectionKind::Unreadable | RejectionKind::NotFound) =>
            {
                return Ok(false);
            }
            facts => facts?,
        };
        let (target, schema) = (&self.target, &facts.schema);
        let binding = Arc::clone(
            self.bindings
                .borrow_mut()
                .get(target, schema, || Binding::as_read(schema, &target.view)),
        );
        let file = Candidate::new(location.clone(), facts, Arc::clone(target));
        let found = Contents::of(Checked { file, binding })
            .map_err(|cause| ReadFault::Run(cause.into()))?;

        // By value, since the column may have been widened, and zeros have no sure sign.
        let same_bound = |id: i32, old: &Vec<u8>, new: &Vec<u8>| match target.view.primitive(id) {
            Some(PrimitiveType::String | PrimitiveType::Binary) => {
                is_cut_from(old, new) || is_cut_from(new, old)
            }
            kind => kind.is_none_or(|kind| parse_bound(old, kind) == parse_bound(new, kind)),
        };
        let same_count = |_: i32, old: &i64, new: &i64| old == new;
        Ok((claimed.rows, claimed.size) == (found.rows, found.size)
            && agree(&claimed.column_sizes, &found.column_sizes, same_count)
            && agree(&claimed.null_counts, &found.null_counts, same_count)
            && agree(&claimed.lower_bounds, &found.lower_bounds, same_bound)
            && agree(&claimed.upper_bounds, &found.upper_bounds, same_bound))
    }
}

/// Whether `short` is `long`, or a bound that a shorter metrics mode would make of it.
fn is_cut_from(short: &[u8], long: &[u8]) -> bool {
    let is_raised = |(last, start): (&u8, &[u8])| {
        long.starts_with(start) && long[start.len()].checked_add(1) == Some(*last)
    };
    long.starts_with(short) || short.len() < long.len() && short.split_last().is_some_and(is_raised)
}

/// Writers differ in which metrics they keep, so only those that both have can differ.
fn agree<T>(old: &ByField<T>, new: &ByField<T>, same: impl Fn(i32, &T, &T) -> bool) -> bool {
    let old: BTreeMap<_, _> = old.iter().map(|(id, metric)| (*id, metric)).collect();
    new.iter().all(|(id, new)| old.get(id).is_none_or(|old| same(*id, old, new)))
}
