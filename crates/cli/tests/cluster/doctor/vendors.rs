//! A control plane on which csikeeper was never installed.

use std::fs;
use std::process::Command;

use csikeeper_testkit::{Cluster, Options, Tier, command, corpus};
use serde_json::{Value, json};

use super::{are, doctor, findings};
use crate::world::{assert_says, list};

#[test]
fn doctor_needs_nothing_installed_and_agrees_with_the_api_server() {
    if !Tier::ControlPlane.available() {
        return;
    }
    let cluster = Cluster::start(&Options::default()).unwrap();
    assert_eq!(findings(cluster.kubeconfig(), &[]), (0, Vec::new()));
    vendors_drivers_raise_no_false_alarm(&cluster);
    pod_security_is_judged_as_admission_judges_it(&cluster);
    every_page_of_a_list_is_read(&cluster);
}

fn create(cluster: &Cluster, flags: &[&str], items: &[Value]) -> Result<String, String> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let created = command::pipe(cluster.kubectl().args(["create", "--validate=false", "-f", "-"]).args(flags), &list);
    created.map_err(|error| format!("{error:#}"))
}

fn vendors_drivers_raise_no_false_alarm(cluster: &Cluster) {
    let Some(corpus) = corpus() else { return };
    let apply =
        |arguments: &[&str]| command::output(cluster.kubectl().args(["apply", "--server-side"]).args(arguments));
    for folder in ["snapshot/crds-v8.6.0", "snapshot/controller"] {
        apply(&["-f", corpus.join(folder).to_str().unwrap()]).unwrap();
    }
    command::output(cluster.kubectl().args(["wait", "--for=condition=Established", "crd", "--all"])).unwrap();
    let folders =
        fs::read_dir(corpus.join("drivers")).unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let folders: Vec<String> =
        folders.filter(|folder| !(folder.ends_with("-old") || folder.ends_with("-helm"))).collect();
    for folder in &folders {
        let import = |flags: &[&str]| {
            command::output(
                Command::new(env!("CARGO_BIN_EXE_csikeeper")).args(["import", folder, "-o", "json"]).args(flags),
            )
        };
        let resource: Value =
            serde_json::from_str(&import(&[]).or_else(|_| import(&["-n", "kube-system"])).unwrap()).unwrap();
        create(cluster, &[], list(&resource["spec"]["manifests"])).unwrap();
    }

    // With no node, controllers truly cannot run.
    let mut found = findings(cluster.kubeconfig(), &[]).1;
    found.retain(|line| !line.contains("is Unschedulable"));
    let left_to_users = [
        ("Error missing-config-map", "default/ceph-csi-encryption-kms-config"),
        ("Error missing-secret", "kube-system/digitalocean"),
        ("Warning sidecar-rights", "volumeattributesclasses"),
        ("Error missing-secret", "kube-system/cloud-config"),
    ];
    assert!(are(&found, &left_to_users), "{found:#?}");

    let report: Value = serde_json::from_slice(&doctor(cluster.kubeconfig(), &["-o", "json"]).stdout).unwrap();
    assert_eq!(list(&report["drivers"]).len(), folders.len());
    let plugins: Vec<&Value> =
        list(&report["drivers"]).iter().flat_map(|driver| list(&driver["nodePlugins"])).collect();
    assert!(
        plugins.len() == folders.len() && plugins.iter().all(|one| plugins.iter().filter(|it| it == &one).count() == 1),
        "{report:#}"
    );
}

fn pod_security_is_judged_as_admission_judges_it(cluster: &Cluster) {
    let cases = [
        ("/hostNetwork", json!(false)),
        ("/hostNetwork", json!(true)),
        ("/hostIPC", json!(true)),
        ("/volumes", json!([{"name": "a", "hostPath": {"path": "/a"}}])),
        ("/volumes", json!([{"name": "a", "nfs": {"server": "a", "path": "/a"}}])),
        ("/volumes", json!([{"name": "a", "emptyDir": {}}])),
        ("/securityContext/runAsNonRoot", Value::Null),
        ("/securityContext/runAsUser", json!(0)),
        ("/securityContext/seccompProfile", Value::Null),
        ("/securityContext/seccompProfile", json!({"type": "Unconfined"})),
        ("/securityContext/appArmorProfile", json!({"type": "Unconfined"})),
        ("/securityContext/seLinuxOptions", json!({"type": "spc_t"})),
        ("/securityContext/seLinuxOptions", json!({"level": "s0"})),
        ("/containers/0/ports", json!([{"containerPort": 80, "hostPort": 80}])),
        ("/containers/0/securityContext", json!({"privileged": true})),
        ("/containers/0/securityContext/allowPrivilegeEscalation", Value::Null),
        ("/containers/0/securityContext/capabilities/drop", json!([])),
        ("/containers/0/securityContext/capabilities/add", json!(["NET_BIND_SERVICE"])),
        ("/containers/0/securityContext/capabilities/add", json!(["CHOWN"])),
        ("/containers/0/securityContext/capabilities/add", json!(["SYS_ADMIN"])),
    ];
    for level in ["baseline", "restricted"] {
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        let mut objects =
            vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": level, "labels": labels}})];
        objects
            .push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a", "namespace": level}}));
        let mut pods = Vec::new();
        for (index, (pointer, value)) in cases.iter().enumerate() {
            let own = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
            let mut spec = json!({
                "serviceAccountName": "a",
                "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                "containers": [{"name": "a", "image": "livenessprobe:v2", "securityContext": own}],
            });
            let (parent, field) = pointer.rsplit_once('/').unwrap();
            spec.pointer_mut(parent).unwrap()[field] = value.clone();
            let (metadata, labels) = (json!({"name": format!("case-{index}x"), "namespace": level}), json!({"a": "b"}));
            let set = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
            objects.push(json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": set}));
            pods.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
        }
        create(cluster, &[], &objects).unwrap();
        let refusals = create(cluster, &["--dry-run=server"], &pods).unwrap_err();
        let found = findings(cluster.kubeconfig(), &[]).1;
        for (index, case) in cases.iter().enumerate() {
            let is_refused = refusals.contains(&format!("\"case-{index}x\" is forbidden: violates PodSecurity"));
            let words = format!("pod-security StatefulSet/case-{index}x: the namespace enforces the level {level}");
            assert_eq!(found.iter().any(|line| line.contains(&words)), is_refused, "{level} {case:?}: {refusals}");
        }
    }
}

fn every_page_of_a_list_is_read(cluster: &Cluster) {
    let class = |index| json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": format!("c{index}")}, "provisioner": "gone.io"});
    create(cluster, &[], &(0..260).map(class).collect::<Vec<_>>()).unwrap();
    let found = findings(cluster.kubeconfig(), &[]).1;
    assert_eq!(found.iter().filter(|line| line.contains("driver-gone")).count(), 260);
    let text = String::from_utf8(doctor(cluster.kubeconfig(), &[]).stdout).unwrap();
    assert_says(&text, &["warning[driver-gone]: 250 more, which -o json lists"]);
}
