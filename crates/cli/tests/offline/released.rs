//! What the releases offered and stored, which every later version must keep. See `docs/internals/releasing.md`.

mod api;
mod commands;
mod digests;
mod metrics;
mod record;
mod resources;
mod stored;
mod templates;

use serde_json::Value;

use crate::command::csikeeper;

/// The objects that a command prints.
#[track_caller]
fn printed(args: &[&str], input: &str) -> Vec<Value> {
    let outcome = csikeeper(args, input);
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    let documents = csikeeper_core::manifest::read("stdout", outcome.stdout.as_bytes()).unwrap();
    documents.into_iter().map(|document| document.object.into()).collect()
}
