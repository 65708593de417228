//! The sample CSI driver: its images, its manifests as a vendor would ship them, and a pod that uses it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, anyhow};

use crate::image::{Image, Layer};
use crate::{DEFAULT_KUBELET_DIR, cargo};

/// The driver.
pub const DRIVER_IMAGE: &str = "sample/driver:v1";
/// The same driver under another tag, to upgrade to.
pub const NEXT_DRIVER_IMAGE: &str = "sample/driver:v2";
/// The stand-in for node-driver-registrar.
const REGISTRAR_IMAGE: &str = "sample/registrar:v1";
/// The stand-in for csi-provisioner.
pub const PROVISIONER_IMAGE: &str = "sample/provisioner:v1";
/// The stand-in for csi-attacher.
pub const ATTACHER_IMAGE: &str = "sample/attacher:v1";
/// The stand-in for csi-resizer.
pub const RESIZER_IMAGE: &str = "sample/resizer:v1";
/// The stand-in for csi-snapshotter.
pub const SNAPSHOTTER_IMAGE: &str = "sample/snapshotter:v1";
/// The stand-in for the snapshot controller.
pub const SNAPSHOT_CONTROLLER_IMAGE: &str = "sample/snapshot-controller:v1";
/// The stand-in for livenessprobe.
const LIVENESS_PROBE_IMAGE: &str = "sample/livenessprobe:v1";
/// A shell and the usual commands, with no entrypoint.
pub const BUSYBOX_IMAGE: &str = "sample/busybox:v1";
/// The driver's argument with which it serves volumes through FUSE, so that their mounts die with its pod.
pub const FUSE_FLAG: &str = "--fuse";

/// One installation of the sample driver.
#[derive(Clone, Debug)]
pub struct Options {
    /// The CSI driver's name.
    pub name: String,
    /// The namespace of its workloads. The manifests do not create it.
    pub namespace: String,
    /// What the node plugin does wrong. The controller always behaves.
    pub misbehave: Option<Misbehave>,
    /// The kubelet's folder on the nodes.
    pub kubelet_dir: String,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            name: "sample.csikeeper.io".into(),
            namespace: "kube-system".into(),
            misbehave: None,
            kubelet_dir: DEFAULT_KUBELET_DIR.into(),
        }
    }
}

impl Options {
    /// The name up to its first dot. It names the StorageClass, and starts the names of the other objects.
    pub fn short_name(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }
}

/// A fault of the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misbehave {
    /// The driver container exits with an error as it starts.
    Crash,
    /// The pods are Running and Ready, but the driver never appears in CSINode.
    NeverRegister,
    /// The driver is healthy and registered, but every mount fails.
    FailMounts,
    /// New volumes work, but those that an earlier plugin has mounted can be neither mounted nor unmounted.
    ForgetVolumes,
    /// Every volume mounts, but those of an earlier plugin are empty.
    LoseData,
    /// The FUSE mounts of an earlier plugin are made anew, and never answer `statfs`.
    HangMounts,
}

impl Misbehave {
    /// The driver's argument for this fault.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Crash => "--misbehave=crash",
            Self::NeverRegister => "--misbehave=never-register",
            Self::FailMounts => "--misbehave=fail-mounts",
            Self::ForgetVolumes => "--misbehave=forget-volumes",
            Self::LoseData => "--misbehave=lose-data",
            Self::HangMounts => "--misbehave=hang-mounts",
        }
    }
}

/// Builds one archive of all the images named in this module, once per process.
pub fn image() -> Result<PathBuf> {
    static ARCHIVE: OnceLock<Result<PathBuf>> = OnceLock::new();
    ARCHIVE.get_or_init(build).as_ref().cloned().map_err(|error| anyhow!("cannot build the sample images: {error:#}"))
}

/// The driver's objects as YAML: a CSIDriver, the StorageClass `SHORT`, and the Deployment `SHORT-controller` and
/// DaemonSet `SHORT-node`, each with a ServiceAccount of its name. The controller also has RBAC objects of its name.
pub fn manifests(options: &Options) -> String {
    let fault = options.misbehave.map(|fault| format!("\n            - {}", fault.flag())).unwrap_or_default();
    include_str!("driver.yaml")
        .replace("${NAME}", &options.name)
        .replace("${SHORT}", options.short_name())
        .replace("${NAMESPACE}", &options.namespace)
        .replace("${KUBELET_DIR}", &options.kubelet_dir)
        .replace("${DRIVER_IMAGE}", DRIVER_IMAGE)
        .replace("${REGISTRAR_IMAGE}", REGISTRAR_IMAGE)
        .replace("${PROVISIONER_IMAGE}", PROVISIONER_IMAGE)
        .replace("${LIVENESS_PROBE_IMAGE}", LIVENESS_PROBE_IMAGE)
        .replace(" # ${MISBEHAVE}", &fault)
}

