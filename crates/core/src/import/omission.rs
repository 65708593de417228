//! Which objects do not belong in a StorageDriver, judged each by itself, and what to do instead.

use std::fmt;

use serde_json::Value;

use super::clean;
use crate::Object;
use crate::model::workload;
use crate::object::items;
use crate::object::keys::{
    COORDINATION_GROUP, CRD_GROUP, GROUP_SNAPSHOT_GROUP, OWN_GROUP, SNAPSHOT_GROUP, STORAGE_GROUP,
};

const SNAPSHOT_GROUPS: [&str; 2] = [SNAPSHOT_GROUP, GROUP_SNAPSHOT_GROUP];

/// How the images of the cluster-wide snapshot services end, whoever built or mirrored them.
const SNAPSHOT_IMAGES: [&str; 3] =
    ["snapshot-controller", "snapshot-validation-webhook", "snapshot-conversion-webhook"];

/// Why an object is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Omission {
    Excluded,
    Secret,
    Test,
    /// A Helm or Argo CD hook. Holds the events that it runs at.
    Hook(String),
    SnapshotStack,
    Generated,
    UserData,
    Resource,
    NamelessClass,
    /// Holds the left-out workload that the object exists for.
    Serves(String),
}

impl Omission {
    pub(super) fn of(object: &Object, keeps_secrets: bool) -> Option<Self> {
        let hook = object.annotation("helm.sh/hook").or_else(|| object.annotation("argocd.argoproj.io/hook"));
        let containers = pod_spec(object).map_or(&[][..], |pod| items(&pod["containers"]));
        let is_job = object.is("batch", "Job") || object.is("", "Pod");
        let defines_snapshots = object.is(CRD_GROUP, "CustomResourceDefinition")
            && object.text("/spec/group").is_some_and(|group| SNAPSHOT_GROUPS.contains(&group));
        Some(match hook {
            _ if object.is("", "Secret") && !keeps_secrets => Self::Secret,
            Some(events) if events.split(',').all(|event| event.trim().starts_with("test")) => Self::Test,
            Some(events) if is_job => Self::Hook(events.to_owned()),
            _ if object.group() == OWN_GROUP => Self::Resource,
            _ if clean::is_live(object) && is_generated(object) => Self::Generated,
            _ if clean::is_live(object) && is_user_data(object) => Self::UserData,
            _ if defines_snapshots => Self::SnapshotStack,
            _ if !containers.is_empty() && containers.iter().all(is_snapshot_service) => Self::SnapshotStack,
            _ => return None,
        })
    }

    /// Whether what exists only for a workload goes with it.
    pub(super) fn spreads(&self) -> bool {
        matches!(self, Self::Test | Self::Hook(_) | Self::SnapshotStack)
    }
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Excluded => "--exclude names it",
            Self::Secret => {
                "more people can read a StorageDriver than a Secret; \
                 create it yourself, with your own values"
            }
            Self::Test => "it belongs to a Helm test; apply it yourself if you want to run the test",
            Self::Hook(events) => {
                // Helm and Argo CD spell the same events differently.
                let at = |event| events.to_lowercase().replace('-', "").split(',').any(|it| it.trim() == event);
                let when = match () {
                    () if at("predelete") => "before removing the driver",
                    () if at("postdelete") => "after removing the driver",
                    () => "if needed",
                };
                return write!(
                    f,
                    "it is a {events} hook, which must run once and not be repaired; run it yourself {when}"
                );
            }
            Self::SnapshotStack => {
                "all drivers share one set of snapshot CRDs and controllers; \
                 use the cluster's, or apply a SnapshotStack, which installs them"
            }
            Self::Generated => "the cluster makes it by itself",
            Self::UserData => "it stands for stored data, which is not part of the driver; leave it as it is",
            Self::Resource => {
                "it is a csikeeper resource already; \
                 to upgrade a StorageDriver, name its file with --into"
            }
            Self::NamelessClass => {
                "Kubernetes would refuse it; set the chart value that names it, or add a class of your own"
            }
            Self::Serves(workload) => return write!(f, "only {workload} needs it, which is left out"),
        })
    }
}

pub(super) fn pod_spec(object: &Object) -> Option<&Value> {
    pod(object)?.get("spec")
}

/// A Pod, or a workload's template for one.
pub(super) fn pod(object: &Object) -> Option<&Value> {
    if object.is("", "Pod") { Some(object.json()) } else { object.pod_template() }
}

/// A container that is given the driver's socket is a sidecar, whatever its image is called.
pub(super) fn is_snapshot_service(container: &Value) -> bool {
    let name = workload::program(container).unwrap_or_default();
    SNAPSHOT_IMAGES.iter().any(|ending| name.ends_with(ending))
        && !items(&container["args"]).iter().filter_map(Value::as_str).any(|arg| arg.contains("-csi-address"))
}

/// Whether this is a webhook configuration with rules for snapshots and nothing else.
pub(super) fn is_snapshot_webhook(object: &Object) -> bool {
    let rules = object.items("/webhooks").iter().flat_map(|webhook| items(&webhook["rules"]));
    let mut groups = rules.flat_map(|rule| items(&rule["apiGroups"])).peekable();
    groups.peek().is_some() && groups.all(|group| SNAPSHOT_GROUPS.iter().any(|known| group == known))
}

/// A workload with an owner of some other kind is not generated in this sense: it is a driver that another operator
/// ran.
fn is_generated(object: &Object) -> bool {
    let has_built_in_controller = object.items("/metadata/ownerReferences").iter().any(|owner| {
        owner["controller"] == true && matches!(owner["apiVersion"].as_str(), Some("v1" | "apps/v1" | "batch/v1"))
    });
    match (object.group(), object.kind(), object.name()) {
        ("", "ConfigMap", "kube-root-ca.crt" | "openshift-service-ca.crt")
        | ("", "ServiceAccount", "default")
        | ("", "Endpoints" | "Event" | "Node", _)
        | ("apps", "ControllerRevision", _)
        | (COORDINATION_GROUP | "discovery.k8s.io" | "events.k8s.io" | "metrics.k8s.io", _, _)
        | (STORAGE_GROUP, "CSINode" | "CSIStorageCapacity" | "VolumeAttachment", _) => true,
        ("", "Service", "kubernetes") => object.namespace() == Some("default"),
        ("", "Pod", _) | ("apps", "ReplicaSet", _) | ("batch", "Job", _) => has_built_in_controller,
        _ => false,
    }
}

fn is_user_data(object: &Object) -> bool {
    object.is("", "PersistentVolume")
        || object.is("", "PersistentVolumeClaim")
        || (SNAPSHOT_GROUPS.contains(&object.group()) && !object.kind().ends_with("Class"))
}
