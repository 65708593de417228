//! What the settings do to pod templates.

use serde_json::{Value, json};

use super::{Cluster, PEM, config_map};
use crate::api::StorageDriver;
use crate::reconcile::apply::merge::merge_live_fields;
use crate::render::observer::ObservedConfig;
use crate::{Context, Object, Problem, Template, decode, render};

fn observed(spec: &Value) -> ObservedConfig {
    let mut cluster = Cluster::default();
    cluster.observe(spec, &[config_map("operator", "ca", &json!({"ca-bundle.crt": PEM}))]);
    assert_eq!(cluster.failures, [""; 0]);
    cluster.values
}

fn workload(kind: &str, pod: &Value) -> Value {
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "a"}, "spec": {"template": {"spec": pod}}})
}

fn objects(spec: &Value, observed: &ObservedConfig) -> Result<Vec<Object>, Problem> {
    let metadata = json!({"name": "disk.example.com"});
    let resource =
        json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageDriver", "metadata": metadata, "spec": spec});
    let mut context = Context::new("storage");
    context.observed = observed.clone();
    render(&decode::<StorageDriver>(&resource.try_into().unwrap())?, &context)
}

/// The pod as it is rendered in a Deployment.
fn changed(pod: &Value, observed: &ObservedConfig) -> Value {
    let objects = objects(&json!({"manifests": [workload("Deployment", pod)]}), observed).unwrap();
    objects.last().unwrap().pod_template().unwrap()["spec"].clone()
}

#[test]
fn the_kubelet_directory_moves_everywhere_at_once_and_only_where_it_starts_a_path() {
    let pod = |dir: &str| {
        let exec = json!({"exec": {"command": ["sh", "-c", format!("rm {dir}/a ${{D:-{dir}}}/b '{dir}'")]}});
        let others = ["/var/lib/kubelet-old", "/var/lib/kubelets", "/mnt/var/lib/kubelet", "C:\\var\\lib\\kubelet"];
        json!({
            "volumes": [{"name": "k", "hostPath": {"path": format!("{dir}/")}}, {"name": "r", "hostPath": {"path": "/"}}],
            "initContainers": [{"name": "i", "command": [format!("/host{dir}/pods")], "args": others, "workingDir": dir}],
            "containers": [{
                "name": "c",
                "args": [format!("--path={dir}/plugins,{dir}")],
                "env": [{"name": "A", "value": format!("unix://{dir}/csi.sock")}],
                "volumeMounts": [{"name": "k", "mountPath": dir}, {"name": "r", "mountPath": "/host"}],
                "livenessProbe": exec, "readinessProbe": exec, "startupProbe": exec,
                "lifecycle": {"postStart": exec, "preStop": exec},
            }],
        })
    };
    for dir in ["/data/k", "/var/snap/microk8s/common/var/lib/kubelet", "/var/lib/kubelet/inner", "/var/lib/kubelet2"] {
        let observed = observed(&json!({"kubeletDir": dir}));
        assert_eq!(changed(&pod("/var/lib/kubelet"), &observed), pod(dir));
        assert_eq!(changed(&pod(dir), &observed), pod(dir));
    }
    let marks = [("nodeSelector", json!({"kubernetes.io/os": "windows"})), ("os", json!({"name": "windows"}))];
    for (field, mark) in marks {
        let mut windows = pod("/var/lib/kubelet");
        windows[field] = mark;
        assert_eq!(changed(&windows, &observed(&json!({"kubeletDir": "/data", "trustedCA": {"name": "ca"}}))), windows);
    }
}

