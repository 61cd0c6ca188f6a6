//! Listing a bucket.

use bergflow_storage::{Page, Pattern, Resolved};
use futures::TryStreamExt;

use crate::server::{Reply, Server, refusal, reply};

fn listing(objects: &[(&str, u64)], rest: &str) -> Reply {
    let mut xml = String::new();
    for (key, size) in objects {
        xml.push_str(&format!(
            "<Contents><Key>{key}</Key><Size>{size}</Size>\
             <LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
        ));
    }
    reply(200, &format!("<ListBucketResult>{xml}{rest}</ListBucketResult>"))
}

#[tokio::test]
async fn markers_are_skipped_across_pages() {
    let server = Server::replying(vec![
        refusal(403, "AccessDenied"),
        listing(&[("in/", 0)], ""),
        listing(
            &[("in/", 0), ("in/_SUCCESS", 0), ("in/a", 0), ("in/a %+.pq", 7)],
            "<NextContinuationToken>t</NextContinuationToken>",
        ),
        refusal(503, "SlowDown"),
        listing(&[("in/empty", 0)], "<CommonPrefixes><Prefix>in/a/</Prefix></CommonPrefixes>"),
    ]);
    let storage = server.s3();
    let resolved = storage.resolve(&Pattern::parse("s3a://b/in").unwrap()).await.unwrap();
    let Resolved::Folder(folder) = resolved else { panic!("{resolved:?}") };
    let pages: Vec<Page> = storage.list(folder).try_collect().await.unwrap();

    let files = pages.iter().flat_map(|page| &page.files);
    let files: Vec<&str> = files.map(|file| file.location.as_str()).collect();
    assert_eq!(files, ["s3a://b/in/a %+.pq", "s3a://b/in/empty"]);
    assert_eq!(pages[1].folders[0].location().as_str(), "s3a://b/in/a");
}
