//! What runs of a driver, whoever has installed it.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::super::walk::{Step, Walk};
use super::{Cause, Problem, controller, near};
use crate::model::kind::CSI_DRIVER;
use crate::model::storage::PersistentVolume;
use crate::model::topology::{DriverIdentity, DriverTopology};
use crate::model::workload;
use crate::object::keys::OWNER_KEY;
use crate::{Object, ObjectId};

pub(in super::super) struct Driver<'a> {
    pub(super) plugins: Vec<&'a Object>,
    /// The workloads with its provisioner, attacher, resizer or snapshotter.
    pub(super) controllers: Vec<&'a Object>,
}

/// No CSI driver has a slash in its name, as `rancher.io/local-path` and the in-tree provisioners do.
pub(super) fn is_csi(name: &str) -> bool {
    !name.is_empty() && !name.contains('/')
}

pub(super) fn of_volume(volume: &Object) -> Option<&str> {
    let volume = PersistentVolume::of(volume.json());
    volume.driver().or(volume.migrated_to())
}

pub(super) fn main_container(workload: &Object) -> Option<&str> {
    workload::main_container(workload.pod_template()?)?["name"].as_str()
}

pub(super) fn find<'a>(walk: &mut Walk<'a>, name: &str) -> Step<Rc<Driver<'a>>> {
    if let Some(known) = walk.drivers.get(name) {
        return Ok(known.clone());
    }
    let topology = DriverTopology::of(walk.facts.storage_workloads()?);
    let objects: Vec<Object> = walk.facts.list(&CSI_DRIVER, None)?.collect();
    let names: BTreeSet<&str> = objects.iter().map(Object::name).chain([name]).collect();
    let identity = |name| {
        let object = objects.iter().find(|object| object.name() == name);
        DriverIdentity { name, owner: object.and_then(|it| it.annotation(OWNER_KEY)), is_installed: object.is_some() }
    };
    let identities: Vec<DriverIdentity<'_>> = names.iter().copied().map(identity).collect();
    let mut plugins = topology.node_plugins_of(&identities);
    let place = names.iter().position(|it| *it == name).unwrap_or_default();
    let controllers = topology.controllers_of(&identities, &plugins).swap_remove(place);
    let driver = Rc::new(Driver { plugins: plugins.swap_remove(place), controllers });
    walk.drivers.insert(name.to_owned(), driver.clone());
    Ok(driver)
}

/// `origin` is what names the driver. A CSIDriver proves nothing, since it outlives an uninstall.
pub(super) fn is_installed(walk: &mut Walk<'_>, name: &str, origin: &ObjectId) -> Step {
    let driver = find(walk, name)?;
    if !(driver.plugins.is_empty() && driver.controllers.is_empty())
        || walk.facts.is_registered(name, None)?
        || controller::has_any_lease(walk, name)?
    {
        return Ok(());
    }
    let others = walk.facts.list(&CSI_DRIVER, None)?.map(|object| object.name().to_owned());
    let hint = near(name, others).map(|other| format!(" If {other} was meant, create it again with that name."));
    let message = format!("{origin} names the driver {name}, which runs nowhere in the cluster.");
    let remedy = format!("Install {name}. It is needed even to delete its volumes.{}", hint.unwrap_or_default());
    let problem = Problem::new(Cause::DriverNotInstalled, origin.clone(), message, remedy);
    // A provisioner that is no CSI driver may have such a name, and shows in none of these ways.
    if !name.contains('.') && origin.kind == "StorageClass" {
        walk.suspect = Some(problem.suspected());
        return Ok(());
    }
    problem.found()
}
