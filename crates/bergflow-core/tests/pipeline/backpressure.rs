//! A reader that asks for room stays close to a slow operator downstream.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::mpsc::channel;

use bergflow_core::Pipeline;

use crate::harness::{dawdle, start, wait};

const RECORDS: usize = 200;
const MIB: usize = 1 << 20;

/// The most records that ever waited on one worker, when each is said to take `record_bytes`.
fn longest_queue(workers: usize, record_bytes: usize) -> usize {
    let (log, logged) = channel();
    let run = start(Pipeline::new().workers(workers), move |graph| {
        let waiting = Rc::new(Cell::new(0));
        let (produced, log) = (Rc::clone(&waiting), log.clone());
        let mut reader = graph.operator("reader");
        let (output, records) = reader.output();
        reader.build(async move |epochs| {
            for record in 0..RECORDS {
                output.give(record);
                produced.set(produced.get() + 1);
                log.send(produced.get()).unwrap();
                epochs.room().await;
            }
            Ok(())
        });

        let consumed = graph.context().counter("consumed");
        let mut slow = graph.operator("slow");
        let mut input = slow.weighed_input(records, move |_| record_bytes);
        slow.build(async move |mut epochs| {
            while epochs.next().await.is_some() {
                while let Some(batch) = input.next().await {
                    waiting.set(waiting.get() - batch.len());
                    consumed.add(batch.len() as u64);
                    dawdle().await;
                }
            }
            Ok(())
        });
        Ok(())
    });
    assert_eq!(wait(&run).unwrap().counter("consumed"), (workers * RECORDS) as u64);
    logged.try_iter().max().unwrap()
}

#[test]
fn heavy_records_pause_the_reader_at_32_mib() {
    for workers in [1, 4] {
        let longest = longest_queue(workers, MIB);
        assert!((32..=34).contains(&longest), "{longest} waited at {workers} workers");
    }
}

#[test]
fn a_record_above_the_limit_still_gets_through() {
    assert!(longest_queue(1, 100 * MIB) <= 3);
}

#[test]
fn light_records_do_not_pause_the_reader() {
    assert!(longest_queue(1, 100) > RECORDS / 2);
}
