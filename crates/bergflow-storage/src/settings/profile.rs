//! The selected profile of `~/.aws/config` and `~/.aws/credentials`.

use std::error::Error;

use aws_config::profile::ProfileSet;
use aws_runtime::env_config::EnvConfigValue;
use aws_runtime::env_config::file::EnvConfigFiles;
use aws_types::os_shim_internal::{Env, Fs};

use crate::error::{Result, StorageError};

const DEFAULT: &str = "default";

pub(crate) struct Profile(ProfileSet);

impl Profile {
    /// Reads the files, which need not exist. `name` is the value of `AWS_PROFILE`.
    pub(super) fn load(name: Option<String>) -> Result<Profile> {
        let name = name.unwrap_or_else(|| DEFAULT.to_owned());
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

    /// The profile's name. Unchecked, a misspelt one would end in the use of the machine's role.
    pub(crate) fn existing_name(&self) -> Result<&str> {
        let name = self.0.selected_profile();
        if name != DEFAULT && self.0.get_profile(name).is_none() {
            return Err(StorageError::config(format!(
                "AWS_PROFILE is `{name}`, but the AWS config and credentials files have no such \
                 profile; correct the name or unset it"
            )));
        }
        Ok(name)
    }
}
