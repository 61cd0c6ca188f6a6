//! Which spellings of a path name the same file.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// A kind of store, whichever of its schemes names it. The numbers seed fingerprints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Service {
    Local = 1,
    S3 = 2,
    Gcs = 3,
    Azure = 4,
}

pub(crate) const SCHEMES: [(&str, Service); 9] = [
    ("file", Service::Local),
    ("s3", Service::S3),
    ("s3a", Service::S3),
    ("s3n", Service::S3),
    ("gs", Service::Gcs),
    ("abfs", Service::Azure),
    ("abfss", Service::Azure),
    ("wasb", Service::Azure),
    ("wasbs", Service::Azure),
];

impl Service {
    pub(crate) fn of(scheme: &str) -> Option<Service> {
        let known = SCHEMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(scheme));
        known.map(|(_, service)| *service)
    }
}

/// A path with its scheme and host aliases taken out.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Identity<'a> {
    pub(crate) service: Service,
    /// An absolute local path, or `bucket/key`.
    pub(crate) path: Cow<'a, str>,
}

impl<'a> Identity<'a> {
    /// `None` for a relative path, an unknown scheme, or a file on another host.
    pub(crate) fn of(text: &'a str) -> Option<Self> {
        if text.starts_with('/') {
            return Some(Self { service: Service::Local, path: normalize(text) });
        }
        let (scheme, rest) = text.split_once(':')?;
        let service = Service::of(scheme)?;
        let path = match service {
            Service::Local => normalize(file_uri_path(rest)?),
            Service::S3 | Service::Gcs => Cow::Borrowed(rest.strip_prefix("//")?),
            Service::Azure => with_dfs_host(rest.strip_prefix("//")?),
        };
        Some(Self { service, path })
    }
}

/// The absolute path in what follows `file:`.
fn file_uri_path(rest: &str) -> Option<&str> {
    let Some(rest) = rest.strip_prefix("//") else {
        return rest.starts_with('/').then_some(rest);
    };
    let (host, path) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
    (host.is_empty() || host.eq_ignore_ascii_case("localhost")).then_some(path)
}

fn with_dfs_host(path: &str) -> Cow<'_, str> {
    let authority = path.split('/').next().unwrap_or(path);
    if authority.contains(".blob.") {
        Cow::Owned(path.replacen(".blob.", ".dfs.", 1))
    } else {
        Cow::Borrowed(path)
    }
}

/// Resolves `.`, `..` and repeated or final slashes in an absolute path, without I/O.
pub(crate) fn normalize(path: &str) -> Cow<'_, str> {
    let suspect = path.ends_with('/') || path.contains("//") || path.contains("/.");
    if !suspect || !path.split('/').skip(1).any(|segment| matches!(segment, "" | "." | "..")) {
        return Cow::Borrowed(path);
    }
    let mut normal = String::with_capacity(path.len());
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => normal.truncate(normal.rfind('/').unwrap_or(0)),
            name => {
                normal.push('/');
                normal.push_str(name);
            }
        }
    }
    if normal.is_empty() { Cow::Borrowed("/") } else { Cow::Owned(normal) }
}

/// A 128-bit hash that is equal for every spelling of one file's location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub u128);

impl Fingerprint {
    /// The fingerprint of a path as any writer may have stored it in a manifest.
    ///
    /// ```
    /// # use bergflow_storage::Fingerprint;
    /// assert_eq!(Fingerprint::of("s3a://lake/x"), Fingerprint::of("s3://lake/x"));
    /// assert_eq!(Fingerprint::of("/x"), Fingerprint::of("file:///./x"));
    /// ```
    pub fn of(stored_path: &str) -> Fingerprint {
        Fingerprint(match Identity::of(stored_path) {
            Some(Identity { service, path }) => {
                xxh3_128_with_seed(path.trim_end_matches('/').as_bytes(), service as u64)
            }
            None => xxh3_128_with_seed(stored_path.as_bytes(), 0),
        })
    }
}
