use serde_json::json;

use super::rig::Rig;
use crate::api::RolloutStrategy;
use crate::reconcile::scenario::*;

fn report(rig: &mut Rig, when: &str, message: &str) {
    let container = json!({"name": "report", "state": {"terminated": {"message": message}}});
    rig.edit("Pod", when, &json!({"status": {"containerStatuses": [container]}}));
}

/// The node `b` has a mount, and has got its new plugin.
fn replaced(before: &str) -> Rig {
    let mut rig = Rig::new(&json!({"verifyMounts": true}), &[("db", "b")]);
    assert_eq!(rig.run(), ["check b before"], "the canary is a node with a mount");
    report(&mut rig, "before", before);
    assert_eq!(rig.run(), ["replace node-b"]);
    rig.start_plugin("b");
    assert_eq!(rig.after(10), ["check b after"]);
    rig
}

#[test]
fn only_new_damage_stops_the_rollout() {
    let cases = [
        ("a5", "a5", None),
        ("d107", "d107", None),
        ("h", "h", None),
        ("a5", "d107", Some("fails: ")),
        ("a5", "h", Some("hangs")),
        ("a5", "n", Some("has been unmounted")),
        ("a5", "a6", Some("has been mounted anew")),
    ];
    for (before, after, damage) in cases {
        let mut rig = replaced(before);
        rig.edit(
            "Pod",
            "db",
            &json!({"spec": {
                "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "db"}}],
                "containers": [{"volumeMounts": [{"name": "data"}]}],
            }}),
        );
        report(&mut rig, "after", after);
        assert_eq!(rig.run().contains(&"replace node-a".into()), damage.is_none(), "{before} {after}");
        if let Some(damage) = damage {
            rig.assert_waits("MountsBroken", &format!("(that of ns/db {damage}"));
            assert!(!rig.scenario.state.is_rolled_back());
        }
    }
}

#[test]
fn a_mount_that_cannot_be_judged_is_reported_and_proves_nothing() {
    let mut rig = replaced("p");
    report(&mut rig, "after", "p");
    assert_eq!(rig.run(), ["discard before", "discard after", "replace node-a"]);
    assert!(rig.events[0].starts_with("the mounts of ns/db on b could not be verified"), "{:?}", rig.events);
    assert!(!rig.scenario.state.rollout.gate.mounts_survive);
}

#[test]
fn a_retry_checks_again_and_evict_restarts_the_pods() {
    let mut rig = replaced("a5");
    report(&mut rig, "after", "d107");
    assert_eq!(rig.run(), ["discard after"]);
    rig.scenario.edit_resource(&json!({"annotations": {"csikeeper.io/retry": "1"}}));
    rig.scenario.state.release_nodes();
    rig.run();
    assert_eq!(rig.after(10), ["check b after"]);
    report(&mut rig, "after", "d107");
    rig.run();
    rig.assert_waits("MountsBroken", "set spec.rollout.strategy to Evict");

    rig.scenario.request.settings.rollout.strategy = Some(RolloutStrategy::Evict);
    rig.scenario.state.release_nodes();
    assert_eq!(rig.run(), ["discard before", "closed b", "evict db"]);
}

#[test]
fn a_node_with_dead_mounts_is_opened_by_a_pause_or_a_timeout_and_is_not_forgotten() {
    let mut rig = replaced("a5");
    report(&mut rig, "after", "d107");
    rig.run();
    rig.scenario.put(budget("quorum", 0));
    rig.scenario.request.settings.rollout.strategy = Some(RolloutStrategy::Evict);
    rig.scenario.state.release_nodes();
    assert_eq!(rig.run(), ["discard before", "closed b"]);
    for (paused, write) in [(json!("true"), "opened b"), (json!(null), "closed b")] {
        rig.scenario.edit_resource(&json!({"annotations": {"csikeeper.io/paused": paused}}));
        assert_eq!(rig.run(), [write]);
    }
    let timeout = rig.scenario.request.settings.rollout.eviction_timeout();
    assert_eq!(rig.after(timeout), ["opened b"]);
    rig.assert_waits("EvictionBlocked", "on b could not be replaced");
    rig.scenario.put(budget("quorum", 1));
    assert_eq!(rig.after(timeout), ["closed b", "evict db"]);
}

#[test]
fn until_a_mount_has_survived_a_batch_has_one_node_with_mounts() {
    let mut rig = Rig::new(&json!({"verifyMounts": true, "maxUnavailable": 2}), &[("db", "a"), ("web", "b")]);
    rig.run();
    let gate = &mut rig.scenario.state.rollout.gate;
    (gate.proven, gate.canary, gate.batch) = (true, None, Vec::new());
    rig.run();
    assert_eq!(rig.scenario.state.rollout.gate.batch.len(), 1);
    let gate = &mut rig.scenario.state.rollout.gate;
    (gate.mounts_survive, gate.batch) = (true, Vec::new());
    assert_eq!(rig.run(), ["check b before"]);
}

#[test]
fn a_check_that_cannot_be_made_holds_the_plugin_and_says_why() {
    let mut rig = Rig::new(&json!({"verifyMounts": true}), &[("db", "b")]);
    rig.scenario.request.own_image = None;
    assert_eq!(rig.after(1000), [""; 0]);
    rig.assert_waits("ProbeFailed", "start it with --image");

    rig.scenario.request.own_image = Some("operator".into());
    rig.run();
    rig.edit("Pod", "before", &cannot_start());
    assert_eq!(rig.after(1000), [""; 0]);
    rig.assert_waits("ProbeFailed", "its pod does not run (ImagePullBackOff)");
    rig.edit("Pod", "before", &json!({"status": {"phase": "Failed"}}));
    assert_eq!(rig.run(), ["discard before", "check b before"]);
}
