//! Files that wait for a plan, packed in memory and then on disk.
//!
//! The file has no name and ends with the process, so its layout is no stored format.

use std::io::{BufReader, BufWriter, Seek};
use std::sync::Arc;

use bergflow_core::Error;
use bergflow_formats::{FileFacts, FileSchema, SchemaKey, Stats};
use bergflow_storage::Location;
use bergflow_table::Target;
use bergflow_table::records::{Candidate, Folders, Proofs};
use foldhash::HashMap;
use tempfile::SpooledTempFile;

const MEMORY_BYTES: usize = 32 << 20;
const CHUNK_BYTES: usize = 256 << 10;

type Packed = (i64, SchemaKey, Location, Option<usize>, [u64; 2], Stats, Vec<u64>, Proofs);
/// A file's folders, if they differ from those of the file before it.
type NewFolders = Option<Option<Arc<Folders>>>;

pub(crate) struct Spill {
    file: BufWriter<SpooledTempFile>,
    count: u64,
    targets: HashMap<i64, Arc<Target>>,
    schemas: HashMap<SchemaKey, Arc<FileSchema>>,
    last_folders: Option<Arc<Folders>>,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!(
        "cannot keep file statistics in a temporary file under {}: {cause}; point TMPDIR at a \
         folder with about 1 GB free per million files",
        std::env::temp_dir().display()
    ))
}

impl Spill {
    pub(crate) fn new() -> Self {
        let file = BufWriter::with_capacity(CHUNK_BYTES, tempfile::spooled_tempfile(MEMORY_BYTES));
        let (targets, schemas) = Default::default();
        Self { file, count: 0, targets, schemas, last_folders: None }
    }

    pub(crate) fn push(&mut self, file: Candidate) -> Result<(), Error> {
        let Candidate { location, root_len, facts, target, folders, proofs, .. } = file;
        let FileFacts { schema, size, rows, stats, split_offsets } = facts;
        let (id, key) = (target.snapshot_id, schema.key());
        self.targets.entry(id).or_insert(target);
        self.schemas.entry(key).or_insert(schema);
        let changed =
            folders.as_ref().map(Arc::as_ptr) != self.last_folders.as_ref().map(Arc::as_ptr);
        let new_folders: NewFolders = changed.then(|| {
            self.last_folders.clone_from(&folders);
            folders
        });
        let packed: Packed =
            (id, key, location, root_len, [size, rows], stats, split_offsets, proofs);
        self.count += 1;
        bincode::serialize_into(&mut self.file, &(packed, new_folders)).map_err(failed)
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.targets.values()
    }

    /// The files, in the order in which they were pushed.
    pub(crate) fn drain(self) -> Result<impl Iterator<Item = Result<Candidate, Error>>, Error> {
        let Self { file, count, targets, schemas, .. } = self;
        let mut file = file.into_inner().map_err(failed)?;
        file.rewind().map_err(failed)?;
        let (mut file, mut folders) = (BufReader::with_capacity(CHUNK_BYTES, file), None);
        Ok((0..count).map(move |_| {
            let (packed, new_folders): (Packed, NewFolders) =
                bincode::deserialize_from(&mut file).map_err(failed)?;
            let (id, key, location, root_len, [size, rows], stats, split_offsets, proofs) = packed;
            if let Some(new_folders) = new_folders {
                folders = new_folders;
            }
            let (target, schema) =
                targets.get(&id).zip(schemas.get(&key)).ok_or_else(|| failed("it was altered"))?;
            let facts = FileFacts { schema: Arc::clone(schema), size, rows, stats, split_offsets };
            let mut file = Candidate::new(location, facts, Arc::clone(target));
            (file.root_len, file.folders, file.proofs) = (root_len, folders.clone(), proofs);
            Ok(file)
        }))
    }
}
