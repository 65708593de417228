//! Generates a driver's objects from `spec.plugin`.

mod check;
mod health;
mod mounts;
mod pod;
mod rbac;
mod role;
mod security;
mod sidecar;
mod spelling;
mod workloads;

use serde_json::{Value, json};

use self::role::{Role, Workload};
use crate::api::{Capability, PluginSpec};
use crate::{Context, Object, Problem};

pub(crate) fn objects(spec: &PluginSpec, driver: &str, context: &Context) -> Result<Vec<Object>, Problem> {
    check::spec(spec, driver)?;
    let mut objects = vec![csi_driver(spec, driver)];
    for role in [Role::Controller, Role::Node].into_iter().filter(|role| role.is_needed(spec)) {
        let workload = Workload::new(spec, driver, context, role);
        objects.extend(rbac::objects(&workload));
        objects.extend(workloads::objects(&workload, &pod::spec(&workload)?));
    }
    let parse = |object| Object::try_from(object).map_err(|error| Problem::invalid(format!("spec.plugin: {error}")));
    objects.into_iter().map(parse).collect()
}

fn csi_driver(spec: &PluginSpec, driver: &str) -> Value {
    let mut fields = spec.csi_driver.clone();
    fields.retain(|_, value| !value.is_null());
    for (field, capability) in FOLLOWING {
        fields.entry(field).or_insert(spec.can(capability).into());
    }
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": driver}, "spec": fields})
}

/// The CSIDriver fields that make pods wait for a sidecar's work.
const FOLLOWING: [(&str, Capability); 2] =
    [("attachRequired", Capability::Attach), ("storageCapacity", Capability::Capacity)];
