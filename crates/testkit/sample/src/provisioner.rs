//! A stand-in for csi-provisioner: it makes a PersistentVolume for each claim, and deletes released ones.
//!
//! It takes no lease. A volume is named after its claim's UID, so several replicas can only repeat each other.

use std::env;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tonic::transport::Channel;
use ureq::http::Method;

use crate::api::Api;
use crate::proto::controller_client::ControllerClient;
use crate::proto::node_client::NodeClient;
use crate::proto::volume_capability::AccessType;
use crate::proto::{self, Empty, Topology};
use crate::sidecar::{self, CLAIMS, SNAPSHOT_API, VOLUMES, bytes, path_of, rpc_error, text};
use crate::{flags, socket};

const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

#[derive(clap::Args)]
#[command(mut_arg("node_deployment", flags::switch))]
pub(crate) struct Args {
    #[command(flatten)]
    sidecar: sidecar::Args,
    /// What the names of volumes start with.
    #[arg(long, default_value = "pvc")]
    volume_name_prefix: String,
    /// Serve only the node that the variable `NODE_NAME` names.
    #[arg(long)]
    pub(crate) node_deployment: bool,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let (channel, plugin) = socket::connect(&args.sidecar.csi_address).await?;
    let node = if args.node_deployment {
        let name = env::var("NODE_NAME").context("--node-deployment needs the variable NODE_NAME")?;
        let info = NodeClient::new(channel.clone()).node_get_info(Empty {}).await?.into_inner();
        Some(Node { name, topology: info.accessible_topology.unwrap_or_default() })
    } else {
        None
    };
    let (api, runtime, prefix) = (Api::in_cluster()?, Handle::current(), args.volume_name_prefix);
    let provisioner = Provisioner { api, runtime, channel, driver: plugin.name, prefix, node };
    sidecar::run(&[CLAIMS, VOLUMES], args.sidecar.http_endpoint, move |_| provisioner.pass()).await
}

struct Provisioner {
    api: Api,
    runtime: Handle,
    channel: Channel,
    driver: String,
    prefix: String,
    node: Option<Node>,
}

struct Node {
    name: String,
    topology: Topology,
}

impl Provisioner {
    /// One bad claim does not hold up the others.
    fn pass(&self) -> Result<Vec<Result<()>>> {
        let (claims, volumes, classes) = (self.api.list(CLAIMS)?, self.api.list(VOLUMES)?, self.api.list(CLASSES)?);
        let has_volume = |claim: &Value| {
            claim["spec"]["volumeName"].is_string()
                || volumes.iter().any(|volume| volume["spec"]["claimRef"]["uid"] == claim["metadata"]["uid"])
        };
        let wanted = claims.iter().filter(|claim| annotation(claim, PROVISIONER) == self.driver && !has_volume(claim));
        let created = wanted.map(|claim| self.provision(claim, &classes));
        let deleted = volumes.iter().filter(|volume| self.should_delete(volume)).map(|volume| self.delete(volume));
        Ok(created.chain(deleted).collect())
    }

    fn provision(&self, claim: &Value, classes: &[Value]) -> Result<()> {
        let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
        let class = classes.iter().find(|class| class["metadata"]["name"] == spec["storageClassName"]);
        let class = class.with_context(|| format!("there is no StorageClass {}", spec["storageClassName"]))?;
        match (&self.node, annotation(claim, SELECTED_NODE)) {
            (_, "") if class["volumeBindingMode"] == "WaitForFirstConsumer" => return Ok(()),
            (Some(node), "") => return self.select(node, claim),
            (Some(node), selected) if selected != node.name => return Ok(()),
            _ => {}
        }

        let name = format!("{}-{}", self.prefix, text(&metadata["uid"]));
        let access = if spec["volumeMode"] == "Block" { AccessType::Block } else { AccessType::Mount };
        let request = proto::CreateVolumeRequest {
            name: name.clone(),
            // The sample driver has no quotas.
            capacity_range: None,
            volume_capabilities: vec![proto::VolumeCapability { access_type: Some(access(Empty {})) }],
            parameters: serde_json::from_value(class["parameters"].clone()).unwrap_or_default(),
            accessibility_requirements: Some(proto::TopologyRequirement {
                requisite: self.node.iter().map(|node| node.topology.clone()).collect(),
            }),
        };
        self.check_source(claim)?;
        let response = match self.runtime.block_on(ControllerClient::new(self.channel.clone()).create_volume(request)) {
            Ok(response) => response,
            Err(status) => return self.fail(claim, &rpc_error(&status)),
        };
        let secret = |part: &str| &class["parameters"][format!("csi.storage.k8s.io/node-stage-secret-{part}")];
        let created = response.into_inner().volume.context("the driver returned no volume")?;
        let volume = json!({
            "metadata": {"name": name, "annotations": {PROVISIONED_BY: self.driver}},
            "spec": {
                "csi": {
                    "driver": self.driver,
                    "volumeHandle": created.volume_id,
                    "volumeAttributes": created.volume_context,
                    "nodeStageSecretRef": secret("name").as_str().map(|name| json!({"name": name, "namespace": secret("namespace")})),
                },
                "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
                "capacity": {"storage": spec["resources"]["requests"]["storage"]},
                "accessModes": spec["accessModes"],
                "storageClassName": spec["storageClassName"],
                "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
                "mountOptions": class["mountOptions"],
                "nodeAffinity": node_affinity(&created.accessible_topology),
            },
        });
        self.api.write(&Method::POST, VOLUMES, Some(&volume))?;
        eprintln!("provisioned {name} for {}/{}", text(&metadata["namespace"]), text(&metadata["name"]));
        Ok(())
    }

