//! The three outcomes of each built-in observer but the cloud's.

use serde_json::{Value, json};

use super::{Cluster, PEM, config_map, openshift, stray};

const NONE: &Value = &Value::Null;

fn node(name: &str, labels: &Value, version: &str) -> Value {
    let (metadata, status) =
        (json!({"name": name, "labels": labels}), json!({"nodeInfo": {"kubeletVersion": version}}));
    json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})
}

#[test]
fn the_kubelet_directory_is_set_or_recognised_and_never_guessed() {
    let (plain, k0s) = (node("a", NONE, "v1.34.1"), node("b", NONE, "v1.34.1+k0s"));
    let micro = node("c", &json!({"microk8s.io/cluster": "true"}), "v1.34.1");
    let windows = node("d", &json!({"kubernetes.io/os": "windows"}), "v1.34.1");
    let mut cluster = Cluster::default();
    assert_eq!(cluster.observe(NONE, &[micro]).at("kubeletDir"), "/var/snap/microk8s/common/var/lib/kubelet");
    assert_eq!(cluster.observe(NONE, &[k0s.clone(), windows]).at("kubeletDir"), "/var/lib/k0s/kubelet");

    let mixed = [plain, k0s];
    cluster.observe(NONE, &mixed);
    assert_eq!(cluster.values.kubelet_dir(), "/var/lib/k0s/kubelet");
    cluster.cannot_tell(NONE, &mixed, "/var/lib/k0s/kubelet on b, and /var/lib/kubelet on a; set spec.kubeletDir");
    assert_eq!(cluster.observe(&json!({"kubeletDir": "/data/"}), &mixed).at("kubeletDir"), "/data");
    for bad in ["data", "/", "/a/../b", "/a b", "/a//b"] {
        cluster.cannot_tell(&json!({"kubeletDir": bad}), &mixed, "not a plain absolute path");
    }
    assert_eq!(cluster.observe(NONE, &[]).at("kubeletDir"), NONE);
    assert_eq!(cluster.observe(NONE, &mixed[1..]).observe(NONE, &[]).at("kubeletDir"), "/var/lib/k0s/kubelet");
}

#[test]
fn mirrors_pull_secrets_and_the_log_level_follow_the_spec_unless_it_is_wrong() {
    let mirror = |source: &str, mirror: &str| json!([{"source": source, "mirror": mirror}]);
    let twice = json!([{"source": "docker.io", "mirror": "a.test"}, {"source": "index.docker.io", "mirror": "b.test"}]);
    let good = mirror("quay.io", "m.test:5000/quay");
    let cases = [
        ("imageMirrors", good.clone(), mirror("quay.io", "https://m.test"), "[0].mirror is not the start"),
        ("imageMirrors", good.clone(), mirror("quay.io/a:v1", "m.test"), "[0].source is not the start"),
        ("imageMirrors", good.clone(), mirror("alpine", "m.test"), "names no registry"),
        ("imageMirrors", good.clone(), mirror("quay.io", "harbor/k8s"), "[0].mirror names no registry"),
        ("imageMirrors", good, twice, "[1].source is given twice"),
        ("imagePullSecrets", json!([{"name": "pull"}]), json!([{"name": "No Name"}]), "[0].name cannot be"),
        ("operatorLogLevel", json!("Debug"), json!("Loud"), "spec.operatorLogLevel: unknown variant"),
    ];
    for (field, good, bad, words) in cases {
        let mut cluster = Cluster::default();
        assert_eq!(cluster.observe(&json!({field: good}), &[]).at(field), &good);
        cluster.cannot_tell(&json!({field: bad}), &[], words);
        assert_eq!(cluster.observe(NONE, &[]).at(field), NONE);
    }
}

#[test]
fn the_proxy_comes_from_the_spec_then_from_the_status_of_openshifts() {
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "kubernetes", "namespace": "default"},
        "spec": {"clusterIP": "10.0.0.1"}});
    let status = json!({"httpsProxy": "http://status.invalid", "noProxy": "a.test, .svc,"});
    let objects = [openshift("Proxy", &json!({"httpProxy": "http://wish.invalid"}), &status), service];
    let mut cluster = Cluster::default();
    let direct = "a.test,.svc,localhost,127.0.0.1,::1,.cluster.local,169.254.0.0/16,169.254.169.254,fe80::/10,10.0.0.1";
    assert_eq!(
        cluster.observe(NONE, &objects).at("proxy"),
        &json!({"httpsProxy": "http://status.invalid", "noProxy": direct})
    );
    let own = json!({"proxy": {"httpProxy": "http://own.invalid:3128/", "noProxy": "*"}});
    assert_eq!(cluster.observe(&own, &objects).at("proxy"), &own["proxy"]);
    for bad in ["me:secret@proxy:3128", "http://me:sec/ret@proxy", "ftp://secret", "http://secret@"] {
        cluster.cannot_tell(&json!({"proxy": {"httpProxy": bad}}), &objects, "spec.proxy.httpProxy is not");
        assert!(!cluster.failures[0].contains("sec"));
    }
    assert_eq!(cluster.observe(&json!({"proxy": {}}), &objects).at("proxy"), NONE);
}

