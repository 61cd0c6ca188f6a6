//! A failure ends the run with an error, and the epoch that it struck never closes.

use std::sync::mpsc::channel;

use bergflow_core::{Create, Error, ErrorKind, Feed, Flow, Pipeline};

use crate::harness::{dawdle, report_closed_epochs, start, wait};

const POISON: u32 = 777;

fn refuse() -> Result<(), Error> {
    Err(Error::new(ErrorKind::OutcomeUnknown, "poisoned"))
}

/// Passes on the whole epoch before it fails, so that only its frontier holds the sink back.
fn fail_on_poison(flow: Flow<'_, u32>, fail: fn() -> Result<(), Error>) -> Flow<'_, u32> {
    let mut operator = flow.graph().named("check").operator("fail on poison");
    let mut input = operator.input(flow);
    let (output, passed) = operator.output();
    operator.build(async move |mut epochs| {
        while epochs.next().await.is_some() {
            let records = input.all().await;
            let poisoned = records.contains(&POISON);
            output.give_all(records);
            dawdle().await;
            if poisoned {
                fail()?;
            }
        }
        Ok(())
    });
    passed
}

/// The error of a batch that goes through `middle`, at one worker and at four.
fn errors_of(middle: for<'s> fn(Flow<'s, u32>) -> Flow<'s, u32>) -> [Error; 2] {
    [1, 4].map(|workers| {
        let (sink, closed) = channel();
        let run = start(Pipeline::new().workers(workers), move |graph| {
            report_closed_epochs(middle(graph.source(Create::new(0..1000_u32))?.spread()), &sink);
            Ok(())
        });
        let error = wait(&run).unwrap_err();
        assert_eq!(closed.try_iter().count(), 0, "at {workers} workers");
        error
    })
}

#[test]
fn a_failing_operator_ends_the_run_with_its_own_error() {
    for error in errors_of(|flow| fail_on_poison(flow, refuse)) {
        assert_eq!((error.kind(), error.step()), (ErrorKind::OutcomeUnknown, Some("check")));
        assert_eq!(error.to_string(), "check: poisoned");
    }
}

#[test]
fn a_panic_in_an_operators_body_ends_the_run() {
    for error in errors_of(|flow| fail_on_poison(flow, || panic!("poisoned"))) {
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert_eq!(error.to_string(), "a worker panicked: poisoned");
    }
}

#[test]
fn a_panic_in_a_timely_operator_ends_the_run() {
    for error in errors_of(|flow| flow.map(|n| if n == POISON { panic!("met {n}") } else { n })) {
        assert_eq!(error.to_string(), "a worker panicked: met 777");
    }
}

#[test]
fn one_worker_that_cannot_build_its_graph_ends_the_run() {
    for workers in [1, 4] {
        let (sink, closed) = channel();
        let run = start(Pipeline::new().workers(workers), move |graph| {
            report_closed_epochs(graph.source(Create::new(0..1000_u32))?.spread(), &sink);
            if graph.worker_index() == workers - 1 {
                Err(Error::config("no table"))
            } else {
                Ok(())
            }
        });
        assert_eq!(wait(&run).unwrap_err().kind(), ErrorKind::Config);
        assert_eq!(closed.try_iter().count(), 0);
    }
}

#[test]
fn a_stream_keeps_the_epochs_before_a_failure() {
    for workers in [1, 4] {
        let ((sender, feed), (sink, closed)) = (Feed::channel(), channel());
        let run = start(Pipeline::new().workers(workers), move |graph| {
            let records = graph.source(feed.clone())?.spread();
            report_closed_epochs(fail_on_poison(records, refuse), &sink);
            Ok(())
        });
        sender.send(1_u32).unwrap();
        assert_eq!(wait(&closed), (0, vec![1]));
        sender.send(POISON).unwrap();
        assert_eq!(wait(&run).unwrap_err().step(), Some("check"));
        assert_eq!(closed.try_iter().count(), 0);
    }
}

#[test]
fn an_absurd_number_of_workers_is_refused() {
    for workers in [0, 100_000] {
        let error = Pipeline::new().workers(workers).run(|_| Ok(())).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
    }
}

#[test]
fn an_error_while_building_is_reported_even_with_an_operator_or_loop_left_open() {
    let error = Pipeline::new().workers(2).run(|graph| {
        let (_open, gate) = bergflow_core::Loop::new(graph);
        let mut unbuilt = graph.operator("unbuilt");
        let _input = unbuilt.input(graph.source(Create::new([1]))?);
        unbuilt.gate(gate);
        let _output = unbuilt.output::<u32>();
        Err(Error::config("refused"))
    });
    assert_eq!(error.unwrap_err().to_string(), "refused");
}
