use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::Object;
use crate::api::ProbeStep;

fn owner() -> Owner {
    Owner::storage_driver("a.example.com")
}

fn run(canary: Option<&str>, now: i64) -> ProbeRun {
    ProbeRun::new(&owner(), Origin::Operator, &ProbeSpec::default(), "key", canary, now)
}

fn launched() -> ProbeRun {
    let mut run = run(None, 0);
    run.launched("fast".into(), 0);
    run
}

fn object(run: &ProbeRun, kind: &str, status: &Value) -> Arc<ProbeObject> {
    Arc::new(
        ProbeObject::of(&json!({"kind": kind, "metadata": {"name": run.name, "uid": "1"}, "status": status})).unwrap(),
    )
}

fn bound(run: &ProbeRun, container: &Value) -> ProbeResources {
    let claim = object(run, "PersistentVolumeClaim", &json!({"phase": "Bound"}));
    let pod = object(run, "Pod", &json!({"containerStatuses": [{"state": container}]}));
    ProbeResources { objects: vec![claim, pod], ..ProbeResources::default() }
}

fn volume(run: &ProbeRun) -> Arc<ProbeVolume> {
    Arc::new(ProbeVolume { name: "pv".into(), class: "fast".into(), claim: Some(run.name.clone()) })
}

fn advance(run: &mut ProbeRun, seen: &ProbeResources, second: i64) -> Option<ProbeReport> {
    run.advance(seen, second * 1000, &Clock::new(second))
}

fn class(name: &str, provisioner: &str, policy: &str, mode: &str) -> Object {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
        "provisioner": provisioner, "reclaimPolicy": policy, "volumeBindingMode": mode, "parameters": {"a": "b"},
    });
    class.try_into().unwrap()
}

#[test]
fn each_step_is_timed_and_the_probe_ends_when_its_volume_is_gone() {
    let mut run = launched();
    let waiting = bound(&run, &Value::Null);
    assert_eq!(advance(&mut run, &waiting, 2), None);
    let steps = ["write", "sync", "read"].map(|step| json!({"step": step, "milliseconds": 100}));
    let ended = bound(&run, &json!({"terminated": {"message": json!({"steps": steps}).to_string()}}));
    assert_eq!(advance(&mut run, &ended, 5), None);
    let released = ProbeResources { volumes: vec![volume(&run)], ..ProbeResources::default() };
    assert_eq!(advance(&mut run, &released, 6), None);
    let report = advance(&mut run, &ProbeResources::default(), 9).unwrap();
    let times: Vec<u64> = report.steps.iter().map(|timing| timing.milliseconds).collect();
    assert_eq!((times, report.failure), (vec![2000, 2700, 100, 100, 100, 4000], None));
}

#[test]
fn only_a_lasting_error_of_the_current_step_ends_it_early() {
    let cases = [
        ("FailedMount", "Internal", 15, true),
        ("FailedMount", "InvalidArgument", 0, true),
        ("FailedMount", "Internal", 3, false),
        ("FailedMount", "DeadlineExceeded", 15, false),
        ("ProvisioningFailed", "Internal", 15, false),
    ];
    for (reason, code, span, early) in cases {
        let mut run = launched();
        let event = json!({
            "involvedObject": {"kind": "Pod", "name": run.name}, "reason": reason,
            "message": format!("rpc error: code = {code} desc = no"),
            "firstTimestamp": "1970-01-01T00:00:00Z", "lastTimestamp": format!("1970-01-01T00:00:{span:02}Z"),
        });
        let seen =
            ProbeResources { warnings: vec![Arc::new(Warning::of(&event).unwrap())], ..bound(&run, &Value::Null) };
        assert_eq!(advance(&mut run, &seen, 20).is_some(), early, "{reason} {code} {span}");
        let failure = advance(&mut run, &seen, 200).unwrap().failure.unwrap();
        assert_eq!((failure.step, failure.message.contains(code)), (ProbeStep::Mount, reason == "FailedMount"));
    }
}

#[test]
fn a_volume_that_stays_holds_up_the_schedule_and_not_a_canary() {
    let seen = ProbeResources { volumes: vec![volume(&launched())], ..ProbeResources::default() };
    let mut next = run(None, 1000);
    assert!(!next.wants_launch(&seen) && run(Some("node"), 1000).wants_launch(&seen));
    assert_eq!(advance(&mut next, &seen, 100), None);
    assert!(advance(&mut next, &seen, 200).unwrap().to_string().contains("PersistentVolume pv of an earlier probe"));
}

#[test]
fn a_failed_probe_is_repeated_sooner_and_a_change_makes_one_due() {
    let (spec, mut record) = (ProbeSpec::default(), ProbeRecord::default());
    for wait in [60, 120, 240, 480, 960, 1920, 3600, 3600] {
        record.run = Some(launched());
        record.finish(launched().fail(ProbeStep::Mount, "no", 0));
        assert!(!record.is_due(&spec, "key", &Clock::new(wait - 1)) && record.is_due(&spec, "key", &Clock::new(wait)));
    }
    assert!(record.is_due(&spec, "other", &Clock::new(0)));
}

#[test]
fn the_class_is_copied_where_using_it_would_leave_take_or_misplace_a_volume() {
    let any = class("any", "a", "Delete", "Immediate");
    let cases = [
        ("Delete", "Immediate", None, false, false),
        ("Delete", "WaitForFirstConsumer", Some("node"), false, false),
        ("Retain", "WaitForFirstConsumer", None, false, true),
        ("Delete", "WaitForFirstConsumer", None, true, true),
        ("Delete", "Immediate", Some("node"), false, true),
    ];
    for (policy, mode, canary, has_free_volume, copied) in cases {
        let (run, class, spec) = (&run(canary, 0), &class("fast", "a", policy, mode), &ProbeSpec::default());
        let launch =
            Launch { resource: &any, spec, run, image: "i", namespace: &any, account: None, class, has_free_volume };
        let objects = launch.objects();
        let used = &objects[objects.len() - 2]["spec"]["storageClassName"];
        assert_eq!(used, if copied { &run.name } else { "fast" });
        assert_eq!(objects[0]["reclaimPolicy"] == "Delete" && objects[0]["parameters"]["a"] == "b", copied);
    }
}

#[test]
fn another_drivers_class_is_refused() {
    let classes = [class("other", "b", "Delete", "Immediate"), class("own", "a", "Delete", "Immediate")];
    let mut spec = ProbeSpec::default();
    assert_eq!(choose_class(&spec, &["a"], &classes).unwrap().name(), "own");
    spec.storage_class = Some("other".into());
    let error = choose_class(&spec, &["a"], &classes).unwrap_err();
    assert_eq!(error, "StorageClass other belongs to b; name one of the driver's: own");
}

#[test]
fn a_users_claim_is_not_taken_for_a_probes() {
    assert!(is_probe_claim(&launched().name));
    for name in ["data", "csikeeper-probe-", "csikeeper-probe-notes", "csikeeper-probe-12345678-data"] {
        assert!(!is_probe_claim(name), "{name}");
    }
}
