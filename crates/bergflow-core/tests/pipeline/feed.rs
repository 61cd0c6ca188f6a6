//! A feed's epochs, and how it ends.

use std::sync::mpsc::{Receiver, channel};

use bergflow_core::{Error, ErrorKind, Feed, Pipeline, Report};

use crate::harness::{Closed, report_closed_epochs, start, wait};

fn drain(
    pipeline: Pipeline,
    feed: Feed<u32>,
) -> (Receiver<Result<Report, Error>>, Receiver<Closed>) {
    let (sink, closed) = channel();
    let run = start(pipeline, move |graph| {
        report_closed_epochs(graph.source(feed.clone())?.spread(), &sink);
        Ok(())
    });
    (run, closed)
}

#[test]
fn each_arrival_is_an_epoch_until_the_senders_are_gone() {
    for workers in [1, 4] {
        let (sender, feed) = Feed::channel();
        (0..10).for_each(|record| sender.send(record).unwrap());
        let (run, closed) = drain(Pipeline::new().workers(workers), feed);
        assert_eq!(wait(&closed), (0, (0..10).collect()));
        for epoch in 1..4 {
            sender.send(42).unwrap();
            assert_eq!(wait(&closed), (epoch, vec![42]));
        }
        drop(sender);
        wait(&run).unwrap();
        assert_eq!(closed.try_iter().count(), 0);
    }
}

#[test]
fn stop_ends_an_idle_feed_and_later_records_come_back() {
    for workers in [1, 4] {
        let ((sender, feed), pipeline) = (Feed::channel(), Pipeline::new().workers(workers));
        let context = pipeline.context().clone();
        let (run, closed) = drain(pipeline, feed);
        sender.send(1).unwrap();
        assert_eq!(wait(&closed), (0, vec![1]));
        context.stop();
        wait(&run).unwrap();
        assert_eq!(sender.send(2), Err(2));
    }
}

#[test]
fn stop_loses_no_record_that_was_accepted() {
    for workers in [1, 4] {
        let ((sender, feed), pipeline) = (Feed::channel(), Pipeline::new().workers(workers));
        let context = pipeline.context().clone();
        let (run, closed) = drain(pipeline, feed);
        let send = |record: &u32| {
            if *record == 500 {
                context.stop();
            }
            sender.send(*record).is_ok()
        };
        let accepted: Vec<u32> = (0..1000).take_while(send).collect();
        wait(&run).unwrap();
        assert!(accepted.len() >= 500);
        assert_eq!(
            closed.try_iter().flat_map(|(_, records)| records).collect::<Vec<_>>(),
            accepted
        );
    }
}

#[test]
fn a_feed_starts_only_one_flow() {
    let (_sender, feed) = Feed::<u32>::channel();
    let run = start(Pipeline::new().workers(1), move |graph| {
        graph.source(feed.clone())?.merge(graph.source(feed.clone())?).for_each(|_| Ok(()));
        Ok(())
    });
    assert_eq!(wait(&run).unwrap_err().kind(), ErrorKind::Config);
}