/// Writes the chart `sample` into `folder`. It has the objects of [`manifests`], and what charts commonly add: a CRD, a
/// Secret with the value `password` and a generated key, hooks, a test, and a ConfigMap that shows what it was told.
pub fn chart(options: &Options, version: &str, driver_image: &str, folder: &Path) -> Result<()> {
    let fill = |text: &str| text.replace("${SHORT}", options.short_name());
    let in_release = Options { namespace: "{{ .Release.Namespace }}".into(), ..options.clone() };
    let checksum = "    metadata:\n      annotations:\n        \
                    checksum/secret: {{ include \"sample.secret\" . | sha256sum }}\n      labels:\n";
    let driver = manifests(&in_release)
        .replacen("    metadata:\n      labels:\n", checksum, 1)
        .replace(DRIVER_IMAGE, driver_image);
    let files = [
        ("Chart.yaml", format!("{{apiVersion: v2, name: sample, version: {version}, appVersion: \"{driver_image}\"}}")),
        ("values.yaml", "password: changeme\ngreeting: hello\n".into()),
        ("crds/pools.yaml", fill(include_str!("pools.yaml")).replace("${VERSION}", version)),
        ("templates/driver.yaml", driver),
        ("templates/extras.yaml", fill(include_str!("extras.yaml")).replace("${IMAGE}", BUSYBOX_IMAGE)),
    ];
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)?;
    }
    Ok(())
}

/// What the pod of the tutorial and of the demo writes.
pub const GREETING: &str = "Hello from a volume of the sample driver";

/// Writes the files that the tutorial uses into `folder`: two good versions of the chart, a bad one, and a pod.
pub fn tutorial_files(folder: &Path) -> Result<()> {
    let (good, bad) = (Options::default(), Options { misbehave: Some(Misbehave::Crash), ..Options::default() });
    for (version, options, image) in
        [("1.0.0", &good, DRIVER_IMAGE), ("1.1.0", &good, NEXT_DRIVER_IMAGE), ("1.2.0", &bad, NEXT_DRIVER_IMAGE)]
    {
        chart(options, version, image, &folder.join(format!("sample-{version}")))?;
    }
    Ok(fs::write(folder.join("writer.yaml"), writer_pod(&good, "writer", GREETING))?)
}

/// A claim and a pod, both called `name` and with no namespace, as YAML.
///
/// The pod writes `text` to `/data/message` on a volume of `driver`, syncs, reads it back into its log, and only then
/// becomes Ready. It goes on writing once a second, and ends as `Failed` if a write fails.
pub fn writer_pod(driver: &Options, name: &str, text: &str) -> String {
    include_str!("writer.yaml")
        .replace("${NAME}", name)
        .replace("${CLASS}", driver.short_name())
        .replace("${IMAGE}", BUSYBOX_IMAGE)
        // Kubernetes expands `$(...)` in a variable's value, and a JSON string is also a YAML string.
        .replace("${TEXT}", &serde_json::Value::from(text.replace('$', "$$")).to_string())
}

/// A StatefulSet called `name` of one pod with a volume of `driver`, as YAML.
///
/// The pod writes once a second, and logs each I/O error. The last one is also its termination message, which a watch
/// sees even though the pod and its log then go.
pub fn application(driver: &Options, name: &str) -> String {
    include_str!("application.yaml")
        .replace("${NAME}", name)
        .replace("${CLASS}", driver.short_name())
        .replace("${IMAGE}", BUSYBOX_IMAGE)
}

fn build() -> Result<PathBuf> {
    let binary = cargo::build("csikeeper-sample")?;
    let mut layer = Layer::default();
    layer.add_busybox()?;
    layer.add_program("sample", &binary)?;
    let image = |name, entrypoint| Image { name, entrypoint, user: "0:0" };
    let images = [
        image(DRIVER_IMAGE, &["/sample", "driver"]),
        image(NEXT_DRIVER_IMAGE, &["/sample", "driver"]),
        image(REGISTRAR_IMAGE, &["/sample", "registrar"]),
        image(PROVISIONER_IMAGE, &["/sample", "provisioner"]),
        image(ATTACHER_IMAGE, &["/sample", "attacher"]),
        image(RESIZER_IMAGE, &["/sample", "resizer"]),
        image(SNAPSHOTTER_IMAGE, &["/sample", "snapshotter"]),
        image(SNAPSHOT_CONTROLLER_IMAGE, &["/sample", "snapshot-controller"]),
        image(LIVENESS_PROBE_IMAGE, &["/sample", "livenessprobe"]),
        image(BUSYBOX_IMAGE, &[]),
    ];
    let archive = binary.with_extension("tar");
    crate::image::write(&layer, &images, &archive)?;
    Ok(archive)
}
