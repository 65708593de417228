//! What depends on a driver, and the changes that are held while anything does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::health::{NodeSet, NodeView};
use super::ownership::Owner;
use super::placement::{runs_on, selects, stays_on};
use super::workload;
use crate::object::items;
use crate::state::Revision;
use crate::{Object, Problem, Reason};

/// The in-tree volume sources that Kubernetes hands to a CSI driver.
const MIGRATED: &[(&str, &str)] = &[
    ("awsElasticBlockStore", "ebs.csi.aws.com"),
    ("azureDisk", "disk.csi.azure.com"),
    ("azureFile", "file.csi.azure.com"),
    ("cinder", "cinder.csi.openstack.org"),
    ("gcePersistentDisk", "pd.csi.storage.gke.io"),
    ("portworxVolume", "pxd.portworx.com"),
    ("vsphereVolume", "csi.vsphere.vmware.com"),
];
const MAX_LISTED: usize = 8;

/// A PersistentVolume.
#[derive(Debug, PartialEq, Eq)]
pub struct Volume {
    /// Empty if no CSI driver serves it.
    pub driver: String,
    pub name: String,
    /// Its class, while it is bound.
    pub bound_class: Option<String>,
    claim: Option<String>,
    /// Its required node affinity, as JSON.
    affinity: Option<Box<str>>,
}

/// A VolumeAttachment, or the content of a snapshot or group snapshot.
#[derive(Debug, PartialEq, Eq)]
pub struct Dependent {
    pub driver: String,
    description: String,
    node: Option<String>,
}

/// A pod that has not ended and has claims or inline CSI volumes. Other pods are not kept.
#[derive(Debug, PartialEq, Eq)]
pub struct Consumer {
    name: String,
    node: Option<String>,
    claims: Vec<String>,
    inline: Vec<String>,
}

/// What depends on some drivers.
#[derive(Debug, Default)]
pub struct StorageGraph {
    pub drivers: Vec<String>,
    pub volumes: Vec<Arc<Volume>>,
    pub dependents: Vec<Arc<Dependent>>,
    /// Of any driver.
    pub consumers: Vec<Arc<Consumer>>,
}

/// What a change takes away from a driver.
#[derive(Debug, PartialEq, Eq)]
pub enum Loss {
    /// Something that every volume needs.
    Part(&'static str),
    /// The node plugin, on these nodes.
    Nodes(BTreeSet<String>),
}

impl Volume {
    pub fn claim_name(&self) -> Option<&str> {
        Some(self.claim.as_ref()?.split_once('/')?.1)
    }

    pub fn of(volume: &Value) -> Option<Self> {
        let (metadata, spec) = (&volume["metadata"], &volume["spec"]);
        let driver = driver_of(spec).or(metadata["annotations"]["pv.kubernetes.io/migrated-to"].as_str());
        let claim = spec["claimRef"]["namespace"].as_str().zip(spec["claimRef"]["name"].as_str());
        let class = spec["storageClassName"].as_str().filter(|_| volume["status"]["phase"] == "Bound");
        Some(Self {
            driver: driver.unwrap_or_default().to_owned(),
            name: metadata["name"].as_str()?.to_owned(),
            bound_class: class.map(Into::into),
            claim: claim.map(|(namespace, name)| format!("{namespace}/{name}")),
            affinity: spec["nodeAffinity"].get("required").map(|required| required.to_string().into()),
        })
    }
}

impl Dependent {
    pub fn of(object: &Value) -> Option<Self> {
        let spec = &object["spec"];
        Some(Self {
            driver: spec["attacher"].as_str().or(spec["driver"].as_str())?.to_owned(),
            description: format!("{} {}", object["kind"].as_str()?, object["metadata"]["name"].as_str()?),
            node: spec["nodeName"].as_str().map(Into::into),
        })
    }
}

impl Consumer {
    pub fn of(pod: &Value) -> Option<Self> {
        let (namespace, name) = (pod["metadata"]["namespace"].as_str()?, pod["metadata"]["name"].as_str()?);
        let volumes = items(&pod["spec"]["volumes"]);
        let claim = |volume: &Value| match volume["persistentVolumeClaim"]["claimName"].as_str() {
            Some(claim) => Some(format!("{namespace}/{claim}")),
            None => volume.get("ephemeral").and(volume["name"].as_str()).map(|own| format!("{namespace}/{name}-{own}")),
        };
        let consumer = Self {
            name: format!("{namespace}/{name}"),
            node: pod["spec"]["nodeName"].as_str().map(Into::into),
            claims: volumes.iter().filter_map(claim).collect(),
            inline: volumes.iter().filter_map(driver_of).map(Into::into).collect(),
        };
        // A pod that is being deleted is Succeeded or Failed before its volumes are unmounted.
        let ended = matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
            && pod["metadata"]["deletionTimestamp"].is_null();
        (!(ended || consumer.claims.is_empty() && consumer.inline.is_empty())).then_some(consumer)
    }
}

impl StorageGraph {
    /// The pods that use the drivers, by node.
    pub fn pods_by_node(&self) -> BTreeMap<&str, Vec<&str>> {
        let claims: BTreeSet<&String> = self.volumes.iter().filter_map(|volume| volume.claim.as_ref()).collect();
        let mut nodes: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for pod in &self.consumers {
            if let Some(node) = &pod.node
                && (self.is_inline(pod) || pod.claims.iter().any(|claim| claims.contains(claim)))
            {
                nodes.entry(node).or_default().push(&pod.name);
            }
        }
        nodes
    }

