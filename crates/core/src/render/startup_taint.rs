//! Letting the node plugin onto nodes that have the startup taint.

use serde_json::json;

use crate::api::StartupTaint;
use crate::model::placement::ignores_taint;
use crate::model::topology::DriverTopology;
use crate::model::workload::is_plugin_daemon_set;
use crate::object::keys::STARTUP_TAINT;
use crate::object::{child, items, set};
use crate::{Object, Problem};

/// A template that tolerates the taint already stays as it is, so its pods do not restart. `name` stands in for the
/// driver's name if the objects hold no CSIDriver.
pub(super) fn tolerate(objects: &mut [Object], taint: &StartupTaint, name: &str) -> Result<(), Problem> {
    taint.check()?;
    if !objects.iter().any(is_plugin_daemon_set) {
        return Err(Problem::invalid(
            "spec.startupTaint is set, but no DaemonSet is a node plugin, so the taint would never be removed; remove \
             the field, or add the node plugin",
        ));
    }
    let drivers = DriverTopology::of(objects.iter()).drivers;
    let driver = drivers.first().filter(|_| !drivers.contains(&name)).map_or(name, |first| first);
    let mark = format!("{}={driver}", taint.key);
    for plugin in objects.iter_mut().filter(|object| is_plugin_daemon_set(object)) {
        plugin.set_annotation(STARTUP_TAINT, &mark);
        let pod = plugin.pod_template_mut().map(|template| child(template, "spec"));
        if let Some(pod) = pod.filter(|pod| !ignores_taint(pod, &taint.key)) {
            let added = json!({"key": taint.key, "operator": "Exists"});
            let tolerations = items(&pod["tolerations"]).iter().cloned().chain([added]).collect();
            set(pod, "tolerations", tolerations);
        }
    }
    Ok(())
}