#[test]
fn the_trusted_bundle_must_be_there_and_hold_only_certificates() {
    let bundle = |text: &str| [config_map("operator", "ca", &json!({"mine": text}))];
    let spec = json!({"trustedCA": {"name": "ca", "key": "mine"}});
    let mut cluster = Cluster::default();
    assert_eq!(cluster.observe(&spec, &bundle(&PEM.repeat(2))).at("trustedCA.certificates"), 2);
    cluster.cannot_tell(&spec, &[], "ConfigMap operator/ca does not exist");
    cluster.cannot_tell(&json!({"trustedCA": {"name": "ca"}}), &bundle(PEM), "has no key ca-bundle.crt");
    cluster.cannot_tell(&spec, &bundle(&PEM[..35]), "whole PEM certificates");
    cluster.cannot_tell(&spec, &bundle(&(PEM.to_owned() + &PEM.replace("CERTIFICATE", "PRIVATE KEY"))), "private key");
    cluster.cannot_tell(&spec, &bundle(&PEM.repeat(10_000)), "400 KiB");

    let proxy = openshift("Proxy", &json!({"trustedCA": {"name": "user"}}), NONE);
    let objects = [proxy, config_map("openshift-config", "user", &json!({"ca-bundle.crt": PEM}))];
    assert_eq!(cluster.observe(NONE, &objects).at("private.trustedCA"), PEM);
    assert_eq!((cluster.observe(NONE, &[]).at("trustedCA").clone(), cluster.at("private")), (Value::Null, NONE));
}

#[test]
fn a_tls_profile_is_named_or_translated_and_intermediate_by_default() {
    let server = |profile: Value| [openshift("APIServer", &json!({"tlsSecurityProfile": profile}), NONE)];
    let mut cluster = Cluster::default();
    let mut summary = |spec: &Value, objects: &[Value]| {
        let profile = cluster.observe(spec, objects).values.tls_profile();
        format!("{} {}", profile.min_version, profile.cipher_suites.len())
    };
    assert_eq!(summary(NONE, &server(json!({"type": "Old"}))), "VersionTLS10 21");
    assert_eq!(summary(&json!({"tlsProfile": {"type": "Modern"}}), &server(json!({"type": "Old"}))), "VersionTLS13 3");
    for vague in [json!({"type": "Future"}), json!({"type": "Custom"}), Value::Null] {
        assert_eq!(summary(NONE, &server(vague)), "VersionTLS12 9");
    }
    let custom = |ciphers: Value| server(json!({"type": "Custom", "custom": {"ciphers": ciphers}}));
    cluster.observe(NONE, &custom(json!(["DHE-RSA-AES128-GCM-SHA256", "ECDHE-RSA-AES128-SHA", "DES-CBC3-SHA"])));
    let suites = ["TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA", "TLS_RSA_WITH_3DES_EDE_CBC_SHA"];
    assert_eq!(cluster.at("tlsProfile"), &json!({"minTLSVersion": "VersionTLS12", "cipherSuites": suites}));
    cluster.cannot_tell(NONE, &custom(json!(["NONSENSE"])), "custom.ciphers holds no cipher that is known");
}

#[test]
fn topology_follows_openshift_then_the_number_of_nodes() {
    let nodes = [node("a", NONE, ""), node("b", NONE, "")];
    let mut cluster = Cluster::default();
    assert_eq!(cluster.observe(NONE, &[]).at("topology"), NONE);
    assert_eq!(cluster.observe(NONE, &nodes[..1]).values.replicas(), 1);
    assert_eq!(cluster.observe(NONE, &[]).values.replicas(), 1);
    assert_eq!(cluster.observe(NONE, &nodes).values.replicas(), 2);
    assert_eq!(cluster.observe(NONE, &[]).at("topology"), &json!({"replicas": 2}));

    let gates = openshift("FeatureGate", NONE, NONE);
    let cases = [("SingleReplica", "", 1), ("External", "SingleReplica", 1), ("External", "HighlyAvailable", 2)];
    for (control_plane, workers, replicas) in cases {
        let status =
            json!({"controlPlaneTopology": control_plane, "infrastructureTopology": workers, "platformStatus": {}});
        cluster.observe(NONE, &[openshift("Infrastructure", NONE, &status), gates.clone()]);
        assert_eq!(cluster.at("topology"), &json!({"replicas": replicas, "controlPlane": control_plane}));
    }
    cluster.cannot_tell(NONE, &[stray("Infrastructure"), gates], "topology: Infrastructure cluster is missing");
}
