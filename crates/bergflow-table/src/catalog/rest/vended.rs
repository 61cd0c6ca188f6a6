//! Storage credentials that a catalog hands out with a table.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use async_trait::async_trait;
use bergflow_storage::{Renew, Storage};
use serde::Deserialize;

use super::client::Client;
use super::tables;
use super::transport::Reply;
use crate::catalog::config::Properties;
use crate::catalog::failure::Failure;
use crate::catalog::{CatalogError, TableName};

const STORAGE_KEY_PREFIXES: [&str; 4] = ["s3.", "gcs.", "adls.", "client."];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Vended {
    metadata: Located,
    config: Option<Properties>,
    storage_credentials: Option<Vec<Scoped>>,
}

#[derive(Deserialize)]
struct Located {
    location: String,
}

#[derive(Deserialize)]
struct Scoped {
    prefix: String,
    config: Properties,
}

/// Registers the credentials in a reply that describes `table`.
pub(super) fn grant(
    storage: &Storage,
    client: &Arc<Client>,
    table: &TableName,
    reply: &Reply,
) -> Result<(), Failure> {
    for (prefix, properties) in by_prefix(reply)? {
        let reload =
            Reload { client: Arc::clone(client), table: table.clone(), prefix: prefix.clone() };
        storage.grant(&prefix, properties, Arc::new(reload)).map_err(|cause| {
            CatalogError::storage(format!("use the credentials vended for table {table}"), cause)
        })?;
    }
    Ok(())
}

/// The storage properties for each prefix. `storage-credentials` outrank `config`.
fn by_prefix(reply: &Reply) -> Result<BTreeMap<String, Properties>, Failure> {
    let vended: Vended = reply.json()?;
    let mut shared = vended.config.unwrap_or_default();
    shared.retain(|key, _| STORAGE_KEY_PREFIXES.iter().any(|&prefix| key.starts_with(prefix)));

    let mut grants = BTreeMap::new();
    for Scoped { prefix, config } in vended.storage_credentials.unwrap_or_default() {
        let mut properties = shared.clone();
        properties.extend(config);
        grants.insert(prefix, properties);
    }
    // The longest prefix wins, so a grant for the location would hide a wider one that covers it.
    let location = vended.metadata.location.trim_end_matches('/');
    let is_covered = grants.keys().any(|prefix| location.starts_with(prefix.trim_end_matches('/')));
    if !shared.is_empty() && !is_covered {
        // The slash keeps these credentials from a sibling table whose name starts the same way.
        grants.insert(format!("{location}/"), shared);
    }
    Ok(grants)
}

/// Renews credentials by loading their table again.
struct Reload {
    client: Arc<Client>,
    table: TableName,
    prefix: String,
}

#[async_trait]
impl Renew for Reload {
    async fn renew(&self) -> Result<BTreeMap<String, String>, Box<dyn Error + Send + Sync>> {
        let Reload { client, table, prefix } = self;
        let reply = tables::fetch(client, table).await.map_err(|failure| failure.error)?;
        let reply = reply.ok_or_else(|| format!("table {table} no longer exists"))?;
        let renewed = by_prefix(&reply).map_err(|failure| failure.error)?.remove(prefix);
        renewed
            .ok_or_else(|| format!("the catalog no longer vends credentials for {prefix}").into())
    }
}
