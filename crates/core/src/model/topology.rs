//! What a driver consists of: its CSIDrivers and its workloads.

mod attribution;
#[cfg(test)]
mod tests;

pub(crate) use self::attribution::{DriverIdentity, driver_named_by, is_storage_workload};
use super::workload;
use crate::Object;
use crate::object::keys::STORAGE_GROUP;

/// The parts that some objects, rendered or live, play in a driver.
#[derive(Clone, Debug, Default)]
pub struct DriverTopology<'a> {
    /// The names of the CSIDrivers.
    pub drivers: Vec<&'a str>,
    /// The Deployments, StatefulSets and DaemonSets.
    pub workloads: Vec<&'a Object>,
    /// The workloads that register with the kubelet. A controller can be one too.
    pub node_plugins: Vec<&'a Object>,
}

impl<'a> DriverTopology<'a> {
    pub fn of(objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut topology = Self::default();
        for object in objects {
            if object.is(STORAGE_GROUP, "CSIDriver") {
                topology.drivers.push(object.name());
            } else if workload::is_workload(object) {
                topology.workloads.push(object);
                topology.node_plugins.extend(workload::is_node_plugin(object).then_some(object));
            }
        }
        topology
    }

    /// The names of the CSIDrivers. If there is none, the driver is taken to be named like its resource.
    pub fn drivers_or(&self, resource_name: &'a str) -> Vec<&'a str> {
        if self.drivers.is_empty() { vec![resource_name] } else { self.drivers.clone() }
    }
}
