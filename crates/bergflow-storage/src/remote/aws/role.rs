//! The role that properties ask to assume.

use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;

use crate::error::Result;
use crate::settings::{Properties, Settings, keys};

pub(super) struct Role {
    pub(super) arn: String,
    external_id: Option<String>,
    session_name: Option<String>,
    seconds: Option<u64>,
    policy: Option<String>,
    tags: Properties,
}

impl Role {
    pub(super) fn parse(layer: &Settings) -> Result<Option<Role>> {
        let Some(arn) = layer.text(keys::ROLE_ARN)? else { return Ok(None) };
        Ok(Some(Role {
            arn,
            external_id: layer.text(keys::ROLE_EXTERNAL_ID)?,
            session_name: layer.text(keys::ROLE_SESSION_NAME)?,
            seconds: layer.number(keys::ROLE_SECONDS)?,
            policy: layer.text(keys::ROLE_POLICY)?,
            tags: layer.starting_with(keys::ROLE_TAGS),
        }))
    }

    pub(super) async fn assume(&self, config: &SdkConfig) -> Result<Credentials, CredentialsError> {
        let mut request = AssumeRoleProvider::builder(&self.arn)
            .configure(config)
            .session_name(self.session_name.as_deref().unwrap_or("bergflow"));
        if let Some(id) = &self.external_id {
            request = request.external_id(id);
        }
        if let Some(seconds) = self.seconds {
            request = request.session_length(Duration::from_secs(seconds));
        }
        if let Some(policy) = &self.policy {
            request = request.policy(policy);
        }
        if !self.tags.is_empty() {
            request = request.tags(&self.tags);
        }
        request.build().await.provide_credentials().await
    }
}
