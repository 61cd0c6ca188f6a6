//! From settings to an Azure client. Data Lake accounts are reached through their Blob API.

use std::sync::Arc;

use object_store::azure::{
    AzureAccessKey, AzureCredential, MicrosoftAzure, MicrosoftAzureBuilder, split_sas,
};
use url::Url;

use super::client::{build_error, connector, no_retries};
use super::grant::Grant;
use super::lease::provider;
use crate::error::{Result, StorageError};
use crate::settings::{Settings, keys};

pub(super) fn build(settings: &Settings, grant: Option<&Arc<Grant>>) -> Result<MicrosoftAzure> {
    let account = match settings.account() {
        "" => settings.text(keys::AZURE_ACCOUNT)?.ok_or_else(|| {
            StorageError::config(format!(
                "no account for the container {0}: write abfss://{0}@ACCOUNT.dfs.core.windows.net \
                 or set adls.auth.shared-key.account.name",
                settings.bucket
            ))
        })?,
        named => named.to_owned(),
    };
    let mut builder = MicrosoftAzureBuilder::from_env()
        .with_account(account)
        .with_container_name(&settings.bucket)
        .with_retry(no_retries())
        .with_http_connector(connector(settings)?);
    let endpoint = match settings.get(keys::AZURE_ENDPOINT)? {
        Some(endpoint) => Some(endpoint.url("https")?.to_string()),
        None => settings.host.contains('.').then(|| format!("https://{}", settings.host)),
    };
    if let Some(endpoint) = endpoint {
        builder = builder
            .with_allow_http(endpoint.starts_with("http://"))
            .with_endpoint(endpoint.trim_end_matches('/').replacen(".dfs.", ".blob.", 1));
    }
    let builder = with_credentials(builder, settings, grant)?;
    builder.build().map_err(|error| build_error(settings, &error))
}

fn with_credentials(
    builder: MicrosoftAzureBuilder,
    settings: &Settings,
    grant: Option<&Arc<Grant>>,
) -> Result<MicrosoftAzureBuilder> {
    for layer in settings.each_layer() {
        if let Some(provider) = provider(&layer, grant, credential, keys::AZURE_EXPIRY)? {
            return Ok(builder.with_credentials(provider));
        }
        let Some(secret) = layer.get(keys::AZURE_CLIENT_SECRET)? else { continue };
        let id = layer.text(keys::AZURE_CLIENT_ID)?.ok_or_else(|| secret.needs("a client id"))?;
        let builder = builder.with_credential_type("client_secret");
        if let Some(token_url) = layer.get(keys::AZURE_TOKEN_URL)? {
            let url = token_url.url("https")?;
            let tenant = tenant_in(&url).ok_or_else(|| {
                token_url.must_be("like https://login.microsoftonline.com/TENANT/oauth2/token")
            })?;
            return Ok(builder
                .with_authority_host(url.origin().ascii_serialization())
                .with_client_secret_authorization(id, secret.text, tenant));
        }
        let tenant = layer.text(keys::AZURE_TENANT)?.ok_or_else(|| secret.needs("a tenant id"))?;
        return Ok(builder.with_client_secret_authorization(id, secret.text, tenant));
    }
    Ok(builder)
}

fn tenant_in(token_url: &Url) -> Option<&str> {
    token_url.path_segments()?.next().filter(|tenant| !tenant.is_empty())
}

fn credential(layer: &Settings) -> Result<Option<AzureCredential>> {
    if let Some(sas) = layer.get(keys::AZURE_SAS)? {
        let pairs = split_sas(&sas.text).map_err(|_| sas.must_be("a SAS query string"))?;
        return Ok(Some(AzureCredential::SASToken(pairs)));
    }
    if let Some(key) = layer.get(keys::AZURE_KEY)? {
        let decoded = AzureAccessKey::try_new(&key.text).map_err(|_| key.must_be("base64"))?;
        return Ok(Some(AzureCredential::AccessKey(decoded)));
    }
    Ok(layer.text(keys::AZURE_TOKEN)?.map(AzureCredential::BearerToken))
}
