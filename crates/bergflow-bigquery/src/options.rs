//! The settings that all BigQuery transforms of a pipeline share.

use std::time::Duration;

use bergflow_core::Error;
use bergflow_storage::{Location, Storage};
use url::Url;

use crate::error::bad_key;
use crate::table_id::is_project;

/// Where BigQuery is, who pays, and how long to keep trying.
///
/// Credentials are Google's application defaults. With `http://` endpoints, none is looked up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BigQueryOptions {
    /// The project that pays, and the one of tables that name none.
    pub project: Option<String>,
    /// The REST API's scheme, host and port, if they are not Google's.
    pub endpoint: Option<String>,
    /// The Storage API's scheme, host and port, if they are not Google's.
    pub storage_endpoint: Option<String>,
    /// The folder for the files of load jobs. The default is the system's temporary one.
    pub temp_location: Option<Location>,
    /// Access to `temp_location`. The default takes its settings from the environment.
    pub storage: Option<Storage>,
    /// How long an operation that makes no progress is retried: 300 seconds by default.
    pub retry_for: Duration,
    /// How long one reply may take: 120 seconds by default.
    pub timeout: Duration,
}

impl Default for BigQueryOptions {
    fn default() -> Self {
        Self {
            project: None,
            endpoint: None,
            storage_endpoint: None,
            temp_location: None,
            storage: None,
            retry_for: Duration::from_secs(300),
            timeout: Duration::from_secs(120),
        }
    }
}

pub(crate) struct Endpoints {
    pub(crate) rest: Url,
    pub(crate) grpc: Url,
    pub(crate) anonymous: bool,
}

impl BigQueryOptions {
    pub(crate) fn project(&self) -> Result<Option<&str>, Error> {
        match self.project.as_deref() {
            Some(project) if !is_project(project) => {
                Err(bad_key("project", format!("{project:?} is not a project's id")))
            }
            project => Ok(project),
        }
    }

    /// Whether BigQuery can fetch staged files by itself.
    pub(crate) fn stages_in_gcs(&self) -> bool {
        self.temp_location.as_ref().is_some_and(|folder| folder.as_str().starts_with("gs://"))
    }

    pub(crate) fn endpoints(&self) -> Result<Endpoints, Error> {
        let rest = self.endpoint.as_deref().unwrap_or("https://bigquery.googleapis.com");
        let rest = endpoint("bigquery_endpoint", rest)?;
        let grpc = self.storage_endpoint.as_deref();
        let grpc = grpc.unwrap_or("https://bigquerystorage.googleapis.com");
        let grpc = endpoint("bigquery_storage_endpoint", grpc)?;
        if rest.scheme() != grpc.scheme() {
            let problem = "it and `bigquery_storage_endpoint` must both be http://, or neither; \
                           otherwise half of a test would reach the real service";
            return Err(bad_key("bigquery_endpoint", problem));
        }
        let anonymous = rest.scheme() == "http";
        if anonymous && self.stages_in_gcs() && self.storage.is_none() {
            let problem = "gs:// would look up credentials, which http:// endpoints rule out; \
                           use a local folder, or set `storage_properties`";
            return Err(bad_key("temp_location", problem));
        }
        Ok(Endpoints { rest, grpc, anonymous })
    }
}

/// The text is not shown, as it may hold a password.
fn endpoint(key: &'static str, text: &str) -> Result<Url, Error> {
    let is_origin = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.as_str() == format!("{}/", url.origin().ascii_serialization())
    };
    let url = Url::parse(text).ok().filter(is_origin);
    url.ok_or_else(|| bad_key(key, "write it as https://HOST or http://HOST:PORT, with no path"))
}

pub(crate) fn check_kms_key(key: Option<&str>) -> Result<(), Error> {
    match key.map(|key| key.split('/').collect::<Vec<_>>()).as_deref() {
        None | Some(["projects", _, "locations", _, "keyRings", _, "cryptoKeys", _]) => Ok(()),
        _ => Err(bad_key("kms_key", "write it as projects/P/locations/L/keyRings/R/cryptoKeys/K")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(rest: Option<&str>, grpc: Option<&str>) -> BigQueryOptions {
        let (endpoint, storage_endpoint) = (rest.map(Into::into), grpc.map(Into::into));
        BigQueryOptions { endpoint, storage_endpoint, ..BigQueryOptions::default() }
    }

    #[test]
    fn plain_endpoints_are_anonymous_and_come_in_pairs() {
        let local = Some("http://127.0.0.1:9050");
        assert!(options(local, local).endpoints().unwrap().anonymous);
        assert!(!options(None, None).endpoints().unwrap().anonymous);
        assert!(options(local, None).endpoints().is_err());

        let mut in_gcs = options(local, local);
        in_gcs.temp_location = Some(Location::parse("gs://bucket/staging").unwrap());
        assert!(in_gcs.endpoints().is_err());
    }

    #[test]
    fn a_refused_endpoint_is_not_shown() {
        for text in ["https://me:hunter2@host", "https://host/hunter2", "hunter2:9050"] {
            let error = endpoint("bigquery_endpoint", text).unwrap_err().to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
