//! The cloud observer, case by case.

use serde_json::{Value, json};

use super::{Cluster, config_map, openshift, stray};

const NONE: &Value = &Value::Null;
const FOLDER: &str = "/etc/kubernetes/static-pod-resources/configmaps/cloud-config";

fn infrastructure(platform: &str, config: &str) -> Value {
    let spec = json!({"cloudConfig": {"name": config, "key": "config"}});
    openshift("Infrastructure", &spec, &json!({"platformStatus": {"type": platform}}))
}

fn custom(list: &str) -> Value {
    let spec = json!({"featureSet": "CustomNoUpgrade", "customNoUpgrade": {list: ["ExternalCloudProvider"]}});
    openshift("FeatureGate", &spec, NONE)
}

fn in_status(lists: &[&str]) -> Value {
    let versions: Value = lists.iter().map(|list| json!({*list: [{"name": "ExternalCloudProvider"}]})).collect();
    openshift("FeatureGate", NONE, &json!({"featureGates": versions}))
}

fn source() -> Value {
    config_map("openshift-config", "provider", &json!({"config": "[Global]"}))
}

#[test]
fn the_gate_decides_where_it_is_listed_and_else_the_platform() {
    let external = |name: &str| format!("--cloud-provider=external --external-cloud-volume-plugin={name}");
    let cases = [
        ("AWS", custom("enabled"), external("aws")),
        ("AWS", custom("disabled"), "--cloud-provider=aws".into()),
        ("GCP", in_status(&["disabled", "disabled"]), "--cloud-provider=gce".into()),
        ("OpenStack", in_status(&["enabled"]), external("openstack")),
        ("Azure", in_status(&[]), external("azure")),
        ("VSphere", custom("other"), external("vsphere")),
        ("Nutanix", in_status(&[]), "--cloud-provider=external".into()),
        ("BareMetal", custom("enabled"), String::new()),
        ("External", in_status(&[]), String::new()),
        ("Future", in_status(&[]), String::new()),
    ];
    // One cluster goes through them all, so that a key left over from an earlier case would show.
    let mut cluster = Cluster::default();
    for (platform, gates, arguments) in cases {
        cluster.observe(NONE, &[infrastructure(platform, ""), gates]);
        assert_eq!(cluster.at("cloud").is_null(), arguments.is_empty(), "{platform}");
        assert_eq!(cluster.values.controller_manager_arguments().join(" "), arguments);
    }
    let mut other = infrastructure("External", "");
    other["status"]["platformStatus"]["external"] = json!({"cloudControllerManager": {"state": "External"}});
    assert_eq!(cluster.observe(NONE, &[other, in_status(&[])]).at("cloud.external"), true);
}

#[test]
fn the_managed_configuration_wins_and_none_leaves_no_key() {
    let managed = config_map("openshift-config-managed", "kube-cloud-config", &json!({"cloud.conf": "a", "ca": "b"}));
    let mut cluster = Cluster::default();
    cluster.observe(NONE, &[infrastructure("AWS", "provider"), custom("disabled"), source()]);
    let arguments = json!({"cloud-provider": ["aws"], "cloud-config": [format!("{FOLDER}/config")]});
    assert_eq!(cluster.at("cloud.extendedArguments"), &arguments);

    cluster.observe(NONE, &[infrastructure("AWS", "provider"), custom("enabled"), source(), managed.clone()]);
    let arguments = json!({"external-cloud-volume-plugin": ["aws"], "cloud-config": [format!("{FOLDER}/cloud.conf")]});
    assert_eq!((cluster.at("cloud.extendedArguments"), cluster.at("private.cloud")), (&arguments, &managed["data"]));

    cluster.observe(NONE, &[infrastructure("AWS", ""), custom("enabled")]);
    assert_eq!(cluster.at("cloud.extendedArguments"), &json!({"external-cloud-volume-plugin": ["aws"]}));
    assert_eq!(cluster.at("private"), NONE);
    assert_eq!(cluster.observe(NONE, &[infrastructure("None", "provider"), custom(""), managed]).at("private"), NONE);
}

#[test]
fn whatever_is_missing_or_unknown_keeps_all_the_previous_values() {
    let mut cluster = Cluster::default();
    cluster.observe(NONE, &[infrastructure("AWS", "provider"), custom("enabled"), source()]);
    let azure = || infrastructure("Azure", "provider");
    let unknown = openshift("FeatureGate", &json!({"featureSet": "Future"}), NONE);
    let keyless = config_map("openshift-config", "provider", &json!({"other": ""}));
    let cases = [
        (vec![stray("Infrastructure"), custom("disabled"), source()], "Infrastructure cluster does not exist"),
        (vec![azure(), source()], "FeatureGate cluster does not exist"),
        (vec![azure(), unknown, source()], "unknown spec.featureSet \"Future\""),
        (vec![azure(), in_status(&["enabled", "disabled"]), source()], "disagree on ExternalCloudProvider"),
        (vec![azure(), custom("disabled")], "ConfigMap openshift-config/provider does not exist"),
        (vec![azure(), custom("disabled"), keyless], "has no key \"config\""),
        (vec![openshift("Infrastructure", NONE, NONE), in_status(&[])], "no status.platformStatus"),
    ];
    for (objects, words) in cases {
        cluster.cannot_tell(NONE, &objects, words);
    }
    assert_eq!(cluster.observe(NONE, &[]).at("cloud"), NONE);
}
