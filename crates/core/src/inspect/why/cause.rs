//! The root causes. The code and the manual both come from the one table here.

use std::fmt;

use serde::{Serialize, Serializer};

/// Each row gives a variant, its stable name, whether it can pass by itself, what it means, and what to do about it.
macro_rules! causes {
    ($($variant:ident: $name:literal, $course:ident, $meaning:literal, $remedy:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Cause {
            $($variant,)*
        }

        const TABLE: &[Entry] = &[$(
            Entry { cause: Cause::$variant, name: $name, course: Course::$course, meaning: $meaning, remedy: $remedy },
        )*];
    };
}

struct Entry {
    cause: Cause,
    name: &'static str,
    course: Course,
    meaning: &'static str,
    remedy: &'static str,
}

#[derive(PartialEq, Eq)]
enum Course {
    /// Only a person can end it, so it is reported at once.
    Lasts,
    MayPass,
}

causes! {
    ClaimNotFound: "claim-not-found", Lasts,
        "A pod names a claim that does not exist in its namespace.",
        "Create the claim, or correct the name in the pod.";
    ClaimRefused: "claim-refused", Lasts,
        "The claim of a StatefulSet or of an ephemeral volume cannot be created, most often because of a quota.",
        "Raise the quota, or correct the claim's template.";
    ClassNotFound: "class-not-found", Lasts,
        "A claim names a StorageClass or a VolumeAttributesClass that does not exist.",
        "Create the class, or recreate the unbound claim with the right name.";
    NoDefaultClass: "no-default-class", Lasts,
        "A claim names no class, no class is the default, and no volume fits.",
        "Mark a class as the default. The waiting claims then get it.";
    NoMatchingVolume: "no-matching-volume", Lasts,
        "A claim can only take a volume that exists, and none fits it.",
        "Create a volume that fits. The answer says how the nearest one differs.";
    VolumeReserved: "volume-reserved", Lasts,
        "The volume that a claim wants still belongs to another claim, or to an earlier one of the same name.",
        "If the data may go to this claim, point the volume's `claimRef` at it.";
    ClaimLost: "claim-lost", Lasts,
        "The volume of a bound claim has been deleted, or has been given to another claim.",
        "Create the PersistentVolume again, with the same name and `volumeHandle`.";
    DriverNotInstalled: "driver-not-installed", Lasts,
        "No workload, node or Lease shows the driver that a class or a volume names.",
        "Install the driver, even if you only want to delete its volumes.";
    ProvisionerMissing: "provisioner-missing", Lasts,
        "The driver runs without a provisioner, so it creates and deletes no volume.",
        "Add the sidecar, or create the volume by hand.";
    ControllerDown: "controller-down", MayPass,
        "The sidecar that owes the next step has no ready pod, or has let its Lease run out.",
        "Give the controller a replica, or mend the container that the answer names.";
    SidecarForbidden: "sidecar-forbidden", MayPass,
        "The sidecar that owes the next step lacks a right that it needs.",
        "Grant the right to its ServiceAccount.";
    SecretNotFound: "secret-not-found", Lasts,
        "A class, a volume or a pod names a Secret for the waiting step, and that Secret does not exist.",
        "Create it. A volume keeps the name that it was created with, so a change to the class does not help it.";
    TopologyMismatch: "topology-mismatch", Lasts,
        "No node fits the `allowedTopologies` of a class, or a node lacks a label that its plugin has registered.",
        "Correct the class, or the labels.";
    NoCapacity: "no-capacity", MayPass,
        "The driver has published no CSIStorageCapacity with room for the claim.",
        "Free some space or ask for less. If none is published, start the provisioner with `--enable-capacity`.";
    SchedulerBypassed: "scheduler-bypassed", Lasts,
        "A pod sets `nodeName`, so the scheduler never chooses a node for its `WaitForFirstConsumer` claim.",
        "Use a `nodeSelector` in the pod.";
    VolumeNodeAffinity: "volume-node-affinity", Lasts,
        "No node that the pod may run on can reach its volumes.",
        "Uncordon or add a node there, loosen the pod's placement, or restore the data elsewhere.";
    SinglePodClaimTaken: "single-pod-claim-taken", Lasts,
        "A claim is `ReadWriteOncePod`, and another pod has it.",
        "Stop that pod.";
    StartupTaint: "startup-taint", MayPass,
        "A node keeps the taint that a driver is meant to remove once it has registered.",
        "Remove the taint, and see the node plugin's log for why it did not.";
    AttachLimit: "attach-limit", MayPass,
        "A node has as many volumes of the driver as it can attach.",
        "Add nodes, or move pods away. If the driver's limit is too high for the machine, lower it.";
    AttachedElsewhere: "attached-elsewhere", Lasts,
        "A volume can be attached to one node only, and another node has it.",
        "Stop the pod that holds it. A Deployment needs the strategy `Recreate`.";
    AttacherMissing: "attacher-missing", Lasts,
        "Kubernetes waits for an attachment, and the driver has no attacher.",
        "Add the sidecar. If the driver never attaches, its CSIDriver needs `attachRequired: false`.";
    NodeGone: "node-gone", MayPass,
        "A volume is still attached to a node that has been deleted.",
        "Make sure that the machine is gone, and detach the disk in the storage system.";
    NodeNotReady: "node-not-ready", Lasts,
        "A node that is not ready holds the pod, or a volume that is needed.",
        "Bring it back. Taint it as out of service only once it is powered off.";
    NoPluginOnNode: "no-plugin-on-node", Lasts,
        "The driver's node plugin has no pod on the node.",
        "Give the node the label or the plugin the toleration, or move the pod.";
    PluginNotReady: "plugin-not-ready", MayPass,
        "The node plugin's pod on the node is not ready, or keeps restarting.",
        "Mend the container that the answer names.";
    PluginNotRegistered: "plugin-not-registered", MayPass,
        "The node plugin's pod is ready, and the kubelet has not registered it.",
        "Correct the kubelet's directory or the registration path in the plugin.";
    InlineNotSupported: "inline-not-supported", Lasts,
        "A pod has a `csi` volume of a driver that does not declare the mode `Ephemeral`.",
        "Use a claim, or an `ephemeral` volume.";
    MountBroken: "mount-broken", Lasts,
        "A mount has lost the process or the server behind it, often because the node plugin was restarted.",
        "Recreate every pod that uses the volume on that node, and update the plugin with `WhenIdle` or `Evict`.";
    OwnershipChangeSlow: "ownership-change-slow", Lasts,
        "The kubelet is changing the group of every file on a large volume.",
        "Wait, and set `fsGroupChangePolicy: OnRootMismatch` for the next start.";
    DriverError: "driver-error", MayPass,
        "The driver was asked, and has refused.",
        "Act on its error. The answer quotes it, with the matching lines of its log.";
    ResizerMissing: "resizer-missing", Lasts,
        "A claim asks for more space, and the driver has no resizer.",
        "Add the sidecar. A driver that grows volumes only on the node needs it too.";
    ResizeInfeasible: "resize-infeasible", Lasts,
        "The driver has refused a new size for good.",
        "Ask for less than that, and for more than the volume has.";
    ResizeNeedsOffline: "resize-needs-offline", Lasts,
        "The driver cannot grow a volume while a pod uses it.",
        "Stop the pod until the volume has grown.";
    SnapshotClassNotFound: "snapshot-class-not-found", Lasts,
        "A snapshot names a class that does not exist, or names none while its driver has no default, or two.",
        "Create the class, or leave exactly one default for the driver.";
    SnapshotControllerMissing: "snapshot-controller-missing", MayPass,
        "No snapshot controller is at work in the cluster.",
        "Apply a SnapshotStack, or mend the controller that is there.";
    SnapshotterMissing: "snapshotter-missing", Lasts,
        "The driver runs without a snapshotter.",
        "Add the sidecar.";
    SnapshotNotReady: "snapshot-not-ready", MayPass,
        "A claim is to be restored from a snapshot that is still being taken.",
        "Wait, since an upload can take hours.";
    SourceNotFound: "source-not-found", Lasts,
        "What a claim or a snapshot is to be made from does not exist, is not bound, is being deleted, or has no populator.",
        "Create the source, or recreate the request with another.";
    SourceMismatch: "source-mismatch", Lasts,
        "A claim is smaller than its source, or has another driver or `volumeMode`.",
        "Recreate the claim so that it matches.";
    UnmountStuck: "unmount-stuck", MayPass,
        "A deleted pod's containers have ended and its plugin is well, and yet the kubelet has not finished unmounting.",
        "Read the logs of the plugin and of the kubelet, and bring back the storage server. Do not force the deletion.";
    ClaimInUse: "claim-in-use", Lasts,
        "A deleted claim stays because a pod names it, even one that has completed.",
        "Delete the pod, or what owns it.";
    ClaimTerminating: "claim-terminating", Lasts,
        "A new pod names a claim that is being deleted.",
        "To keep the data, set the volume to `Retain` first. Then let the claim go, and bind a new one.";
    VolumeInUse: "volume-in-use", Lasts,
        "A deleted volume stays because it is bound or attached, and meanwhile it cannot be attached again.",
        "If the deletion was a mistake, set the volume to `Retain` at once. Otherwise delete its claim.";
    SourceInUse: "source-in-use", MayPass,
        "A deleted claim or snapshot stays because an unfinished copy is being made from it.",
        "Let the copy finish, or delete it.";
    ForeignFinalizer: "foreign-finalizer", MayPass,
        "A deleted object is held only by finalizers that are not those of Kubernetes' storage.",
        "Start the controller that owns them.";
    Unexplained: "unexplained", MayPass,
        "A step of storage is overdue, and no rule says why.",
        "The chain shows what has been ruled out. Read the object's events, and the driver's logs.";
}

impl Cause {
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().map(|entry| entry.cause)
    }

    /// The page of the manual that lists every cause.
    pub fn manual() -> String {
        let entry = |entry: &Entry| {
            let course = if entry.course == Course::MayPass { " It can pass by itself." } else { "" };
            format!("\n## {}\n\n{}{course}\n\n{}\n", entry.name, entry.meaning, entry.remedy)
        };
        let head = "# Why storage is stuck\n\nThese are the causes that [`csikeeper why`](../operate/why.md) reports, in the order of a \
                    volume's life.\n";
        [head.to_owned()].into_iter().chain(TABLE.iter().map(entry)).collect()
    }

    pub(super) fn lasts(self) -> bool {
        TABLE[self as usize].course == Course::Lasts
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(TABLE[*self as usize].name)
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
