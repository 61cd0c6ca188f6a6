//! The selected profile of `~/.aws/config` and `~/.aws/credentials`.

use std::error::Error;

use aws_config::profile::ProfileSet;
use aws_runtime::env_config::EnvConfigValue;
use aws_runtime::env_config::file::EnvConfigFiles;
use aws_types::os_shim_internal::{Env, Fs};

use crate::error::{Result, StorageError};

pub(crate) const DEFAULT_PROFILE: &str = "default";

/// Each starts one of the ways in which a profile gives credentials.
const CREDENTIAL_SETTINGS: &[&str] = &[
    "aws_access_key_id",
    "aws_secret_access_key",
    "credential_process",
    "credential_source",
    "login_session",
    "role_arn",
    "sso_session",
    "sso_start_url",
    "web_identity_token_file",
];

pub(crate) struct Profile(ProfileSet);

impl Profile {
    /// Reads the files, which need not exist.
    pub(super) fn load(name: Option<String>) -> Result<Profile> {
        let name = name.unwrap_or_else(|| DEFAULT_PROFILE.to_owned());
        let (disk, variables, files) = (Fs::real(), Env::real(), EnvConfigFiles::default());
        // The future reads with `std::fs`, and never waits.
        let loading = aws_config::profile::load(&disk, &variables, &files, Some(name.into()));
        futures::executor::block_on(loading).map(Profile).map_err(|error| {
            let cause = error.source().unwrap_or(&error).to_string().replace("\n ", "");
            StorageError::config(format!("cannot read the AWS profiles: {cause}; correct the file"))
        })
    }

    /// A setting, from the profile's `services` section for S3 if it is there.
    pub(super) fn get(&self, name: &str) -> Option<String> {
        let setting = EnvConfigValue::new().profile(name).service_id("S3");
        setting.load(&Env::real(), Some(&self.0)).map(|(text, _)| text.into_owned())
    }

    /// Whether the profile exists and means to give credentials, even if it fails to.
    pub(crate) fn has_credentials(&self) -> bool {
        CREDENTIAL_SETTINGS.iter().any(|name| self.0.get(name).is_some())
    }
}
