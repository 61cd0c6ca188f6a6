//! On worker 0: loading each table once per epoch, and finding the manifests that are new.

use std::collections::{HashMap, HashSet};

use bergflow_core::{Error, Flow};
use bergflow_table::catalog::{Catalog, TableName};
use bergflow_table::history::{self, ManifestTask};
use bergflow_table::manifest::ManifestLists;
use bergflow_table::{TableError, TableView, Target, counters};
use serde::{Deserialize, Serialize};

use super::DropKnown;

/// A table as all workers see it for one epoch.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OpenTable {
    pub(super) name: TableName,
    /// The target, or why the table takes no files.
    pub(super) target: Result<Target, String>,
    pub(super) salt: u64,
}

/// A manifest to index.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct IndexTask {
    pub(super) table: TableName,
    pub(super) manifest: ManifestTask,
    pub(super) salt: u64,
}

pub(super) struct Opened<'s> {
    pub(super) tables: Flow<'s, OpenTable>,
    pub(super) manifests: Flow<'s, IndexTask>,
}

/// How far a table has been indexed.
#[derive(Clone, Copy)]
struct Indexed {
    uuid: u128,
    head: Option<i64>,
    /// Sets its paths apart from other tables', and from its own before a rollback.
    salt: u64,
}

struct Opener {
    catalog: Catalog,
    branch: String,
    lists: ManifestLists,
    indexed: HashMap<TableName, Indexed>,
}

impl Opener {
    async fn open(
        &mut self,
        name: &TableName,
    ) -> Result<(Target, u64, Vec<ManifestTask>), TableError> {
        let Some(table) = self.catalog.load(name).await? else {
            return Ok((Target::new(TableView::missing(name)?, None), rand::random(), Vec::new()));
        };
        let view = TableView::of(&table)?;
        let head = history::head(&table, &self.branch)?;
        let uuid = table.metadata.uuid().as_u128();
        let before = self.indexed.get(name).copied().filter(|before| before.uuid == uuid);
        let since = before.and_then(|before| before.head);
        let changes = history::changes(&mut self.lists, &table, &self.branch, since).await?;
        let salt = before.filter(|_| !changes.from_scratch).map_or_else(rand::random, |it| it.salt);
        let head = head.map(|snapshot| snapshot.snapshot_id());
        self.indexed.insert(name.clone(), Indexed { uuid, head, salt });
        Ok((Target::new(view, head), salt, changes.tasks))
    }
}

pub(super) fn open_tables<'s>(step: &DropKnown, names: Flow<'s, TableName>) -> Opened<'s> {
    let context = names.graph().context().clone();
    let is_leader = names.graph().is_leader();
    let is_single = step.destination.single().is_some();
    let mut opener = Opener {
        catalog: step.catalog.clone(),
        branch: step.branch.clone(),
        lists: ManifestLists::new(step.catalog.storage().clone()),
        indexed: HashMap::new(),
    };
    let mut operator = names.graph().operator("open tables");
    let mut names = operator.input(names.gather());
    let (tables, table_flow) = operator.output();
    let (manifests, manifest_flow) = operator.output();
    operator.build(async move |mut epochs| {
        // The other workers must not hold an epoch open until its listing has ended.
        while is_leader && epochs.next().await.is_some() {
            let mut opened = HashSet::new();
            // A single table ends the epoch at once, so that footers are read while listing goes on.
            while (opened.is_empty() || !is_single)
                && let Some(batch) = names.next().await
            {
                for name in batch.into_iter().filter(|name| opened.insert(name.clone())) {
                    let (target, salt, tasks) = match opener.open(&name).await {
                        Ok((target, salt, tasks)) => (Ok(target), salt, tasks),
                        Err(TableError::Refused { reason, .. }) if !is_single => {
                            context.counter(counters::TABLES_REFUSED).add(1);
                            (Err(reason), 0, Vec::new())
                        }
                        Err(error) => return Err(Error::failed(error)),
                    };
                    for warning in target.iter().flat_map(|target| &target.view.warnings) {
                        context.warn(format!("table {name}: {warning}"), 0);
                    }
                    for manifest in tasks {
                        manifests.give(IndexTask { table: name.clone(), manifest, salt });
                    }
                    tables.give(OpenTable { name, target, salt });
                }
            }
        }
        Ok(())
    });
    Opened { tables: table_flow, manifests: manifest_flow }
}
