//! A server that gives scripted replies in order, and records what it was asked.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::sync::{Arc, Mutex};
use std::thread;

use bergflow_storage::{Location, Storage};
use tiny_http::{Header, Response};

pub type Reply = Response<Cursor<Vec<u8>>>;

pub struct Server {
    http: Arc<tiny_http::Server>,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub fn replying(script: Vec<Reply>) -> Server {
        let http = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let server = Server { http: Arc::clone(&http), seen: Arc::default() };
        let seen = Arc::clone(&server.seen);
        thread::spawn(move || {
            let mut script = script.into_iter();
            for request in http.incoming_requests() {
                let mut text = format!("{} {}\n", request.method(), request.url());
                for header in request.headers() {
                    text.push_str(&format!("{header}\n"));
                }
                seen.lock().unwrap().push(text);
                let reply = script.next().unwrap_or_else(|| refusal(418, "Unscripted"));
                request.respond(reply).unwrap();
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.http.server_addr())
    }

    /// Each request's method, target and headers.
    pub fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }

    pub fn s3(&self) -> Storage {
        let catalog = properties(&[
            ("s3.endpoint", &self.url()),
            ("s3.region", "us-east-1"),
            ("s3.access-key-id", "base"),
            ("s3.secret-access-key", "SECRET"),
            ("io.retry.min-wait-ms", "1"),
            ("io.retry.num-retries", "2"),
        ]);
        Storage::new(&catalog, &BTreeMap::new()).unwrap()
    }

    pub fn azure(&self) -> Storage {
        let catalog = properties(&[("adls.endpoint", &self.url()), ("adls.sas-token", "sig=1")]);
        Storage::new(&catalog, &BTreeMap::new()).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.http.unblock();
    }
}

pub fn at(text: &str) -> Location {
    Location::parse(text).unwrap()
}

pub fn properties(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

pub fn reply(status: u16, body: &str) -> Reply {
    Response::from_string(body)
        .with_status_code(status)
        .with_header(header("ETag", "\"1\""))
        .with_header(header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT"))
}

pub fn partial(range: &str, body: &str) -> Reply {
    reply(206, body).with_header(header("Content-Range", &format!("bytes {range}")))
}

/// An error that echoes a secret, as S3's do.
pub fn refusal(status: u16, code: &str) -> Reply {
    reply(status, &format!("<Error><Code>{code}</Code><Token-0>SECRET</Token-0></Error>"))
}

pub fn header(name: &str, value: &str) -> Header {
    Header::from_bytes(name, value).unwrap()
}
