//! Backpressure. Timely's channels never push back, so readers pause while a worker's queues are long.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::task::{Poll, Waker};

use crate::Epoch;

const LIMIT_BYTES: usize = 32 << 20;

/// The bytes that wait at one worker's weighed inputs.
#[derive(Default)]
pub(crate) struct Backlog {
    /// By epoch and operator.
    bytes: RefCell<BTreeMap<(Epoch, usize), usize>>,
    paused: RefCell<BTreeMap<usize, Waker>>,
}

impl Backlog {
    pub(super) fn add(&self, epoch: Epoch, operator: usize, bytes: usize) {
        if bytes > 0 {
            *self.bytes.borrow_mut().entry((epoch, operator)).or_default() += bytes;
        }
    }

    pub(super) fn remove(&self, epoch: Epoch, operator: usize, bytes: usize) {
        let mut waiting = self.bytes.borrow_mut();
        let Some(left) = waiting.get_mut(&(epoch, operator)) else { return };
        *left -= bytes;
        if *left == 0 {
            waiting.remove(&(epoch, operator));
        }
        self.paused.take().into_values().for_each(Waker::wake);
    }

    /// Later epochs and earlier operators are not counted: they may be waiting for the caller.
    pub(super) fn poll_room(&self, epoch: Epoch, operator: usize, waker: &Waker) -> Poll<()> {
        let waiting = self.bytes.borrow();
        let ahead = waiting.range(..=(epoch, usize::MAX)).filter(|((_, at), _)| *at > operator);
        if ahead.map(|(_, bytes)| bytes).sum::<usize>() < LIMIT_BYTES {
            return Poll::Ready(());
        }
        self.paused.borrow_mut().insert(operator, waker.clone());
        Poll::Pending
    }
}
