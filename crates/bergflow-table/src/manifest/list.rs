//! Manifest lists, through the stock reader and writer.

use std::collections::VecDeque;
use std::sync::Arc;

use bergflow_storage::{Location, Storage};
use bytes::Bytes;
use iceberg::io::FileIO;
use iceberg::spec::{
    FormatVersion, ManifestFile, ManifestList, ManifestListWriter, Snapshot, TableMetadata,
};

use crate::TableError;

/// A head and the snapshot before it are what a stream reads again.
const REMEMBERED: usize = 4;

/// Reads manifest lists, and remembers the last few. A stored list never changes.
pub struct ManifestLists {
    storage: Storage,
    recent: VecDeque<(String, Arc<[ManifestFile]>)>,
}

impl ManifestLists {
    /// A reader that has read nothing yet.
    pub fn new(storage: Storage) -> Self {
        Self { storage, recent: VecDeque::new() }
    }

    /// The manifests of `snapshot`, which is one of `table`'s. No snapshot has none.
    pub async fn of(
        &mut self,
        table: &TableMetadata,
        snapshot: Option<&Snapshot>,
    ) -> Result<Arc<[ManifestFile]>, TableError> {
        let Some(location) = snapshot.map(Snapshot::manifest_list) else { return Ok(Arc::new([])) };
        if let Some((_, list)) = self.recent.iter().find(|(known, _)| known == location) {
            return Ok(Arc::clone(list));
        }
        let bytes = self.storage.read(&Location::parse(location)?).await?;
        let list = ManifestList::parse_with_version(&bytes, table.format_version())
            .map_err(|cause| TableError::metadata(location, cause))?;
        let list: Arc<[ManifestFile]> = list.consume_entries().into_iter().collect();
        self.recent.truncate(REMEMBERED - 1);
        self.recent.push_front((location.to_owned(), Arc::clone(&list)));
        Ok(list)
    }
}

/// The snapshot that a manifest list is written for.
pub(crate) struct ListHeader {
    pub(crate) version: FormatVersion,
    pub(crate) id: i64,
    pub(crate) parent: Option<i64>,
    pub(crate) sequence: i64,
    pub(crate) first_row_id: u64,
}

/// Encodes a manifest list. Also returns how many row ids it hands out.
pub(crate) async fn write_list(
    header: ListHeader,
    manifests: Vec<ManifestFile>,
) -> iceberg::Result<(Bytes, Option<u64>)> {
    const NAME: &str = "memory:/list.avro";
    let memory = FileIO::new_with_memory();
    let out = memory.new_output(NAME)?.writer().await?;
    let ListHeader { version, id, parent, sequence, first_row_id } = header;
    let mut writer = match version {
        FormatVersion::V1 => ManifestListWriter::v1(out, id, parent),
        FormatVersion::V2 => ManifestListWriter::v2(out, id, parent, sequence),
        FormatVersion::V3 => ManifestListWriter::v3(out, id, parent, sequence, Some(first_row_id)),
    };
    writer.add_manifests(manifests.into_iter())?;
    let row_ids = writer.next_row_id().map(|next| next - first_row_id);
    writer.close().await?;
    Ok((memory.new_input(NAME)?.read().await?, row_ids))
}
