//! A loop holds an early operator back until a later one has finished the epoch before.

use std::sync::mpsc::{Sender, channel};

use bergflow_core::{Epoch, Flow, Graph, Loop, Pipeline};

use crate::harness::{dawdle, start, wait};

const EPOCHS: Epoch = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Source,
    Middle,
    Last,
}

type Log = Sender<(Epoch, Stage)>;

fn source<'s>(graph: &Graph<'s>, gate: Option<Flow<'s, ()>>, log: Log) -> Flow<'s, u32> {
    let mut operator = graph.operator("source");
    if let Some(gate) = gate {
        operator.gate(gate);
    }
    let (output, flow) = operator.output();
    operator.build(async move |mut epochs| {
        for epoch in 0..EPOCHS {
            log.send((epoch, Stage::Source)).unwrap();
            output.give_all((0..8).collect());
            epochs.advance().await;
        }
        Ok(())
    });
    flow
}

fn relay<'s>(
    flow: Flow<'s, u32>,
    gate: Option<Flow<'s, ()>>,
    stage: Stage,
    log: Log,
) -> Flow<'s, u32> {
    let flow = flow.spread();
    let mut operator = flow.graph().operator("relay");
    let mut input = operator.input(flow);
    if let Some(gate) = gate {
        operator.gate(gate);
    }
    let (output, relayed) = operator.output();
    operator.build(async move |mut epochs| {
        while let Some(epoch) = epochs.next().await {
            let records = input.all().await;
            if stage == Stage::Last {
                dawdle().await;
            }
            log.send((epoch, stage)).unwrap();
            output.give_all(records);
        }
        Ok(())
    });
    relayed
}

/// The epochs that `early` and the last stage worked on, in the order that they did so.
fn epochs_worked(workers: usize, early: Stage, gated: bool) -> Vec<Epoch> {
    let (log, logged) = channel();
    let run = start(Pipeline::new().workers(workers), move |graph| {
        let (feedback, gate) = Loop::new(graph);
        let gate_of = |stage| (gated && stage == early).then(|| gate.clone());
        let records = source(graph, gate_of(Stage::Source), log.clone());
        let records = relay(records, gate_of(Stage::Middle), Stage::Middle, log.clone());
        feedback.close(relay(records, None, Stage::Last, log.clone()));
        Ok(())
    });
    wait(&run).unwrap();
    let watched = logged.try_iter().filter(|(_, stage)| [early, Stage::Last].contains(stage));
    let epochs: Vec<_> = watched.map(|(epoch, _)| epoch).collect();
    assert_eq!(epochs.len(), 2 * workers * EPOCHS as usize);
    epochs
}

#[test]
fn a_gated_operator_waits_for_the_last_one_on_every_worker() {
    for workers in [1, 4] {
        for early in [Stage::Source, Stage::Middle] {
            let epochs = epochs_worked(workers, early, true);
            assert!(epochs.is_sorted(), "{early:?} at {workers} workers: {epochs:?}");
        }
    }
}

#[test]
fn without_a_gate_epochs_overlap() {
    for early in [Stage::Source, Stage::Middle] {
        let epochs = epochs_worked(1, early, false);
        assert!(!epochs.is_sorted(), "{early:?}: {epochs:?}");
    }
}
