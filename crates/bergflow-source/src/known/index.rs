//! The paths that tables know, as a differential arrangement spread over the workers.

use bergflow_core::timely::dataflow::channels::pact::Pipeline;
use bergflow_core::timely::dataflow::operators::vec::Map;
use bergflow_core::timely::progress::frontier::AntichainRef;
use bergflow_core::{Epoch, Error, Flow};
use bergflow_storage::Fingerprint;
use bergflow_table::catalog::Catalog;
use bergflow_table::counters;
use bergflow_table::history::FileState;
use differential_dataflow::operators::arrange::TraceAgent;
use differential_dataflow::operators::arrange::arrangement::arrange_core;
use differential_dataflow::trace::cursor::cursor_list;
use differential_dataflow::trace::implementations::{ValBatcher, ValSpine};
use differential_dataflow::trace::{Cursor, TraceReader};

use super::open::IndexTask;

const MANIFESTS_IN_FLIGHT: usize = 4;

/// A path in one table. The first half decides its worker, as it does for listed files.
pub(super) type Key = (u64, u64);
/// The epoch that learnt of a path, and 0 if it was released, 1 if it was removed or else its size
/// plus 2. The greatest value holds.
type State = (Epoch, u64);
type Spine = ValSpine<Key, State, Epoch, isize>;

pub(super) fn key(path: Fingerprint, salt: u64) -> Key {
    (path.0 as u64, (path.0 >> 64) as u64 ^ salt)
}

/// This worker's share of the known paths.
pub(super) struct Index(TraceAgent<Spine>);

impl Index {
    /// What is known of each of `keys`, which ascend.
    pub(super) fn states(&mut self, keys: impl Iterator<Item = Key>) -> Vec<Option<FileState>> {
        let mut batches = Vec::new();
        self.0.map_spans(|span| batches.extend(span.inner.clone()));
        let (mut cursor, batches) = cursor_list(batches);
        let state_of = |key: Key| {
            cursor.seek_key(&batches, &key);
            cursor.get_key(&batches).filter(|found| **found == key)?;
            let mut latest = None;
            while let Some(state) = cursor.get_val(&batches) {
                latest = Some(state.1);
                cursor.step_val(&batches);
            }
            Some(match latest? {
                0 => FileState::Released,
                1 => FileState::Removed,
                size => FileState::Live(size - 2),
            })
        };
        keys.map(state_of).collect()
    }
}

/// Reads the manifests. The flow has no records, and passes an epoch once it is all indexed.
pub(super) fn index<'s>(catalog: &Catalog, tasks: Flow<'s, IndexTask>) -> (Index, Flow<'s, ()>) {
    let (graph, bounds) = (tasks.graph().clone(), tasks.boundedness());
    let paths = read_manifests(catalog.clone(), tasks.spread());
    let paths = paths.exchange_flat().into_timely();
    let updates =
        paths.map(|[low, high, epoch, size]| (((low, high), (epoch, size)), epoch, 1_isize));
    let mut arranged =
        arrange_core::<_, _, _, Spine>(updates, Pipeline, "known paths", ValBatcher::new);
    // Only the latest state is ever asked for, so batches may merge freely.
    arranged.trace.set_physical_compaction(AntichainRef::new(&[]));
    (Index(arranged.trace), graph.flow(arranged.stream.flat_map(|_| None), bounds))
}

fn read_manifests(catalog: Catalog, tasks: Flow<'_, IndexTask>) -> Flow<'_, [u64; 4]> {
    let read = tasks.graph().context().counter(counters::MANIFESTS_READ);
    let mut operator = tasks.graph().operator("read manifests");
    let mut tasks = operator.input(tasks);
    let (paths, flow) = operator.output();
    operator.build(async move |mut epochs| {
        let (catalog, paths, read) = (&catalog, &paths, &read);
        while let Some(epoch) = epochs.next().await {
            let index = async move |task: IndexTask| {
                catalog.authorize(&task.table).await.map_err(Error::failed)?;
                let files = task.manifest.read(catalog.storage()).await.map_err(Error::failed)?;
                for (path, state) in files {
                    let (low, high) = key(path, task.salt);
                    let size = match state {
                        FileState::Released => 0,
                        FileState::Live(size) => size.saturating_add(2),
                        _ => 1,
                    };
                    paths.give([low, high, epoch, size]);
                }
                read.add(1);
                Ok(())
            };
            let start = |task| Ok(Some(index(task)));
            tasks.for_each_concurrent(&epochs, MANIFESTS_IN_FLIGHT, start).await?;
        }
        Ok(())
    });
    flow
}
