//! PmemCSIDeployment, the resource of the discontinued PMEM-CSI operator, as its release v1.1.0 defined it.
//!
//! This crate does no I/O, and uses only what `csikeeper-core` offers to any vendor.

mod access;
mod live;
mod spec;
mod status;
mod workloads;

use std::borrow::Cow;

use csikeeper_core::api::ClusterSetting;
use csikeeper_core::conventions::Conventions;
use csikeeper_core::{Context, Object, Operand, Problem, Settings, manifest};
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{ClusterResourceScope, ObjectMeta};
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use crate::spec::{Driver, Spec};

/// The name of the CRD.
#[doc(hidden)]
pub const DEFINITION: &str = "pmemcsideployments.pmem-csi.intel.com";
/// The key in [`Context::defaults`] of the driver image for a resource that names none. The value `self` stands for
/// the operator's own image.
pub const IMAGE_KEY: &str = "image";

const GROUP: &str = "pmem-csi.intel.com";
const PLURAL: &str = "pmemcsideployments";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Every kind that a release with this resource has created.
const INHERITED_KINDS: &[(&str, &str)] = &[
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("v1", "ServiceAccount"),
    ("v1", "Service"),
    ("v1", "ConfigMap"),
    (RBAC, "Role"),
    (RBAC, "RoleBinding"),
    (RBAC, "ClusterRole"),
    (RBAC, "ClusterRoleBinding"),
    ("storage.k8s.io/v1", "CSIDriver"),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
];

/// One installation of the PMEM-CSI driver. Its name is the driver's name.
#[derive(Clone, Debug, Deserialize)]
pub struct PmemCsiDeployment {
    metadata: ObjectMeta,
    spec: Option<Spec>,
}

/// The CRD. It accepts whatever that of v1.1.0 accepts, and adds what a standard `Ready` condition needs.
pub fn definition() -> Result<Object, Problem> {
    let documents = manifest::read("definition.yaml", include_bytes!("definition.yaml"));
    let document = documents?.pop();
    document.map(|document| document.object).ok_or_else(|| Problem::invalid("definition.yaml is empty"))
}

/// The rights that an operator needs for this kind, for [`Installation::rules`](csikeeper_core::Installation::rules).
pub fn rules() -> Vec<PolicyRule> {
    let rule = |subresource: &str, verbs: &[&str]| PolicyRule {
        api_groups: Some(vec![GROUP.into()]),
        resources: Some(vec![format!("{PLURAL}{subresource}")]),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..PolicyRule::default()
    };
    vec![rule("", &["get", "list", "watch", "patch"]), rule("/status", &["patch"]), rule("/finalizers", &["update"])]
}

impl Operand for PmemCsiDeployment {
    fn conventions() -> Conventions {
        let mut conventions = Conventions::default();
        conventions.owner_references = true;
        conventions.inherited_kinds = INHERITED_KINDS;
        conventions.fixed = Some(live::fixed);
        conventions.keep = Some(live::keep);
        conventions.status = Some(status::present);
        conventions
    }

    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        // As in the DaemonSet's own strategy, it is one node unless the spec says otherwise.
        let asked = self
            .spec
            .as_ref()
            .filter(|spec| spec.max_unavailable != "")
            .and_then(|spec| IntOrString::deserialize(&spec.max_unavailable).ok());
        settings.rollout.max_unavailable = asked.or(Some(IntOrString::Int(1)));
        if self.spec.as_ref().is_some_and(|spec| !spec.kubelet_dir.is_empty()) {
            settings.ignore_cluster_settings.push(ClusterSetting::KubeletDir);
        }
        settings
    }

    fn objects(&self, context: &Context) -> Result<Vec<Object>, Problem> {
        let driver = Driver::new(self.name_any(), self.spec.clone().unwrap_or_default(), context)?;
        let registration = json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSIDriver",
            "metadata": driver.metadata(&driver.name),
            "spec": {
                "attachRequired": false,
                "podInfoOnMount": true,
                "storageCapacity": true,
                "volumeLifecycleModes": ["Persistent", "Ephemeral"],
            },
        });
        let objects = access::objects(&driver).into_iter().chain(workloads::objects(&driver)).chain([registration]);
        let objects = objects.map(|object| live::record_secrets(object, &context.observed));
        objects.map(|object| Ok(object.try_into()?)).collect()
    }
}

// The derive would make `spec` required, and a resource without one is valid.
impl Resource for PmemCsiDeployment {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "PmemCSIDeployment".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        GROUP.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1beta1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
