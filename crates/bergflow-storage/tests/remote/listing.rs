//! Listing a bucket.

use bergflow_storage::{Page, Pattern, Resolved};
use futures::TryStreamExt;

use crate::server::{Reply, Server, header, refusal, reply};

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

fn blobs(xml: &str) -> Reply {
    reply(200, &format!("<EnumerationResults><Blobs>{xml}</Blobs></EnumerationResults>"))
}

#[tokio::test]
async fn azure_lists_a_name_that_is_all_of_the_globs_fixed_text() {
    let blob = "<Blob><Name>in/part</Name><Properties>\
                <Last-Modified>Mon, 01 Jan 2024 00:00:00 GMT</Last-Modified>\
                <Content-Length>7</Content-Length><Content-Type>text/plain</Content-Type>\
                </Properties></Blob>";
    let missing = reply(404, "").with_header(header("x-ms-error-code", "BlobNotFound"));
    let server = Server::replying(vec![missing, blobs(""), blobs(blob), blobs(blob)]);
    let storage = server.azure();
    let pattern = Pattern::parse("abfss://c@acct.dfs.core.windows.net/in/part*").unwrap();
    let resolved = storage.resolve(&pattern).await.unwrap();
    let Resolved::Folder(folder) = resolved else { panic!("{resolved:?}") };
    let pages: Vec<Page> = storage.list(folder).try_collect().await.unwrap();
    let names: Vec<&str> = pages[0].files.iter().map(|file| file.location.name()).collect();
    assert_eq!(names, ["part"]);
}

#[tokio::test]
async fn an_empty_azure_folder_is_not_taken_for_a_file() {
    let marker = reply(200, "").with_header(header("x-ms-meta-hdi_isfolder", "true"));
    let server = Server::replying(vec![marker, blobs("")]);
    let pattern = Pattern::parse("abfss://c@acct.dfs.core.windows.net/in").unwrap();
    let resolved = server.azure().resolve(&pattern).await.unwrap();
    assert!(matches!(resolved, Resolved::Folder(_)), "{resolved:?}");
}
