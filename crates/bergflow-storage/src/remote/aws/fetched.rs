//! Credentials that the AWS SDK fetches when they are first needed, and again before they lapse.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_types::error::ErrorMetadata;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::role::Role;
use crate::remote::failure::{Failure, causes};
use crate::remote::lease::RENEWAL_MARGIN;

/// Keys with no expiry are fetched this often, since tools replace them in the profile's files.
const REREAD_AFTER: Duration = Duration::from_secs(15 * 60);
/// Requests that queued behind a failed fetch share its answer.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub(super) enum Start {
    Keys(AwsCredential),
    /// This profile if it has credentials, or else the pod's, container's or instance's role.
    Profile(String),
}

pub(super) struct Fetched {
    start: Start,
    role: Option<Role>,
    region: Region,
    timeout: Duration,
    held: Mutex<Option<Held>>,
}

struct Held {
    outcome: Result<Arc<AwsCredential>, Failure>,
    expiry: Option<SystemTime>,
    fetch_at: SystemTime,
}

impl Fetched {
    pub(super) fn new(start: Start, role: Option<Role>, region: &str, timeout: Duration) -> Self {
        let region = Region::new(region.to_owned());
        Fetched { start, role, region, timeout, held: Mutex::new(None) }
    }

    async fn current(&self) -> Result<Arc<AwsCredential>, Failure> {
        let mut held = self.held.lock().await;
        if let Some(held) = held.as_ref().filter(|held| SystemTime::now() < held.fetch_at) {
            return held.outcome.clone();
        }
        let fetched = self.fetch().await;
        let now = SystemTime::now();
        let next = match (fetched, held.take()) {
            (Ok((keys, expiry)), _) => {
                let life = expiry.map(|expiry| expiry.duration_since(now).unwrap_or_default());
                let use_for = life.map_or(REREAD_AFTER, |life| life - RENEWAL_MARGIN.min(life / 2));
                Held { outcome: Ok(Arc::new(keys)), expiry, fetch_at: now + use_for }
            }
            (Err(failure), Some(old))
                if old.outcome.is_ok() && old.expiry.is_none_or(|end| now < end) =>
            {
                tracing::warn!("{failure}; the earlier ones are used until they expire");
                Held { fetch_at: now + PAUSE_AFTER_FAILURE, ..old }
            }
            (Err(failure), _) => {
                Held { outcome: Err(failure), expiry: None, fetch_at: now + PAUSE_AFTER_FAILURE }
            }
        };
        held.insert(next).outcome.clone()
    }

    async fn fetch(&self) -> Result<(AwsCredential, Option<SystemTime>), Failure> {
        // Left to find its own retry settings, the SDK panics on a bad AWS_MAX_ATTEMPTS.
        let loader = aws_config::defaults(BehaviorVersion::latest())
            .region(self.region.clone())
            .retry_config(RetryConfig::standard().with_max_attempts(5))
            .timeout_config(TimeoutConfig::builder().operation_timeout(self.timeout).build());
        let loader = match &self.start {
            Start::Profile(name) => loader.profile_name(name),
            Start::Keys(AwsCredential { key_id, secret_key, token }) => loader
                .credentials_provider(Credentials::new(
                    key_id,
                    secret_key,
                    token.clone(),
                    None,
                    "given",
                )),
        };
        let config = loader.load().await;
        let fetched = match (&self.role, config.credentials_provider()) {
            (Some(role), _) => role.assume(&config).await,
            (None, Some(chain)) => chain.provide_credentials().await,
            (None, None) => Err(CredentialsError::not_loaded_no_source()),
        };
        let fetched = fetched.map_err(|error| self.explain(&error))?;
        let keys = AwsCredential {
            key_id: fetched.access_key_id().to_owned(),
            secret_key: fetched.secret_access_key().to_owned(),
            token: fetched.session_token().map(str::to_owned),
        };
        // object_store panics on a credential that cannot go in a header.
        if keys.token.iter().chain([&keys.key_id]).any(|text| text.contains(char::is_control)) {
            let cause = "the key id and the session token must each be one line of text";
            return Err(self.explain(&CredentialsError::invalid_configuration(cause)));
        }
        Ok((keys, fetched.expiry()))
    }

    fn explain(&self, error: &CredentialsError) -> Failure {
        if matches!(error, CredentialsError::CredentialsNotLoaded(_)) {
            return Failure::Other(
                "there are no AWS credentials: set client.access-key-id and \
                 client.secret-access-key, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
                 AWS_PROFILE; for a public bucket, set s3.anonymous=true"
                    .to_owned(),
            );
        }
        // A service's own message can echo a token, and so can a credential_process.
        let shown = causes(error).take_while(|cause| !cause.is::<ErrorMetadata>());
        let shown = shown.filter(|cause| !cause.is::<CredentialsError>());
        let cause = shown.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let cause = cause.split(". Stderr:").next().unwrap_or_default();
        Failure::Other(match &self.role {
            Some(Role { arn, .. }) => format!(
                "cannot assume the role {arn}: {cause}; check the credentials and the role's trust policy"
            ),
            None => format!(
                "cannot get AWS credentials: {cause}; check the profile or the machine's role, \
                 as with `aws sts get-caller-identity`"
            ),
        })
    }
}

#[async_trait]
impl CredentialProvider for Fetched {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let failed =
            |failure| object_store::Error::Generic { store: "AWS", source: Box::new(failure) };
        self.current().await.map_err(failed)
    }
}

impl fmt::Debug for Fetched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fetched").finish_non_exhaustive()
    }
}
