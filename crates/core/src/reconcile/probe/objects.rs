//! The objects of a probe.

use serde_json::{Value, json};

use super::{LABEL, LIFETIME, is_probe_claim, is_the_operators};
use crate::Object;
use crate::api::ProbeSpec;
use crate::object::{names, set};
use crate::reconcile::default_class;
use crate::state::ProbeRun;
use crate::state::probe::Crossing;

/// The first argument of the probe's container. The second is the folder where the volume is.
pub const SUBCOMMAND: &str = "probe-volume";
const MOUNT_PATH: &str = "/volume";
const GROUP: u32 = 65532;
const OS: &str = "kubernetes.io/os";
/// How long after its timeout a command gets to delete its probe's objects itself.
const GRACE_SECONDS: u32 = 10;

/// What a probe's container does with the volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Write a file, sync it, read it back and delete it.
    Exercise,
    /// The same, and leave a file for [`Resume`](Self::Resume).
    Leave,
    /// Nothing, until the pod is deleted.
    Hold,
    /// As `Exercise`, and also read the file that was left.
    Resume,
    /// Not a probe's: ask the mounts of a node whether they answer. The folder is the kubelet's `pods`.
    CheckMounts,
    /// Wait for those answers, and leave them as the termination message.
    ReportMounts,
}

impl Task {
    /// Names the task. It is no argument, because a vendor's program parses those itself.
    pub const VARIABLE: &str = "CSIKEEPER_PROBE_TASK";

    pub fn named(name: &str) -> Self {
        [Self::Leave, Self::Hold, Self::Resume, Self::CheckMounts, Self::ReportMounts]
            .into_iter()
            .find(|task| task.name() == Some(name))
            .unwrap_or(Self::Exercise)
    }

    pub(crate) fn name(self) -> Option<&'static str> {
        match self {
            Self::Exercise => None,
            Self::Leave => Some("leave"),
            Self::Hold => Some("hold"),
            Self::Resume => Some("resume"),
            Self::CheckMounts => Some("check-mounts"),
            Self::ReportMounts => Some("report-mounts"),
        }
    }
}

/// The inputs from which a probe's objects are rendered.
pub struct Launch<'a> {
    /// The resource that is probed.
    pub resource: &'a Object,
    pub spec: &'a ProbeSpec,
    pub run: &'a ProbeRun,
    pub image: &'a str,
    pub namespace: &'a Object,
    /// The operator's account, for its image pull secrets. The pod gets no token.
    pub account: Option<&'a str>,
    pub class: &'a Object,
    /// Whether the class has a volume that waits for a claim.
    pub has_free_volume: bool,
}

/// The class to probe, or why there is none. `drivers` are the provisioners that belong to the resource.
pub fn choose_class<'a>(spec: &ProbeSpec, drivers: &[&str], classes: &'a [Object]) -> Result<&'a Object, String> {
    let provisioner = |class: &'a Object| class.text("/provisioner").unwrap_or_default();
    let mut own: Vec<&Object> =
        classes.iter().filter(|class| drivers.contains(&provisioner(class)) && !is_probe_claim(class.name())).collect();
    own.sort_by_key(|class| (!default_class::is_default(class), class.name()));
    let names: Vec<&str> = own.iter().take(10).map(|class| class.name()).collect();
    let remedy = if own.is_empty() {
        "the driver has no StorageClass, so add one".to_owned()
    } else {
        format!("name one of the driver's: {}", names.join(", "))
    };
    let Some(name) = &spec.storage_class else { return own.first().copied().ok_or(remedy) };
    match classes.iter().find(|class| class.name() == name) {
        None => Err(format!("StorageClass {name} does not exist; {remedy}")),
        // Kubernetes hands the classes of its former built-in plugins to their CSI drivers.
        Some(class) if drivers.contains(&provisioner(class)) || provisioner(class).starts_with("kubernetes.io/") => {
            Ok(class)
        }
        Some(class) => Err(format!("StorageClass {name} belongs to {}; {remedy}", provisioner(class))),
    }
}

/// Whether the probe may run on a node.
pub fn suits(spec: &ProbeSpec, node: &Object) -> bool {
    node.label(OS).is_none_or(|os| os == "linux")
        && spec.node_selector.iter().all(|(key, value)| node.label(key) == Some(value))
}

