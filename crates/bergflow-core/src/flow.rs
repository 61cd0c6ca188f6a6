//! Typed streams of records.

use std::sync::{Arc, Mutex};

use timely::ExchangeData;
use timely::dataflow::operators::core::feedback::Handle;
use timely::dataflow::operators::generic::operator::empty;
use timely::dataflow::operators::vec::{Broadcast, Filter, Map};
use timely::dataflow::operators::{Concat, ConnectLoop, Exchange, Feedback};
use timely::dataflow::{Scope, StreamVec};

use crate::{Epoch, Error, Graph, Recovery, Transform, lock};

/// Whether a flow ends by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Boundedness {
    /// A batch.
    Bounded,
    /// A stream, which runs until it is stopped.
    Unbounded,
}

/// A stream of records of type `T`, spread over the workers. Clone it to read it twice.
#[derive(Clone)]
#[must_use = "records of a flow that nobody reads are dropped"]
pub struct Flow<'s, T: 'static> {
    pub(crate) stream: StreamVec<'s, Epoch, T>,
    pub(crate) graph: Graph<'s>,
    pub(crate) boundedness: Boundedness,
    pub(crate) recovery: Recovery,
}

impl<'s, T: 'static> Flow<'s, T> {
    /// Applies a transform.
    pub fn apply<X: Transform<'s, T>>(self, transform: X) -> Result<X::Output, Error> {
        transform.expand(self)
    }

    /// The graph that it belongs to.
    pub fn graph(&self) -> &Graph<'s> {
        &self.graph
    }

    /// Whether it ends by itself.
    pub fn boundedness(&self) -> Boundedness {
        self.boundedness
    }

    /// Whether a checkpoint covers its records.
    pub fn recovery(&self) -> Recovery {
        self.recovery
    }

    /// For a source: declares that a restart sends exactly the records of the epochs that no
    /// checkpoint holds.
    pub fn checkpointed(self) -> Self {
        Self { recovery: Recovery::Full, ..self }
    }

    /// Gives `step` as the name that errors of the following operators carry.
    pub fn named(self, step: &str) -> Self {
        Self { graph: self.graph.named(step), ..self }
    }

    /// The timely stream underneath.
    pub fn into_timely(self) -> StreamVec<'s, Epoch, T> {
        self.stream
    }

    /// Applies raw timely operators.
    pub fn with_timely<U>(
        self,
        build: impl FnOnce(StreamVec<'s, Epoch, T>) -> StreamVec<'s, Epoch, U>,
    ) -> Flow<'s, U> {
        Flow { recovery: self.recovery, ..self.graph.flow(build(self.stream), self.boundedness) }
    }

    /// Changes each record.
    pub fn map<U: 'static>(self, change: impl FnMut(T) -> U + 'static) -> Flow<'s, U> {
        self.with_timely(|stream| stream.map(change))
    }

    /// Changes each record into any number of records.
    pub fn flat_map<I>(self, change: impl FnMut(T) -> I + 'static) -> Flow<'s, I::Item>
    where
        I: IntoIterator<Item: 'static>,
    {
        self.with_timely(|stream| stream.flat_map(change))
    }

    /// Keeps the records that `keep` accepts.
    pub fn filter(self, keep: impl FnMut(&T) -> bool + 'static) -> Self {
        self.with_timely(|stream| stream.filter(keep))
    }

    /// The records of both flows.
    pub fn merge(mut self, other: Self) -> Self {
        self.boundedness = self.boundedness.max(other.boundedness);
        self.recovery = self.recovery.merged(other.recovery);
        self.with_timely(|stream| stream.concat(other.stream))
    }

    /// Calls `action` for each record, on the worker that holds it. An error ends the run.
    pub fn for_each(self, mut action: impl FnMut(T) -> Result<(), Error> + 'static) {
        let mut operator = self.graph.operator("for each");
        let mut records = operator.input(self);
        operator.build(async move |mut epochs| {
            while epochs.next().await.is_some() {
                while let Some(batch) = records.next().await {
                    batch.into_iter().try_for_each(&mut action)?;
                }
            }
            Ok(())
        });
    }
}

impl<'s, T: ExchangeData> Flow<'s, T> {
    /// Sends each record to the worker numbered `route(record)`, modulo the number of workers.
    pub fn exchange(self, route: impl FnMut(&T) -> u64 + 'static) -> Self {
        self.with_timely(|stream| stream.exchange(route))
    }

    /// Deals the records out over all workers in turn.
    pub fn spread(self) -> Self {
        let mut next = self.graph.worker_index() as u64;
        self.exchange(move |_| {
            next += 1;
            next - 1
        })
    }

    /// Sends every record to worker 0.
    pub fn gather(self) -> Self {
        self.exchange(|_| 0)
    }

    /// Sends every record to every worker.
    pub fn broadcast(self) -> Self
    where
        T: Clone,
    {
        self.with_timely(Broadcast::broadcast)
    }

    /// Puts every record in `sink`. In a cluster, only process 0 gets them.
    pub fn collect(self, sink: &Collected<T>) {
        let sink = sink.clone();
        self.gather().for_each(move |record| {
            lock(&sink.0).push(record);
            Ok(())
        });
    }
}

impl Flow<'_, [u64; 4]> {
    /// Sends each record to the worker that its first word names, as [`exchange`](Self::exchange)
    /// would. With the `abomonation` feature, records cross processes without serde.
    pub fn exchange_flat(self) -> Self {
        #[cfg(feature = "abomonation")]
        return self.with_timely(crate::flat::exchange);
        #[cfg(not(feature = "abomonation"))]
        self.exchange(|record| record[0])
    }
}

/// Records that [`Flow::collect`] carries out of a pipeline. Clones share them.
#[derive(Debug)]
pub struct Collected<T>(Arc<Mutex<Vec<T>>>);

impl<T> Collected<T> {
    /// An empty collection.
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// Takes the records so far.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut lock(&self.0))
    }
}

impl<T> Default for Collected<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Collected<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Makes an early operator wait until a later one has finished the epoch before.
#[must_use = "a loop must be closed"]
pub struct Loop<'s> {
    handle: Option<Handle<'s, Epoch, Vec<()>>>,
    scope: Scope<'s, Epoch>,
}

impl<'s> Loop<'s> {
    /// The loop, and the flow to give to [`OperatorBuilder::gate`](crate::operator::OperatorBuilder::gate).
    pub fn new(graph: &Graph<'s>) -> (Self, Flow<'s, ()>) {
        let (handle, stream) = graph.scope().feedback(1);
        (
            Self { handle: Some(handle), scope: graph.scope() },
            graph.flow(stream, Boundedness::Bounded),
        )
    }

    /// The gate opens for an epoch once `finished` has passed all earlier ones.
    pub fn close<T: 'static>(mut self, finished: Flow<'s, T>) {
        if let Some(handle) = self.handle.take() {
            finished.flat_map(|_| None).stream.connect_loop(handle);
        }
    }
}

/// An error while the graph is built can leave a loop open, and timely would panic over it.
impl Drop for Loop<'_> {
    fn drop(&mut self) {
        if let Some(handle) = self.handle.take() {
            empty(self.scope).connect_loop(handle);
        }
    }
}
