//! From settings to an S3 client.

use std::sync::Arc;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};

use super::aws;
use super::client::{build_error, connector, environment, no_retries};
use super::grant::Grant;
use super::lease::vended;
use crate::error::Result;
use crate::settings::{Settings, keys};

const DEFAULT_REGION: &str = "us-east-1";

pub(super) fn build(settings: &Settings, grant: Option<&Arc<Grant>>) -> Result<AmazonS3> {
    let mut builder = environment::<AmazonS3ConfigKey>("AWS_")
        .into_iter()
        .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
        .with_bucket_name(&settings.bucket)
        .with_retry(no_retries())
        .with_http_connector(connector(settings)?)
        .with_disable_bulk_delete(true);
    let region = settings.text(keys::S3_REGION)?.unwrap_or_else(|| DEFAULT_REGION.to_owned());
    builder = builder.with_region(&region);
    if let Some(pays) = settings.flag(keys::S3_REQUESTER_PAYS)? {
        builder = builder.with_request_payer(pays);
    }
    builder = with_endpoint(builder, settings)?;
    builder = with_credentials(builder, settings, &region, grant)?;
    with_encryption(builder, settings)?.build().map_err(|error| build_error(settings, &error))
}

fn with_endpoint(builder: AmazonS3Builder, settings: &Settings) -> Result<AmazonS3Builder> {
    let path_style = settings.flag(keys::S3_PATH_STYLE)?;
    let Some(endpoint) = settings.get(keys::S3_ENDPOINT)? else {
        // Amazon's certificate does not cover a bucket name with a dot in it.
        let fits_host = settings.bucket.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
        let hosted = fits_host && path_style != Some(true);
        return Ok(builder.with_virtual_hosted_style_request(hosted));
    };
    let tls = settings.flag(keys::S3_TLS)?.unwrap_or(true);
    let mut url = endpoint.url(if tls { "https" } else { "http" })?;
    // object_store expects a virtual-hosted endpoint to name the bucket, which an IP cannot.
    let bucket_host = url.domain().map(|domain| format!("{}.{domain}", settings.bucket));
    let hosted = path_style == Some(false)
        && bucket_host.is_some_and(|host| url.set_host(Some(&host)).is_ok());
    Ok(builder
        .with_config(AmazonS3ConfigKey::S3Endpoint, url.as_str().trim_end_matches('/'))
        .with_virtual_hosted_style_request(hosted)
        .with_allow_http(url.scheme() == "http"))
}

fn with_credentials(
    builder: AmazonS3Builder,
    settings: &Settings,
    region: &str,
    grant: Option<&Arc<Grant>>,
) -> Result<AmazonS3Builder> {
    let builder = builder.with_skip_signature(false);
    let mut given = None;
    for layer in settings.each_layer() {
        let classes = layer.text(keys::S3_PROVIDER)?.unwrap_or_default();
        let anonymous_class = classes.contains("Anonymous") && !classes.contains(',');
        if anonymous_class || layer.flag(keys::S3_ANONYMOUS)? == Some(true) {
            return Ok(builder.with_skip_signature(true));
        }
        if let Some(vended) = vended(&layer, grant, aws::given_keys, keys::S3_EXPIRY)? {
            return Ok(builder.with_credentials(vended));
        }
        given = aws::given_keys(&layer)?;
        if given.is_some() {
            break;
        }
    }
    Ok(builder.with_credentials(aws::provider(settings, region, given)?))
}

fn with_encryption(builder: AmazonS3Builder, settings: &Settings) -> Result<AmazonS3Builder> {
    let Some(kind) = settings.get(keys::S3_SSE_TYPE)? else { return Ok(builder) };
    let (algorithm, key_option) = match kind.text.to_ascii_lowercase().as_str() {
        "none" => return Ok(builder),
        "s3" | "aes256" => ("AES256", None),
        "kms" | "sse-kms" => ("aws:kms", Some("sse_kms_key_id")),
        "dsse-kms" => ("aws:kms:dsse", Some("sse_kms_key_id")),
        "custom" | "sse-c" => ("sse-c", Some("sse_customer_key_base64")),
        _ => return Err(kind.must_be("none, s3, kms, dsse-kms or custom")),
    };
    // The type of these options is private, so they can only be had by name.
    let option = |name: &str| {
        name.parse::<AmazonS3ConfigKey>().map_err(|error| build_error(settings, &error))
    };
    let builder = builder.with_config(option("server_side_encryption")?, algorithm);
    Ok(match key_option.zip(settings.text(keys::S3_SSE_KEY)?) {
        Some((name, key)) => builder.with_config(option(name)?, key),
        None => builder,
    })
}
