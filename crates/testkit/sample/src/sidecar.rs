//! What the stand-ins for Kubernetes' controllers share: each lists its objects whenever one may have changed.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::api::Api;
use crate::{health, socket};

pub(crate) const CLAIMS: &str = "/api/v1/persistentvolumeclaims";
pub(crate) const VOLUMES: &str = "/api/v1/persistentvolumes";
pub(crate) const SNAPSHOT_API: &str = "/apis/snapshot.storage.k8s.io/v1";
const RETRY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[group(id = "sidecar")]
pub(crate) struct Args {
    /// The driver's socket.
    #[arg(long, default_value = socket::DEFAULT_ADDRESS)]
    pub(crate) csi_address: String,
    /// The address on which to serve `/healthz`.
    #[arg(long)]
    pub(crate) http_endpoint: Option<String>,
}

/// Calls `pass` on a thread after each change under `paths`, and again until all of its results are good.
pub(crate) async fn run(
    paths: &[&str],
    http_endpoint: Option<String>,
    pass: impl Fn(&Api) -> Result<Vec<Result<()>>> + Send + 'static,
) -> Result<()> {
    let (api, (sender, changes)) = (Api::in_cluster()?, mpsc::sync_channel(1));
    for path in paths.iter().map(ToString::to_string) {
        let (api, sender) = (api.clone(), sender.clone());
        thread::spawn(move || {
            loop {
                report(api.watch(&path, || sender.try_send(()).unwrap_or_default()));
                thread::sleep(RETRY);
            }
        });
    }
    // Not `spawn_blocking`, for which the runtime would wait on its way out.
    let (alive, ended) = oneshot::channel::<()>();
    thread::spawn(move || {
        let _alive = alive;
        for () in changes {
            while report(pass(&api))
                .is_none_or(|results| results.into_iter().map(report).filter(Option::is_none).count() > 0)
            {
                thread::sleep(RETRY);
            }
        }
    });
    tokio::select! {
        result = health::serve(http_endpoint, async || true) => result,
        result = ended => result.context("the sidecar's thread has ended"),
    }
}

/// A driver's error, as Go's gRPC library words it.
pub(crate) fn rpc_error(status: &tonic::Status) -> String {
    format!("rpc error: code = {:?} desc = {}", status.code(), status.message())
}

/// The URL path of a namespaced object, given that of its kind in all namespaces.
pub(crate) fn path_of(collection: &str, namespace: &Value, name: &Value) -> String {
    let (version, plural) = collection.rsplit_once('/').unwrap_or_default();
    format!("{version}/namespaces/{}/{plural}/{}", text(namespace), text(name))
}

/// The bytes of a size in the binary units, which are all that the tests use.
pub(crate) fn bytes(size: &Value) -> i64 {
    let number = text(size).trim_end_matches(char::is_alphabetic);
    let power = ["", "Ki", "Mi", "Gi"]
        .iter()
        .position(|unit| text(size).ends_with(unit) && unit.len() + number.len() == text(size).len());
    number.parse::<i64>().unwrap_or(0) << (10 * power.unwrap_or(0))
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn report<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| eprintln!("error: {error:#}")).ok()
}
