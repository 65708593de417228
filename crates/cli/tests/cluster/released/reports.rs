//! The JSON that `plan` and `doctor` print for one fixed case.

use std::fs;

use csikeeper_testkit::sample::NEXT_DRIVER_IMAGE;
use serde_json::{Value, json};

use super::{quick_driver, record, set_image, settles};
use crate::driver::config_map;
use crate::world::World;

#[test]
fn plan_and_doctor_print_the_recorded_json() {
    let world = world!(Nodes);
    let mut driver = quick_driver("fixedcase");
    driver.spec()["namespace"] = json!("fixedcase");
    driver.spec()["extraManifests"] = json!([config_map("dropped", "a")]);
    driver.pod("Deployment")["nodeSelector"] = json!({"kubernetes.io/hostname": "node1"});
    world.apply(&driver.resource);
    settles(&world, &driver.name, "Complete");

    // The plan has an object to create, two to update, one to recreate and one to delete.
    set_image(&mut driver, "Deployment", NEXT_DRIVER_IMAGE);
    set_image(&mut driver, "DaemonSet", NEXT_DRIVER_IMAGE);
    driver.object("StorageClass")["parameters"] = json!({"tier": "fast"});
    driver.spec()["extraManifests"] = json!([config_map("added", "b")]);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, driver.resource.to_string()).unwrap();
    let mut plan = run(&world, &["plan", file.path().to_str().unwrap()]);
    // The names of pods end in random letters.
    for restart in plan["output"]["resources"][0]["restarts"].as_array_mut().unwrap() {
        let prefix = format!("{}-", restart["workload"]["name"].as_str().unwrap());
        for pod in restart["pods"].as_array_mut().unwrap() {
            if pod.as_str().unwrap().starts_with(&prefix) {
                *pod = json!(format!("{prefix}*"));
            }
        }
    }

    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "fixedcase-stray"},
        "provisioner": "absent.fixedcase.example.com",
    });
    let unserved = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": "idle.fixedcase.example.com"},
        "spec": {},
    });
    let planted = format!("{class}{unserved}");
    world.pipe("create -f -", &planted);
    let mut doctor = run(&world, &["doctor"]);
    world.pipe("delete -f -", &planted);
    // What other tests have left in the cluster is rightly found too.
    for list in doctor["output"].as_object_mut().unwrap().values_mut().filter_map(Value::as_array_mut) {
        list.retain(|item| item.to_string().contains("fixedcase"));
    }

    record::assert_same("cluster/released/plan.json", &format!("{plan:#}\n"));
    record::assert_same("cluster/released/doctor.json", &format!("{doctor:#}\n"));
}

fn run(world: &World, args: &[&str]) -> Value {
    let output = world.csikeeper(&[args, &["-o", "json"]].concat());
    let Ok(printed) = serde_json::from_slice::<Value>(&output.stdout) else { panic!("{output:?}") };
    json!({"exitCode": output.status.code(), "output": printed})
}
