use proptest::prelude::*;

use super::*;

fn review(operation: &str, object: &Value, old: &Value) -> Review {
    let request = json!({"uid": "u", "operation": operation, "object": object, "oldObject": old});
    Review::parse(json!({"apiVersion": REVIEW_VERSION, "request": request}).to_string().as_bytes()).unwrap()
}

fn object(kind: &str, spec: &Value) -> Value {
    let group = if kind.contains("Group") { GROUP_SNAPSHOT_GROUP } else { SNAPSHOT_GROUP };
    json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": "a"}, "spec": spec})
}

pub(super) fn valid(kind: &str) -> Value {
    let owner = json!({"name": "n", "namespace": "ns"});
    let spec = match kind {
        "VolumeSnapshot" => json!({"source": {"persistentVolumeClaimName": "c"}}),
        "VolumeSnapshotContent" => json!({"source": {"volumeHandle": "v"}, "volumeSnapshotRef": owner}),
        "VolumeGroupSnapshot" => json!({"source": {"selector": {"matchLabels": {"a": "b"}}}}),
        _ => json!({"source": {"volumeHandles": ["v"]}, "volumeGroupSnapshotRef": owner}),
    };
    object(kind, &spec)
}

fn with(object: &Value, path: &str, value: Value) -> Value {
    let mut object = object.clone();
    *path.split('.').fold(&mut object, |value, key| &mut value[key]) = value;
    object
}

pub(super) fn class(kind: &str, name: &str, driver: &str, default: &str) -> Value {
    let mut class = object(kind, &Value::Null);
    let key = review("CREATE", &class, &Value::Null).default_key();
    (class["driver"], class["metadata"]) = (driver.into(), json!({"name": name, "annotations": {key: default}}));
    class
}

#[track_caller]
fn assert_refused(verdict: &Verdict, field: &str) {
    assert!(matches!(verdict, Verdict::Refused(message) if message.starts_with(field)), "{field}: {verdict:?}");
}

#[test]
fn a_bad_value_is_refused_when_written_and_tolerated_once_stored() {
    let cases = [
        ("VolumeSnapshot", "spec.volumeSnapshotClassName", json!("")),
        ("VolumeSnapshot", "spec.source", json!({})),
        ("VolumeSnapshotContent", "spec.source", json!({"volumeHandle": "v", "snapshotHandle": "s"})),
        ("VolumeSnapshotContent", "spec.volumeSnapshotRef.name", json!("")),
        ("VolumeSnapshotContent", "spec.volumeSnapshotRef.namespace", Value::Null),
        ("VolumeGroupSnapshot", "spec.volumeGroupSnapshotClassName", json!("")),
        ("VolumeGroupSnapshot", "spec.source", json!({})),
        ("VolumeGroupSnapshotContent", "spec.volumeGroupSnapshotRef.name", json!("")),
        ("VolumeGroupSnapshotContent", "spec.volumeGroupSnapshotRef.namespace", json!("")),
    ];
    for (kind, path, value) in cases {
        let (good, bad) = (valid(kind), with(&valid(kind), path, value));
        assert_eq!(review("CREATE", &good, &Value::Null).judge(), Verdict::Allowed);
        assert_refused(&review("CREATE", &bad, &Value::Null).judge(), path);
        assert_refused(&review("UPDATE", &bad, &good).judge(), path);
        let held = with(&bad, "metadata.finalizers", json!(["example.com/hold"]));
        assert_eq!(review("UPDATE", &bad, &held).judge(), Verdict::Allowed, "{path}");
        assert_eq!(review("DELETE", &Value::Null, &bad).judge(), Verdict::Allowed);
    }
}

#[test]
fn a_fixed_field_cannot_change_appear_or_vanish() {
    let kinds = [
        ("VolumeSnapshot", SNAPSHOT),
        ("VolumeSnapshotContent", CONTENT),
        ("VolumeGroupSnapshot", GROUP_SNAPSHOT),
        ("VolumeGroupSnapshotContent", GROUP_CONTENT),
    ];
    for (kind, rules) in kinds {
        for path in rules.sources.iter().chain(rules.fixed) {
            let [one, other, none] = [json!("1"), json!("2"), Value::Null].map(|value| with(&valid(kind), path, value));
            for (old, new) in [(&one, &other), (&none, &one), (&one, &none)] {
                assert_refused(&review("UPDATE", new, old).judge(), path);
            }
        }
    }
}

