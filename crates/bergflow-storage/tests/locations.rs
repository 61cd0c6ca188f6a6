//! Parsing and comparing locations.
#![cfg(test)]

use bergflow_storage::{Fingerprint, Location, Pattern, StorageErrorKind};

fn at(text: &str) -> Location {
    Location::parse(text).unwrap()
}

#[test]
fn local_spellings_agree() {
    for text in ["/a/b", "file:/a/b", "FILE://localhost/a/b/", "file:///./a//x/../b", "/../a/b"] {
        assert_eq!(at(text).as_str(), "file:///a/b");
        assert_eq!(Fingerprint::of(text), at("/a/b").fingerprint());
    }
    assert_eq!(at("/").join("a"), at("/a"));
    let relative = std::env::current_dir().unwrap().join("t:1/x");
    assert_eq!(at("t:1/x").local_path(), Some(relative.as_path()));
}

#[test]
fn keys_are_kept_as_written() {
    let location = at("S3A://lake/a b/%20+#?é/");
    assert_eq!(location.as_str(), "s3a://lake/a b/%20+#?é");
    assert_eq!((location.folder(), location.name()), ("s3a://lake/a b", "%20+#?é"));
}

#[test]
fn aliases_name_the_same_file_and_other_stores_do_not() {
    let dfs = at("abfss://c@acct.dfs.core.windows.net/a");
    let blob = at("wasb://c@acct.blob.core.windows.net/a/x");
    assert_eq!(dfs.join("x").fingerprint(), blob.fingerprint());
    assert_eq!(blob.strip_prefix(&dfs), Some("x"));
    assert_ne!(Fingerprint::of("gs://b/x"), Fingerprint::of("s3://b/x"));
    assert_ne!(Fingerprint::of("hdfs:///x"), Fingerprint::of("/x"));
}

#[test]
fn prefixes_match_whole_segments() {
    assert_eq!(at("s3a://b/a/x/y").strip_prefix(&at("s3://b/a")), Some("x/y"));
    assert_eq!(at("s3://b/a").strip_prefix(&at("s3://b/a/")), Some(""));
    assert_eq!(at("s3://b/ab").strip_prefix(&at("s3://b/a")), None);
    assert_eq!(at("/a").strip_prefix(&at("/")), Some("a"));
}

#[test]
fn refusals_do_not_echo_secrets() {
    for text in [
        "",
        "s3://",
        "s3:/bucket/x",
        "file://elsewhere/x",
        "s3a://id:SECRET@bucket/x",
        "https://host/x?sig=SECRET",
        "abfss://c@a.dfs.core.windows.net/x?sv=1&sig=SECRET",
    ] {
        let error = Location::parse(text).unwrap_err();
        assert_eq!(error.kind(), StorageErrorKind::InvalidLocation, "{text}");
        assert!(!error.to_string().contains("SECRET"), "{error}");
    }
}

#[test]
fn patterns_know_whether_they_are_globs() {
    assert!(Pattern::parse("s3://b/dt=*/x").unwrap().is_glob());
    assert!(!Pattern::parse("s3://b/dt=1/x").unwrap().is_glob());
    assert!(Pattern::parse("s3://b*/x").is_err());
    assert!(Pattern::parse("/a/*/../x").is_err());
}
