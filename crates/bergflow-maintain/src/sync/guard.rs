//! On worker 0: refusing removals that look like an accident, such as a disk that is not mounted.

use std::sync::Arc;

use bergflow_core::{Error, Flow};
use bergflow_storage::{Location, Pattern};
use serde::{Deserialize, Serialize};

use super::Job;

/// What one worker, or all of them, found under the inputs.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Census {
    /// Registered files that are still there.
    pub(super) present: u64,
    gone: u64,
    pub(super) listing_failed: bool,
    inputs: Vec<InputCensus>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct InputCensus {
    has_files: bool,
    has_gone_files: bool,
}

/// Lets the run go on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Clearance {
    pub(super) may_remove: bool,
}

impl Census {
    pub(super) fn new(inputs: usize) -> Self {
        Self {
            present: 0,
            gone: 0,
            listing_failed: false,
            inputs: vec![InputCensus::default(); inputs],
        }
    }

    pub(super) fn note_listed(&mut self, inputs: &[Pattern], file: &Location) {
        for (census, input) in self.inputs.iter_mut().zip(inputs) {
            census.has_files = census.has_files || input.covers(file);
        }
    }

    pub(super) fn note_gone(&mut self, inputs: &[Pattern], file: &Location) {
        self.gone += 1;
        for (census, input) in self.inputs.iter_mut().zip(inputs) {
            census.has_gone_files = census.has_gone_files || input.covers(file);
        }
    }

    fn merge(mut self, other: Self) -> Self {
        self.present += other.present;
        self.gone += other.gone;
        self.listing_failed |= other.listing_failed;
        for (ours, theirs) in self.inputs.iter_mut().zip(other.inputs) {
            ours.has_files |= theirs.has_files;
            ours.has_gone_files |= theirs.has_gone_files;
        }
        self
    }

    fn refusal(&self, inputs: &[Pattern], allow_mass_removal: bool) -> Option<String> {
        let mut by_input = self.inputs.iter().zip(inputs);
        if let Some((_, input)) = by_input.find(|(it, _)| it.has_gone_files && !it.has_files) {
            return Some(format!(
                "input {input} lists no file, though the table has files under it, and an empty \
                 listing never drops anything; check the path and its mount, or drop the entries \
                 with `verify --repair --drop-missing`"
            ));
        }
        (self.gone > self.present && !allow_mass_removal).then(|| {
            format!(
                "{} of the {} registered files under the input are gone, which is more than \
                 half; if that is right, run again with --allow-mass-removal",
                self.gone,
                self.gone + self.present
            )
        })
    }
}

/// Ends the run, or sends every worker its clearance.
pub(super) fn clear<'s>(job: &Arc<Job>, censuses: Flow<'s, Census>) -> Flow<'s, Clearance> {
    let (job, context) = (Arc::clone(job), censuses.graph().context().clone());
    let mut operator = censuses.graph().operator("guard removals");
    let mut censuses = operator.input(censuses.gather());
    let (clearances, flow) = operator.output();
    operator.build(async move |mut epochs| {
        while epochs.next().await.is_some() {
            let Some(census) = censuses.all().await.into_iter().reduce(Census::merge) else {
                continue;
            };
            match census.refusal(&job.inputs, job.allow_mass_removal) {
                _ if census.listing_failed && census.gone > 0 => {
                    let message = "part of the input could not be listed, so files that are gone \
                                   stay in the table; mend what the error rows name, and run \
                                   again";
                    context.warn(message, census.gone);
                }
                Some(reason) if job.dry_run => {
                    context.warn(format!("a real run would fail: {reason}"), 0)
                }
                Some(reason) => return Err(Error::failed(reason)),
                None => {}
            }
            clearances.give(Clearance { may_remove: !census.listing_failed });
        }
        Ok(())
    });
    flow.broadcast()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(present: &[&str], gone: &[&str], allow_mass_removal: bool) -> Option<String> {
        let inputs = ["/a", "/b"].map(|text| Pattern::parse(text).unwrap());
        let (mut ours, mut theirs) = (Census::new(2), Census::new(2));
        for file in present {
            ours.present += 1;
            ours.note_listed(&inputs, &Location::parse(file).unwrap());
        }
        gone.iter().for_each(|file| theirs.note_gone(&inputs, &Location::parse(file).unwrap()));
        ours.merge(theirs).refusal(&inputs, allow_mass_removal)
    }

    #[test]
    fn more_than_half_needs_leave() {
        assert_eq!(refusal(&["/a/1"], &["/a/2"], false), None);
        assert!(refusal(&["/a/1"], &["/a/2", "/a/3"], false).is_some());
        assert_eq!(refusal(&["/a/1"], &["/a/2", "/a/3"], true), None);
    }

    #[test]
    fn an_empty_input_drops_nothing_whatever_the_others_hold() {
        assert!(refusal(&["/a/1", "/a/2"], &["/b/1"], true).unwrap().contains("file:///b"));
    }
}
