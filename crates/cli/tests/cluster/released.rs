//! What the releases did on a cluster, which today's operator must match. See `docs/internals/releasing.md`.

mod capture;
#[path = "../offline/released/record.rs"]
mod record;
mod reports;
mod stored;
mod writes;

use serde_json::{Value, json};

use crate::driver::Driver;
use crate::world::{World, condition};

/// The sample driver, with a rollout that takes one node at a time and hardly waits.
fn quick_driver(short: &str) -> Driver {
    let mut driver = Driver::new(short);
    driver.spec()["rollout"] = json!({"settleSeconds": 0, "maxUnavailable": 1});
    driver
}

fn set_image(driver: &mut Driver, kind: &str, image: &str) {
    driver.pod(kind)["containers"][0]["image"] = json!(image);
}

fn rename_node_plugin(driver: &mut Driver, name: &str) {
    let set = driver.object("DaemonSet");
    set["metadata"]["name"] = json!(name);
    set["spec"]["selector"]["matchLabels"] = json!({"app": name});
    set["spec"]["template"]["metadata"]["labels"] = json!({"app": name});
}

/// Waits until the driver's rollout has ended in this state, with the driver registered on both nodes.
#[track_caller]
fn settles(world: &World, name: &str, state: &str) -> Value {
    world.status(name, |status| {
        let nodes = &status["nodes"];
        let serving = nodes["registered"] == 2 && nodes["updated"] == 2;
        status["rollout"]["state"] == state && serving && condition(status, "Progressing")["status"] == "False"
    })
}
