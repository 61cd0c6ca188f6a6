//! Which manifests tell what has happened to a branch's files since some snapshot.

use std::collections::HashSet;

use bergflow_storage::{Fingerprint, Location, Storage};
use iceberg::spec::{ManifestContentType, ManifestFile, Operation, Snapshot, TableMetadata};
use serde::{Deserialize, Serialize};

use crate::TableError;
use crate::catalog::LoadedTable;
use crate::manifest::{EntryStatus, ManifestLists, ManifestReader};

/// The branch that a table's readers see by default.
pub const MAIN: &str = "main";

/// The snapshot that an append to `branch` builds on. A new branch starts from `main`.
pub fn head<'t>(table: &'t LoadedTable, branch: &str) -> Result<Option<&'t Snapshot>, TableError> {
    let reference = table.refs.get(branch).or_else(|| table.refs.get(MAIN));
    let Some(reference) = reference else { return Ok(None) };
    let refused = |problem| TableError::refused(&table.name, format!("`{branch}` {problem}"));
    if !reference.is_branch() {
        return Err(refused("is a tag, and files can only be added to a branch"));
    }
    let snapshot = table.metadata.snapshot_by_id(reference.snapshot_id);
    Ok(Some(snapshot.ok_or_else(|| refused("points to a snapshot that the table lacks"))?))
}

/// What a table knows of a path. Within one reading, the greater state holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FileState {
    /// A retained snapshot removed it.
    Removed,
    /// It is in the table, with this size.
    Live(u64),
}

/// What a manifest's live entries mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Role {
    /// It is in the head, so they are live.
    Current,
    /// Nothing: it is read for its deleted entries.
    Past,
    /// A snapshot dropped the manifest, so they are removed unless they are live elsewhere.
    Dropped,
}

/// A manifest to read. Any worker can do it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ManifestTask {
    location: Location,
    role: Role,
}

impl ManifestTask {
    /// Reads the manifest, and returns what it says of each path.
    pub async fn read(
        &self,
        storage: &Storage,
    ) -> Result<Vec<(Fingerprint, FileState)>, TableError> {
        let bytes = storage.read(&self.location).await?;
        let mut files = Vec::new();
        ManifestReader::new(&self.location, &bytes).for_each(|entry| {
            let state = match (entry.status, self.role) {
                (EntryStatus::Deleted, _) | (_, Role::Dropped) => FileState::Removed,
                (EntryStatus::Live, Role::Current) => FileState::Live(entry.size),
                (EntryStatus::Live, Role::Past) => return,
            };
            files.push((Fingerprint::of(entry.path), state));
        })?;
        Ok(files)
    }
}

/// The manifests that bring what was known as of one snapshot up to date.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Changes {
    /// The manifests to read.
    pub tasks: Vec<ManifestTask>,
    /// Whether they tell everything, because the earlier snapshot is no longer an ancestor.
    pub from_scratch: bool,
}

/// What has changed between the snapshot `since` and `head`.
pub async fn changes(
    lists: &mut ManifestLists,
    table: &TableMetadata,
    head: Option<&Snapshot>,
    since: Option<i64>,
) -> Result<Changes, TableError> {
    let parent =
        |snapshot: &Snapshot| Some(&**table.snapshot_by_id(snapshot.parent_snapshot_id()?)?);
    // The limit ends the walk even if parents form a ring.
    let ancestors = || std::iter::successors(head, |s| parent(s)).take(table.snapshots().len());
    if head.map(Snapshot::snapshot_id) == since {
        return Ok(Changes::default());
    }
    let base = ancestors().find(|snapshot| Some(snapshot.snapshot_id()) == since);
    let known = lists.of(table, base).await?;
    let known: HashSet<&str> = known.iter().map(|manifest| &*manifest.manifest_path).collect();

    let (mut tasks, mut planned) = (Vec::new(), HashSet::new());
    let mut plan = |manifest: &ManifestFile, role| -> Result<(), TableError> {
        if manifest.content == ManifestContentType::Data
            && planned.insert((manifest.manifest_path.clone(), role == Role::Dropped))
        {
            tasks.push(ManifestTask { location: Location::parse(&manifest.manifest_path)?, role });
        }
        Ok(())
    };
    for manifest in lists.of(table, head).await?.iter() {
        if !known.contains(&*manifest.manifest_path) {
            plan(manifest, Role::Current)?;
        }
    }
    let newer = ancestors().take_while(|snapshot| Some(snapshot.snapshot_id()) != since);
    for snapshot in newer.filter(|snapshot| snapshot.summary().operation != Operation::Append) {
        let after = lists.of(table, Some(snapshot)).await?;
        let before = lists.of(table, parent(snapshot)).await?;
        let own = || after.iter().filter(|m| m.added_snapshot_id == snapshot.snapshot_id());
        for manifest in own().filter(|manifest| manifest.deleted_files_count != Some(0)) {
            plan(manifest, Role::Past)?;
        }
        // Some engines drop a manifest without writing deleted entries. Then the counts are off.
        let added = data_files(own(), |manifest| manifest.added_files_count);
        let deleted = data_files(own(), |manifest| manifest.deleted_files_count);
        let expected = live_files(&before).zip(added).map(|(live, added)| live + added);
        let found = live_files(&after).zip(deleted).map(|(live, deleted)| live + deleted);
        if expected.is_none() || expected != found {
            let kept: HashSet<&str> = after.iter().map(|m| &*m.manifest_path).collect();
            for manifest in before.iter().filter(|m| !kept.contains(&*m.manifest_path)) {
                plan(manifest, Role::Dropped)?;
            }
        }
    }
    Ok(Changes { tasks, from_scratch: since.is_some() && base.is_none() })
}

fn data_files<'m>(
    manifests: impl Iterator<Item = &'m ManifestFile>,
    count: impl Fn(&ManifestFile) -> Option<u32>,
) -> Option<u64> {
    let data = manifests.filter(|manifest| manifest.content == ManifestContentType::Data);
    data.map(|manifest| count(manifest).map(u64::from)).sum()
}

/// The live data files of a manifest list, if it has the counts.
pub(crate) fn live_files(manifests: &[ManifestFile]) -> Option<u64> {
    data_files(manifests.iter(), |m| m.added_files_count?.checked_add(m.existing_files_count?))
}
