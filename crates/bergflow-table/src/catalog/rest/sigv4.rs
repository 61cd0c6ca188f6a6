//! AWS Signature Version 4, which Glue and S3 Tables require.

use std::env;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use object_store::StaticCredentialProvider;
use object_store::aws::{
    AmazonS3Builder, AmazonS3ConfigKey, AwsAuthorizer, AwsCredential, AwsCredentialProvider,
};
use object_store::client::HttpRequest;

use super::settings::{auth_type, secret_header};
use super::transport::Purpose;
use crate::catalog::CatalogError;
use crate::catalog::config::{Properties, optional};
use crate::catalog::failure::{Effect, Failure};
use crate::catalog::secrets::Secrets;

const ENABLED: &str = "rest.sigv4-enabled";
const REGION: &str = "rest.signing-region";
const KEY_ID: &str = "rest.access-key-id";

#[derive(Clone)]
pub(super) struct SigV4Settings {
    service: String,
    region: String,
    keys: Option<AwsCredentialProvider>,
}

impl SigV4Settings {
    /// `None` if requests are not to be signed.
    pub fn parse(properties: &Properties) -> Result<Option<Self>, CatalogError> {
        let get = |key: &str| optional(properties, key).map(str::to_owned);
        let enabled = get(ENABLED)
            .map_or(Ok(false), |flag| flag.to_ascii_lowercase().parse::<bool>())
            .map_err(|_| CatalogError::property(ENABLED, "must be true or false"))?;
        if !enabled && auth_type(properties) != Some("sigv4") {
            return Ok(None);
        }
        let region = get(REGION)
            .or_else(|| get("client.region"))
            .or_else(|| variable("AWS_REGION"))
            .or_else(|| variable("AWS_DEFAULT_REGION"))
            .ok_or_else(|| CatalogError::property(REGION, "must be set to sign requests"))?;
        let keys = match static_keys(properties, "rest")? {
            Some(keys) => Some(keys),
            None => static_keys(properties, "client")?,
        };
        let service = get("rest.signing-name").unwrap_or_else(|| "execute-api".to_owned());
        Ok(Some(SigV4Settings { service, region, keys }))
    }
}

/// The keys in the properties whose names start with `group`.
fn static_keys(
    properties: &Properties,
    group: &str,
) -> Result<Option<AwsCredentialProvider>, CatalogError> {
    let get = |name: &str| optional(properties, &format!("{group}.{name}")).map(str::to_owned);
    match (get("access-key-id"), get("secret-access-key")) {
        (Some(key_id), Some(secret_key)) => {
            let keys = AwsCredential { key_id, secret_key, token: get("session-token") };
            let provider: AwsCredentialProvider = Arc::new(StaticCredentialProvider::new(keys));
            Ok(Some(provider))
        }
        (None, None) => Ok(None),
        _ => {
            let problem = format!("and `{group}.secret-access-key` must be set together");
            Err(CatalogError::property(&format!("{group}.access-key-id"), problem))
        }
    }
}

/// An environment variable. A blank one counts as unset.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(super) struct Signer {
    service: String,
    region: String,
    credentials: AwsCredentialProvider,
}

impl Signer {
    pub fn new(settings: &SigV4Settings) -> Result<Self, CatalogError> {
        let SigV4Settings { service, region, keys } = settings.clone();
        let credentials = keys.map_or_else(|| ambient_credentials(&region), Ok)?;
        Ok(Signer { service, region, credentials })
    }

    pub async fn sign(
        &self,
        request: &mut HttpRequest,
        purpose: &Purpose,
        secrets: &Secrets,
    ) -> Result<(), Failure> {
        let refuse = |cause: &str| {
            let cause = format!("the request cannot be signed: {}", secrets.scrub(cause));
            purpose.failure(Effect::Refused, cause)
        };
        let keys = self.credentials.get_credential().await;
        let keys = keys.map_err(|error| refuse(&error.to_string()))?;
        let token = keys.token.as_deref().unwrap_or_default();
        secrets.add(&keys.secret_key);
        secrets.add(token);
        // The authorizer panics on text that a header cannot hold.
        let texts = [keys.key_id.as_str(), token, self.service.as_str(), self.region.as_str()];
        if texts.into_iter().any(|text| secret_header(text).is_none()) {
            return Err(refuse(
                "the key id, token, region and name must be one line of ASCII text",
            ));
        }
        // Java's client moves a bearer token aside in the same way.
        if let Some(bearer) = request.headers_mut().remove(AUTHORIZATION) {
            request.headers_mut().insert("original-authorization", bearer);
        }
        AwsAuthorizer::new(&keys, &self.service, &self.region)
            .try_authorize(request, None)
            .map_err(|error| refuse(&error.to_string()))
    }
}

/// `object_store` offers its chain of credential sources only as part of a bucket's client.
fn ambient_credentials(region: &str) -> Result<AwsCredentialProvider, CatalogError> {
    let unusable = |cause: &str| {
        CatalogError::property(KEY_ID, format!("is not set, and the environment {cause}"))
    };
    let mut builder = AmazonS3Builder::new();
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("AWS_")
            && let Ok(key) = name.to_ascii_lowercase().parse::<AmazonS3ConfigKey>()
            && let Some(value) = variable(&name)
        {
            builder = builder.with_config(key, value);
        }
    }
    // Short of one whole source, object_store asks the instance metadata service.
    let is_set = |key: AmazonS3ConfigKey| builder.get_config_value(&key).is_some();
    let has_source = is_set(AmazonS3ConfigKey::AccessKeyId)
        || is_set(AmazonS3ConfigKey::ContainerCredentialsRelativeUri)
        || (is_set(AmazonS3ConfigKey::WebIdentityTokenFile) && is_set(AmazonS3ConfigKey::RoleArn))
        || (is_set(AmazonS3ConfigKey::ContainerCredentialsFullUri)
            && is_set(AmazonS3ConfigKey::ContainerAuthorizationTokenFile));
    let metadata_is_disabled =
        variable("AWS_EC2_METADATA_DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    if metadata_is_disabled && !has_source {
        return Err(unusable("has no AWS credentials"));
    }
    builder
        .with_region(region)
        .with_bucket_name("unused")
        .build()
        .map(|bucket| Arc::clone(bucket.credentials()))
        .map_err(|cause| unusable(&format!("has unusable AWS settings: {cause}")))
}
