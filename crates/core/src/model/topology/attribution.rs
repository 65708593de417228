//! Which driver an object belongs to. A node plugin tells its driver's name only to the kubelet, so this goes by hints.

use super::DriverTopology;
use crate::Object;
use crate::model::container::containers;
use crate::model::node::NodeSet;
use crate::model::provider::Provider;
use crate::model::sidecars::{self, Role};
use crate::model::workload::{self, mentioned};
use crate::object::keys::{OWNER_KEY, SNAPSHOT_GROUP, STORAGE_GROUP};

/// What is known of a driver whose node plugins are sought.
pub(crate) struct DriverIdentity<'a> {
    pub(crate) name: &'a str,
    /// The resource that manages its CSIDriver, as `Kind/name`.
    pub(crate) owner: Option<&'a str>,
    /// Whether it has a CSIDriver or is registered on a node, and so is more than a name in a volume or class.
    pub(crate) is_installed: bool,
}

/// Whether a workload seems to be a driver's node plugin.
type Hint = fn(&Object, &DriverIdentity<'_>) -> bool;

/// The strongest comes first.
const HINTS: [Hint; 4] = [has_socket_of, mentions, shares_owner, is_named_like];

impl<'a> DriverTopology<'a> {
    /// The drivers that a workload of one resource registers: those that its pod spec names, or all if it names none.
    /// Empty if it is no node plugin.
    pub(crate) fn registered_by(&self, workload: &Object, resource_name: &'a str, nodes: &NodeSet) -> Vec<String> {
        if !workload::is_node_plugin(workload) {
            return Vec::new();
        }
        // With no CSIDriver to go by, the kubelets know the driver's name, which need not be the resource's.
        if let (true, Some(provider)) = (self.drivers.is_empty(), Provider::of(workload.json())) {
            let named: Vec<String> =
                nodes.drivers().into_iter().filter(|it| provider.names(it)).map(Into::into).collect();
            if !named.is_empty() {
                return named;
            }
        }
        let drivers = self.drivers_or(resource_name);
        let all = || drivers.iter().map(ToString::to_string);
        let named = if drivers.len() > 1 { mentioned(workload, &all().collect()) } else { Vec::new() };
        if named.is_empty() { all().collect() } else { named }
    }

    /// The node plugins of each of a cluster's `drivers`, in the order of `drivers`.
    ///
    /// A workload with a registrar counts even if it mounts no `plugins_registry`, since that may be the fault to
    /// report. Each plugin goes to the drivers that the strongest hint gives. The plugins that no hint places go to
    /// every installed driver that has none.
    pub(crate) fn node_plugins_of(&self, drivers: &[DriverIdentity<'_>]) -> Vec<Vec<&'a Object>> {
        let is_plugin = |object: &&Object| {
            workload::is_node_plugin(object) || sidecars::of(object).any(|sidecar| sidecar.role == Role::Registrar)
        };
        let mut unplaced: Vec<&Object> = self.workloads.iter().copied().filter(is_plugin).collect();
        let mut placed = vec![Vec::new(); drivers.len()];
        for hint in HINTS {
            unplaced.retain(|plugin| {
                let mut is_placed = false;
                for (_, plugins) in drivers.iter().zip(&mut placed).filter(|(driver, _)| hint(plugin, driver)) {
                    plugins.push(*plugin);
                    is_placed = true;
                }
                !is_placed
            });
        }
        for (driver, plugins) in drivers.iter().zip(&mut placed) {
            if driver.is_installed && plugins.is_empty() {
                plugins.extend(&unplaced);
            }
        }
        placed
    }

    /// The workloads with a provisioner, attacher, resizer or snapshotter, for each of `drivers` in their order. `plugins`
    /// are the drivers' node plugins. Each workload goes to the drivers that the strongest hint gives.
    pub(crate) fn controllers_of(
        &self,
        drivers: &[DriverIdentity<'_>],
        plugins: &[Vec<&'a Object>],
    ) -> Vec<Vec<&'a Object>> {
        type Hint = fn(&Object, &DriverIdentity<'_>, &[&Object]) -> bool;
        let hints: [Hint; 6] = [
            |workload, _, plugins| plugins.contains(&workload),
            |workload, driver, _| mentions(workload, driver),
            |workload, driver, _| shares_owner(workload, driver),
            |workload, _, plugins| plugins.iter().any(|plugin| shares_program(workload, plugin)),
            |workload, driver, _| is_named_like(workload, driver),
            |workload, _, plugins| {
                plugins.iter().any(|it| it.namespace() == workload.namespace().filter(|it| *it != "kube-system"))
            },
        ];
        let roles = [Role::Provisioner, Role::Attacher, Role::Resizer, Role::Snapshotter];
        let mut placed = vec![Vec::new(); drivers.len()];
        for workload in self.workloads.iter().filter(|it| sidecars::of(it).any(|sidecar| roles.contains(&sidecar.role)))
        {
            let owners = |hint: Hint| (0..drivers.len()).filter(move |at| hint(workload, &drivers[*at], &plugins[*at]));
            for at in hints.into_iter().find(|hint| owners(*hint).next().is_some()).into_iter().flat_map(owners) {
                placed[at].push(*workload);
            }
        }
        placed
    }
}

/// The driver that a CSIDriver or class names. `None` for a name with a slash, which no CSI driver can have.
pub(crate) fn driver_named_by(object: &Object) -> Option<&str> {
    let name = match (object.group(), object.kind()) {
        (STORAGE_GROUP, "CSIDriver") => Some(object.name()),
        (STORAGE_GROUP, "StorageClass") => object.text("/provisioner"),
        (SNAPSHOT_GROUP, "VolumeSnapshotClass") => object.text("/driver"),
        _ => None,
    };
    name.filter(|name| !name.contains('/'))
}

/// Whether a workload is part of a driver or of the snapshot stack. `names_driver` says whether its pod spec names one.
pub(crate) fn is_storage_workload(workload: &Object, names_driver: bool) -> bool {
    workload.annotation(OWNER_KEY).is_some()
        || sidecars::of(workload).next().is_some()
        || sidecars::is_snapshot_controller(workload)
        // Other kubelet plugins, such as those for devices, register in the same folder.
        || (names_driver && workload::is_node_plugin(workload))
}

fn has_socket_of(plugin: &Object, driver: &DriverIdentity<'_>) -> bool {
    let mut paths = containers(plugin).filter_map(|container| container.flag("kubelet-registration-path"));
    paths.any(|path| path.split('/').any(|folder| folder == driver.name))
}

fn mentions(plugin: &Object, driver: &DriverIdentity<'_>) -> bool {
    !mentioned(plugin, &[driver.name.to_owned()].into()).is_empty()
}

fn shares_owner(plugin: &Object, driver: &DriverIdentity<'_>) -> bool {
    driver.owner.is_some() && driver.owner == plugin.annotation(OWNER_KEY)
}

/// Whether the first label of the driver's name is a word of the plugin's, as with `nfs.csi.k8s.io` and `csi-nfs-node`.
fn is_named_like(plugin: &Object, driver: &DriverIdentity<'_>) -> bool {
    let first = driver.name.split('.').next().filter(|first| *first != "csi");
    driver.is_installed && first.is_some_and(|first| format!("-{}-", plugin.name()).contains(&format!("-{first}-")))
}

/// Whether the two run the same driver's image, in whatever version.
fn shares_program(first: &Object, second: &Object) -> bool {
    let image = |workload: &Object| {
        let container = workload::main_container(workload.pod_template()?).filter(|it| !sidecars::is_sidecar(it))?;
        let image = container["image"].as_str()?;
        let name = workload::program(container)?;
        Some(image[..image.rfind('/').map_or(0, |slash| slash + 1)].to_owned() + name)
    };
    image(first).is_some_and(|own| Some(own) == image(second))
}
