//! Who we are to AWS: the given keys or the SDK's chain of sources, then a role if one is named.

mod fetched;
mod role;

use std::sync::Arc;

use fetched::{Fetched, Start};
use object_store::StaticCredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use role::Role;

use crate::error::Result;
use crate::settings::{Layer, Properties, Settings, keys};

/// The AWS settings in `client.*` properties, the environment and the profile, for signing
/// requests to a catalog.
#[doc(hidden)]
pub struct AwsClientSettings(Settings);

impl AwsClientSettings {
    pub fn new(properties: &Properties) -> Self {
        let mut shared = properties.clone();
        shared.retain(|name, _| name.starts_with("client."));
        let layers = vec![Layer::Iceberg(Arc::new(shared)), Layer::Environment, Layer::Profile];
        Self(Settings::new(layers, ""))
    }

    pub fn region(&self) -> Result<Option<String>> {
        self.0.text(keys::S3_REGION)
    }

    pub fn credentials(&self, region: &str) -> Result<AwsCredentialProvider> {
        let given = self.0.each_layer().find_map(|layer| given_keys(&layer).transpose());
        provider(&self.0, region, given.transpose()?)
    }
}

/// The keys in one layer of settings.
pub(super) fn given_keys(layer: &Settings) -> Result<Option<AwsCredential>> {
    match (layer.get(keys::S3_KEY_ID)?, layer.get(keys::S3_SECRET)?) {
        (Some(id), Some(secret)) => {
            let token = layer.text(keys::S3_TOKEN)?;
            Ok(Some(AwsCredential { key_id: id.text, secret_key: secret.text, token }))
        }
        (Some(id), None) => Err(id.needs("its secret key")),
        (None, Some(secret)) => Err(secret.needs("its access key id")),
        (None, None) => Ok(None),
    }
}

pub(super) fn provider(
    settings: &Settings,
    region: &str,
    given: Option<AwsCredential>,
) -> Result<AwsCredentialProvider> {
    let role = settings.each_layer().find_map(|layer| Role::parse(&layer).transpose());
    let (start, role) = match (given, role.transpose()?) {
        (Some(keys), None) => return Ok(Arc::new(StaticCredentialProvider::new(keys))),
        (Some(keys), role) => (Start::Keys(keys), role),
        (None, role) => (Start::Profile(settings.profile()?.existing_name()?.to_owned()), role),
    };
    Ok(Arc::new(Fetched::new(start, role, region, settings.request_timeout()?)))
}
