//! What is known of well-known drivers. The facts are in `known_drivers.yaml`.

use std::sync::LazyLock;

use serde::Deserialize;

use super::container::containers;
use super::topology::driver_named_by;
use super::workload;
use crate::Object;

static ALL: LazyLock<Vec<KnownDriver>> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("known_drivers.yaml")).unwrap_or_default());

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct KnownDriver {
    name: String,
    pub(crate) attaches: bool,
    startup_taint: Option<String>,
    mounts_die: Option<MountsDie>,
    source: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MountsDie {
    when: When,
    because: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum When {
    Always,
    WithoutHostNetwork,
    WithFlag(String),
    WithoutFlag(String),
    /// One of the driver's classes has a parameter `KEY` whose value contains `TEXT`, for any `KEY=TEXT`.
    WithParameter(Vec<String>),
}

/// Rook puts its namespace before the names of Ceph's drivers, so a name may have a prefix.
pub(crate) fn find(driver: &str) -> Option<&'static KnownDriver> {
    let is_it = |known: &&KnownDriver| match driver.strip_suffix(&known.name) {
        Some(prefix) => prefix.is_empty() || (prefix.ends_with('.') && known.name.ends_with(".ceph.com")),
        None => false,
    };
    ALL.iter().find(is_it)
}

pub(super) fn startup_taints() -> impl Iterator<Item = &'static str> {
    ALL.iter().filter_map(|known| known.startup_taint.as_deref())
}

/// The driver that a node with this taint waits for. The usual form of the key counts for any driver.
pub(crate) fn awaited_by(taint: &str) -> Option<&str> {
    let known = ALL.iter().find(|known| known.startup_taint.as_deref() == Some(taint)).map(|known| known.name.as_str());
    known.or_else(|| taint.strip_suffix("/agent-not-ready").filter(|name| name.split('.').any(|part| part == "csi")))
}

/// Why live mounts end with this node plugin's pods, if the driver is known for that. `objects` hold its classes.
pub(crate) fn mounts_die<'a>(
    driver: &str,
    plugin: &Object,
    objects: impl IntoIterator<Item = &'a Object>,
) -> Option<String> {
    let known = find(driver)?;
    let MountsDie { when, because } = known.mounts_die.as_ref()?;
    let template =
        plugin.pod_template().filter(|it| workload::is_plugin_daemon_set(plugin) && !workload::is_windows(it))?;
    let has_flag = |flag: &str| containers(plugin).any(|container| container.switch(flag) == Some(true));
    let applies = match when {
        When::Always => true,
        When::WithoutHostNetwork => template["spec"]["hostNetwork"] != true,
        When::WithFlag(flag) => has_flag(flag),
        When::WithoutFlag(flag) => !has_flag(flag),
        When::WithParameter(pairs) => {
            objects.into_iter().filter(|it| driver_named_by(it) == Some(driver)).any(|class| {
                let has =
                    |(key, text)| class.json()["parameters"][key].as_str().is_some_and(|value| value.contains(text));
                pairs.iter().filter_map(|pair| pair.split_once('=')).any(has)
            })
        }
    };
    applies.then(|| {
        format!("the mounts of {driver} end with the pods of {}, because {because} ({})", plugin.id(), known.source)
    })
}

/// The first node plugin among one resource's objects whose mounts are known to end with it, and why.
pub(crate) fn fragile_plugin<'a>(name: &str, objects: &'a [Object]) -> Option<(&'a Object, String)> {
    let drivers = objects.iter().filter(|object| object.kind() == "CSIDriver").map(Object::name).chain([name]);
    let mut pairs = drivers.flat_map(|driver| objects.iter().map(move |plugin| (driver, plugin)));
    pairs.find_map(|(driver, plugin)| Some((plugin, mounts_die(driver, plugin, objects)?)))
}

/// Whether the table says how the mounts of these objects' driver fare, so that no guess is needed.
pub(crate) fn covers(objects: &[Object]) -> bool {
    // Whether these use FUSE depends on classes, which users often keep elsewhere.
    let depends_on_classes =
        |known: &KnownDriver| matches!(known.mounts_die, Some(MountsDie { when: When::WithParameter(_), .. }));
    objects
        .iter()
        .filter(|it| it.kind() == "CSIDriver")
        .filter_map(|it| find(it.name()))
        .any(|it| !depends_on_classes(it))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_table_reads_whole_and_each_entry_has_its_source() {
        assert_eq!(ALL.len(), include_str!("known_drivers.yaml").matches("\n- name: ").count());
        assert!(ALL.len() >= 20 && ALL.iter().all(|known| known.source.contains('/')));
    }

    #[test]
    fn mounts_die_only_under_the_condition_of_their_driver() {
        let dies = |driver: &str, host_network: bool, flag: &str, parameters: Value| {
            let volumes = json!([{"hostPath": {"path": "/var/lib/kubelet/plugins_registry"}}]);
            let pod = json!({"hostNetwork": host_network, "containers": [{"args": [flag]}], "volumes": volumes});
            let plugin = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "n"}, "spec": {"template": {"spec": pod}}});
            let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "c"}, "provisioner": driver, "parameters": parameters});
            fragile_plugin(driver, &[plugin, class].map(|object| object.try_into().unwrap())).is_some()
        };
        let cases = [
            ("seaweedfs-csi-driver", true, "", json!({}), true),
            ("nfs.csi.k8s.io", true, "", json!({}), false),
            ("nfs.csi.k8s.io", false, "", json!({}), true),
            ("my.nfs.csi.k8s.io", false, "", json!({}), false),
            ("blob.csi.azure.com", true, "--enable-blobfuse-proxy=true", json!({}), false),
            ("blob.csi.azure.com", true, "--enable-blobfuse-proxy=false", json!({}), true),
            ("csi.juicefs.com", true, "", json!({}), false),
            ("csi.juicefs.com", true, "--by-process", json!({}), true),
            ("rook-ceph.cephfs.csi.ceph.com", true, "", json!({"mounter": "fuse"}), true),
            ("cephfs.csi.ceph.com", true, "", json!({"mounter": "kernel"}), false),
            ("ru.yandex.s3.csi", true, "", json!({"options": "--memory-limit 1000 --no-systemd"}), true),
            ("ebs.csi.aws.com", false, "", json!({}), false),
        ];
        for (driver, host_network, flag, parameters, expected) in cases {
            assert_eq!(dies(driver, host_network, flag, parameters), expected, "{driver} {flag}");
        }
    }

    #[test]
    fn a_startup_taint_is_a_known_one_or_that_of_a_csi_driver() {
        let keys =
            ["pd.csi.storage.gke.io/not-ready", "a.csi.example.com/agent-not-ready", "node.cilium.io/agent-not-ready"];
        assert_eq!(keys.map(awaited_by), [Some("pd.csi.storage.gke.io"), Some("a.csi.example.com"), None]);
    }
}
