//! How a StorageDriver becomes objects.

use kube::ResourceExt;
use serde_json::Value;

use super::classes;
use super::conventions::Conventions;
use super::hook::Hook;
use crate::api::{PluginSpec, StorageDriver};
use crate::model::topology::DriverTopology;
use crate::{Context, Object, Operand, Problem, Reason, Settings};

impl Operand for StorageDriver {
    fn conventions() -> Conventions {
        Conventions::built_in()
    }

    fn settings(&self) -> Settings {
        let spec = &self.spec;
        Settings {
            management_state: spec.management_state,
            deletion_policy: spec.deletion_policy,
            namespace: spec.namespace.clone(),
            adopt: spec.adopt,
            probe: spec.probe.clone(),
            restart_on_change: spec.restart_on_change.clone().unwrap_or_default(),
            tls: spec.tls.clone(),
            rollout: spec.rollout.clone().unwrap_or_default(),
            startup_taint: spec.startup_taint.clone(),
            ignore_cluster_settings: spec.ignore_cluster_settings.clone(),
            cloud_config: spec.cloud_config.clone(),
            chart: spec.chart.clone(),
        }
    }

    fn hooks(&self) -> Vec<Hook> {
        vec![Hook::log_level(self.spec.log_level), Hook::patches(&self.spec.patches)]
    }

    fn objects(&self, context: &Context) -> Result<Vec<Object>, Problem> {
        let (spec, name) = (&self.spec, self.name_any());
        let mut objects = match (&spec.plugin, &spec.chart, spec.manifests.as_slice()) {
            (Some(plugin), None, []) => plugin.objects(&name, context)?,
            (None, Some(_), []) => context.chart.as_deref().map(<[Object]>::to_vec).ok_or_else(|| {
                Problem::new(Reason::ChartUnavailable, "spec.chart has not been rendered; run `csikeeper render`")
            })?,
            (None, None, []) => {
                return Err(Problem::invalid(
                    "spec.manifests is empty and spec.plugin is unset, as is spec.chart; fill the first with `csikeeper \
                     import`, or set one of the others. To uninstall, keep it and set managementState: Removed",
                ));
            }
            (None, None, manifests) => parse("manifests", manifests)?,
            (plugin, _, manifests) => {
                let first = if manifests.is_empty() { "chart" } else { "manifests" };
                let second = if plugin.is_some() { "plugin" } else { "chart" };
                return Err(Problem::invalid(format!(
                    "spec.{first} and spec.{second} are both set; keep one, and put objects of your own in \
                     spec.extraManifests"
                )));
            }
        };
        check_driver_name(&name, &objects)?;
        objects.extend(parse("extraManifests", &spec.extra_manifests)?);
        objects.extend(classes::storage(&spec.storage_classes, &name, spec.plugin.as_ref())?);
        objects.extend(classes::snapshot(&spec.volume_snapshot_classes, &name)?);
        Ok(objects)
    }
}

impl PluginSpec {
    /// The CSIDriver, the workloads and their RBAC for the driver `driver_name`, in `context.namespace`.
    ///
    /// A problem names the field by its path in a StorageDriver, `spec.plugin`.
    ///
    /// ```
    /// use csikeeper_core::Context;
    /// use csikeeper_core::api::{Capability, PluginSpec};
    ///
    /// let mut plugin = PluginSpec::new("example.com/disk:v1");
    /// plugin.capabilities.push(Capability::Provision);
    /// let objects = plugin.objects("disk.example.com", &Context::new("storage"))?;
    /// assert!(objects.iter().any(|object| object.id().to_string() == "DaemonSet storage/disk-example-com-node"));
    /// # Ok::<(), csikeeper_core::Problem>(())
    /// ```
    pub fn objects(&self, driver_name: &str, context: &Context) -> Result<Vec<Object>, Problem> {
        crate::render::plugin::objects(self, driver_name, context)
    }
}

fn parse(field: &str, values: &[Value]) -> Result<Vec<Object>, Problem> {
    let parse = |(index, value): (usize, &Value)| {
        Object::try_from(value.clone()).map_err(|error| Problem::invalid(format!("spec.{field}[{index}]: {error}")))
    };
    values.iter().enumerate().map(parse).collect()
}

fn check_driver_name(name: &str, objects: &[Object]) -> Result<(), Problem> {
    let drivers = DriverTopology::of(objects).drivers;
    if drivers.is_empty() || drivers.contains(&name) {
        return Ok(());
    }
    Err(Problem::invalid(format!(
        "metadata.name is {name}, but spec.manifests holds CSIDriver {}; name this resource after the driver",
        drivers.join(" and ")
    )))
}
