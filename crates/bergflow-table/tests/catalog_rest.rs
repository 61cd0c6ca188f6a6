//! The REST catalog, against a server on loopback that plays back a script.
#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use bergflow_storage::Storage;
use bergflow_table::catalog::{Catalog, CommitOutcome, NewTable, TableName};
use iceberg::spec::{FormatVersion, PartitionSpec, SortOrder};
use serde_json::{Value, json};

type Answer = (u16, Value);

/// A request as the server saw it.
struct Seen {
    line: String,
    headers: HashMap<String, String>,
    body: String,
}

/// A catalog whose server gives `script`'s answers in order, whatever it is asked.
fn serve(properties: &[(&str, &str)], script: Vec<Answer>) -> (Catalog, mpsc::Receiver<Seen>) {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let uri = format!("http://{}", server.server_addr());
    let (log, seen) = mpsc::channel();
    thread::spawn(move || {
        for (status, answer) in script {
            let Ok(Some(mut request)) = server.recv_timeout(Duration::from_secs(30)) else {
                return;
            };
            let mut body = String::new();
            request.as_reader().read_to_string(&mut body).unwrap();
            let headers = request
                .headers()
                .iter()
                .map(|header| (header.field.to_string().to_lowercase(), header.value.to_string()))
                .collect();
            let line = format!("{} {}", request.method(), request.url());
            let _ = log.send(Seen { line, headers, body });
            let response = tiny_http::Response::from_string(answer.to_string());
            request.respond(response.with_status_code(status)).unwrap();
        }
    });
    let mut properties: BTreeMap<String, String> =
        properties.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    properties.insert("uri".into(), uri);
    let storage = Storage::new(&BTreeMap::new(), &BTreeMap::new()).unwrap();
    (Catalog::new("default", &properties, storage).unwrap(), seen)
}

fn name() -> TableName {
    TableName::parse("a.b c.t?#+").unwrap()
}

fn config() -> Answer {
    (200, json!({ "defaults": {}, "overrides": { "prefix": "p/q" } }))
}

fn token(value: &str, seconds: u64) -> Answer {
    (200, json!({ "access_token": value, "token_type": "bearer", "expires_in": seconds }))
}

fn error(status: u16, kind: &str, message: &str) -> Answer {
    (status, json!({ "error": { "code": status, "type": kind, "message": message } }))
}

fn schema(field_id: i32) -> Value {
    let field = json!({ "id": field_id, "name": "id", "required": false, "type": "long" });
    json!({ "type": "struct", "schema-id": 0, "fields": [field] })
}

fn table(field_id: i32) -> Answer {
    let metadata = json!({
        "format-version": 1,
        "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1",
        "location": "file:///lake/t",
        "last-updated-ms": 1,
        "last-column-id": field_id,
        "schema": schema(field_id),
        "partition-spec": [],
    });
    (200, json!({ "metadata-location": "file:///lake/t/metadata/1.json", "metadata": metadata }))
}

