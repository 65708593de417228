//! A stand-in for csi-attacher: it attaches the volume of each VolumeAttachment, and detaches that of a deleted one.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::api::Api;
use crate::proto::controller_client::ControllerClient;
use crate::sidecar::{self, VOLUMES, text};
use crate::{proto, socket};

const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";

pub(crate) async fn run(args: sidecar::Args) -> Result<()> {
    let ((channel, plugin), runtime) = (socket::connect(&args.csi_address).await?, Handle::current());
    let finalizer = format!("external-attacher/{}", plugin.name.replace('.', "-"));
    let settle = move |api: &Api, attachment: &Value| {
        let (spec, path) = (&attachment["spec"], format!("{ATTACHMENTS}/{}", text(&attachment["metadata"]["name"])));
        let is_deleted = attachment["metadata"]["deletionTimestamp"].is_string();
        if attachment["status"]["attached"] == true && !is_deleted {
            return Ok(());
        }
        let volume = api.get(&format!("{VOLUMES}/{}", text(&spec["source"]["persistentVolumeName"])));
        let volume_id = volume.map(|it| text(&it["spec"]["csi"]["volumeHandle"]).to_owned());
        let node_id = text(&spec["nodeName"]).to_owned();
        let mut driver = ControllerClient::new(channel.clone());
        if is_deleted {
            let request = proto::AttachRequest { volume_id: volume_id.unwrap_or_default(), node_id };
            runtime.block_on(driver.controller_unpublish_volume(request))?;
            return api.merge(&path, &json!({"metadata": {"finalizers": null}}));
        }
        api.merge(&path, &json!({"metadata": {"finalizers": [finalizer]}}))?;
        let request = proto::AttachRequest { volume_id: volume_id.context("cannot read the volume")?, node_id };
        runtime.block_on(driver.controller_publish_volume(request))?;
        api.merge(&format!("{path}/status"), &json!({"status": {"attached": true}}))
    };
    let pass = move |api: &Api| {
        let all = api.list(ATTACHMENTS)?;
        Ok(all.iter().filter(|it| it["spec"]["attacher"] == *plugin.name).map(|it| settle(api, it)).collect())
    };
    sidecar::run(&[ATTACHMENTS], args.http_endpoint, pass).await
}