#[test]
fn an_invalid_object_can_be_corrected_but_not_broken_further() {
    let good = valid("VolumeSnapshotContent");
    let bad = with(&good, "spec.volumeSnapshotRef.name", json!(""));
    assert_eq!(review("UPDATE", &good, &bad).judge(), Verdict::Allowed);
    let worse = with(&bad, "spec.volumeSnapshotRef.namespace", json!(""));
    assert_refused(&review("UPDATE", &worse, &bad).judge(), "spec.volumeSnapshotRef.namespace");
}

#[test]
fn a_driver_has_one_default_class() {
    for kind in ["VolumeSnapshotClass", "VolumeGroupSnapshotClass"] {
        let new = class(kind, "new", "d", "true");
        let create = review("CREATE", &new, &Value::Null);
        let needs_classes = |review: &Review| matches!(review.judge(), Verdict::NeedsClasses { .. });
        assert!(needs_classes(&create));
        assert!(needs_classes(&review("UPDATE", &new, &class(kind, "new", "d", "false"))));
        assert!(needs_classes(&review("UPDATE", &new, &class(kind, "new", "other", "true"))));
        assert_eq!(review("UPDATE", &new, &new).judge(), Verdict::Allowed);
        assert_eq!(review("CREATE", &class(kind, "new", "d", "false"), &Value::Null).judge(), Verdict::Allowed);

        let harmless = [new.clone(), class(kind, "a", "other", "true"), class(kind, "b", "d", "false")];
        assert_eq!(create.judge_default(Ok(&harmless)), Verdict::Allowed);
        assert_refused(&create.judge_default(Ok(&[class(kind, "old", "d", "true")])), "metadata.annotations[");
        assert_refused(&create.judge_default(Err("down")), "metadata.annotations[");
    }
}

#[test]
fn what_is_not_understood_is_refused() {
    assert_refused(&review("CREATE", &object("Other", &json!({})), &Value::Null).judge(), "kind");
    assert_refused(&review("UPDATE", &valid("VolumeSnapshot"), &Value::Null).judge(), "request.oldObject");
    let deep = format!(r#"{{"request": {{"object": {}"#, "[".repeat(100_000));
    for body in ["", "{}", r#"{"apiVersion": "v0", "request": {"uid": "u", "operation": "CREATE"}}"#, &deep] {
        assert_eq!(Review::parse(body.as_bytes()).unwrap_err(), Malformed);
    }
}

#[test]
fn a_review_keeps_little_of_a_large_object_and_still_sees_it_change() {
    let (good, many) = (valid("VolumeGroupSnapshotContent"), json!(vec![0; 10_000]));
    let paths = ["status", "driver", "metadata.annotations.a", "spec.other", "spec.source.volumeHandles"];
    let large = paths.iter().fold(good, |object, path| with(&object, path, many.clone()));
    let same = review("UPDATE", &large, &large);
    assert!(format!("{same:?}").len() < 4000);
    assert_eq!(same.judge(), Verdict::Allowed);
    let longer = with(&large, "spec.source.volumeHandles", json!(vec![0; 10_001]));
    assert_refused(&review("UPDATE", &longer, &large).judge(), "spec.source.volumeHandles");

    let old = valid("VolumeGroupSnapshot");
    let new = with(&old, "spec.source.selector.matchLabels.a", json!("c"));
    assert_refused(&review("UPDATE", &new, &old).judge(), "spec.source.selector");
}

#[test]
fn a_name_cannot_forge_a_line_of_the_log() {
    let object = with(&valid("VolumeSnapshot"), "metadata.name", json!("a\u{9b}\u{2028}"));
    assert_eq!(review("CREATE", &object, &Value::Null).subject(), r#""CREATE" of "VolumeSnapshot" "a\u{9b}\u{2028}""#);
}

proptest! {
    #[test]
    fn whatever_an_object_holds_an_update_of_its_metadata_passes(
        kind in "Volume(Group)?Snapshot(Content|Class)?",
        path in "spec|spec\\.(source|volumeSnapshotRef|volumeGroupSnapshotRef|volumeSnapshotClassName)|driver",
        value in prop::sample::select(vec![json!(""), json!(1), json!([]), json!({}), Value::Null]),
    ) {
        let old = with(&valid(&kind), &path, value);
        let new = with(&old, "metadata.labels", json!({"a": "b"}));
        prop_assert_eq!(review("UPDATE", &new, &old).judge(), Verdict::Allowed);
    }
}
