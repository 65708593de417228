use serde_json::{Value, json};

use super::rig::Rig;
use crate::model::closure::{self, Effect};
use crate::model::ownership::Owner;
use crate::object::Clock;
use crate::reconcile::scenario::*;

const NOTHING: [&str; 0] = [];

fn evicting(pods: &[(&str, &str)]) -> Rig {
    let eviction = json!({"timeoutSeconds": 100, "skipPodSelector": {"matchLabels": {"spared": "yes"}}});
    let canary = json!({"nodeSelector": {"name": "a"}});
    Rig::new(&json!({"strategy": "Evict", "eviction": eviction, "canary": canary, "maxUnavailable": 1}), pods)
}

fn pin(rig: &mut Rig, volume: &str) {
    let terms = json!([{"matchExpressions": [{"key": "name", "operator": "In", "values": ["a"]}]}]);
    rig.edit(
        "PersistentVolume",
        volume,
        &json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}),
    );
}

fn taints(rig: &Rig) -> Value {
    rig.scenario.objects.iter().find(|it| it.kind() == "Node" && it.name() == "a").unwrap().json()["spec"].clone()
}

#[test]
fn a_node_is_closed_emptied_updated_and_opened_and_keeps_a_persons_marks() {
    let mut rig = evicting(&[("db", "a"), ("web", "b")]);
    let own = json!({"unschedulable": true, "taints": [{"key": "soon", "effect": "PreferNoSchedule"}]});
    let in_use = json!({"volumesInUse": [format!("kubernetes.io/csi/{DRIVER}^db"), "kubernetes.io/csi/other^x"]});
    rig.edit("Node", "a", &json!({"spec": own, "status": in_use}));
    rig.scenario.put(with(&controlled("bystander", "a"), &json!({"spec": {"volumes": null}})));

    assert_eq!(rig.run(), ["closed a", "evict db"]);
    assert_eq!(rig.after(30), NOTHING, "the kubelet has not released the volume");
    rig.edit("Node", "a", &json!({"status": {"volumesInUse": ["kubernetes.io/csi/other^x"]}}));
    assert_eq!(rig.run(), NOTHING);
    assert_eq!(rig.after(4), ["replace node-a", "let the node plugin back onto a"]);
    rig.start_plugin("a");
    assert_eq!(rig.run(), ["closed a"]);
    assert_eq!(rig.after(10), ["opened a", "closed b", "evict web"]);
    assert_eq!(taints(&rig), own);
}

#[test]
fn an_idle_node_goes_first_and_a_pod_that_slips_in_is_waited_for() {
    let mut rig = Rig::new(&json!({"strategy": "Evict"}), &[("db", "a")]);
    assert_eq!(rig.run(), ["closed b"]);
    rig.scenario.unseen.push("late".into());
    rig.scenario.put(with(&controlled("late", "b"), &json!({"spec": consumer("db", "b").json()["spec"]})));
    assert_eq!(rig.after(4), ["evict late"]);
    assert_eq!(rig.after(4), ["replace node-b", "let the node plugin back onto b"]);
}

#[test]
fn no_pod_is_evicted_from_a_node_on_which_one_blocks() {
    let fields = json!([{"fieldsV1": {"f:spec": {"f:nodeName": {}}}}]);
    let cases = [
        (json!({"metadata": {"ownerReferences": null}}), "has no controller"),
        (json!({"metadata": {"ownerReferences": [{"kind": "Node", "controller": true}]}}), "is a static pod"),
        (json!({"metadata": {"labels": {"spared": "yes"}}}), "matches skipPodSelector"),
        (json!({"metadata": {"managedFields": fields}}), "names its node"),
        (json!({"spec": {"tolerations": [{"operator": "Exists"}]}}), "tolerates the taint"),
        (json!({"metadata": {"creationTimestamp": at(NOW + 6)}}), "has come to the node although it is closed"),
    ];
    for (patch, cause) in cases {
        let mut rig = evicting(&[("db", "a"), ("web", "a")]);
        rig.edit("Pod", "web", &patch);
        assert_eq!(rig.run(), ["closed a"]);
        rig.assert_waits("EvictionBlocked", &format!("on a cannot be replaced, because pod ns/web {cause}"));
    }
}

