use super::Severity::{Error, Warning};
use super::*;

#[test]
fn rights_are_those_that_rbac_would_grant() {
    let all = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let mut by_name = all.clone();
    by_name[0]["resourceNames"] = json!(["one"]);
    let subject = |kind: &str, name: &str| json!({"kind": kind, "name": name, "namespace": "a"});
    let account = subject("ServiceAccount", "a-controller");
    let cases = [
        (kind::CLUSTER_ROLE_BINDING, &account, &all, true),
        (kind::CLUSTER_ROLE_BINDING, &subject("Group", "system:serviceaccounts:a"), &all, true),
        (kind::CLUSTER_ROLE_BINDING, &subject("User", "system:serviceaccount:a:a-controller"), &all, true),
        (kind::CLUSTER_ROLE_BINDING, &subject("Group", "system:serviceaccounts:b"), &all, false),
        (kind::CLUSTER_ROLE_BINDING, &account, &by_name, false),
        (kind::ROLE_BINDING, &account, &all, false),
    ];
    let mut driver = Sample::new("a");
    driver.object("ClusterRole")["rules"][0]["verbs"] = json!(["get", "list", "watch"]);
    for (kind, subject, rules, granted) in cases {
        let role = json!({"kind": "ClusterRole", "name": "whole"});
        let metadata = if kind == kind::ROLE_BINDING { json!({"namespace": "a"}) } else { json!({}) };
        let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"of": "whole"}}]});
        let cluster = [
            object(&kind, "more", json!({"metadata": metadata, "roleRef": role, "subjects": [subject]})),
            object(&kind::CLUSTER_ROLE, "whole", json!({"aggregationRule": selectors})),
            object(&kind::CLUSTER_ROLE, "part", json!({"metadata": {"labels": {"of": "whole"}}, "rules": rules})),
        ];
        let lacking =
            [(Warning, Check::SidecarRights, "provisioner needs these rights: create, delete persistentvolumes")];
        assert_finds(&check(&driver.change(), &cluster), if granted { &[] } else { &lacking });
    }
}

