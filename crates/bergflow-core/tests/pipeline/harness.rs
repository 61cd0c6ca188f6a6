//! Running a pipeline so that a hang fails the test, and watching its epochs close.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use bergflow_core::operator::yield_now;
use bergflow_core::{Epoch, Error, Flow, Graph, Pipeline, Report};

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// An epoch that is complete, and its records in order.
pub type Closed = (Epoch, Vec<u32>);

pub fn wait<T>(receiver: &Receiver<T>) -> T {
    receiver.recv_timeout(PATIENCE).expect("the run hangs, or ended too soon")
}

pub fn start<F>(pipeline: Pipeline, build: F) -> Receiver<Result<Report, Error>>
where
    F: for<'s> Fn(&Graph<'s>) -> Result<(), Error> + Send + Sync + 'static,
{
    let (sender, outcome) = channel();
    std::thread::spawn(move || drop(sender.send(pipeline.run(build))));
    outcome
}

/// A sink that acts when an epoch closes, as a committer does.
pub fn report_closed_epochs(flow: Flow<'_, u32>, closed: &Sender<Closed>) {
    let (flow, closed) = (flow.gather(), closed.clone());
    let mut operator = flow.graph().operator("report");
    let mut input = operator.input(flow);
    operator.build(async move |mut epochs| {
        while let Some(epoch) = epochs.next().await {
            let mut records = input.all().await;
            records.sort_unstable();
            closed.send((epoch, records)).unwrap();
        }
        Ok(())
    });
}

/// Gives the worker's other operators many turns.
pub async fn dawdle() {
    for _ in 0..20 {
        yield_now().await;
    }
}