#[test]
fn images_are_matched_by_their_full_names_and_the_longest_source_wins() {
    let rules = [
        ("docker.io", "m.test/hub"),
        ("quay.io", "m.test/quay"),
        ("quay.io/a/b", "m.test/special/"),
        ("localhost:5000", "m.test:8443"),
        ("r.test", "r.test/cache"),
    ];
    let observed = observed(&json!({"imageMirrors": rules.map(|(from, to)| json!({"source": from, "mirror": to}))}));
    let cases = [
        ("alpine:3", "m.test/hub/library/alpine:3"),
        ("index.docker.io/alpine", "m.test/hub/library/alpine"),
        ("team/tool@sha256:ab", "m.test/hub/team/tool@sha256:ab"),
        ("quay.io/a/b:v1@sha256:ab", "m.test/special:v1@sha256:ab"),
        ("quay.io/a/bc:v1", "m.test/quay/a/bc:v1"),
        ("quay.io:444/a", "quay.io:444/a"),
        ("quay.io.test/a", "quay.io.test/a"),
        ("localhost:5000/a", "m.test:8443/a"),
        ("localhost/a", "localhost/a"),
        ("r.test/a", "r.test/cache/a"),
        ("r.test/cache/a", "r.test/cache/a"),
    ];
    let pod = |image: &str| {
        let containers = json!([{"name": "c", "image": image}]);
        json!({"initContainers": containers, "containers": containers, "volumes": [{"image": {"reference": image}}]})
    };
    for (image, pulled) in cases {
        assert_eq!(changed(&pod(image), &observed), pod(pulled));
    }
}

#[test]
fn pull_secrets_are_added_once_and_keep_those_of_the_account() {
    let observed = observed(&json!({"imagePullSecrets": [{"name": "pull"}]}));
    let own = json!({"imagePullSecrets": [{"name": "pull"}, {"name": "own"}]});
    assert_eq!(changed(&own, &observed), own);
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "driver"},
        "imagePullSecrets": [{"name": "vendor"}]});
    let spec = json!({"manifests": [account, workload("DaemonSet", &json!({"serviceAccountName": "driver"}))]});
    let rendered = objects(&spec, &observed).unwrap();
    let secrets = rendered[1].items("/spec/template/spec/imagePullSecrets");
    assert_eq!(secrets, [json!({"name": "vendor"}), json!({"name": "pull"})]);
}

#[test]
fn proxy_variables_replace_a_containers_own_and_keep_its_exceptions() {
    let mut observed = ObservedConfig::default();
    observed.set("proxy", json!({"httpsProxy": "http://me:$(x)@proxy.invalid", "noProxy": "a,b"}));
    let pod = |env: &[(&str, &str)]| {
        let env: Value = env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        json!({"containers": [{"name": "c", "env": env}]})
    };
    assert_eq!(
        changed(&pod(&[("HTTPS_PROXY", "old"), ("no_proxy", "own,b")]), &observed),
        pod(&[("HTTPS_PROXY", "http://me:$$(x)@proxy.invalid"), ("no_proxy", "own,b,a"), ("NO_PROXY", "own,b,a")])
    );
}

#[test]
fn the_trusted_bundle_is_copied_beside_each_pod_and_hides_no_public_root() {
    let pod = json!({"containers": [{"name": "c"}]});
    let mut elsewhere = workload("DaemonSet", &pod);
    elsewhere["metadata"]["namespace"] = json!("other");
    let spec = json!({"manifests": [workload("Deployment", &pod), elsewhere]});
    let rendered = objects(&spec, &observed(&json!({"trustedCA": {"name": "ca"}}))).unwrap();
    let copies: Vec<_> = rendered[..2].iter().map(|it| (it.namespace(), it.text("/data/ca-bundle.crt"))).collect();
    assert_eq!(copies, [(Some("other"), Some(PEM)), (Some("storage"), Some(PEM))]);
    let pod = &rendered[2].pod_template().unwrap()["spec"];
    assert_eq!(pod["volumes"][0]["configMap"]["name"], rendered[0].name());
    assert_eq!(pod["containers"][0]["volumeMounts"][0]["mountPath"], "/etc/csikeeper/trusted-ca");
    assert_eq!(pod["containers"][0]["env"][0]["value"], "/etc/ssl/certs:/etc/pki/tls/certs:/etc/csikeeper/trusted-ca");
}