fn new_table() -> NewTable {
    NewTable {
        schema: serde_json::from_value(schema(7)).unwrap(),
        spec: PartitionSpec::unpartition_spec(),
        sort_order: SortOrder::unsorted_order(),
        format_version: FormatVersion::V1,
        properties: HashMap::new(),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_load_encodes_names_sends_headers_and_retries() {
    let properties = [("token", "t0ken"), ("header.X-Tenant", "acme"), ("warehouse", "w&h")];
    let (catalog, seen) = serve(&properties, vec![config(), error(503, "Busy", ""), table(1)]);
    assert!(catalog.load(&name()).await.unwrap().is_some());
    let seen: Vec<Seen> = seen.try_iter().collect();
    assert_eq!(seen[0].line, "GET /v1/config?warehouse=w%26h");
    assert_eq!(seen[2].line, "GET /v1/p/q/namespaces/a%1Fb%20c/tables/t%3F%23%2B");
    assert_eq!(seen[2].headers["authorization"], "Bearer t0ken");
    assert_eq!(seen[2].headers["x-tenant"], "acme");
    assert_eq!(seen[2].headers["x-iceberg-access-delegation"], "vended-credentials");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_catalogs_own_404_means_no_table() {
    let script = vec![config(), error(404, "NoSuchTableException", ""), (404, json!("Not Found"))];
    let (catalog, _) = serve(&[], script);
    assert!(catalog.load(&name()).await.unwrap().is_none());
    assert!(catalog.load(&name()).await.unwrap_err().to_string().contains("HTTP 404"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_is_renewed_when_it_expires_or_is_turned_away() {
    let script = vec![
        token("expired", 0),
        config(),
        token("revoked", 3600),
        error(419, "AuthenticationTimeoutException", ""),
        token("good", 3600),
        table(1),
    ];
    let (catalog, seen) = serve(&[("credential", "me:hunter2")], script);
    assert!(catalog.load(&name()).await.unwrap().is_some());
    let seen: Vec<Seen> = seen.try_iter().collect();
    assert_eq!(seen[0].line, "POST /v1/oauth/tokens");
    assert!(seen[0].body.contains("client_id=me&client_secret=hunter2&scope=catalog"));
    assert_eq!(seen[3].headers["authorization"], "Bearer revoked");
    assert_eq!(seen[5].headers["authorization"], "Bearer good");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_echoed_secret_stays_out_of_the_error() {
    let script = vec![error(401, "NotAuthorizedException", "hunter2 and s3same are wrong")];
    let (catalog, _) = serve(&[("token", "hunter2"), ("header.X-Key", "s3same")], script);
    let error = catalog.load(&name()).await.unwrap_err();
    let text = format!("{error} {error:?} {catalog:?}");
    assert!(text.contains("127.0.0.1") && text.contains("*** and *** are wrong"), "{text}");
    assert!(!text.contains("hunter2") && !text.contains("s3same"), "{text}");
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_are_signed() {
    let properties = [
        ("rest.sigv4-enabled", "true"),
        ("rest.signing-name", "glue"),
        ("rest.signing-region", "eu-west-1"),
        ("rest.access-key-id", "KEY"),
        ("rest.secret-access-key", "hunter2"),
    ];
    let (catalog, seen) = serve(&properties, vec![config(), table(1)]);
    assert!(catalog.load(&name()).await.unwrap().is_some());
    for request in seen.try_iter() {
        let signature = &request.headers["authorization"];
        assert!(signature.starts_with("AWS4-HMAC-SHA256 Credential=KEY/"), "{signature}");
        assert!(signature.contains("/eu-west-1/glue/aws4_request"), "{signature}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_is_sent_once_and_its_status_decides_the_outcome() {
    for (answer, expected) in [
        (table(1), "committed"),
        (error(409, "CommitFailedException", ""), "conflict"),
        (error(429, "SlowDown", ""), "conflict"),
        (error(400, "ValidationException", "3 older than last sequence number 3"), "conflict"),
        (error(500, "CommitStateUnknownException", ""), "unknown"),
        (error(504, "GatewayTimeout", ""), "unknown"),
        ((200, json!("garbled")), "unknown"),
        (error(403, "ForbiddenException", ""), "refused"),
    ] {
        let (catalog, seen) = serve(&[], vec![config(), table(1), answer]);
        let base = catalog.load(&name()).await.unwrap().unwrap();
        let outcome = match catalog.commit(&base, Vec::new(), Vec::new()).await {
            Ok(CommitOutcome::Committed(_)) => "committed",
            Ok(CommitOutcome::Conflict(_)) => "conflict",
            Ok(CommitOutcome::Unknown(_)) => "unknown",
            Err(_) => "refused",
        };
        assert_eq!((outcome, seen.try_iter().count()), (expected, 3));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_staged_creation_makes_namespaces_and_keeps_field_ids() {
    let mut staged = table(1);
    staged.1["metadata-location"] = Value::Null;
    let missing = error(404, "NoSuchNamespaceException", "");
    let exists = error(409, "AlreadyExistsException", "");
    let script = vec![config(), missing, exists, (200, json!({})), staged, table(7)];
    let (catalog, seen) = serve(&[], script);
    let outcome = catalog.create(&name(), new_table()).await;
    assert!(matches!(outcome, Ok(CommitOutcome::Committed(_))), "{outcome:?}");
    let commit: Value = serde_json::from_str(&seen.try_iter().last().unwrap().body).unwrap();
    assert_eq!(commit["requirements"], json!([{ "type": "assert-create" }]));
    assert_eq!(commit["updates"][2]["schema"]["fields"], schema(7)["fields"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn field_ids_are_restored_where_the_server_cannot_stage() {
    let unsupported = error(400, "BadRequestException", "stage-create is not supported");
    let script = vec![config(), (200, json!({})), unsupported, table(1), table(7)];
    let (catalog, seen) = serve(&[], script);
    let outcome = catalog.create(&name(), new_table()).await;
    assert!(matches!(outcome, Ok(CommitOutcome::Committed(_))), "{outcome:?}");
    let commit: Value = serde_json::from_str(&seen.try_iter().last().unwrap().body).unwrap();
    assert_eq!(commit["updates"][0]["schema"]["fields"], schema(7)["fields"]);
}
