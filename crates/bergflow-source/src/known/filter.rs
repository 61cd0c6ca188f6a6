//! The antijoin itself.

use std::rc::Rc;
use std::sync::Arc;

use bergflow_core::operator::Output;
use bergflow_core::{Error, Flow};
use bergflow_storage::{Storage, StorageError, stat_local};
use bergflow_table::catalog::TableName;
use bergflow_table::history::FileState;
use bergflow_table::{Fault, ReadFault, Rejection, RejectionKind, Target, counters};
use foldhash::HashMap;
use futures::{StreamExt, stream};

use super::index::{Index, key};
use super::open::OpenTable;
use super::route::RoutedFile;
use super::{DropKnown, NewFile, NewFiles};

type Tables = HashMap<TableName, (Result<Arc<Target>, String>, u64)>;

pub(super) fn filter<'s>(
    step: DropKnown,
    files: Flow<'s, RoutedFile>,
    tables: Flow<'s, OpenTable>,
    index: Index,
    indexed: Flow<'s, ()>,
) -> NewFiles<'s> {
    let skipped = files.graph().context().counter(counters::FILES_SKIPPED);
    let mut operator = files.graph().operator("drop known files");
    // Under a pattern, the tables are not all known until the listing has ended, so it must not pause.
    let weight = usize::from(step.destination.single().is_some());
    let mut files = operator.weighed_input(files, move |file| {
        weight * (size_of_val(file) + file.location.as_str().len())
    });
    let (mut tables, mut indexed) = (operator.input(tables), operator.input(indexed));
    let (new, new_flow) = operator.output();
    let (errors, error_flow) = operator.output();
    let mut filter = Filter { index, readd_removed: step.readd_removed_files, new, errors };
    operator.build(async move |mut epochs| {
        while epochs.next().await.is_some() {
            let mut open = Tables::default();
            for OpenTable { name, target, salt } in tables.all().await {
                step.catalog.authorize(&name).await.map_err(Error::failed)?;
                open.insert(name, (target.map(Arc::new), salt));
            }
            indexed.all().await;
            while let Some(batch) = files.next().await {
                let (removed, live) = filter.sort_out(batch, &open)?;
                skipped.add(removed + filter.check_sizes(step.catalog.storage(), live).await?);
                epochs.room().await;
            }
        }
        Ok(())
    });
    NewFiles { files: new_flow, errors: error_flow }
}

struct Filter {
    index: Index,
    readd_removed: bool,
    new: Output<NewFile>,
    errors: Output<Rejection>,
}

impl Filter {
    /// Sends on the new files. Returns how many need no more thought, and the live ones with their
    /// registered sizes.
    fn sort_out(
        &mut self,
        batch: Vec<RoutedFile>,
        tables: &Tables,
    ) -> Result<(u64, Vec<(RoutedFile, u64)>), Error> {
        let (mut skipped, mut live) = (0, Vec::new());
        let mut batch = batch.into_iter().peekable();
        while let Some(table) = batch.peek().map(|file| Rc::clone(&file.table)) {
            let same_table = |file: &RoutedFile| Rc::ptr_eq(&file.table, &table);
            let files: Vec<_> = std::iter::from_fn(|| batch.next_if(same_table)).collect();
            let unopened = || Error::failed(format!("table {table} was not opened"));
            let (target, salt) = match tables.get(&*table).ok_or_else(unopened)? {
                (Ok(target), salt) => (target, *salt),
                (Err(reason), _) => {
                    let fault = Fault::new(RejectionKind::TableRefused, reason);
                    let rows = files.iter().map(|file| fault.clone().of(&file.location, &table));
                    self.errors.give_all(rows.collect());
                    continue;
                }
            };
            let states = self.states(&files, target, salt);
            for (file, state) in files.into_iter().zip(states) {
                match state {
                    _ if target.view.is_own_file(&file.location) => skipped += 1,
                    Some(FileState::Live(size)) => live.push((file, size)),
                    Some(FileState::Removed) if !self.readd_removed => skipped += 1,
                    _ => {
                        let RoutedFile { location, size, root_len, .. } = file;
                        self.new.give(NewFile {
                            location,
                            target: Arc::clone(target),
                            size,
                            root_len,
                        });
                    }
                }
            }
        }
        Ok((skipped, live))
    }

    fn states(
        &mut self,
        files: &[RoutedFile],
        target: &Target,
        salt: u64,
    ) -> Vec<Option<FileState>> {
        let mut states = vec![None; files.len()];
        if target.known_as_of.is_some() {
            let mut keys: Vec<_> =
                files.iter().map(|file| key(file.fingerprint, salt)).zip(0..).collect();
            keys.sort_unstable();
            let found = self.index.states(keys.iter().map(|(key, _)| *key));
            keys.iter().zip(found).for_each(|((_, at), state)| states[*at] = state);
        }
        states
    }

    /// Rejects the files whose size has changed, and returns how many others there were.
    async fn check_sizes(
        &self,
        storage: &Storage,
        live: Vec<(RoutedFile, u64)>,
    ) -> Result<u64, Error> {
        let (mut unchanged, mut remote) = (0, Vec::new());
        for (file, registered) in live {
            let size = match file.size {
                Some(size) => Ok(size),
                None if file.location.local_path().is_some() => {
                    stat_local(&file.location).map(|i| i.size)
                }
                None => {
                    remote.push((file, registered));
                    continue;
                }
            };
            unchanged += u64::from(self.check_size(&file, registered, size)?);
        }
        let sizes = stream::iter(&remote).map(|(file, _)| storage.stat(&file.location));
        let sizes: Vec<_> = sizes.buffered(storage.max_in_flight()).collect().await;
        for ((file, registered), info) in remote.iter().zip(sizes) {
            unchanged +=
                u64::from(self.check_size(file, *registered, info.map(|info| info.size))?);
        }
        Ok(unchanged)
    }

    fn check_size(
        &self,
        file: &RoutedFile,
        registered: u64,
        size: Result<u64, StorageError>,
    ) -> Result<bool, Error> {
        let fault = match size.map_err(ReadFault::from) {
            Ok(size) if size == registered => return Ok(true),
            Ok(size) => Fault::new(
                RejectionKind::SizeChanged,
                format!(
                    "it was registered with {registered} bytes and now has {size}, so its entry is \
                     wrong; restore the file, or remove it from the table and register it again"
                ),
            ),
            Err(ReadFault::File(fault)) => fault,
            Err(ReadFault::Run(cause)) => return Err(Error::failed(cause)),
        };
        self.errors.give(fault.of(&file.location, &file.table));
        Ok(false)
    }
}
