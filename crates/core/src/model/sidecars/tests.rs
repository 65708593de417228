//! The answers of both match rules are pinned here, because a change to them restarts pods.

use std::collections::BTreeSet;

use serde_json::json;

use super::*;

const FRAGMENTS: &[&str] = &[
    "csi-provisioner",
    "csi-attacher",
    "csi-resizer",
    "csi-snapshotter",
    "external-provisioner",
    "external-attacher",
    "external-resizer",
    "external-snapshotter",
    "health-monitor",
    "registrar",
    "liveness",
    "rbac-proxy",
];

const SUFFIXES: [(&str, Role); 9] = [
    ("provisioner", Role::Provisioner),
    ("attacher", Role::Attacher),
    ("resizer", Role::Resizer),
    ("snapshotter", Role::Snapshotter),
    ("health-monitor-controller", Role::HealthMonitor),
    ("registrar", Role::Registrar),
    ("livenessprobe", Role::LivenessProbe),
    ("liveness-probe", Role::LivenessProbe),
    ("snapshot-controller", Role::SnapshotController),
];

#[test]
fn the_table_holds_exactly_the_pinned_names() {
    assert_eq!(table::fragments().collect::<BTreeSet<_>>(), FRAGMENTS.iter().copied().collect());
    assert_eq!(table::suffixes().collect::<Vec<_>>(), SUFFIXES);
}

#[test]
fn every_pairing_of_name_and_image_is_judged_by_what_it_contains() {
    let words = || FRAGMENTS.iter().copied().chain(SUFFIXES.map(|(suffix, _)| suffix)).chain(["driver"]);
    for (name, word) in words().flat_map(|name| words().map(move |word| (name, word))) {
        for (folder, last) in [("team", format!("x-{word}-y:v1")), (word, "plugin:v1".to_owned())] {
            let container = json!({"name": name, "image": format!("example.com/{folder}/{last}")});
            let sidecar = FRAGMENTS.iter().any(|fragment| name.contains(fragment) || last.contains(fragment));
            assert_eq!(is_sidecar(&container), sidecar, "{container}");
            let named = |(suffix, _): &(&str, Role)| name.contains(suffix) || last.contains(suffix);
            let roles: Vec<Role> = SUFFIXES.into_iter().filter(named).map(|(_, role)| role).collect();
            assert!(likely_role(&container).is_none_or(|role| sidecar && roles.contains(&role)), "{container}");
        }
    }
}

#[test]
fn a_role_takes_an_upstream_image_or_the_address_of_the_socket() {
    let socket = "--csi-address=/csi/csi.sock";
    let cases = [
        ("a", "r/csi-provisioner:v6.3.0", "", true, Some((Role::Provisioner, Some((6, 3))))),
        ("a", "r/csi-provisioner-fips:v6.3.0", "", true, None),
        ("a", "r/nfs-provisioner:v4.0.0", "", false, None),
        ("a", "r/nfs-provisioner:v4.0.0", socket, false, Some((Role::Provisioner, None))),
        ("attacher", "r/release@sha256:ab", socket, false, Some((Role::Attacher, None))),
        ("a", "r/livenessprobe:canary", "", true, Some((Role::LivenessProbe, None))),
        ("a", "r/snapshot-controller:v8.6.0", "", false, Some((Role::SnapshotController, Some((8, 6))))),
        ("a", "r/kube-rbac-proxy:v0.18.0", socket, true, None),
    ];
    for (name, image, argument, loose, strict) in cases {
        let json = json!({"name": name, "image": image, "args": [argument]});
        let found = Sidecar::of(Container { json: &json, namespace: "n" }).map(|found| (found.role, found.release));
        assert_eq!((is_sidecar(&json), found), (loose, strict), "{json}");
    }
}

#[test]
fn both_rules_recognise_every_rendered_sidecar() {
    for standard in [PROVISIONER, ATTACHER, RESIZER, SNAPSHOTTER, HEALTH_MONITOR, REGISTRAR, LIVENESS_PROBE] {
        let json = json!({"name": standard.container, "image": standard.image});
        assert!(is_sidecar(&json) && Sidecar::of(Container { json: &json, namespace: "n" }).is_some(), "{json}");
    }
}

#[test]
fn a_likely_role_needs_only_the_name_of_a_sidecar() {
    let cases = [
        ("csi-attacher", "r/busybox:v1", Some(Role::Attacher)),
        ("a", "r/csi-provisioner-fips:v6.3.0", Some(Role::Provisioner)),
        ("external-snapshotter", "r/release@sha256:ab", Some(Role::Snapshotter)),
        ("a", "r/nfs-provisioner:v4.0.0", None),
        ("driver", "r/csi-attacher/plugin:v1", None),
    ];
    for (name, image, role) in cases {
        assert_eq!(likely_role(&json!({"name": name, "image": image})), role, "{name} {image}");
    }
}
