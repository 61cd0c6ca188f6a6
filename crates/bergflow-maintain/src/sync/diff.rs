//! The join of the listing with the table's entries, by path.

use std::sync::Arc;

use bergflow_core::operator::{Output, yield_now};
use bergflow_core::{Error, Flow};
use bergflow_source::{InputFile, NewFile};
use bergflow_storage::{FileInfo, Fingerprint, Location, StorageError, stat_local};
use bergflow_table::{ReadFault, Rejection, RejectionKind, Target, counters};
use foldhash::{HashMap, HashSet};

use super::confirm::{Suspect, changed};
use super::guard::Census;
use super::known::{Known, Likeness};
use super::{Change, Job, gone};

/// Local disks take file times from a coarse clock, and object stores round them to seconds.
const LOCAL_SLACK_MS: i64 = 100;
const REMOTE_SLACK_MS: i64 = 2000;

pub(super) struct Compared<'s> {
    pub(super) changes: Flow<'s, Change>,
    pub(super) suspects: Flow<'s, Suspect>,
    pub(super) censuses: Flow<'s, Census>,
    pub(super) errors: Flow<'s, Rejection>,
}

pub(super) fn compare<'s>(
    job: &Arc<Job>,
    target: Flow<'s, Target>,
    known: Flow<'s, Known>,
    listed: Flow<'s, InputFile>,
) -> Compared<'s> {
    let (job, context) = (Arc::clone(job), listed.graph().context().clone());
    let listed = listed.exchange(|file| Fingerprint::of(file.path()).0 as u64);
    let mut operator = listed.graph().operator("compare with table");
    let (mut target, mut known, mut listed) =
        (operator.input(target), operator.input(known), operator.input(listed));
    let (changes, change_flow) = operator.output();
    let (suspects, suspect_flow) = operator.output();
    let (censuses, census_flow) = operator.output();
    let (errors, error_flow) = operator.output();
    operator.build(async move |mut epochs| {
        while epochs.next().await.is_some() {
            let Some(target) = target.all().await.pop() else { continue };
            job.catalog.authorize(&job.table).await.map_err(Error::failed)?;
            let mut join = Join {
                job: &job,
                target: Arc::new(target),
                ignored: job.ignored.iter().map(Location::fingerprint).collect(),
                unlisted: HashMap::default(),
                seen: HashSet::default(),
                census: Census::new(job.inputs.len()),
                listed: 0,
                skipped: 0,
                changes: &changes,
                suspects: &suspects,
                errors: &errors,
            };
            while let Some(batch) = known.next().await {
                batch.into_iter().for_each(|entry| join.learn(entry));
            }
            while let Some(batch) = listed.next().await {
                for file in batch {
                    join.meet(file).await?;
                }
                context.counter(counters::FILES_LISTED).add(std::mem::take(&mut join.listed));
                context.counter(counters::FILES_SKIPPED).add(std::mem::take(&mut join.skipped));
                yield_now().await;
            }
            let Join { unlisted, mut census, .. } = join;
            let live = unlisted.into_values().filter(|entries| entries.iter().any(|it| it.is_live));
            changes.give_all(gone::find(&job, &context, live, &mut census).await?);
            censuses.give(census);
        }
        Ok(())
    });
    Compared {
        changes: change_flow,
        suspects: suspect_flow,
        censuses: census_flow,
        errors: error_flow,
    }
}

struct Join<'a> {
    job: &'a Job,
    target: Arc<Target>,
    ignored: HashSet<Fingerprint>,
    /// By source: its live entries or, if it has none, those that another engine removed.
    unlisted: HashMap<Fingerprint, Vec<Known>>,
    seen: HashSet<Fingerprint>,
    census: Census,
    listed: u64,
    skipped: u64,
    changes: &'a Output<Change>,
    suspects: &'a Output<Suspect>,
    errors: &'a Output<Rejection>,
}

impl Join<'_> {
    fn learn(&mut self, entry: Known) {
        if !entry.is_live && self.job.readd_removed_files {
            return;
        }
        let entries = self.unlisted.entry(entry.source).or_insert_with(|| Vec::with_capacity(1));
        match entries.first().map(|first| first.is_live) {
            Some(true) if !entry.is_live => return,
            Some(false) if entry.is_live => entries.clear(),
            _ => {}
        }
        entries.push(entry);
    }

    async fn meet(&mut self, file: InputFile) -> Result<(), Error> {
        let source = Fingerprint::of(file.path());
        if self.ignored.contains(&source) {
            return Ok(());
        }
        self.listed += 1;
        if !self.seen.insert(source)
            || file.location().is_some_and(|it| self.target.view.is_own_file(it))
        {
            self.skipped += 1;
            return Ok(());
        }
        let Some(location) = file.location() else {
            self.census.listing_failed = true;
            self.errors.give_all(Vec::from_iter(NewFile::new(file, &self.target).err()));
            return Ok(());
        };
        self.census.note_listed(&self.job.inputs, location);
        let Some(mut entries) = self.unlisted.remove(&source) else {
            self.changes.give(Change::Add(file));
            return Ok(());
        };
        let info = match self.info(&file, location).await.map_err(ReadFault::from) {
            Ok(info) => info,
            Err(ReadFault::Run(cause)) => return Err(Error::failed(cause)),
            // It has gone since it was listed.
            Err(ReadFault::File(fault)) if fault.kind == RejectionKind::NotFound => {
                self.unlisted.insert(source, entries);
                return Ok(());
            }
            Err(ReadFault::File(fault)) => {
                self.errors.give(fault.of(location, &self.job.table));
                return Ok(());
            }
        };
        self.census.present += u64::from(entries.iter().any(|entry| entry.is_live));
        let slack_ms =
            if location.local_path().is_some() { LOCAL_SLACK_MS } else { REMOTE_SLACK_MS };
        let edits = || Known::hold_all_rows(&entries).then(|| Known::drop_all(&entries));
        match Known::likeness(&entries, info, slack_ms) {
            Likeness::Same => self.skipped += 1,
            Likeness::Unsure(index) => {
                let edits = edits();
                self.suspects.give(Suspect { file, edits, witness: entries.swap_remove(index) });
            }
            Likeness::Changed => match changed(file, edits(), &self.job.table) {
                Ok(change) => self.changes.give(change),
                Err(row) => self.errors.give(row),
            },
        }
        Ok(())
    }

    async fn info(&self, file: &InputFile, location: &Location) -> Result<FileInfo, StorageError> {
        match file.info() {
            Some(info) => Ok(info),
            None if location.local_path().is_some() => stat_local(location),
            None => self.job.catalog.storage().stat(location).await,
        }
    }
}
