//! How a SnapshotStack becomes objects.

mod controller;
mod definitions;
mod service;
mod snapshotters;
#[cfg(test)]
mod tests;
mod webhook;

use kube::ResourceExt;
use serde_json::Value;

use super::conventions::Conventions;
use super::hook::Hook;
use crate::api::SnapshotStack;
use crate::{Context, Input, Object, Operand, Problem, Settings};

/// The release of the Kubernetes project's snapshot API that the CRDs match, and that the controller is pinned to.
const RELEASE: &str = "8.6.0";
const NAME: &str = "cluster";

impl Operand for SnapshotStack {
    const IS_DRIVER: bool = false;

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
            restart_on_change: webhook::restart_on_change(&spec.webhook),
            tls: webhook::certificates(&spec.webhook),
            ignore_cluster_settings: spec.ignore_cluster_settings.clone(),
            ..Settings::default()
        }
    }

    fn inputs(&self) -> Vec<Input> {
        [controller::inputs(), snapshotters::inputs()].concat()
    }

    fn faults(&self, context: &Context) -> Vec<Problem> {
        let other = controller::other(context).ok().flatten().filter(|_| !self.spec.adopt);
        other.map(controller::conflict).into_iter().chain(snapshotters::unserved(&self.spec, context)).collect()
    }

    fn hooks(&self) -> Vec<Hook> {
        vec![Hook::log_level(self.spec.log_level), Hook::patches(&self.spec.patches)]
    }

    fn objects(&self, context: &Context) -> Result<Vec<Object>, Problem> {
        let (spec, name) = (&self.spec, self.name_any());
        if name != NAME {
            return Err(Problem::invalid(format!(
                "metadata.name is {name}, but a cluster has one SnapshotStack; name it {NAME}"
            )));
        }
        snapshotters::check_groups(spec, context)?;
        let mut objects = definitions::all(spec.group_snapshots);
        objects.extend(controller::objects(spec, &objects, context)?);
        if spec.webhook.enabled {
            objects.extend(webhook::objects(spec, context)?);
        }
        let object = |value| Object::try_from(value).map_err(|error| Problem::invalid(format!("spec: {error}")));
        objects.into_iter().map(object).collect()
    }
}

/// The value of [`AFTER`] that names these objects.
fn after(objects: &[Value]) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let entry = |object: &Value| format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]));
    objects.iter().map(entry).collect::<Vec<_>>().join(",")
}