#[test]
fn needs_follow_the_release_and_the_flags() {
    let cases = [
        ("csi-attacher:v4.12.0", json!([]), "patch volumeattachments/status", true),
        ("csi-provisioner:v5.0.1", json!([]), "patch persistentvolumes", true),
        ("csi-snapshotter:v8.6.0", json!([]), "update, patch volumesnapshotcontents/status", true),
        ("csi-resizer:v2.0.0", json!([]), "list, watch volumeattributesclasses", true),
        (
            "csi-resizer:v2.0.0",
            json!(["--feature-gates=VolumeAttributesClass=false"]),
            "volumeattributesclasses",
            false,
        ),
        ("snapshot-controller:v8.6.0", json!(["--enable-distributed-snapshotting"]), "list, watch nodes", true),
        ("csi-attacher:v2.1.0", json!([]), "volumeattachments/status", false),
        ("csi-resizer:v2.2.1", json!([]), "list, watch pods", true),
        ("csi-resizer:v2.2.1", json!(["-handle-volume-inuse-error=false"]), "pods", false),
        (
            "csi-resizer:v1.14.0",
            json!(["--feature-gates=A=true,VolumeAttributesClass=true"]),
            "volumeattributesclasses",
            true,
        ),
        (
            "csi-provisioner:v6.3.0",
            json!(["--leader-election", "--leader-election-namespace", "b"]),
            "leases (coordination.k8s.io) in b",
            true,
        ),
        ("csi-provisioner:v6.3.0", json!(["--leader-election", "--leader-election-namespace=$(OWN)"]), "leases", false),
        ("csi-provisioner:v6.3.0", json!(["--enable-capacity"]), "csistoragecapacities", true),
        ("local-path-provisioner:v0.0.30", json!([]), "", false),
    ];
    for (image, args, words, is_needed) in cases {
        let mut driver = Sample::new("a");
        let env = json!([{"name": "OWN", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]);
        driver.pod("Deployment")["containers"][1] = json!({"name": "side", "image": image, "args": args, "env": env});
        let findings = check(&driver.change(), &[]);
        assert_eq!(
            findings.iter().any(|found| found.message.contains(words)),
            is_needed,
            "{image} {args}: {findings:#?}"
        );
    }
}

#[test]
fn a_reference_is_missing_unless_it_exists_or_will() {
    let mut driver = Sample::new("a");
    driver.pod("DaemonSet")["serviceAccountName"] = "old".into();
    driver.pod("DaemonSet")["containers"][0]["env"] = json!([
        {"name": "A", "valueFrom": {"secretKeyRef": {"name": "cloud", "key": "token"}}},
        {"name": "B", "valueFrom": {"configMapKeyRef": {"name": "extra", "key": "b", "optional": true}}},
    ]);
    let in_a = |kind, name, data: Value| object(kind, name, json!({"metadata": {"namespace": "a"}, "data": data}));
    let (account, mut change) = (in_a(&kind::SERVICE_ACCOUNT, "old", Value::Null), driver.change());
    let no_account = (Error, Check::MissingServiceAccount, "ServiceAccount a/old");
    assert_finds(
        &check(&change, &[]),
        &[no_account, (Warning, Check::MissingSecret, "Secret a/cloud, which does not exist")],
    );

    let cluster = [account.clone(), in_a(&kind::SECRET, "cloud", json!({"other": ""}))];
    assert_finds(&check(&change, &cluster), &[(Warning, Check::MissingSecret, "the key token")]);
    change.provided = objects(&[in_a(&kind::SECRET, "cloud", Value::Null)]);
    assert_finds(&check(&change, &cluster), &[]);
    change.pruned = objects(&[account]);
    assert_finds(&check(&change, &cluster), &[no_account]);
}

#[test]
fn a_port_clashes_only_where_pods_can_meet() {
    let on_host = |short: &str, selector: Value| {
        let mut driver = Sample::new(short);
        driver.pod("DaemonSet")["hostNetwork"] = true.into();
        driver.pod("DaemonSet")["nodeSelector"] = selector;
        driver
    };
    let (nodes, other) = ([node("n1"), node("n2")], on_host("b", json!({"name": "n2"})));
    let cluster = [&nodes[..], &other.0].concat();
    let mut change = on_host("a", json!({})).change();
    let words = "DaemonSet b/b-node both use the host's port 9808/TCP";
    assert_finds(&check(&change, &cluster), &[(Error, Check::HostPortClash, &format!("{words}, so on n2 "))]);
    assert_finds(&check(&change, &other.0), &[(Warning, Check::HostPortClash, words)]);
    for cluster in [&cluster, &other.0] {
        assert_finds(&check(&on_host("a", json!({"name": "n1"})).change(), cluster), &[]);
    }
    assert_finds(&check(&other.change(), &cluster), &[]);
    change.pruned = objects(&other.0);
    assert_finds(&check(&change, &cluster), &[]);

    // The scheduler finds a controller a free node, if there is one and it knows of the port.
    for (selector, expected) in [(json!({"name": "n1"}), 0), (json!({}), 1)] {
        let mut driver = on_host("a", selector);
        for kind in ["Deployment", "DaemonSet"] {
            driver.pod(kind)["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
        }
        assert_eq!(check(&driver.change(), &nodes).len(), expected);
    }
}

#[test]
fn a_second_default_is_reported_until_it_has_yielded() {
    let flag = "storageclass.kubernetes.io/is-default-class";
    let class = |name, annotations: Value| {
        object(&kind::STORAGE_CLASS, name, json!({"metadata": {"annotations": annotations}}))
    };
    let (ours, theirs) = (class("a", json!({flag: "true"})), class("b", json!({flag: "true"})));
    let change = ProposedChange { wanted: objects(std::slice::from_ref(&ours)), ..ProposedChange::default() };
    assert_finds(&check(&change, std::slice::from_ref(&ours)), &[]);
    assert_finds(&check(&change, std::slice::from_ref(&theirs)), &[(Warning, Check::DefaultClass, "but b is")]);
    assert_finds(&check(&change, &[ours, theirs.clone()]), &[(Warning, Check::DefaultClass, "both the default")]);
    let yielded = class("a", json!({flag: "false", "csikeeper.io/default-requested": "true"}));
    assert_finds(&check(&change, &[yielded, theirs]), &[]);
}

#[test]
fn changes_that_break_mounts_are_named() {
    type Edit = fn(&mut Sample);
    let cases: [(Edit, &str); 5] = [
        (|new| new.pod("DaemonSet")["hostNetwork"] = true.into(), "hostNetwork changes from false to true"),
        (
            |new| new.pod("DaemonSet")["volumes"][1]["hostPath"]["path"] = "/k/pods".into(),
            "/var/lib/kubelet/pods is no longer",
        ),
        (
            |new| new.pod("DaemonSet")["containers"][1]["args"][1] = "--kubelet-registration-path=/k/plugins/a".into(),
            "another kubelet directory",
        ),
        (
            |new| new.object("CSIDriver")["spec"]["attachRequired"] = Value::Null,
            "attachRequired changes from false to true",
        ),
        (|new| new.object("CSIDriver")["spec"]["volumeLifecycleModes"] = json!(["Ephemeral"]), "loses Persistent"),
    ];
    let old = Sample::new("a");
    for (edit, words) in cases {
        let mut new = old.clone();
        edit(&mut new);
        let change = ProposedChange { live: objects(&old.0), ..new.change() };
        assert_finds(&check(&change, &[]), &[(Warning, Check::DisruptiveChange, words)]);
    }

    let mut new = old.clone();
    new.pod("DaemonSet")["volumes"][1]["hostPath"]["path"] = "/var/lib/kubelet/".into();
    new.pod("Deployment")["hostNetwork"] = true.into();
    assert_finds(&check(&ProposedChange { live: objects(&old.0), ..new.change() }, &[]), &[]);
    new.object("DaemonSet")["metadata"]["name"] = "renamed".into();
    new.pod("DaemonSet")["hostPID"] = true.into();
    let pruned = objects(&[old.clone().object("DaemonSet").clone()]);
    assert_finds(
        &check(&ProposedChange { pruned, ..new.change() }, &[]),
        &[(Warning, Check::DisruptiveChange, "hostPID")],
    );
}

#[test]
fn a_namespace_of_someone_elses_keeps_its_level() {
    let namespace = |level| {
        object(&kind::NAMESPACE, "a", json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}}))
    };
    let mut driver = Sample::new("a");
    driver.0.push(namespace("privileged"));
    assert_finds(&check(&driver.change(), &[]), &[]);
    let refused = (Error, Check::PodSecurity, "refuses its pods for hostPath volumes, privileged");
    assert_finds(&check(&driver.change(), &[namespace("baseline")]), &[refused]);
}

