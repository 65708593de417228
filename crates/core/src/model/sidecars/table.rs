//! The standard sidecars: the names by which each is recognised, and the name and image that it is rendered with.

/// What a standard container does for a driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Provisioner,
    Attacher,
    Resizer,
    Snapshotter,
    HealthMonitor,
    Registrar,
    LivenessProbe,
    SnapshotController,
}

pub(crate) struct StandardSidecar {
    role: Role,
    /// The name of the rendered container.
    pub(crate) container: &'static str,
    /// The default image. The rights in `render/plugin/sidecar.rs` are those of this release, so when it changes, read
    /// the sidecar's clients and informers again.
    pub(crate) image: &'static str,
    /// A container whose name or image contains one of these is not the driver.
    fragments: &'static [&'static str],
    /// A container whose name or image name ends with one of these may have the role.
    suffixes: &'static [&'static str],
}

const ALL: [&StandardSidecar; 7] =
    [&PROVISIONER, &ATTACHER, &RESIZER, &SNAPSHOTTER, &HEALTH_MONITOR, &REGISTRAR, &LIVENESS_PROBE];

pub(crate) const PROVISIONER: StandardSidecar = StandardSidecar {
    role: Role::Provisioner,
    container: "csi-provisioner",
    image: "registry.k8s.io/sig-storage/csi-provisioner:v6.3.0",
    fragments: &["csi-provisioner", "external-provisioner"],
    suffixes: &["provisioner"],
};

pub(crate) const ATTACHER: StandardSidecar = StandardSidecar {
    role: Role::Attacher,
    container: "csi-attacher",
    image: "registry.k8s.io/sig-storage/csi-attacher:v4.12.0",
    fragments: &["csi-attacher", "external-attacher"],
    suffixes: &["attacher"],
};

pub(crate) const RESIZER: StandardSidecar = StandardSidecar {
    role: Role::Resizer,
    container: "csi-resizer",
    image: "registry.k8s.io/sig-storage/csi-resizer:v2.2.1",
    fragments: &["csi-resizer", "external-resizer"],
    suffixes: &["resizer"],
};

pub(crate) const SNAPSHOTTER: StandardSidecar = StandardSidecar {
    role: Role::Snapshotter,
    container: "csi-snapshotter",
    image: "registry.k8s.io/sig-storage/csi-snapshotter:v8.6.0",
    fragments: &["csi-snapshotter", "external-snapshotter"],
    suffixes: &["snapshotter"],
};

pub(crate) const HEALTH_MONITOR: StandardSidecar = StandardSidecar {
    role: Role::HealthMonitor,
    container: "csi-external-health-monitor-controller",
    image: "registry.k8s.io/sig-storage/csi-external-health-monitor-controller:v0.18.0",
    fragments: &["health-monitor"],
    suffixes: &["health-monitor-controller"],
};

pub(crate) const REGISTRAR: StandardSidecar = StandardSidecar {
    role: Role::Registrar,
    container: "node-driver-registrar",
    image: "registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0",
    fragments: &["registrar"],
    suffixes: &["registrar"],
};

pub(crate) const LIVENESS_PROBE: StandardSidecar = StandardSidecar {
    role: Role::LivenessProbe,
    container: "liveness-probe",
    image: "registry.k8s.io/sig-storage/livenessprobe:v2.19.0",
    fragments: &["liveness"],
    suffixes: &["livenessprobe", "liveness-probe"],
};

/// Every fragment, and that of kube-rbac-proxy, which runs beside many drivers and has no role in CSI.
pub(super) fn fragments() -> impl Iterator<Item = &'static str> {
    ALL.into_iter().flat_map(|sidecar| sidecar.fragments).copied().chain(["rbac-proxy"])
}

/// Every suffix with its role, and that of the snapshot controller, which runs in a pod of its own.
pub(super) fn suffixes() -> impl Iterator<Item = (&'static str, Role)> {
    let standard = ALL.into_iter().flat_map(|sidecar| sidecar.suffixes.iter().map(|suffix| (*suffix, sidecar.role)));
    standard.chain([("snapshot-controller", Role::SnapshotController)])
}