#[test]
fn the_cloud_configuration_goes_only_where_it_is_asked_for() {
    let mut observed = ObservedConfig::default();
    observed.set("private.cloud", json!({"cloud.conf": "[Global]"}));
    let pod = json!({
        "containers": [{"name": "csi-attacher"}, {"name": "main", "volumeMounts": [{"name": "own", "mountPath": "/etc/cloud/"}]}],
        "volumes": [{"name": "own", "secret": {"secretName": "absent"}}],
    });
    assert_eq!(changed(&pod, &observed), pod);
    let with = |wanted: Value| {
        objects(&json!({"manifests": [workload("Deployment", &pod)], "cloudConfig": wanted}), &observed)
    };
    let rendered = with(json!({})).unwrap();
    let mount = json!({"name": "csikeeper-cloud-config", "mountPath": "/etc/cloud", "readOnly": true});
    let expected = json!({
        "containers": [{"name": "csi-attacher"}, {"name": "main", "volumeMounts": [mount]}],
        "volumes": [{"name": "csikeeper-cloud-config", "configMap": {"name": rendered[0].name()}}],
    });
    assert_eq!(rendered[1].pod_template().unwrap()["spec"], expected);
    let refusal = with(json!({"containers": ["mian"]})).unwrap_err();
    assert!(refusal.message().ends_with("container \"mian\"; the containers are csi-attacher, main"), "{refusal}");
}

#[test]
fn topology_sets_only_a_plugins_unset_replicas_and_frees_controllers_from_an_absent_control_plane() {
    let mut observed = ObservedConfig::default();
    observed.set("topology", json!({"replicas": 1, "controlPlane": "External"}));
    let replicas = |spec: Value| {
        let rendered = objects(&spec, &observed).unwrap();
        rendered.iter().find(|object| object.kind() == "Deployment").unwrap().json()["spec"]["replicas"].clone()
    };
    let plugin = |controller: Value| json!({"image": "a", "capabilities": ["Provision"], "controller": controller});
    assert_eq!(replicas(json!({"plugin": plugin(json!({}))})), 1);
    assert_eq!(replicas(json!({"plugin": plugin(json!({"replicas": 3}))})), 3);
    assert_eq!(replicas(json!({"plugin": plugin(json!({})), "ignoreClusterSettings": ["Topology"]})), 2);
    assert_eq!(replicas(json!({"manifests": [workload("Deployment", &json!({}))]})), Value::Null);

    let terms = json!([{"matchExpressions": [{"key": "node-role.kubernetes.io/master", "operator": "Exists"}]}]);
    let pod = json!({
        "nodeSelector": {"node-role.kubernetes.io/control-plane": "", "zone": "a"},
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
    });
    assert_eq!(changed(&pod, &observed), json!({"nodeSelector": {"zone": "a"}, "affinity": {"nodeAffinity": {}}}));
    observed.set("topology.controlPlane", json!("HighlyAvailable"));
    assert_eq!(changed(&pod, &observed), pod);
}

#[test]
fn a_template_has_the_tls_profile_as_placeholders() {
    let mut context = Context::new("storage");
    context.observed = observed(&json!({"tlsProfile": {"type": "Modern"}}));
    let text =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {b: '${TLS_MIN_VERSION} ${TLS_CIPHER_SUITES}'}}";
    assert_eq!(
        Template::new("a", text).objects(&context).unwrap()[0].text("/data/b").unwrap(),
        "VersionTLS13 TLS_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA384,TLS_CHACHA20_POLY1305_SHA256"
    );
}

#[test]
fn a_patch_names_the_default_kubelet_directory_and_its_image_is_mirrored() {
    let pod =
        |image: &str, mount: Value| json!({"containers": [{"name": "c", "image": image, "volumeMounts": [mount]}]});
    let own = pod("quay.io/a", json!({"name": "k", "mountPath": "/var/lib/kubelet/pods"}));
    let patch =
        workload("Deployment", &pod("quay.io/b", json!({"mountPath": "/var/lib/kubelet/pods", "readOnly": true})));
    let patches = json!([{"target": {"kind": "Deployment"}, "patch": patch.to_string()}]);
    let observed =
        observed(&json!({"kubeletDir": "/data", "imageMirrors": [{"source": "quay.io", "mirror": "m.test"}]}));
    let rendered =
        objects(&json!({"manifests": [workload("Deployment", &own)], "patches": patches}), &observed).unwrap();
    let expected = pod("m.test/b", json!({"name": "k", "mountPath": "/data/pods", "readOnly": true}));
    assert_eq!(rendered[0].pod_template().unwrap()["spec"], expected);
}