#[test]
fn budgets_are_read_as_the_api_server_reads_them() {
    let unready = json!({"status": {"conditions": []}});
    let always = json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}});
    let cases = [
        (json!({}), json!({}), false),
        (json!({}), json!({"status": {"disruptionsAllowed": 1}}), true),
        (json!({}), json!({"metadata": {"generation": 2}, "status": {"disruptionsAllowed": 1}}), false),
        (json!({}), json!({"spec": {"selector": null}}), true),
        (json!({}), json!({"metadata": {"namespace": "other"}}), true),
        (json!({}), always.clone(), false),
        (json!({"status": {"phase": "Pending"}}), json!({}), true),
        (unready.clone(), json!({"status": {"currentHealthy": 1, "desiredHealthy": 2}}), false),
        (unready.clone(), json!({"status": {"currentHealthy": 2, "desiredHealthy": 2}}), true),
        (unready, always, true),
    ];
    for (pod, change, goes) in cases {
        let mut rig = evicting(&[("db", "a")]);
        rig.edit("Pod", "db", &pod);
        rig.scenario.put(with(&budget("quorum", 0), &change));
        assert_eq!(rig.run().contains(&"evict db".into()), goes, "{pod} {change}");
        if !goes {
            rig.assert_waits("EvictionBlocked", "pod ns/db is protected by PodDisruptionBudget ns/quorum");
        }
    }
    let mut rig = evicting(&[("db", "a")]);
    rig.scenario.objects.extend([budget("one", 5), budget("two", 5)]);
    assert_eq!(rig.run(), ["closed a"]);
    rig.assert_waits("EvictionBlocked", "several PodDisruptionBudgets (ns/one, ns/two)");
}

#[test]
fn pods_that_can_run_only_there_go_last_and_together() {
    let mut rig = evicting(&[("local1", "a"), ("local2", "a"), ("roams", "a")]);
    pin(&mut rig, "local1");
    pin(&mut rig, "local2");
    rig.scenario.put(budget("quorum", 1));
    assert_eq!(rig.run(), ["closed a"]);
    rig.assert_waits("EvictionBlocked", "does not let 2 pods go together");
    rig.scenario.put(budget("quorum", 2));
    assert_eq!(rig.run(), ["evict roams", "evict local1", "evict local2"]);
}

#[test]
fn past_the_timeout_the_node_opens_the_others_go_on_and_it_is_tried_again() {
    let mut rig = evicting(&[("db", "a")]);
    rig.scenario.put(budget("quorum", 0));
    assert_eq!(rig.run(), ["closed a"]);
    assert_eq!(rig.after(100), ["opened a", "closed b"]);
    assert_eq!(rig.after(4)[0], "replace node-b");
    rig.start_plugin("b");
    assert_eq!(rig.after(10).last().unwrap(), "opened b");
    rig.assert_waits("EvictionBlocked", "on a could not be replaced within 100 seconds (on a, pod ns/db is protected");
    assert_eq!(rig.after(85), NOTHING);
    assert_eq!(rig.after(1), ["closed a"]);

    assert_eq!(rig.after(100), ["opened a"]);
    rig.scenario.edit_resource(&json!({"annotations": {"csikeeper.io/retry": "1"}}));
    assert_eq!(rig.run(), ["closed a"]);
    assert_eq!(rig.after(100), ["opened a"]);
    rig.remove("Pod", "db");
    assert_eq!(rig.run(), ["closed a"], "a node that has become idle need not wait");
}

