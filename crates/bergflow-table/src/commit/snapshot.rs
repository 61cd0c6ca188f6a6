//! A snapshot's summary.

use std::collections::{HashMap, HashSet};

use iceberg::spec::{ManifestContentType, ManifestFile, Operation, Snapshot, Summary};
use sha2::{Digest, Sha256};

use super::AppendOptions;
use crate::history::live_files;
use crate::manifest::NewManifest;

pub(super) const ADDED_FILES: &str = "added-data-files";
pub(super) const ADDED_ROWS: &str = "added-records";
pub(super) const ADDED_MANIFESTS: &str = "manifests-created";
const COMMIT_ID: &str = "beam.add-files-commit-id";

/// Whether the commit itself decides this entry of a summary, so that users may not set it.
pub fn is_reserved_summary_key(key: &str) -> bool {
    let prefixes = ["added-", "deleted-", "removed-", "total-", "manifests-", "bergflow."];
    ["operation", "changed-partition-count", COMMIT_ID].contains(&key)
        || prefixes.iter().any(|prefix| key.starts_with(prefix))
}

/// The summary of appending `added` to `parent`, whose manifests are `kept`.
pub(super) fn summary(
    added: &[NewManifest],
    parent: Option<&Snapshot>,
    kept: &[ManifestFile],
    options: &AppendOptions,
) -> Summary {
    let sum = |count: fn(&NewManifest) -> u64| added.iter().map(count).fold(0, u64::saturating_add);
    let (files, rows, bytes) = (sum(|m| m.files.into()), sum(|m| m.rows), sum(|m| m.data_bytes));
    // A total that the parent lacks stays unknown, unless the manifest list tells it.
    let inherited = |key: &str| match parent {
        Some(parent) => parent.summary().additional_properties.get(key)?.parse::<u64>().ok(),
        None => Some(0),
    };
    let data = kept.iter().filter(|manifest| manifest.content == ManifestContentType::Data);
    let kept_rows = data.map(|m| m.added_rows_count?.checked_add(m.existing_rows_count?)).sum();
    let total = |key, counted: Option<u64>, added: u64| {
        (key, counted.or_else(|| inherited(key)).and_then(|total| total.checked_add(added)))
    };
    let partitions: Option<Vec<_>> = added.iter().map(|m| m.partitions.as_ref()).collect();
    let partitions = partitions.map(|all| all.into_iter().flatten().collect::<HashSet<_>>().len());
    let counts = [
        (ADDED_FILES, Some(files)),
        (ADDED_ROWS, Some(rows)),
        ("added-files-size", Some(bytes)),
        (ADDED_MANIFESTS, Some(added.len() as u64)),
        ("changed-partition-count", partitions.map(|count| count as u64)),
        total("total-data-files", live_files(kept), files),
        total("total-records", kept_rows, rows),
        total("total-files-size", None, bytes),
        total("total-delete-files", None, 0),
        total("total-position-deletes", None, 0),
        total("total-equality-deletes", None, 0),
    ];

    let mut paths: Vec<&str> = added.iter().map(|manifest| manifest.location.as_str()).collect();
    paths.sort_unstable();
    let mut entries = HashMap::from([
        ("engine-name".to_owned(), "bergflow".to_owned()),
        ("engine-version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
        (COMMIT_ID.to_owned(), format!("{:x}", Sha256::digest(paths.concat()))),
    ]);
    entries.extend(options.snapshot_properties.clone());
    entries.extend(counts.iter().filter_map(|(key, n)| Some((key.to_string(), (*n)?.to_string()))));
    Summary { operation: Operation::Append, additional_properties: entries }
}