#[test]
fn a_mirror_that_leaves_an_image_no_repository_is_refused() {
    let observed = observed(&json!({"imageMirrors": [{"source": "quay.io/a", "mirror": "m.test"}]}));
    let pod = |image: &str| json!({"containers": [{"name": "c", "image": image}]});
    assert_eq!(changed(&pod("quay.io/a/b:v1"), &observed), pod("m.test/b:v1"));
    let refusal =
        objects(&json!({"manifests": [workload("Deployment", &pod("quay.io/a:v1"))]}), &observed).unwrap_err();
    assert!(refusal.message().contains("as m.test:v1, which is a name on Docker Hub"), "{refusal}");
}

#[test]
fn a_mount_does_not_move_onto_another() {
    let mounts = json!([{"name": "k", "mountPath": "/var/lib/kubelet"}, {"name": "k", "mountPath": "/data/"}]);
    let pod = json!({
        "volumes": [{"name": "k", "hostPath": {"path": "/data"}}],
        "containers": [{"name": "c", "volumeMounts": mounts}],
    });
    assert_eq!(changed(&pod, &observed(&json!({"kubeletDir": "/data"}))), pod);
}

#[test]
fn no_proxy_refers_to_a_containers_own_api_server_and_to_a_list_from_elsewhere() {
    let mut observed = ObservedConfig::default();
    observed.set("proxy", json!({"httpsProxy": "http://proxy.invalid", "noProxy": "a"}));
    let env = |env: Value| {
        changed(&json!({"containers": [{"name": "c", "env": env}]}), &observed)["containers"][0]["env"].clone()
    };
    let literal = |name: &str, value: &str| json!({"name": name, "value": value});
    let (https, host) = (literal("HTTPS_PROXY", "http://proxy.invalid"), literal("KUBERNETES_SERVICE_HOST", "api"));
    assert_eq!(
        env(json!([literal("NO_PROXY", "own"), host])),
        json!([host, https, literal("NO_PROXY", "own,a,$(KUBERNETES_SERVICE_HOST)")])
    );
    let from = |name: &str| json!({"name": name, "valueFrom": {"configMapKeyRef": {"name": "site", "key": "direct"}}});
    assert_eq!(
        env(json!([from("NO_PROXY")])),
        json!([from("CSIKEEPER_OWN_NO_PROXY"), https, literal("NO_PROXY", "a,$(CSIKEEPER_OWN_NO_PROXY)")])
    );
}

#[test]
fn a_live_job_keeps_its_template_while_only_cluster_settings_differ() {
    let job = |image: &str, settings: &Value| {
        let mut job = workload("Job", &json!({"containers": [{"name": "c", "image": "a"}]}));
        job["apiVersion"] = json!("batch/v1");
        let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
        let spec = json!({"manifests": [job], "patches": [{"target": {"kind": "Job"}, "patch": patch.to_string()}]});
        objects(&spec, &observed(settings)).unwrap().remove(0)
    };
    let settings = json!({"proxy": {"httpProxy": "http://proxy.invalid"}, "imagePullSecrets": [{"name": "pull"}]});
    let (live, wanted, patched) = (job("a", &Value::Null), job("a", &settings), job("b", &settings));
    assert_ne!(wanted.pod_template(), live.pod_template());
    assert_eq!(merge_live_fields(&wanted, Some(&live)).pod_template(), live.pod_template());
    assert_eq!(merge_live_fields(&wanted, None).pod_template(), wanted.pod_template());
    assert_eq!(merge_live_fields(&patched, Some(&live)).pod_template(), patched.pod_template());
}
