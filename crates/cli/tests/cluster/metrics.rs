//! The operator's metrics and its JSON log.

use csikeeper_testkit::AuditEvent;
use csikeeper_testkit::Tier;
use csikeeper_testkit::metrics::{self, Scrape};
use serde_json::{Value, json};

use crate::driver::{Driver, config_map};
use crate::operator::Operator;
use crate::world::{World, until};

#[track_caller]
pub(crate) fn scrape(world: &World) -> Scrape {
    world.operator.as_ref().unwrap().scrape()
}

/// Waits until a series has a value.
#[track_caller]
pub(crate) fn shows(world: &World, selector: &str, value: f64) -> Scrape {
    until(|| scrape(world), |scrape| scrape.value(selector) == Some(value))
}

/// Requires a driver that is Ready, has been probed and has certificates. It ends as Removed.
#[track_caller]
pub(crate) fn check_running(world: &World, name: &str) {
    let running = shows(world, "csikeeper_probe_success", 1.0);
    let ones = [
        r#"csikeeper_condition{condition="Ready",status="true"}"#,
        r#"csikeeper_condition{condition="Stalled",status="false"}"#,
        r#"csikeeper_status_info{phase="Running",reason="AsExpected"}"#,
        r#"csikeeper_rollout_state{state="Complete"}"#,
    ];
    assert_eq!(ones.map(|selector| running.value(selector)), [Some(1.0); 4], "{}", running.0);
    assert_eq!(running.value(r#"csikeeper_nodes{state="registered"}"#), Some(2.0));
    assert!(running.value(r#"csikeeper_probes_total{result="passed"}"#) >= Some(1.0));
    assert!(running.value(r#"csikeeper_probe_step_duration_seconds{step="mount"}"#) > Some(0.0));

    world.patch(&format!("sd {name}"), &json!({"spec": {"managementState": "Removed"}}));
    let removed = shows(world, r#"csikeeper_status_info{phase="Removed"}"#, 1.0);
    for metric in ["csikeeper_nodes", "csikeeper_probe_success", "csikeeper_certificate_lifetime_seconds"] {
        assert_eq!(removed.value(metric), None, "{metric}");
    }
    for selector in metrics::alert_selectors(false).unwrap() {
        assert!(
            running.value(&selector).or(removed.value(&selector)).is_some(),
            "{selector} is not in:\n{}",
            running.0
        );
    }
    if Tier::Promtool.available() {
        running.check().unwrap();
    }
}

#[test]
fn metrics_follow_a_driver_from_its_creation_to_its_deletion_and_cost_no_request() {
    let mut world = world!(ControlPlane);
    world.stop();
    let account = world.cluster().kubeconfig_for("csikeeper", "csikeeper").unwrap();
    world.operator = Some(Operator::spawn(&account, &["--log-format=json"]));
    let mut driver = Driver::new("measured");
    driver.spec()["namespace"] = json!("measured");
    driver.spec()["extraManifests"] = json!([config_map("kept", "a")]);
    driver.spec()["tls"] =
        json!({"identities": [{"name": "a", "secretName": "a", "dnsNames": ["a"]}], "leafLifetime": "10h"});
    let before = jiff::Timestamp::now().as_duration().as_secs_f64();
    driver.install(&world);

    let of = |metric: &str, labels: &str| {
        format!(r#"csikeeper_{metric}{{kind="StorageDriver",name="measured.example.com"{labels}}}"#)
    };
    let first = shows(&world, &of("certificate_lifetime_seconds", r#",secret="measured/a""#), 36_300.0);
    let left = first.value(&of("certificate_expiry_timestamp_seconds", r#",secret="measured/a""#)).unwrap() - before;
    assert!((35_999.0..36_600.0).contains(&left), "{left}");
    assert_eq!(first.0.matches("csikeeper_certificate_lifetime_seconds{").count(), 2, "the CA has a series too");
    let ready = ["true", "false"]
        .map(|status| first.value(&of("condition", &format!(r#",condition="Ready",status="{status}""#))));
    assert_eq!(ready, [Some(0.0), Some(1.0)]);
    assert_eq!([of("repairs_total", ""), of("reconcile_errors_total", "")].map(|it| first.value(&it)), [Some(0.0); 2]);
    assert!(first.value(r#"csikeeper_reconcile_duration_seconds_sum{kind="StorageDriver"}"#) > Some(0.0));

    world.kubectl("delete configmap kept -n measured");
    shows(&world, &of("repairs_total", ""), 1.0);
    world.patch("configmap kept -n measured", &json!({"data": {"key": "b"}}));
    shows(&world, &of("repairs_total", ""), 2.0);

    let start = world.rest();
    assert_eq!(scrape(&world).value("csikeeper_leader"), Some(1.0));
    world.rest();
    assert!(world.requests()[start..].iter().all(AuditEvent::is_idle));
    let standby = Operator::start(world.cluster(), &[]);
    assert_eq!(["csikeeper_leader", "csikeeper_condition"].map(|it| standby.scrape().value(it)), [Some(0.0), None]);
    standby.terminate();

    // The operator has no rights for this kind, and no other test grants them.
    driver.spec()["extraManifests"] = json!([{"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "a"}}]);
    driver.expect(&world, "Forbidden");
    until(|| scrape(&world).value(&of("reconcile_errors_total", "")), |errors| *errors > Some(0.0));

    world.apply(
        &json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageConfig", "metadata": {"name": "cluster"}}),
    );
    shows(&world, r#"csikeeper_condition{kind="StorageConfig",condition="Ready",status="true"}"#, 1.0);
    world.kubectl("delete storageconfig/cluster sd/measured.example.com");
    until(|| scrape(&world), |scrape| !scrape.0.contains("name=\""));

    let log: Vec<Value> = world.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let warning = log.iter().find(|line| line["reason"] == "Forbidden").unwrap();
    assert_eq!([&warning["level"], &warning["of"]], ["warn", "StorageDriver/measured.example.com"]);
}