    /// The volumes that pods on these nodes have mounted. An inline one goes by its pod and its place in it.
    pub(crate) fn mounted_on(&self, nodes: &BTreeSet<&str>) -> Vec<String> {
        let by_claim: BTreeMap<&String, &String> =
            self.volumes.iter().filter_map(|volume| Some((volume.claim.as_ref()?, &volume.name))).collect();
        let mut mounted = BTreeSet::new();
        for pod in self.consumers.iter().filter(|pod| pod.node.as_deref().is_some_and(|node| nodes.contains(node))) {
            mounted.extend(pod.claims.iter().filter_map(|claim| by_claim.get(claim)).map(|name| (*name).clone()));
            let inline = pod.inline.iter().filter(|driver| self.drivers.contains(driver)).enumerate();
            mounted.extend(inline.map(|(index, _)| format!("{} (inline {})", pod.name, index + 1)));
        }
        mounted.into_iter().collect()
    }

    /// What would be stranded by the loss.
    pub fn holders(&self, loss: &Loss, cluster: &NodeSet) -> Vec<String> {
        let volume = |volume: &Arc<Volume>| format!("PersistentVolume {}", volume.name);
        let description = |dependent: &Arc<Dependent>| dependent.description.clone();
        let Loss::Nodes(lost) = loss else {
            let pods = self.consumers.iter().filter(|pod| self.is_inline(pod)).map(|pod| format!("pod {}", pod.name));
            return self
                .volumes
                .iter()
                .map(volume)
                .chain(self.dependents.iter().map(description))
                .chain(pods)
                .collect();
        };
        let pods = self.pods_by_node().into_iter().filter(|(node, _)| lost.contains(*node));
        let pods = pods.flat_map(|(node, pods)| pods.into_iter().map(move |pod| format!("pod {pod} on {node}")));
        let attached =
            self.dependents.iter().filter(|dependent| dependent.node.as_ref().is_some_and(|n| lost.contains(n)));
        let only_there = |volume: &&Arc<Volume>| {
            let Some(affinity) = volume.affinity.as_ref().and_then(|text| serde_json::from_str(text).ok()) else {
                return false;
            };
            let mut homes = cluster.nodes.iter().filter(|(name, node)| selects(&affinity, name, node)).peekable();
            homes.peek().is_some() && homes.all(|(name, _)| lost.contains(name))
        };
        pods.chain(attached.map(description)).chain(self.volumes.iter().filter(only_there).map(volume)).collect()
    }

