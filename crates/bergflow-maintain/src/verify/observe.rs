//! Reading columns, for what a footer cannot settle.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use bergflow_formats::{ColumnStats, FileFacts, Scalar, Stats, scan_values};
use bergflow_storage::Storage;
use bergflow_table::binding::BoundLeaf;
use bergflow_table::records::Candidate;
use bergflow_table::{ReadFault, Value, with_file};

/// What the rows of one column hold.
#[derive(Default)]
pub(super) struct Observed {
    rows: u64,
    nulls: u64,
    pub(super) nans: u64,
    min: Option<Value>,
    max: Option<Value>,
}

/// By the column's place in the file's statistics.
pub(super) type Observations = BTreeMap<usize, Observed>;

impl Observed {
    fn note(&mut self, value: Option<Scalar<'_>>) {
        self.rows += 1;
        match value {
            None => self.nulls += 1,
            Some(Scalar::Float(value)) if value.is_nan() => self.nans += 1,
            Some(value) => {
                if self.min.as_ref().is_none_or(|min| value < min.as_scalar()) {
                    self.min = Some(value.into());
                }
                if self.max.as_ref().is_none_or(|max| value > max.as_scalar()) {
                    self.max = Some(value.into());
                }
            }
        }
    }

    fn amend<'a>(&'a self, mut stats: ColumnStats<'a>) -> ColumnStats<'a> {
        (stats.values, stats.nulls) = (Some(self.rows), Some(self.nulls));
        stats.min = self.min.as_ref().map(Value::as_scalar);
        stats.max = self.max.as_ref().map(Value::as_scalar);
        stats.exact = self.nans == 0;
        stats
    }
}

/// Reads `leaves`, and puts what they hold in place of what the file's footer says of them.
pub(super) async fn observe(
    storage: &Storage,
    file: &mut Candidate,
    leaves: Vec<BoundLeaf>,
) -> Result<Observations, ReadFault> {
    let schema = Arc::clone(&file.facts.schema);
    let read =
        with_file(storage, &file.location, file.facts.size, Default::default(), move |bytes| {
            let mut observations = Observations::new();
            for leaf in leaves {
                let observed = observations.entry(leaf.leaf).or_default();
                scan_values(Arc::clone(&bytes), &schema, &leaf.path, &mut |value| {
                    observed.note(value);
                    ControlFlow::Continue(())
                })?;
            }
            Ok(observations)
        });
    let observations = read.await?;
    amend(&mut file.facts, &observations);
    Ok(observations)
}

fn amend(facts: &mut FileFacts, observations: &Observations) {
    let Some((last, any)) = observations.last_key_value() else { return };
    let mut columns: Vec<_> = facts.stats.iter().collect();
    columns.resize(columns.len().max(last + 1), ColumnStats::default());
    let mut stats = Stats::default();
    for (leaf, column) in columns.into_iter().enumerate() {
        stats.push(&observations.get(&leaf).map_or(column, |observed| observed.amend(column)));
    }
    (facts.stats, facts.rows) = (stats, any.rows);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nulls_and_nans_are_counted_and_bound_nothing() {
        let mut observed = Observed::default();
        for value in [Some(f64::NAN), Some(2.0), None, Some(-1.0)] {
            observed.note(value.map(Scalar::Float));
        }
        let stats = observed.amend(ColumnStats::default());
        assert_eq!((stats.values, stats.nulls, observed.nans), (Some(4), Some(1), 1));
        assert_eq!((stats.min, stats.max), (Some(Scalar::Float(-1.0)), Some(Scalar::Float(2.0))));
    }
}
