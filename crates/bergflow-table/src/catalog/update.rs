//! Works out a table's next version, for the catalogs that have no server to do it.

use std::collections::BTreeMap;

use iceberg::spec::{SnapshotReference, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};

use super::document::Document;
use super::failure::Failure;
use super::{CatalogError, LoadedTable, merge};

/// Readers refuse metadata whose logs run backwards by more than this.
const CLOCK_TOLERANCE_MS: i64 = 60_000;

pub(super) struct NextVersion {
    pub document: Document,
    /// Metadata files that the table wants deleted once this version is current, oldest first.
    pub expired_files: Vec<String>,
}

pub(super) fn apply(
    base: &LoadedTable,
    requirements: &[TableRequirement],
    updates: &[TableUpdate],
) -> Result<NextVersion, Failure> {
    for requirement in requirements {
        check(requirement, base)?;
    }
    let builder =
        TableMetadata::clone(&base.metadata).into_builder(Some(base.metadata_location.clone()));
    let built = updates
        .iter()
        .try_fold(builder, |builder, update| update.clone().apply(builder))
        .and_then(|builder| builder.build())
        .map_err(|cause| CatalogError::invalid_change(&base.name, cause))?;
    let metadata = built.metadata;
    if metadata.last_updated_ms() < base.metadata.last_updated_ms() - CLOCK_TOLERANCE_MS {
        let cause = "its last change is dated more than a minute later; check this machine's clock";
        return Err(CatalogError::invalid_change(&base.name, cause).into());
    }

    let refs = updated_refs(base, updates, &metadata);
    let json = merge::to_json(base, &metadata, &refs, updates)
        .map_err(|cause| CatalogError::invalid_change(&base.name, cause))?;
    let expired_files = if deletes_old_versions(&metadata) {
        built.expired_metadata_logs.into_iter().map(|entry| entry.metadata_file).collect()
    } else {
        Vec::new()
    };
    Ok(NextVersion { document: Document { metadata, refs, json: json.into() }, expired_files })
}

pub(super) fn deletes_old_versions(metadata: &TableMetadata) -> bool {
    let enabled = metadata.properties().get("write.metadata.delete-after-commit.enabled");
    enabled.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn check(requirement: &TableRequirement, base: &LoadedTable) -> Result<(), Failure> {
    // `iceberg` does not see the refs of a version 1 table.
    if let TableRequirement::RefSnapshotIdMatch { r#ref: name, snapshot_id } = requirement {
        let head = base.refs.get(name).map(|reference| reference.snapshot_id);
        return if head == *snapshot_id {
            Ok(())
        } else {
            Err(Failure::outdated(&base.name, format!("branch or tag `{name}` has moved")))
        };
    }
    requirement
        .check(Some(base.metadata.as_ref()))
        .map_err(|cause| Failure::outdated(&base.name, cause.message()))
}

fn updated_refs(
    base: &LoadedTable,
    updates: &[TableUpdate],
    next: &TableMetadata,
) -> BTreeMap<String, SnapshotReference> {
    let mut refs = base.refs.clone();
    for update in updates {
        match update {
            TableUpdate::SetSnapshotRef { ref_name, reference } => {
                refs.insert(ref_name.clone(), reference.clone());
            }
            TableUpdate::RemoveSnapshotRef { ref_name } => {
                refs.remove(ref_name);
            }
            _ => {}
        }
    }
    refs.retain(|_, reference| next.snapshot_by_id(reference.snapshot_id).is_some());
    refs
}
