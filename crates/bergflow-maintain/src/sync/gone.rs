//! Which of the entries that the listing did not meet are under the inputs, and really gone.

use bergflow_core::{Context, Error};
use bergflow_formats::footer_property;
use bergflow_storage::{Location, Storage};
use bergflow_table::{Provenance, ReadFault, RejectionKind, with_file};
use futures::{StreamExt, stream};

use super::guard::Census;
use super::known::Known;
use super::{Change, Job};

const CHECKS_IN_FLIGHT: usize = 64;

/// The removals among `unlisted`, which has the live entries of one source at a time.
pub(super) async fn find(
    job: &Job,
    context: &Context,
    unlisted: impl Iterator<Item = Vec<Known>>,
    census: &mut Census,
) -> Result<Vec<Change>, Error> {
    let checks = stream::iter(unlisted)
        .map(|entries| async move { (vanished(job, &entries).await, entries) });
    let (mut checks, mut removals) = (checks.buffer_unordered(CHECKS_IN_FLIGHT), Vec::new());
    while let Some((source, entries)) = checks.next().await {
        match source {
            Ok(None) => {}
            Ok(Some(source)) => {
                census.note_gone(&job.inputs, &source);
                removals.push(Change::Remove(source, Known::drop_all(&entries)));
            }
            Err(ReadFault::File(fault)) => {
                let message = format!(
                    "entries stay, since it cannot be told whether their source is gone ({}); \
                     verify names them",
                    fault.kind
                );
                context.warn(message, entries.len() as u64);
            }
            Err(ReadFault::Run(cause)) => return Err(Error::failed(cause)),
        }
    }
    Ok(removals)
}

/// The entries' source, if it is under an input and does not exist.
async fn vanished(job: &Job, entries: &[Known]) -> Result<Option<Location>, ReadFault> {
    let storage = job.catalog.storage();
    let Some(entry) = entries.first() else { return Ok(None) };
    let source = source_of(storage, entry).await?;
    let Some(source) = source.filter(|it| job.inputs.iter().any(|input| input.covers(it))) else {
        return Ok(None);
    };
    // A listing leaves out what it reaches twice through links, and what appears while it runs.
    match storage.stat(&source).await.map_err(ReadFault::from) {
        Ok(_) => Ok(None),
        Err(ReadFault::File(fault)) if fault.kind == RejectionKind::NotFound => Ok(Some(source)),
        Err(fault) => Err(fault),
    }
}

/// `None` for a path that no input can name.
async fn source_of(storage: &Storage, entry: &Known) -> Result<Option<Location>, ReadFault> {
    let Ok(own) = Location::parse(&entry.path) else { return Ok(None) };
    let source = match entry.provenance {
        None => Some(own),
        Some(_) => {
            let read = with_file(storage, &own, entry.size, Default::default(), |file| {
                footer_property(file, Provenance::SOURCE_KEY)
            });
            read.await?.and_then(|uri| Location::parse(&uri).ok())
        }
    };
    // A relative path would be taken from this process's working directory.
    Ok(source.filter(|source| source.fingerprint() == entry.source))
}
