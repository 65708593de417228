//! Stand-ins for the snapshot controller, which gives each snapshot a content, and for csi-snapshotter, which has the
//! driver take it. Neither deletes anything.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use ureq::http::Method;

use crate::api::Api;
use crate::proto::controller_client::ControllerClient;
use crate::sidecar::{self, CLAIMS, SNAPSHOT_API, VOLUMES, path_of, text};
use crate::{proto, socket};

const SNAPSHOTS: &str = "/apis/snapshot.storage.k8s.io/v1/volumesnapshots";
const CONTENTS: &str = "/apis/snapshot.storage.k8s.io/v1/volumesnapshotcontents";

pub(crate) async fn run_controller() -> Result<()> {
    let pass = |api: &Api| {
        let (all, contents) = (api.list(SNAPSHOTS)?, api.list(CONTENTS)?);
        Ok(all.iter().filter(|it| it["status"]["readyToUse"] != true).map(|it| bind(api, it, &contents)).collect())
    };
    sidecar::run(&[SNAPSHOTS, CONTENTS], None, pass).await
}

pub(crate) async fn run_snapshotter(args: sidecar::Args) -> Result<()> {
    let ((channel, plugin), runtime) = (socket::connect(&args.csi_address).await?, Handle::current());
    let take = move |api: &Api, content: &Value| {
        let (name, source) = (text(&content["metadata"]["name"]), text(&content["spec"]["source"]["volumeHandle"]));
        let request = proto::CreateSnapshotRequest { source_volume_id: source.into(), name: name.into() };
        let response = runtime.block_on(ControllerClient::new(channel.clone()).create_snapshot(request))?;
        let taken = response.into_inner().snapshot.context("the driver returned no snapshot")?;
        let status = json!({"snapshotHandle": taken.snapshot_id, "readyToUse": taken.ready_to_use});
        api.merge(&format!("{CONTENTS}/{name}/status"), &json!({"status": status}))
    };
    let is_due = move |content: &&Value| content["spec"]["driver"] == *plugin.name && content["status"].is_null();
    let pass = move |api: &Api| Ok(api.list(CONTENTS)?.iter().filter(&is_due).map(|it| take(api, it)).collect());
    sidecar::run(&[CONTENTS], args.http_endpoint, pass).await
}

fn bind(api: &Api, snapshot: &Value, contents: &[Value]) -> Result<()> {
    let (metadata, spec) = (&snapshot["metadata"], &snapshot["spec"]);
    let claim = api.get(&path_of(CLAIMS, &metadata["namespace"], &spec["source"]["persistentVolumeClaimName"]))?;
    let name = format!("snapcontent-{}", text(&metadata["uid"]));
    let Some(content) = contents.iter().find(|content| content["metadata"]["name"] == name) else {
        let class =
            api.get(&format!("{SNAPSHOT_API}/volumesnapshotclasses/{}", text(&spec["volumeSnapshotClassName"])))?;
        let volume =
            api.get(&format!("{VOLUMES}/{}", claim["spec"]["volumeName"].as_str().context("it is not bound")?))?;
        let content = json!({
            "apiVersion": "snapshot.storage.k8s.io/v1",
            "kind": "VolumeSnapshotContent",
            "metadata": {"name": name},
            "spec": {
                "driver": class["driver"],
                "deletionPolicy": class["deletionPolicy"],
                "source": {"volumeHandle": volume["spec"]["csi"]["volumeHandle"]},
                "volumeSnapshotRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
            },
        });
        return api.write(&Method::POST, CONTENTS, Some(&content));
    };
    let (is_ready, size) = (content["status"]["readyToUse"] == true, &claim["status"]["capacity"]["storage"]);
    let status = json!({"boundVolumeSnapshotContentName": name, "readyToUse": is_ready, "restoreSize": size});
    api.merge(&(path_of(SNAPSHOTS, &metadata["namespace"], &metadata["name"]) + "/status"), &json!({"status": status}))
}
