//! What is sent, what is retried, and how failures are classified.

use bergflow_storage::StorageErrorKind;

use crate::server::{Server, at, partial, refusal, reply};

#[tokio::test]
async fn a_tail_is_one_get_of_the_key_as_written() {
    let server = Server::replying(vec![partial("6-9/10", "PAR1")]);
    let tail = server.s3().read_tail(&at("s3a://b/a %20+#?é"), Some(99), 4).await.unwrap();
    assert_eq!(tail.size, 10);
    assert_eq!(tail.bytes, "PAR1");
    let seen = server.seen();
    assert_eq!(seen.len(), 1);
    assert!(seen[0].starts_with("GET /b/a%20%2520%2B%23%3F%C3%A9\n"), "{seen:?}");
    assert!(seen[0].contains("bytes=-4"), "{seen:?}");
}

#[tokio::test]
async fn an_empty_object_has_an_empty_tail() {
    let server = Server::replying(vec![refusal(416, "InvalidRange"), reply(200, "")]);
    let tail = server.s3().read_tail(&at("s3://b/x"), None, 4).await.unwrap();
    assert_eq!((tail.size, tail.bytes.len()), (0, 0));
}

#[tokio::test]
async fn retries_are_counted_once() {
    let server = Server::replying((0..9).map(|_| refusal(503, "SlowDown")).collect());
    let error = server.s3().read(&at("s3://b/x")).await.unwrap_err();
    assert_eq!(error.kind(), StorageErrorKind::Failed);
    assert_eq!(server.seen().len(), 3);
}

#[tokio::test]
async fn a_conditional_write_is_retried_until_the_store_decides() {
    let server = Server::replying(vec![
        reply(500, ""),
        refusal(409, "ConditionalRequestConflict"),
        refusal(412, "PreconditionFailed"),
    ]);
    let error = server.s3().write_new(&at("s3://b/x"), "v1".into()).await.unwrap_err();
    assert_eq!(error.kind(), StorageErrorKind::AlreadyExists);
}

#[tokio::test]
async fn refusals_are_classified_at_once_and_without_secrets() {
    for (status, code, kind) in [
        (404, "NoSuchKey", StorageErrorKind::NotFound),
        (404, "NoSuchBucket", StorageErrorKind::Failed),
        (403, "SignatureDoesNotMatch", StorageErrorKind::Failed),
        (403, "InvalidObjectState", StorageErrorKind::Unreadable),
    ] {
        let server = Server::replying(vec![refusal(status, code)]);
        let storage = server.s3();
        let error = storage.read(&at("s3://b/x")).await.unwrap_err();
        assert_eq!((error.kind(), server.seen().len()), (kind, 1), "{error}");
        assert!(!format!("{error:?} {storage:?}").contains("SECRET"));
        if kind == StorageErrorKind::Failed {
            let message = error.to_string();
            assert!(message.contains(&server.url()) && message.contains(code), "{message}");
        }
    }
}

#[tokio::test]
async fn a_head_does_not_take_a_missing_bucket_for_a_missing_object() {
    let server = Server::replying(vec![reply(404, ""), refusal(404, "NoSuchBucket")]);
    let error = server.s3().stat(&at("s3://b/x")).await.unwrap_err();
    assert_eq!(error.kind(), StorageErrorKind::Failed);
}
