//! A stand-in for csi-resizer: it grows the volume of each claim that asks for more than it has.

use anyhow::Result;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::api::Api;
use crate::proto::controller_client::ControllerClient;
use crate::sidecar::{self, CLAIMS, VOLUMES, bytes, path_of, rpc_error, text};
use crate::{proto, socket};

pub(crate) async fn run(args: sidecar::Args) -> Result<()> {
    let ((channel, plugin), runtime) = (socket::connect(&args.csi_address).await?, Handle::current());
    let grow = move |api: &Api, claim: &Value| {
        let (size, status) = (&claim["spec"]["resources"]["requests"]["storage"], &claim["status"]);
        let is_refused = status["allocatedResources"]["storage"] == *size;
        if status["phase"] != "Bound" || bytes(size) <= bytes(&status["capacity"]["storage"]) || is_refused {
            return Ok(());
        }
        let volume_path = format!("{VOLUMES}/{}", text(&claim["spec"]["volumeName"]));
        let source = api.get(&volume_path)?["spec"]["csi"].take();
        if source["driver"] != *plugin.name {
            return Ok(());
        }
        let capacity_range = Some(proto::CapacityRange { required_bytes: bytes(size) });
        let request = proto::ExpandRequest { volume_id: text(&source["volumeHandle"]).into(), capacity_range };
        let status = match runtime.block_on(ControllerClient::new(channel.clone()).controller_expand_volume(request)) {
            Ok(_) => {
                api.merge(&volume_path, &json!({"spec": {"capacity": {"storage": size}}}))?;
                json!({"capacity": {"storage": size}, "allocatedResources": null, "allocatedResourceStatuses": null, "conditions": null})
            }
            Err(refusal) => json!({
                "allocatedResources": {"storage": size},
                "allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"},
                "conditions": [{"type": "ControllerResizeError", "status": "True", "message": rpc_error(&refusal)}],
            }),
        };
        let path = path_of(CLAIMS, &claim["metadata"]["namespace"], &claim["metadata"]["name"]);
        api.merge(&format!("{path}/status"), &json!({"status": status}))
    };
    let pass = move |api: &Api| Ok(api.list(CLAIMS)?.iter().map(|claim| grow(api, claim)).collect());
    sidecar::run(&[CLAIMS], args.http_endpoint, pass).await
}
