//! The strategy Evict, and windows, with mounts that die with their plugin.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::driver::{Driver, HOSTNAME, uid};
use crate::faults::Witness;
use crate::metrics::shows;
use crate::world::{World, assert_says, condition, list, until};

/// A window of one hour, which opens in so many hours.
fn window(hours: i64) -> Value {
    let time = |hours| (Timestamp::now() + SignedDuration::from_hours(hours)).in_tz("Asia/Kolkata").unwrap();
    let [start, end] = [hours, hours + 1].map(|hours| time(hours).strftime("%R").to_string());
    json!([{"days": [time(hours).strftime("%a").to_string()], "start": start, "end": end, "timeZone": "Asia/Kolkata"}])
}

fn plugins_with(world: &World, namespace: &str, flag: &str) -> usize {
    let pods = world.get(&format!("pods -n {namespace}"));
    list(&pods["items"]).iter().filter(|pod| pod["spec"].to_string().contains(flag)).count()
}

#[test]
fn every_node_is_updated_with_no_io_error_once_its_window_and_its_budget_allow() {
    let mut world = world!(Nodes, 3);
    let mut driver = Driver::fragile("evict");
    driver.expect(&world, "AsExpected");
    let mut bystander = driver.application("bystander", "node1");
    bystander["spec"]["volumeClaimTemplates"] = json!([]);
    bystander["spec"]["template"]["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
    world.run_applications(&[driver.application("db", "node1"), driver.application("web", "node2"), bystander]);
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}});
    world.apply(
        &json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db"}, "spec": spec}),
    );
    let own = json!({"unschedulable": true, "taints": [{"key": "soon", "effect": "PreferNoSchedule"}]});
    world.patch("node node3", &json!({"spec": own}));
    let pod = |world: &World, name: &str| uid(&world.get(&format!("pod {name}-0"))).clone();
    let (witness, before) = (Witness::start(&world, &driver), ["db", "web", "bystander"].map(|name| pod(&world, name)));

    driver = driver.with_flag("--v=3");
    driver.spec()["rollout"] = json!({
        "strategy": "Evict", "settleSeconds": 0, "maxUnavailable": 2, "windows": window(3),
        "canary": {"nodeSelector": {HOSTNAME: "node1"}},
    });
    let file = world.cluster().dir().join("evict.json");
    std::fs::write(&file, driver.resource.to_string()).unwrap();
    let plan = String::from_utf8(world.csikeeper(&["plan", file.to_str().unwrap()]).stdout).unwrap();
    let blocked = "pod default/db-0 is protected by PodDisruptionBudget default/db";
    assert_says(
        &plan,
        &["evict 1 pod: default/web-0", blocked, "It evicts 1 pod, and 1 would block", "WaitingForWindow"],
    );

    world.apply(&driver.resource);
    let status = world.status(&driver.name, |status| status["rollout"]["state"] == "WaitingForWindow");
    let opening: Timestamp = status["rollout"]["nextWindow"].as_str().unwrap().parse().unwrap();
    assert_eq!(opening.duration_since(Timestamp::now()).as_hours(), 2);
    assert_eq!(condition(&status, "Ready")["status"], "True");
    assert!(!world.get(&driver.node()).to_string().contains("--v=3"), "a node that joins would get it untried");

    driver.spec()["rollout"]["windows"] = window(0);
    assert_says(&driver.expect(&world, "EvictionBlocked"), &["node1", blocked]);
    shows(&world, "csikeeper_rollout_closed_nodes", 1.0);
    assert_eq!(world.closed_nodes(), ["node1"]);
    world.succeed(&["rollout", "pause", &driver.name]);
    until(|| world.closed_nodes(), Vec::is_empty);
    world.status(&driver.name, |status| !status.to_string().contains(blocked));
    world.succeed(&["rollout", "resume", &driver.name]);
    until(|| world.closed_nodes(), |closed| *closed == ["node1"]);
    world.status(&driver.name, |status| status.to_string().contains(blocked));

    // A new operator carries on, and finds that the time is up.
    world.operator = None;
    driver.spec()["rollout"]["eviction"] = json!({"timeoutSeconds": 1});
    world.apply(&driver.resource);
    world.kubectl("delete lease csikeeper -n csikeeper");
    world.start();
    until(|| world.closed_nodes(), |closed| *closed == ["node3"]);
    driver.spec()["rollout"]["eviction"] = json!({"timeoutSeconds": 600});
    world.apply(&driver.resource);
    let status = world.status(&driver.name, |status| {
        let counts = &status["nodes"];
        counts["updated"] == 2 && counts["registered"] == 3 && status["rollout"]["closedNodes"].is_null()
    });
    assert_says(
        &condition(&status, "Ready").to_string(),
        &["EvictionBlocked", "on node1 could not be replaced", blocked],
    );
    assert_eq!(pod(&world, "db"), before[0]);

    world.kubectl("delete poddisruptionbudget db");
    world.succeed(&["rollout", "retry", &driver.name]);
    world.reason(&driver.name, "AsExpected");
    assert_eq!((plugins_with(&world, "evict", "--v=3"), world.closed_nodes().len()), (3, 0));
    world.run_applications(&[driver.application("db", "node1"), driver.application("web", "node2")]);
    let after = ["db", "web", "bystander"].map(|name| pod(&world, name));
    assert_eq!([0, 1, 2].map(|index| before[index] == after[index]), [false, false, true]);
    shows(&world, "csikeeper_evictions_total", 2.0);
    let kept = world.get("node node3")["spec"].take();
    assert_eq!((&kept["unschedulable"], &kept["taints"][0]), (&own["unschedulable"], &own["taints"][0]));

    world.patch("node node3", &json!({"spec": {"unschedulable": null, "taints": null}}));
    world.kubectl("delete statefulsets db web bystander --cascade=foreground");
    witness.assert_rules_kept(2);
    assert_eq!(witness.io_errors(), [].into());
}

