//! AWS Signature Version 4, which Glue and S3 Tables require.

use std::env;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3Builder, AwsAuthorizer, AwsCredential, AwsCredentialProvider};
use object_store::client::HttpRequest;

use super::settings::secret_header;
use super::transport::Purpose;
use crate::catalog::CatalogError;
use crate::catalog::config::{Properties, optional};
use crate::catalog::failure::{Effect, Failure};
use crate::catalog::secrets::Secrets;

const ENABLED: &str = "rest.sigv4-enabled";
const REGION: &str = "rest.signing-region";
const KEY_ID: &str = "rest.access-key-id";
const SECRET_KEY: &str = "rest.secret-access-key";

/// The variables that give credentials without asking the instance metadata service.
const CREDENTIAL_VARIABLES: [&str; 4] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
];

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
        let enabled = match get(ENABLED) {
            Some(flag) => flag
                .to_ascii_lowercase()
                .parse::<bool>()
                .map_err(|_| CatalogError::property(ENABLED, "must be true or false"))?,
            None => get("rest.auth.type").is_some_and(|kind| kind.eq_ignore_ascii_case("sigv4")),
        };
        if !enabled {
            return Ok(None);
        }
        let region = get(REGION)
            .or_else(|| get("client.region"))
            .or_else(|| env::var("AWS_REGION").or_else(|_| env::var("AWS_DEFAULT_REGION")).ok())
            .ok_or_else(|| CatalogError::property(REGION, "must be set to sign requests"))?;
        let keys: Option<AwsCredentialProvider> = match (get(KEY_ID), get(SECRET_KEY)) {
            (Some(key_id), Some(secret_key)) => {
                let keys = AwsCredential { key_id, secret_key, token: get("rest.session-token") };
                Some(Arc::new(StaticCredentialProvider::new(keys)))
            }
            (None, None) => None,
            _ => {
                let problem = format!("and `{SECRET_KEY}` must be set together");
                return Err(CatalogError::property(KEY_ID, problem));
            }
        };
        let service = get("rest.signing-name").unwrap_or_else(|| "execute-api".to_owned());
        Ok(Some(SigV4Settings { service, region, keys }))
    }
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
    let metadata_is_disabled =
        env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|flag| flag.eq_ignore_ascii_case("true"));
    if metadata_is_disabled && CREDENTIAL_VARIABLES.iter().all(|name| env::var_os(name).is_none()) {
        return Err(unusable("has no AWS credentials"));
    }
    AmazonS3Builder::from_env()
        .with_region(region)
        .with_bucket_name("unused")
        .build()
        .map(|bucket| Arc::clone(bucket.credentials()))
        .map_err(|cause| unusable(&format!("has unusable AWS settings: {cause}")))
}
