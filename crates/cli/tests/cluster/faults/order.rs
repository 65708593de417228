//! Single faults at the moments when they would cost a pod.

use std::time::Duration;

use csikeeper_testkit::proxy::{Ending, Fault, Request};
use serde_json::{Value, json};

use super::crew::Crew;
use crate::driver::{Driver, config_map};
use crate::world::{World, condition, list, until};

/// A driver whose controller mounts the ConfigMap `settings` and the certificate `server`.
fn mounting(short: &str) -> Driver {
    let mut driver = Driver::new(short);
    driver.pod("Deployment")["volumes"].as_array_mut().unwrap().extend([
        json!({"name": "settings", "configMap": {"name": "settings"}}),
        json!({"name": "tls", "secret": {"secretName": "server"}}),
    ]);
    driver.pod("Deployment")["containers"][0]["volumeMounts"]
        .as_array_mut()
        .unwrap()
        .extend(["settings", "tls"].map(|name| json!({"name": name, "mountPath": format!("/{name}")})));
    driver.spec()["namespace"] = json!(short);
    driver.spec()["extraManifests"] = json!([config_map("settings", "a")]);
    driver.spec()["tls"] = json!({"identities": [{"name": "server", "secretName": "server", "dnsNames": ["a"]}]});
    driver
}

/// How many pod templates the controller has had.
fn templates(world: &World, driver: &Driver) -> usize {
    world.applied(&driver.name);
    world.wait(&driver.controller(), |live| live["status"]["observedGeneration"] == live["metadata"]["generation"]);
    list(&world.get(&format!("replicasets -n {}", driver.options.namespace))["items"]).len()
}

#[test]
fn a_workload_waits_for_its_own_config_map_and_certificate() {
    let mut world = world!(ControlPlane);
    world.stop();
    let mut crew = Crew::new(world.cluster());
    crew.restart(|_| {});
    let apply_while_failing = |driver: &Driver, path: &'static str| {
        let fault = move |request: &Request| request.is_write() && request.path.ends_with(path);
        crew.proxy().inject(move |request| fault(request).then_some(Fault::Refuse(500)));
        world.apply(&driver.resource);
        world.status(&driver.name, |status| condition(status, "Ready")["reason"] == "RequestFailed");
    };
    let recover = |driver: &Driver| {
        crew.proxy().inject(|_| None);
        world.status(&driver.name, |status| !status.to_string().contains("RequestFailed"));
        templates(&world, driver)
    };

    let uncertified = mounting("uncertified");
    apply_while_failing(&uncertified, "/secrets/server");
    assert_eq!(recover(&uncertified), 1);

    let mut driver = mounting("unsettled");
    apply_while_failing(&driver, "/configmaps/settings");
    assert_eq!(recover(&driver), 1);

    driver.spec()["extraManifests"] = json!([config_map("settings", "b")]);
    driver.pod("Deployment")["containers"][0]["image"] = json!("sample/driver:v2");
    apply_while_failing(&driver, "/configmaps/settings");
    assert_eq!(recover(&driver), 2);

    // The wait holds up no repair.
    driver.spec()["extraManifests"] = json!([config_map("settings", "c")]);
    apply_while_failing(&driver, "/configmaps/settings");
    world.kubectl(&format!("delete {}", driver.controller()));
    world.wait(&driver.controller(), Value::is_object);
}

#[test]
fn a_list_that_is_older_than_a_write_does_not_undo_it() {
    let mut world = world!(ControlPlane);
    world.stop();
    let mut crew = Crew::new(world.cluster());
    crew.restart(|_| {});
    let mut driver = mounting("relisted");
    driver.install(&world);

    // The certificate is listed again, and reissued before that list arrives. No watch corrects it for a while.
    let is_certificate = |request: &Request| request.path.ends_with("/relisted/secrets");
    crew.proxy().inject(move |request| is_certificate(request).then_some(Fault::Delay(Duration::from_secs(6))));
    let before = crew.requests(0).len();
    let answered = |watch: bool| {
        let requests = crew.requests(before);
        let fits = |request: &Request| is_certificate(request) && request.is_watch() == watch;
        requests.iter().filter(|exchange| fits(&exchange.request) && exchange.code.is_some()).count()
    };
    crew.proxy().end_watches(|| Some(Ending::Expire));
    until(|| answered(false), |lists| *lists == 2);
    driver.spec()["tls"]["identities"][0]["dnsNames"] = json!(["b"]);
    world.apply(&driver.resource);
    until(|| answered(true), |watches| *watches == 2);
    until(|| crew.requests(before).last().unwrap().time.elapsed(), |still| *still > Duration::from_secs(7));

    let conflicts = crew.requests(before).into_iter().filter(|exchange| exchange.code == Some(409));
    assert_eq!(conflicts.map(|exchange| exchange.request).collect::<Vec<_>>(), []);
    assert_eq!(templates(&world, &driver), 2);
}
