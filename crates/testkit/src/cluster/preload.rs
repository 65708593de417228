//! Writing objects straight into etcd. The API server reads JSON there as well as its own encoding.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

/// etcd takes 128 writes and 1.5 MB in one transaction.
const BATCH: usize = 80;

pub(super) fn store_all(socket: &Path, objects: &mut dyn Iterator<Item = Value>) -> Result<()> {
    loop {
        let batch: Vec<Value> = (&mut *objects).take(BATCH).collect();
        if batch.is_empty() {
            return Ok(());
        }
        store(socket, &batch)?;
    }
}

pub(super) fn store(socket: &Path, objects: &[Value]) -> Result<()> {
    let put = |object: &Value| json!({"requestPut": {"key": STANDARD.encode(key(object)), "value": STANDARD.encode(object.to_string())}});
    let body = json!({"success": objects.iter().map(put).collect::<Value>()}).to_string();
    let (mut stream, mut answer) = (UnixStream::connect(socket)?, String::new());
    let head = "POST /v3/kv/txn HTTP/1.1\r\nHost: etcd\r\nConnection: close";
    write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    stream.read_to_string(&mut answer)?;
    ensure!(answer.starts_with("HTTP/1.1 200"), "etcd answered: {answer}");
    Ok(())
}

fn key(object: &Value) -> String {
    let (kind, metadata) = (object["kind"].as_str().unwrap_or_default().to_lowercase(), &object["metadata"]);
    let resource = if kind == "node" { "minions".to_owned() } else { format!("{kind}s") };
    let names = [&metadata["namespace"], &metadata["name"]].into_iter().filter_map(Value::as_str);
    names.fold(format!("/registry/{resource}"), |path, name| format!("{path}/{name}"))
}