    fn is_inline(&self, pod: &Consumer) -> bool {
        pod.inline.iter().any(|driver| self.drivers.contains(driver))
    }
}

impl Loss {
    /// What going from `old` to `new` takes away, if anything.
    pub fn between(old: &Revision, new: &Revision, cluster: &NodeSet) -> Option<Self> {
        let has = |revision: &Revision, is: &dyn Fn(&Object) -> bool| revision.objects.iter().any(is);
        let drops = |is: &dyn Fn(&Object) -> bool| has(old, is) && !has(new, is);
        let drivers = workload::driver_names(&old.objects);
        let mut plugins = old.objects.iter().filter(|object| workload::is_node_plugin(object));
        // Pods cannot be handed to a DaemonSet in another namespace, so that is a removal and an install.
        if plugins.any(|plugin| drops(&|o| workload::is_node_plugin(o) && o.namespace() == plugin.namespace())) {
            return Some(Self::Part("the last node plugin"));
        }
        let controls = |object: &Object| workload::is_workload(object) && object.kind() != "DaemonSet";
        let serves = |object: &Object| controls(object) && workload::has_controller_sidecar(object);
        if drops(&controls) || drops(&serves) {
            return Some(Self::Part("the last controller"));
        }
        if drivers.iter().any(|driver| !workload::driver_names(&new.objects).contains(driver)) {
            return Some(Self::Part("a CSIDriver"));
        }
        // A pod may be running on a node to which it could no longer be scheduled.
        let lost_by = |fits| &uncovered_by(fits, &new.objects, cluster) - &uncovered_by(fits, &old.objects, cluster);
        let lost = &lost_by(runs_on) | &lost_by(stays_on);
        (!lost.is_empty()).then_some(Self::Nodes(lost))
    }
}

/// The nodes on which none of the node plugins among `objects` can be running.
pub fn uncovered<'a>(objects: impl IntoIterator<Item = &'a Object>, cluster: &NodeSet) -> BTreeSet<String> {
    uncovered_by(stays_on, objects, cluster)
}

fn uncovered_by<'a>(
    fits: fn(&Object, &str, &NodeView) -> bool,
    objects: impl IntoIterator<Item = &'a Object>,
    cluster: &NodeSet,
) -> BTreeSet<String> {
    let plugins: Vec<&Object> = objects.into_iter().filter(|object| workload::is_node_plugin(object)).collect();
    let bare = cluster.nodes.iter().filter(|(name, node)| !plugins.iter().any(|plugin| fits(plugin, name, node)));
    bare.map(|(name, _)| name.clone()).collect()
}

/// The problem of something that is held, with the command that overrides the hold.
pub fn held(what: &str, cause: &str, owner: &Owner, generation: i64) -> Problem {
    let (kind, name) = (owner.kind.to_lowercase(), &owner.name);
    let force = format!("kubectl annotate --overwrite {kind} {name} csikeeper.io/force-remove={generation}");
    Problem::new(Reason::VolumesInUse, format!("{what} is held {cause}; to strand them instead, run `{force}`"))
}

/// The first few of many.
pub fn listing(all: &[impl AsRef<str>]) -> String {
    crate::object::names::first_of(all.iter().map(AsRef::as_ref), MAX_LISTED)
}

/// The CSI driver of a PersistentVolume's spec or of a pod's volume.
pub(crate) fn driver_of(source: &Value) -> Option<&str> {
    source["csi"]["driver"].as_str().or_else(|| migrated_to(source))
}

pub(crate) fn migrated_to(source: &Value) -> Option<&'static str> {
    MIGRATED.iter().find(|(field, _)| source[field].is_object()).map(|(_, driver)| *driver)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_plugin_that_stays_on_a_tainted_node_is_lost_by_narrowing() {
        let revision = |selector: Value| {
            let pod = json!({"nodeSelector": selector, "volumes": [{"hostPath": {"path": "/plugins_registry"}}]});
            let set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "d"}, "spec": {"template": {"spec": pod}}});
            Revision::new(vec![set.try_into().unwrap()])
        };
        let mut cluster = NodeSet::default();
        let node = json!({"spec": {"taints": [{"key": "draining", "effect": "NoSchedule"}]}});
        cluster.nodes.insert("n".into(), Arc::new(NodeView::of(&node)));
        let (wide, narrow) = (revision(json!({})), revision(json!({"disk": "ssd"})));
        assert!(uncovered(&wide.objects, &cluster).is_empty());
        assert_eq!(Loss::between(&wide, &narrow, &cluster), Some(Loss::Nodes(["n".to_owned()].into())));
        assert_eq!(Loss::between(&narrow, &wide, &cluster), None);
    }
}
