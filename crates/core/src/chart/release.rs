//! Helm's record of a release, and whether the release may be taken over.

use serde_json::{Value, json};

use super::rendering;
use super::values::Values;
use crate::import::ImportError;
use crate::manifest::Bundle;
use crate::object::keys::{ARGO_INSTANCE, ARGO_TRACKING, RESTARTED_AT};
use crate::object::{base64, is_subdomain, items, remove};
use crate::{Object, ObjectId};

/// On a saved record: the release's name.
pub const SAVED: &str = "csikeeper.io/helm-release";
/// On a StorageDriver: the record that it was made from, as `NAMESPACE/NAME`.
pub const TAKEN_FROM: &str = "csikeeper.io/taken-from";

/// One revision of a release, as Helm stores it.
pub struct Record(pub Value);

/// A tool that would undo a takeover.
#[derive(Debug, PartialEq, Eq)]
pub enum Manager {
    /// With the namespace and name of its `HelmRelease`.
    Flux(String, String),
    Argo,
}

/// The revision that a Secret or ConfigMap of Helm's holds.
pub fn revision(stored: &Object) -> u64 {
    stored.label("version").and_then(|version| version.parse().ok()).unwrap_or_default()
}

/// The record in it, which is JSON and may be compressed.
pub fn payload(stored: &Object) -> Option<Vec<u8>> {
    base64::decode(&encoded(stored)?)
}

/// A Secret that holds `stored` in a form that `kubectl create` takes. Helm does not see it.
pub fn backup(stored: &Object, release: &str) -> Option<Object> {
    let field = if stored.kind() == "Secret" { "stringData" } else { "data" };
    let (name, namespace, labels) = (stored.name(), stored.namespace(), &stored.json()["metadata"]["labels"]);
    let mut original = json!({
        "apiVersion": "v1", "kind": stored.kind(),
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        field: {"release": encoded(stored)?},
    });
    if let Some(type_) = stored.text("/type") {
        original["type"] = type_.into();
    }
    let name = format!("csikeeper-helm-{release}.v{}", revision(stored));
    let backup = json!({
        "apiVersion": "v1", "kind": "Secret", "type": SAVED,
        "metadata": {"name": name, "namespace": namespace, "labels": {SAVED: release}},
        "data": {"record": base64::encode(original.to_string())},
    });
    backup.try_into().ok()
}

/// Refuses a release whose live objects may not be those of its newest record.
pub fn check_status(newest: &Object, release: &str) -> Result<(), String> {
    let (status, namespace) = (newest.label("status").unwrap_or("unknown"), newest.namespace().unwrap_or_default());
    let back = format!("`helm history {release} -n {namespace}` and `helm rollback {release} REVISION -n {namespace}`");
    Err(match status {
        "deployed" => return Ok(()),
        "uninstalled" => {
            "it is uninstalled, and only its history is left; install it with `csikeeper import --chart`".into()
        }
        _ if status.starts_with("pending") || status == "uninstalling" => format!(
            "it is {status}, so Helm is at work on it or was killed; wait for Helm, or else return to a good revision \
             with {back}"
        ),
        _ => format!("it is {status}, so its objects may mix two revisions; return to a good one with {back}"),
    })
}

impl Record {
    /// A field of its `Chart.yaml`.
    pub fn chart(&self, field: &str) -> Option<&str> {
        self.0["chart"]["metadata"][field].as_str()
    }

    /// The user's values.
    pub fn values(&self) -> Values {
        self.0["config"].as_object().cloned().unwrap_or_default()
    }

    /// The CRDs of the `crds` folder, the objects, and the hooks.
    pub fn bundle(&self) -> Result<Bundle, ImportError> {
        let mut bundle = rendering::bundle(self.0["manifest"].as_str().unwrap_or_default())?;
        let mut more = Bundle::default();
        for file in items(&self.0["chart"]["files"]) {
            let name = file["name"].as_str().unwrap_or_default();
            if name.starts_with("crds/") && [".yaml", ".yml", ".json"].iter().any(|it| name.ends_with(it)) {
                more.add(name, &file["data"].as_str().and_then(base64::decode).unwrap_or_default())?;
            }
        }
        for hook in items(&self.0["hooks"]) {
            let [path, manifest] = ["path", "manifest"].map(|field| hook[field].as_str().unwrap_or_default());
            more.documents.extend(rendering::bundle(&format!("---\n# Source: {path}\n{manifest}"))?.documents);
        }
        bundle.documents.extend(more.documents);
        Ok(bundle)
    }

    pub fn secrets(&self) -> Vec<Object> {
        self.bundle().map(|bundle| rendering::secrets_of(&bundle)).unwrap_or_default()
    }

    /// Whether the chart has dependencies, whose files Helm does not record.
    pub fn has_subcharts(&self) -> bool {
        !items(&self.0["chart"]["metadata"]["dependencies"]).is_empty()
    }
}

impl Manager {
    /// The tool whose marks a live object has.
    pub fn of(live: &Object) -> Option<Self> {
        let flux = |field| live.label(&format!("helm.toolkit.fluxcd.io/{field}")).filter(|name| is_subdomain(name));
        if let Some((namespace, name)) = flux("namespace").zip(flux("name")) {
            return Some(Self::Flux(namespace.into(), name.into()));
        }
        let mut managers = live.items("/metadata/managedFields").iter().filter_map(|entry| entry["manager"].as_str());
        let is_marked = live.annotation(ARGO_TRACKING).or(live.label(ARGO_INSTANCE)).is_some();
        (is_marked || managers.any(|manager| manager.starts_with("argocd"))).then_some(Self::Argo)
    }

    /// Why the release is refused, and the steps to take.
    pub fn steps(&self) -> String {
        match self {
            Self::Flux(namespace, name) => format!(
                "Flux manages it through HelmRelease {namespace}/{name}, and would install it again. Set spec.suspend \
                 there in Git, wait until that is live, run this command again, and only then remove the HelmRelease. \
                 If that is gone already or is in another cluster, make sure that it is suspended and pass --ignore-gitops"
            ),
            Self::Argo => {
                "Argo CD manages its objects, and would undo each change. Delete the Application without its \
                           objects, with `argocd app delete APP --cascade=false`, and then pass --ignore-gitops"
                    .into()
            }
        }
    }
}

/// `manifest` with the pod template of `live`, which a person has edited.
pub fn with_live_template(manifest: &Object, live: &Object) -> Object {
    let mut manifest = manifest.clone();
    if let Some((template, live)) = manifest.pod_template_mut().zip(live.pod_template()) {
        template.clone_from(live);
        // The operator keeps this mark of `kubectl rollout restart` by itself.
        template.pointer_mut("/metadata/annotations").and_then(|annotations| remove(annotations, RESTARTED_AT));
    }
    manifest
}

/// The value of [`TAKEN_FROM`] for a record.
pub fn origin(newest: &ObjectId) -> String {
    format!("{}/{}", newest.namespace.as_deref().unwrap_or_default(), newest.name)
}

/// Whether two values of [`TAKEN_FROM`] name revisions of one release.
pub fn is_same_release(first: &str, second: &str) -> bool {
    // A record in a Secret has this prefix, and one in a ConfigMap may lack it.
    let release =
        |origin: &str| origin.rsplit_once(".v").map(|(release, _)| release.replace("/sh.helm.release.v1.", "/"));
    release(first) == release(second)
}

/// The key `release` as Helm wrote it: base64, inside a Secret's own.
fn encoded(stored: &Object) -> Option<String> {
    let text = stored.text("/data/release")?;
    if stored.kind() == "Secret" { base64::decode_text(text) } else { Some(text.to_owned()) }
}
