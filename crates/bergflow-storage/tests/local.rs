//! Reading, writing and listing on local disk.
#![cfg(test)]

use std::fs;
use std::os::unix::fs::symlink;

use bergflow_storage::{
    Folder, Location, Pattern, Resolved, Storage, StorageErrorKind, read_local_tail,
};
use futures::TryStreamExt;
use tempfile::TempDir;

struct Lake(TempDir);

impl Lake {
    fn with(files: &[&str]) -> Lake {
        let lake = Lake(tempfile::tempdir().unwrap());
        for file in files {
            let path = lake.0.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "0123456789").unwrap();
        }
        lake
    }

    fn link(&self, name: &str, target: &str) {
        symlink(target, self.0.path().join(name)).unwrap();
    }

    fn at(&self, relative: &str) -> Location {
        Location::parse(self.0.path().to_str().unwrap()).unwrap().join(relative)
    }

    /// The sorted matches, with `!` before those that are unreadable.
    async fn list(&self, pattern: &str) -> Vec<String> {
        let storage = Storage::default();
        let root = self.at("");
        let name = |location: &Location| location.strip_prefix(&root).unwrap().to_owned();
        let pattern = Pattern::parse(self.at(pattern).as_str()).unwrap();
        let mut folders = match storage.resolve(&pattern).await.unwrap() {
            Resolved::File(file) => return vec![name(&file.location)],
            Resolved::Folder(folder) => vec![folder],
            Resolved::Missing => return vec!["missing".to_owned()],
        };
        let mut found = Vec::new();
        while let Some(folder) = folders.pop() {
            let sent: Folder = bincode::deserialize(&bincode::serialize(&folder).unwrap()).unwrap();
            let mut pages = storage.list(sent);
            while let Some(page) = pages.try_next().await.unwrap() {
                found.extend(page.files.iter().map(|file| name(&file.location)));
                for (uri, _) in page.unreadable {
                    found.push(format!("!{}", name(&Location::parse(&uri).unwrap())));
                }
                folders.extend(page.folders);
            }
        }
        found.sort();
        found
    }
}

#[tokio::test]
async fn hidden_names_are_skipped_unless_spelled() {
    let lake = Lake::with(&["a", "_SUCCESS", ".a.crc", "_tmp/b", "_k=1/c", "d_$folder$"]);
    assert_eq!(lake.list("").await, ["_k=1/c", "a"]);
    assert_eq!(lake.list("**").await, ["_k=1/c", "a"]);
    assert_eq!(lake.list("_tmp").await, ["_tmp/b"]);
    assert_eq!(lake.list("**/_tmp/*").await, ["_tmp/b"]);
}

#[tokio::test]
async fn globs_match_by_segment() {
    let lake = Lake::with(&["a.pq", "x/b.pq", "x/c.orc", "x/y/d.pq", "z/e.pq"]);
    assert_eq!(lake.list("*.pq").await, ["a.pq"]);
    assert_eq!(lake.list("?/[a-c].{pq,orc}").await, ["x/b.pq", "x/c.orc"]);
    assert_eq!(lake.list("x/**/*.pq").await, ["x/b.pq", "x/y/d.pq"]);
    assert_eq!(lake.list("x/**.pq").await, ["x/b.pq", "x/y/d.pq"]);
    assert_eq!(lake.list("x*").await, ["x/b.pq", "x/c.orc", "x/y/d.pq"]);
    assert_eq!(lake.list("nowhere/*").await, ["missing"]);
}

#[tokio::test]
async fn a_literal_name_wins_over_a_glob() {
    let lake = Lake::with(&["a[1]", "a1", "b{/c"]);
    assert_eq!(lake.list("a[1]").await, ["a[1]"]);
    assert_eq!(lake.list("b{/*").await, ["b{/c"]);
}

#[tokio::test]
async fn links_neither_loop_nor_double_files() {
    let lake = Lake::with(&["in/dt=1/a", "out/v1/b"]);
    lake.link("in/latest", "dt=1");
    lake.link("in/alias", "dt=1/a");
    lake.link("in/dt=1/up", "../..");
    lake.link("in/more", "../out");
    lake.link("out/current", "v1");
    lake.link("out/back", "../in");
    lake.link("in/broken", "gone");
    assert_eq!(lake.list("in").await, ["!in/broken", "in/dt=1/a", "in/more/v1/b"]);
    assert_eq!(lake.list("in/lat*").await, ["in/latest/a"]);
}

#[tokio::test]
async fn a_large_folder_is_listed_to_its_end() {
    let names: Vec<String> = (0..2001).map(|n| format!("{n:04}")).collect();
    let lake = Lake::with(&names.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(lake.list("").await, names);
}

#[test]
fn tails_reuse_the_buffer() {
    let lake = Lake::with(&["d/a"]);
    let mut buffer = Vec::new();
    assert_eq!(read_local_tail(&lake.at("d/a"), 64, &mut buffer).unwrap(), 10);
    assert_eq!(buffer, b"0123456789");
    read_local_tail(&lake.at("d/a"), 3, &mut buffer).unwrap();
    assert_eq!(buffer, b"789");

    let mut kind = |name: &str| read_local_tail(&lake.at(name), 3, &mut buffer).unwrap_err().kind();
    assert_eq!(kind("d"), StorageErrorKind::Unreadable);
    assert_eq!(kind("d/b"), StorageErrorKind::NotFound);
}

#[tokio::test]
async fn write_new_never_replaces() {
    let (lake, storage) = (Lake::with(&[]), Storage::default());
    let file = lake.at("new/folder/v1");
    storage.write_new(&file, "first".into()).await.unwrap();
    let refused = storage.write_new(&file, "second".into()).await.unwrap_err();
    assert_eq!(refused.kind(), StorageErrorKind::AlreadyExists);
    assert_eq!(storage.read(&file).await.unwrap(), "first");
    assert_eq!(storage.names_in(&lake.at("new/folder")).await.unwrap(), ["v1"]);

    storage.write(&file, "third".into()).await.unwrap();
    assert_eq!(storage.read_range(&file, 1, 3).await.unwrap(), "hir");
    let past_end = storage.read_range(&file, 3, 3).await.unwrap_err();
    assert_eq!(past_end.kind(), StorageErrorKind::Unreadable);
    storage.delete(&file).await.unwrap();
    storage.delete(&file).await.unwrap();
}