#[test]
fn whatever_stops_the_gate_opens_the_node() {
    let stops: [fn(&mut Rig); 5] = [
        |rig| rig.scenario.edit_resource(&json!({"annotations": {"csikeeper.io/paused": "true"}})),
        |rig| rig.scenario.request.settings.rollout.strategy = Some(crate::api::RolloutStrategy::WhenIdle),
        |rig| rig.scenario.request.settings.rollout.strategy = Some(crate::api::RolloutStrategy::Native),
        |rig| drop(rig.scenario.upgrade(&driver("v3"))),
        |rig| rig.edit("Node", "a", &json!({"status": {"conditions": []}})),
    ];
    for (index, stop) in stops.into_iter().enumerate() {
        let mut rig = evicting(&[("db", "a"), ("web", "b")]);
        rig.scenario.put(budget("quorum", 0));
        assert_eq!(rig.run(), ["closed a"]);
        stop(&mut rig);
        assert_eq!(rig.run()[0], "opened a", "case {index}");
    }
}

#[test]
fn a_pause_opens_a_node_whose_plugin_has_been_replaced() {
    let mut rig = evicting(&[]);
    rig.run();
    assert_eq!(rig.after(4)[0], "replace node-a");
    rig.start_plugin("a");
    assert_eq!(rig.run(), ["closed a"]);
    rig.scenario.edit_resource(&json!({"annotations": {"csikeeper.io/paused": "true"}}));
    assert_eq!(rig.run(), ["opened a"]);
}

#[test]
fn a_selector_that_is_not_valid_does_not_give_up_the_pods_that_it_spared() {
    let mut rig = evicting(&[("db", "a")]);
    rig.edit("Pod", "db", &json!({"metadata": {"labels": {"spared": "yes"}}}));
    assert_eq!(rig.run(), ["closed a"]);
    let eviction = json!({"skipPodSelector": {"matchExpressions": [{"key": "spared", "operator": "In"}]}});
    rig.scenario.request.settings.rollout.eviction = serde_json::from_value(eviction).unwrap();
    assert_eq!(rig.run(), ["opened a"]);
}

#[test]
fn no_pod_is_evicted_for_nothing_where_no_other_node_can_take_it() {
    let mut rig = evicting(&[("one", "a"), ("two", "a")]);
    rig.edit("Node", "b", &json!({"spec": {"unschedulable": true}}));
    rig.scenario.put(budget("quorum", 1));
    assert_eq!(rig.run(), ["closed a"]);
    rig.assert_waits("EvictionBlocked", "no other node can take them");
}

#[test]
fn a_node_that_another_driver_has_closed_is_left_alone_and_its_time_does_not_run() {
    let other = closure::mark(&Owner::storage_driver("other"));
    let closing = closure::closing(&node("a"), &other, Effect::NoSchedule, &Clock::new(NOW));
    let mut rig = evicting(&[]);
    rig.edit("Node", "a", &closing);
    assert_eq!(rig.run(), ["closed b"]);

    let mut rig = Rig::new(&json!({}), &[]);
    assert_eq!(rig.run(), ["replace node-a"]);
    rig.edit("Node", "a", &closing);
    assert_eq!(rig.after(1000), NOTHING);
    rig.assert_waits("Deploying", "waiting for the canary, a");
}

#[test]
fn a_mark_fits_a_label_and_tells_its_kind() {
    let long = "a".repeat(63);
    let marks = [&long, &long[1..], "short"].map(|name| closure::mark(&Owner::storage_driver(name)));
    assert!(marks[0] != marks[1] && marks.iter().all(|mark| mark.len() <= 63));
    let kinds =
        [("csikeeper.io/v1", "StorageDriver"), ("csikeeper.io/v1", "Storage"), ("example.com/v1", "StorageDriver")]
            .map(|(api_version, name)| crate::model::kind::Kind::new(api_version, name, "things", false));
    for mark in marks {
        assert_eq!(kinds.each_ref().map(|kind| closure::is_of_kind(&mark, kind)), [true, false, false]);
    }
}