impl Launch<'_> {
    /// The probe's objects, in the order in which to create them.
    pub fn objects(&self) -> Vec<Value> {
        if self.run.is_unmounting() {
            return vec![self.pod()];
        }
        let copy = self.needs_copy().then(|| self.class_copy());
        let class = if copy.is_some() { &self.run.name } else { self.class.name() };
        let claim = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": self.metadata(true),
            "spec": {
                "storageClassName": class,
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": self.spec.size}},
            },
        });
        copy.into_iter().chain([claim, self.pod()]).collect()
    }

    /// The class itself would keep the volume, or hand over one of the user's, or make it where the pod cannot go.
    /// With a copy, no PersistentVolume is ever edited, and one that appears after a crash still deletes itself.
    fn needs_copy(&self) -> bool {
        let placed = self.run.canary.is_some() || !self.spec.node_selector.is_empty();
        self.class.text("/reclaimPolicy") != Some("Delete")
            || self.has_free_volume
            || (placed && self.class.text("/volumeBindingMode") != Some("WaitForFirstConsumer"))
    }

    fn class_copy(&self) -> Value {
        let mut copy = self.class.json().clone();
        set(&mut copy, "metadata", self.metadata(false));
        set(&mut copy, "reclaimPolicy", "Delete".into());
        set(&mut copy, "volumeBindingMode", "WaitForFirstConsumer".into());
        copy
    }

    fn container(&self, name: &str, task: Task) -> Value {
        json!({
            "name": name,
            "image": self.image,
            "args": [SUBCOMMAND, MOUNT_PATH],
            "env": task.name().map(|value| json!([{"name": Task::VARIABLE, "value": value}])),
            "volumeMounts": [{"name": "volume", "mountPath": MOUNT_PATH}],
            "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": true,
            },
        })
    }

    fn pod(&self) -> Value {
        let task = match self.run.crossing {
            None => Task::Exercise,
            Some(Crossing::Writing | Crossing::Holding) => Task::Hold,
            Some(Crossing::Unmounting | Crossing::Reading) => Task::Resume,
        };
        // OpenShift assigns a group from the namespace's range, and refuses any other.
        let group = self.namespace.annotation("openshift.io/sa.scc.uid-range").is_none().then_some(GROUP);
        let mut selector = json!(self.spec.node_selector);
        set(&mut selector, OS, "linux".into());
        let mut spec = json!({
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "serviceAccountName": self.account,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "nodeSelector": selector,
            "tolerations": self.spec.tolerations,
            "securityContext": {
                "runAsNonRoot": self.spec.run_as_user != Some(0),
                "runAsUser": self.spec.run_as_user,
                "fsGroup": group,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [self.container("probe", task)],
            "volumes": [{"name": "volume", "persistentVolumeClaim": {"claimName": self.run.name}}],
        });
        if task == Task::Hold {
            set(&mut spec, "initContainers", json!([self.container("write", Task::Leave)]));
        }
        if let Some(node) = &self.run.canary {
            // `nodeName` would skip the scheduler, which is what starts provisioning for a waiting claim.
            let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
            set(&mut spec, "affinity", json!({"nodeAffinity": required}));
            set(&mut spec, "tolerations", json!([{"operator": "Exists"}]));
        }
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": self.metadata(true), "spec": spec})
    }

    fn metadata(&self, namespaced: bool) -> Value {
        let resource = self.resource;
        // Unlike a driver's objects, these must go with the resource even if it is orphaned or no operator runs.
        let owner = json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind(),
            "name": resource.name(),
            "uid": resource.text("/metadata/uid"),
        });
        let labels = json!({LABEL: names::label_value(resource.name())});
        let mut metadata = json!({"name": self.run.name, "labels": labels, "ownerReferences": [owner]});
        if namespaced {
            set(&mut metadata, "namespace", self.namespace.name().into());
        }
        if !is_the_operators(&self.run.name) {
            let lifetime = self.spec.timeout_seconds.saturating_add(GRACE_SECONDS);
            set(&mut metadata, "annotations", json!({LIFETIME: lifetime.to_string()}));
        }
        metadata
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_the_default_by_either_annotation() {
        for flag in ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"]
        {
            let classes = [("a", "false"), ("b", "true")].map(|(name, default)| {
                let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "d",
                    "metadata": {"name": name, "annotations": {flag: default}}});
                Object::try_from(class).unwrap()
            });
            assert_eq!(choose_class(&ProbeSpec::default(), &["d"], &classes).unwrap().name(), "b");
        }
    }
}
