use bergflow::{Create, Error, ErrorKind, Feed, Pipeline, WriteJson};
use serde_json::json;

use crate::scratch::Scratch;

#[test]
fn a_batch_replaces_the_file_and_a_stream_adds_to_it() {
    let scratch = Scratch::new();
    let path = scratch.path("new/folder/out.jsonl");
    for last in [9_u32, 3] {
        let run = Pipeline::new().workers(3).run(|graph| {
            graph.source(Create::new(1..=last))?.spread().apply(WriteJson::new(&path))
        });
        run.unwrap();
    }
    assert_eq!(scratch.rows("new/folder/out.jsonl"), [json!(1), json!(2), json!(3)]);

    let (sender, feed) = Feed::<u32>::channel();
    sender.send(4).unwrap();
    drop(sender);
    let run = Pipeline::new().run(|graph| graph.source(feed.clone())?.apply(WriteJson::new(&path)));
    run.unwrap();
    assert_eq!(scratch.rows("new/folder/out.jsonl"), [json!(1), json!(2), json!(3), json!(4)]);
}

#[test]
fn an_unwritable_path_is_a_config_error() {
    let scratch = Scratch::new();
    scratch.write("file", "");
    let path = scratch.path("file/out.jsonl");
    let run = Pipeline::new()
        .run(|graph| graph.source(Create::new([1_u32]))?.apply(WriteJson::new(&path)));
    let error = run.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains("file/out.jsonl"), "{error}");
}

#[test]
fn a_graph_that_is_refused_later_keeps_the_old_lines() {
    let scratch = Scratch::new();
    scratch.write("out.jsonl", "7\n");
    let path = scratch.path("out.jsonl");
    let run = Pipeline::new().run(|graph| {
        graph.source(Create::new([1_u32]))?.apply(WriteJson::new(&path))?;
        Err(Error::config("a later step is wrong"))
    });
    assert_eq!(run.unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(scratch.rows("out.jsonl"), [json!(7)]);
}
