//! The operator sends nothing when there is nothing to do.

use csikeeper_testkit::AuditEvent;
use serde_json::{Value, json};

use crate::driver::{Driver, config_map};
use crate::world::until;

#[test]
fn at_rest_there_is_no_request_but_watches_and_the_lease() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("resting");
    // The server normalises this, so a naive comparison would find a difference for ever.
    driver.pod("DaemonSet")["containers"][0]["resources"] = json!({"requests": {"cpu": "0.5"}});
    driver.install(&world);
    let mut blocked = Driver::new("blocked");
    blocked.object("StorageClass")["metadata"]["name"] = json!("resting");
    blocked.expect(&world, "Conflict");

    let start = world.rest();
    // Each of these wakes a watch, and one of them a reconcile.
    world.kubectl("annotate sd resting.example.com note=1");
    world.kubectl("create configmap unrelated -n resting");
    world.kubectl("run unrelated --image=none -n resting");
    world.rest();
    let sent: Vec<_> = world.requests().split_off(start).into_iter().filter(|r| !r.is_idle()).collect();
    assert_eq!(sent, []);
}

#[test]
fn stopping_changes_nothing_and_a_restart_writes_nothing() {
    let mut world = world!(ControlPlane);
    let mut driver = Driver::new("restarted");
    driver.spec()["extraManifests"] = json!([config_map("text", "\u{85}\u{2028}\u{7f} 0644 \u{1f4be}\n")]);
    // The server reads an apply as YAML, which cannot hold these characters as they are, but a create as JSON.
    world.pipe("create -f -", &driver.resource.to_string());
    let status = world.applied(&driver.name);
    assert_eq!(world.get("configmap text -n restarted")["data"]["key"], "\u{85}\u{2028}\u{7f} 0644 \u{1f4be}\n");
    let start = world.rest();
    let everything = |world: &crate::world::World| -> Vec<Value> {
        [world.live(&status), vec![world.get("sd restarted.example.com"), world.get("configmaps -n csikeeper")]]
            .concat()
    };
    let before = everything(&world);

    world.stop();
    assert_eq!(everything(&world), before);
    world.start();
    let checked = |requests: &Vec<_>| -> usize {
        let requests: &[csikeeper_testkit::AuditEvent] = &requests[start..];
        requests.iter().filter(|request| request.uri.contains("dryRun")).count()
    };
    until(|| world.requests(), |requests| checked(requests) >= 11);
    world.rest();
    assert_eq!(world.requests().split_off(start).into_iter().filter(AuditEvent::is_write).collect::<Vec<_>>(), []);
    assert_eq!(everything(&world), before);
}
