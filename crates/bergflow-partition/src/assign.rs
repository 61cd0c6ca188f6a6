//! The operator that runs after the schema check.

use std::cell::RefCell;
use std::sync::Arc;

use bergflow_core::{Error, Flow, Transform};
use bergflow_storage::Storage;
use bergflow_table::binding::PerSchema;
use bergflow_table::records::{Checked, Entry, Partition, Unfit, same_but_for_case};
use bergflow_table::{Fault, Rejection, counters};
use foldhash::HashMap;

use crate::layout::{self, Field};
use crate::prove::{self, SCANS_IN_FLIGHT, Scanner, Unproven};
use crate::unfit;

/// Gives each file its partition under the table's current spec.
#[derive(Clone, Debug)]
#[must_use]
pub struct AssignPartitions {
    storage: Storage,
    rewrites: bool,
}

/// The outputs of [`AssignPartitions`].
#[non_exhaustive]
pub struct Assigned<'s> {
    /// The files that are ready for a manifest.
    pub entries: Flow<'s, Entry>,
    /// Those that have to be rewritten first, if [`AssignPartitions::rewrites`] allows it.
    pub unfit: Flow<'s, Unfit>,
    /// Those that fit no partition.
    pub errors: Flow<'s, Rejection>,
}

impl AssignPartitions {
    /// Reads the columns that footers cannot speak for through `storage`.
    pub fn new(storage: &Storage) -> Self {
        Self { storage: storage.clone(), rewrites: false }
    }

    /// Sends the Parquet files that span partitions or hold a reader hazard to [`Assigned::unfit`].
    pub fn rewrites(mut self, rewrites: bool) -> Self {
        self.rewrites = rewrites;
        self
    }
}

impl<'s> Transform<'s, Checked> for AssignPartitions {
    type Output = Assigned<'s>;

    fn expand(self, input: Flow<'s, Checked>) -> Result<Assigned<'s>, Error> {
        let context = input.graph().context().clone();
        let rewrites = self.rewrites;
        let scanner =
            Scanner { storage: self.storage, scans: context.counter(counters::COLUMN_SCANS) };
        let mut operator = input.graph().operator("assign partitions");
        let mut input = operator.weighed_input(input, |checked| checked.file.byte_len());
        let (entries, entry_flow) = operator.output();
        let (to_rewrite, unfit_flow) = operator.output();
        let (errors, error_flow) = operator.output();
        operator.build(async move |mut epochs| {
            let scanner = &scanner;
            let rescue = &|checked: Checked, fields: &[Option<Field>]| match unfit::rules(&checked.file, fields) {
                Ok(rules) => to_rewrite.give(Unfit { checked, rules }),
                Err(fault) => errors.give(checked.file.reject(fault)),
            };
            while epochs.next().await.is_some() {
                let (mut layouts, tally) = (PerSchema::default(), RefCell::new(Tally::default()));
                let finish = &|checked: Checked, fields: &[_], found: Result<Partition, Fault>| {
                    let file = &checked.file;
                    match found {
                        Ok(partition) => {
                            entries.give(tally.borrow_mut().entry(checked, fields, partition));
                        }
                        Err(fault) if rewrites && unfit::splitting_mends(file, &fault) => {
                            rescue(checked, fields);
                        }
                        Err(fault) => errors.give(file.reject(fault)),
                    }
                };
                let start = |mut checked: Checked| {
                    let (target, schema) = (&checked.file.target, &checked.file.facts.schema);
                    let layout = || layout::of_spec(&target.view, schema, &checked.binding);
                    let fields = layouts.get(target, schema, layout);
                    let has_hazards = !checked.binding.hazards.is_empty();
                    if rewrites && has_hazards && unfit::is_rewritable(&checked.file) {
                        rescue(checked, fields);
                        return Ok(None);
                    }
                    let found = match prove::partition(&checked.file, fields) {
                        Ok(partition) => Ok(partition),
                        Err(Unproven::Rejected(fault)) => Err(fault),
                        Err(Unproven::NeedsScan(..)) => {
                            let fields = Arc::clone(fields);
                            return Ok(Some(async move {
                                let found = scanner.partition(&mut checked.file, &fields).await?;
                                finish(checked, &fields, found);
                                Ok(())
                            }));
                        }
                    };
                    finish(checked, fields, found);
                    Ok(None)
                };
                input.for_each_concurrent(&epochs, SCANS_IN_FLIGHT, start).await?;
                for (key, files) in tally.take().lost_keys {
                    let message = format!(
                        "folder key `{key}` ends up in no column, so queries cannot see it; partition \
                         the table by it to keep it"
                    );
                    context.warn(message, files);
                }
            }
            Ok(())
        });
        Ok(Assigned { entries: entry_flow, unfit: unfit_flow, errors: error_flow })
    }
}

#[derive(Default)]
struct Tally {
    /// Neighbours share their partition, and so its memory.
    last: Arc<Partition>,
    lost_keys: HashMap<String, u64>,
}

impl Tally {
    fn entry(&mut self, checked: Checked, fields: &[Option<Field>], partition: Partition) -> Entry {
        let folders = checked.file.folders.iter().flat_map(|all| &all.folders);
        for folder in folders.filter(|folder| folder.below_input) {
            let fields = fields.iter().flatten().flat_map(|field| [&field.name, &field.source]);
            let columns = checked.binding.columns.iter().filter(|column| column.field_id.is_some());
            let mut names = fields.chain(columns.map(|column| &column.name));
            if !names.any(|name| same_but_for_case(name, &folder.key)) {
                *self.lost_keys.entry(folder.key.clone()).or_default() += 1;
            }
        }
        if *self.last != partition {
            self.last = Arc::new(partition);
        }
        Entry { checked, partition: Arc::clone(&self.last) }
    }
}
