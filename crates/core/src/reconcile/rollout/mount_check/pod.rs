//! The pod that checks a node's mounts.

use serde_json::json;

use crate::Object;
use crate::model::closure;
use crate::model::container::containers;
use crate::model::mount_check::{LABEL, MOUNTS_VARIABLE, REPORTER, RESULT_FOLDER};
use crate::model::workload::{is_plugin_daemon_set, is_windows};
use crate::reconcile::probe::{SUBCOMMAND, Task};
use crate::reconcile::{ReconcileFacts, Request, Step};
use crate::state::State;

const PODS_FOLDER: &str = "/pods";

/// What the pods of all nodes have in common.
pub(super) struct Template {
    image: String,
    kubelet_dir: String,
}

impl Template {
    /// The error is why there can be no such pod.
    pub(super) fn of(request: &Request, state: &State, facts: &ReconcileFacts) -> Step<Result<Self, &'static str>> {
        let objects = facts.revision(state.target.as_ref())?.into_iter().flat_map(|target| &target.objects);
        let mut plugins = objects.filter(|it| is_plugin_daemon_set(it) && !it.pod_template().is_some_and(is_windows));
        Ok(match (&request.own_image, plugins.find_map(kubelet_dir)) {
            (Some(image), Some(kubelet_dir)) => Ok(Self { image: image.clone(), kubelet_dir }),
            (None, _) => Err("the operator does not know its own image; start it with --image"),
            (_, None) => Err("the node plugin does not show the kubelet's directory; remove the field"),
        })
    }

    /// A process that waits for a hung mount may survive any signal, and its container then never ends. So another
    /// container reports, and the pod is deleted without a grace period.
    pub(super) fn pod(&self, request: &Request, name: &str, node: &str, mounts: &[&str]) -> Option<Object> {
        let result = json!({"name": "result", "mountPath": RESULT_FOLDER});
        let pods = json!({
            "name": "pods", "mountPath": PODS_FOLDER, "mountPropagation": "HostToContainer", "readOnly": true,
        });
        let task = |task: Task| json!({"name": Task::VARIABLE, "value": task.name()});
        let container = |name: &str, env, volume_mounts| {
            json!({
                "name": name,
                "image": self.image,
                "args": [SUBCOMMAND, PODS_FOLDER],
                "env": env,
                "volumeMounts": volume_mounts,
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "capabilities": {"drop": ["ALL"]},
                    "readOnlyRootFilesystem": true,
                },
            })
        };
        let listed = json!({"name": MOUNTS_VARIABLE, "value": mounts.join(" ")});
        let resource = &request.resource;
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": name,
                "namespace": request.operator_namespace,
                "labels": {LABEL: closure::mark(&request.owner)},
                "ownerReferences": [{
                    "apiVersion": resource.api_version(),
                    "kind": resource.kind(),
                    "name": resource.name(),
                    "uid": resource.uid(),
                }],
            },
            // It requests no resources, so that it fits on a node that is full.
            "spec": {
                "nodeName": node,
                "tolerations": [{"operator": "Exists"}],
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 0,
                // The account gives it the operator's image pull secrets.
                "serviceAccountName": request.operator_name,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                // Only root may enter the kubelet's directory.
                "securityContext": {"runAsUser": 0, "runAsGroup": 0, "seLinuxOptions": {"type": "spc_t"}},
                "containers": [
                    container("check", json!([task(Task::CheckMounts), listed]), json!([result, pods])),
                    container(REPORTER, json!([task(Task::ReportMounts)]), json!([result])),
                ],
                "volumes": [
                    {"name": "result", "emptyDir": {}},
                    {"name": "pods", "hostPath": {"path": format!("{}/pods", self.kubelet_dir), "type": "Directory"}},
                ],
            },
        });
        pod.try_into().ok()
    }
}

/// The directory of the kubelet that a node plugin registers with.
fn kubelet_dir(plugin: &Object) -> Option<String> {
    let paths = plugin.items("/spec/template/spec/volumes").iter().filter_map(|it| it["hostPath"]["path"].as_str());
    let mounted = paths.filter_map(|path| path.split_once("/plugins_registry")).map(|(parent, _)| parent.to_owned());
    let sockets = containers(plugin).filter_map(|container| container.flag("kubelet-registration-path"));
    let named = sockets.filter_map(|socket| Some(socket.split_once("/plugins/")?.0.to_owned()));
    mounted.chain(named).next()
}