    /// A claim can be restored only from a snapshot that is ready, and no larger than it.
    fn check_source(&self, claim: &Value) -> Result<()> {
        let (spec, snapshots) = (&claim["spec"], format!("{SNAPSHOT_API}/volumesnapshots"));
        if spec["dataSource"]["kind"] == "VolumeSnapshot" {
            let snapshot =
                self.api.get(&path_of(&snapshots, &claim["metadata"]["namespace"], &spec["dataSource"]["name"]))?;
            ensure!(snapshot["status"]["readyToUse"] == true, "the snapshot is not ready");
            let fits = bytes(&snapshot["status"]["restoreSize"]) <= bytes(&spec["resources"]["requests"]["storage"]);
            ensure!(fits, "the claim is smaller than its snapshot");
        }
        Ok(())
    }

    /// The event is named after the claim's UID, so that there is only one.
    fn fail(&self, claim: &Value, error: &str) -> Result<()> {
        let metadata = &claim["metadata"];
        let subject = json!({"kind": "PersistentVolumeClaim", "namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]});
        let event = json!({
            "metadata": {"name": metadata["uid"]},
            "involvedObject": subject,
            "type": "Warning",
            "reason": "ProvisioningFailed",
            "message": format!("failed to provision volume: {error}"),
        });
        let events = format!("/api/v1/namespaces/{}/events", text(&metadata["namespace"]));
        let _exists_or_is_forbidden = self.api.write(&Method::POST, &events, Some(&event));
        bail!("{error}")
    }

    /// Every node tries to take a claim that binds at once. The resource version lets one of them succeed.
    fn select(&self, node: &Node, claim: &Value) -> Result<()> {
        let mut claim = claim.clone();
        claim["metadata"]["annotations"][SELECTED_NODE] = node.name.as_str().into();
        let (namespace, name) = (text(&claim["metadata"]["namespace"]), text(&claim["metadata"]["name"]));
        let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}");
        self.api.write(&Method::PUT, &path, Some(&claim))
    }

    fn should_delete(&self, volume: &Value) -> bool {
        let spec = &volume["spec"];
        let here = |node: &Node| spec["nodeAffinity"] == node_affinity(std::slice::from_ref(&node.topology));
        annotation(volume, PROVISIONED_BY) == self.driver
            && volume["status"]["phase"] == "Released"
            && volume["metadata"]["deletionTimestamp"].is_null()
            && spec["persistentVolumeReclaimPolicy"] == "Delete"
            && self.node.as_ref().is_none_or(here)
    }

    fn delete(&self, volume: &Value) -> Result<()> {
        let request = proto::DeleteVolumeRequest { volume_id: text(&volume["spec"]["csi"]["volumeHandle"]).into() };
        self.runtime.block_on(ControllerClient::new(self.channel.clone()).delete_volume(request))?;
        let name = text(&volume["metadata"]["name"]);
        self.api.write(&Method::DELETE, &format!("{VOLUMES}/{name}"), None)?;
        eprintln!("deleted {name}");
        Ok(())
    }
}

fn node_affinity(topologies: &[Topology]) -> Value {
    let term = |topology: &Topology| {
        let segments = topology.segments.iter();
        let labels = segments.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
        json!({"matchExpressions": labels.collect::<Value>()})
    };
    if topologies.is_empty() {
        return Value::Null;
    }
    json!({"required": {"nodeSelectorTerms": topologies.iter().map(term).collect::<Value>()}})
}

fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["annotations"][key])
}