#[test]
#[ignore = "long: cargo xtask faults"]
fn two_drivers_that_roll_at_once_take_turns_on_each_node() {
    let world = world!(Nodes, 3);
    let drivers = ["first", "second"].map(|name| {
        let mut driver = Driver::fragile(name);
        driver.spec()["rollout"] = json!({"strategy": "Evict", "settleSeconds": 1, "maxUnavailable": 2});
        driver.expect(&world, "AsExpected");
        let sets = ["node1", "node2"].map(|node| driver.application(&format!("{name}-{node}"), node));
        world.run_applications(&sets);
        driver
    });
    let witnesses = drivers.each_ref().map(|driver| Witness::start(&world, driver));
    for driver in &drivers {
        world.apply(&driver.with_flag("--v=3").resource);
    }
    for driver in &drivers {
        until(|| plugins_with(&world, &driver.options.namespace, "--v=3"), |count| *count == 3);
        world.reason(&driver.name, "AsExpected");
    }
    assert_eq!(world.closed_nodes(), [""; 0]);
    world.kubectl("delete statefulsets --all --cascade=foreground");
    for witness in witnesses {
        witness.assert_rules_kept(2);
        assert_eq!(witness.io_errors(), [].into());
    }
}

#[test]
fn a_node_is_opened_whichever_way_its_driver_or_the_operator_goes() {
    let mut world = world!(ControlPlane);
    let driver = Driver::new("closer");
    driver.install(&world);
    let theirs = json!({"key": "team", "effect": "NoSchedule"});
    let close = |world: &World, node: &str, mark: &str| {
        let taints = json!([theirs, {"key": "csikeeper.io/evicting", "value": mark, "effect": "NoSchedule"}]);
        let metadata = json!({"name": node, "labels": {"csikeeper.io/evicting": mark}});
        world.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"taints": taints}}));
    };
    let only_the_vendors = |world: &World| until(|| world.closed_nodes(), |closed| *closed == ["vendors"]);
    close(&world, "vendors", "vendordriver.closer.example.com");

    world.stop();
    close(&world, "ours", "storagedriver.closer.example.com");
    close(&world, "abandoned", "storagedriver.gone.example.com");
    world.kubectl("delete sd closer.example.com --wait=false");
    world.start();
    world.wait("sd closer.example.com", Value::is_null);
    only_the_vendors(&world);
    assert_eq!(world.get("node ours")["spec"]["taints"][0], theirs);

    world.stop();
    close(&world, "ours", "storagedriver.closer.example.com");
    assert_says(&world.succeed(&["uninstall"]), &["Node ours is open again"]);
    only_the_vendors(&world);
    world.kubectl("delete nodes ours abandoned vendors");
    world.succeed(&["install"]);
}
