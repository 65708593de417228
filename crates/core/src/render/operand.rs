//! The one trait that a managed resource implements: spec in, objects out.

use kube::Resource;
use kube::core::ClusterResourceScope;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::conventions::Conventions;
use super::hook::Hook;
use crate::api::{CloudConfig, ClusterSetting, DeletionPolicy, ManagementState, RestartOnChange, RolloutSpec, TlsSpec};
use crate::{Context, Input, Object, Problem};

/// A cluster-scoped resource that describes a set of objects. Applying, repair, pruning and status are done for it.
///
/// Its CRD needs a status subresource with the schema of [`Status`](crate::api::Status), unless its
/// [`conventions`](Self::conventions) give it another.
pub trait Operand:
    Resource<DynamicType = (), Scope = ClusterResourceScope> + DeserializeOwned + Send + Sync + 'static
{
    /// Whether it is a CSI driver, and so is not Ready until a node has registered it.
    const IS_DRIVER: bool = true;

    /// What the operator must know of the kind besides its objects.
    fn conventions() -> Conventions {
        Conventions::default()
    }

    /// How the resource is to be managed.
    fn settings(&self) -> Settings {
        Settings::default()
    }

    /// Every object that the resource needs. The result must follow from the arguments alone.
    ///
    /// On an error nothing is written, and the objects of the last valid spec are still repaired.
    fn objects(&self, context: &Context) -> Result<Vec<Object>, Problem>;

    /// What is wrong, and yet must not stop the objects from being applied. It keeps the resource from being Ready.
    fn faults(&self, _context: &Context) -> Vec<Problem> {
        Vec::new()
    }

    /// What [`objects`](Self::objects) reads from its context. A change to any of it renders the resource again.
    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    /// The changes to make to the objects, in order.
    fn hooks(&self) -> Vec<Hook> {
        Vec::new()
    }
}

/// How a resource is to be managed. The fields mean what they mean in a StorageDriver's spec.
///
/// To offer them all to your users, put this into your spec with `#[serde(flatten)]`, return it from
/// [`Operand::settings`], and set [`Conventions::settings_in_spec`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Settings {
    /// Whether the operator acts.
    pub management_state: ManagementState,
    /// What deleting the resource does.
    pub deletion_policy: DeletionPolicy,
    /// The namespace for objects that name none. Unset, it is the operator's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Whether to take over existing objects.
    pub adopt: bool,
    /// A trial with a real volume, on a schedule and on a rollout's canary. Its pod runs the operator's own image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<crate::api::ProbeSpec>,
    /// Which Secrets and ConfigMaps restart the workloads that use them.
    #[serde(skip_serializing_if = "is_default")]
    pub restart_on_change: RestartOnChange,
    /// Certificates to keep in Secrets. A webhook configuration annotated `csikeeper.io/inject-ca: IDENTITY` gets that
    /// identity's trust bundle as each `caBundle`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,
    /// How a change reaches the node plugin's pods.
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: RolloutSpec,
    /// A taint to remove from each node once the driver is registered there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_taint: Option<crate::api::StartupTaint>,
    /// The cluster's settings that are not applied. The others are, before the resource's own hooks.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_cluster_settings: Vec<ClusterSetting>,
    /// Where to mount the cloud provider's configuration. Unset, it is mounted nowhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloud_config: Option<CloudConfig>,
    /// The chart to render into [`Context::chart`].
    #[doc(hidden)]
    #[serde(skip)]
    pub chart: Option<crate::api::ChartSpec>,
}

impl Settings {
    /// What can be told of a resource that cannot be decoded as a whole.
    #[doc(hidden)]
    pub fn salvaged(resource: &Object, conventions: &Conventions) -> Option<Self> {
        conventions.settings_in_spec.then(|| Self::deserialize(&resource.json()["spec"]).ok()).flatten()
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