#[test]
fn a_fuse_plugin_with_no_strategy_and_a_controller_with_no_replica_are_warned_of() {
    let mut driver = Sample::new("a");
    driver.pod("DaemonSet")["volumes"].as_array_mut().unwrap().push(json!({"hostPath": {"path": "/dev/fuse"}}));
    assert_finds(&check(&driver.change(), &[]), &[(Warning, Check::FuseMounts, "/dev/fuse")]);
    driver.object("Deployment")["spec"]["replicas"] = json!(0);
    let change = ProposedChange { has_strategy: true, ..driver.change() };
    assert_finds(&check(&change, &[]), &[(Warning, Check::NoController, "scaled to zero")]);
}

#[test]
fn a_webhook_is_a_deadlock_only_if_it_fails_closed_on_the_pods_beside_it() {
    let rules = json!([{"apiGroups": [""], "operations": ["*"], "resources": ["pods"]}]);
    let closed = json!({"name": "pods.example.com", "clientConfig": {"service": {"namespace": "a"}}, "rules": rules});
    let elsewhere = json!({"matchLabels": {"kubernetes.io/metadata.name": "b"}});
    for (field, value, deadlocks) in [
        ("failurePolicy", json!("Fail"), true),
        ("failurePolicy", json!("Ignore"), false),
        ("namespaceSelector", elsewhere, false),
        ("objectSelector", json!({"matchLabels": {"inject": "yes"}}), false),
        ("rules", json!([]), false),
    ] {
        let (mut driver, mut webhook) = (Sample::new("a"), closed.clone());
        webhook[field] = value;
        driver.0.push(object(&kind::MUTATING_WEBHOOK_CONFIGURATION, "hook", json!({"webhooks": [webhook]})));
        let found = [(Warning, Check::WebhookDeadlock, "covers the pods of Deployment a/a-controller")];
        assert_finds(&check(&driver.change(), &[]), if deadlocks { &found } else { &[] });
    }
}

#[test]
fn a_snapshotter_must_agree_with_the_controller_and_a_probe_with_pod_security() {
    let mut driver = Sample::new("a");
    let args = json!(["--node-deployment", "--feature-gates=CSIVolumeGroupSnapshot=true"]);
    let probe = json!({"httpGet": {"host": "localhost"}});
    driver.pod("Deployment")["containers"][1] =
        json!({"name": "s", "image": "csi-snapshotter:v8.2.0", "args": args, "livenessProbe": probe});
    let says = |owner: Option<&str>, words: &str| {
        let template = json!({"spec": {"containers": [{"name": "c", "image": "snapshot-controller:v8.6.0"}]}});
        let metadata =
            json!({"namespace": "b", "annotations": owner.map(|owner| json!({"csikeeper.io/owner": owner}))});
        let level = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
        let cluster = [
            object(&kind::DEPLOYMENT, "central", json!({"metadata": metadata, "spec": {"template": template}})),
            object(&kind::NAMESPACE, "a", level),
        ];
        check(&driver.change(), &cluster).iter().any(|found| found.message.contains(words))
    };
    for (words, of_others, of_ours) in [
        ("Deployment b/central gives it none", true, false),
        ("older than 8.4", false, true),
        ("a host in a probe", true, true),
    ] {
        assert_eq!([says(None, words), says(Some("SnapshotStack/cluster"), words)], [of_others, of_ours], "{words}");
    }
}
