//! Patches in the operator, and operators that vendors build with the library.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use csikeeper_core::api::{DeletionPolicy, Status, StorageDriver};
use csikeeper_runtime::hook::{self, Hook, Role};
use csikeeper_runtime::{Context, Input, Installation, Object, Operand, Options, Problem, Settings};
use csikeeper_testkit::{cargo, command};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use crate::driver::{Driver, config_map, containers, definition};
use crate::operator::Operator;
use crate::plan::oracle::printed;
use crate::world::{World, assert_says, condition, list, until};

fn variable<'a>(workload: &'a Value, name: &str) -> &'a Value {
    let driver = list(containers(workload)).iter().find(|container| container["name"] == "driver");
    let env = driver.map_or(&[][..], |driver| list(&driver["env"]));
    env.iter().find(|variable| variable["name"] == name).map_or(&Value::Null, |found| &found["value"])
}

#[test]
fn patches_change_and_drop_objects_and_one_that_matches_nothing_changes_nothing() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("patched");
    let mut seed = config_map("seed", "");
    seed["metadata"]["annotations"] = json!({"csikeeper.io/create-only": "true"});
    driver.manifests().push(seed);
    driver.install(&world);

    driver.spec()["logLevel"] = json!("Debug");
    driver.spec()["patches"] = json!([
        {"target": {"kind": "StorageClass"}, "patch": "$patch: delete"},
        {"target": {"kind": "ConfigMap", "name": "seed"}, "patch": "data: {key: filled}"},
    ]);
    let status = driver.install(&world);
    assert!(world.get("storageclass patched").is_null());
    assert_eq!(world.get("configmap seed -n patched")["data"]["key"], "filled");
    assert!(list(&containers(&world.get(&driver.node()))[0]["args"]).contains(&json!("--v=4")));

    let before = world.contents(&status);
    driver.spec()["logLevel"] = json!("Trace");
    driver.spec()["patches"][1]["target"]["name"] = json!("sead");
    assert_says(&driver.expect(&world, "HookFailed"), &["hook 2 (patches)", "patch 2", "sead", "patched/seed"]);
    assert_eq!(world.contents(&status), before);
}

#[test]
fn the_example_operator_runs_a_vendors_own_resource() {
    let world = world!(ControlPlane);
    assert!(include_str!("../../../runtime/examples/vendor.rs").lines().count() < 100);
    let program = cargo::build_example("vendor").unwrap();
    world.pipe("apply --server-side -f -", &command::output(Command::new(&program).arg("manifests")).unwrap());
    world.kubectl("wait --for=condition=Established crd/acmearrays.acme.example.com");
    let kubeconfig = world.cluster().kubeconfig_for("acme-operator", "acme-operator").unwrap();
    let mut as_deployed = Command::new(&program);
    as_deployed.env("OPERATOR_LISTEN", "127.0.0.1:0");
    let operator = Operator::of(as_deployed, &kubeconfig);
    until(|| operator.log(), |log| log.contains("listening on 127.0.0.1"));

    let metadata = json!({"name": "csi.acme.io"});
    world.apply(&json!({"apiVersion": "acme.example.com/v1", "kind": "AcmeArray", "metadata": metadata, "spec": {"endpoint": "a1"}}));
    let node = "daemonset csi-acme-io-node -n acme-operator";
    world.wait(node, |node| variable(node, "TRANSPORT") == "tcp");
    let controller = world.get("deployment csi-acme-io-controller -n acme-operator");
    assert_says(&containers(&controller).to_string(), &["--array=a1"]);
    assert!(!world.get(node).to_string().contains("--array"));

    assert_eq!(world.get(node)["metadata"]["annotations"]["csikeeper.io/owner-group"], "acme.example.com");
    the_commands_know_the_vendors_kind(&world, &program);

    world.kubectl("create configmap site -n acme-operator --from-literal=transport=rdma");
    world.wait(node, |node| variable(node, "TRANSPORT") == "rdma");
    world.patch("configmap site -n acme-operator", &json!({"data": null}));
    let failed =
        world.wait("acmearray csi.acme.io", |array| condition(&array["status"], "Ready")["reason"] == "HookFailed");
    assert_says(
        &condition(&failed["status"], "Ready")["message"].to_string(),
        &["hook 2 (fabric)", "no key transport"],
    );
    world.kubectl(&format!("delete {node}"));
    world.wait(node, |node| variable(node, "TRANSPORT") == "rdma");

    world.kubectl("delete acmearray csi.acme.io");
    assert!(world.get(node).is_null());
    operator.terminate();
    world.kubectl("delete crd acmearrays.acme.example.com");
}

fn the_commands_know_the_vendors_kind(world: &World, program: &Path) {
    for line in [&["status"][..], &["status", "csi.acme.io"], &["status", "acmearray/csi.acme.io"]] {
        let output = world.csikeeper(line);
        assert_says(&String::from_utf8_lossy(&output.stdout), &["csi.acme.io"]);
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    assert_eq!(world.succeed(&["complete-names", "--", "rollout", "pause"]), "csi.acme.io\n");
    world.succeed(&["rollout", "pause", "csi.acme.io"]);
    world.wait("acmearray csi.acme.io", |array| condition(&array["status"], "Paused")["status"] == "True");
    world.succeed(&["rollout", "resume", "csi.acme.io"]);

    let file = world.cluster().dir().join("array.json");
    let (metadata, spec) = (json!({"name": "csi.acme.io"}), json!({"endpoint": "b2"}));
    let changed = json!({"apiVersion": "acme.example.com/v1", "kind": "AcmeArray", "metadata": metadata, "spec": spec});
    std::fs::write(&file, changed.to_string()).unwrap();
    let plan = Command::new(program).arg("plan").arg(&file).env("KUBECONFIG", world.cluster().kubeconfig()).output();
    assert_says(&printed(&plan.unwrap(), 1), &["Deployment acme-operator/csi-acme-io-controller", "+ --array=b2"]);
    let refusal = world.csikeeper(&["plan", file.to_str().unwrap()]);
    assert_says(&String::from_utf8_lossy(&refusal.stderr), &["is rendered by acme-operator"]);
}

/// A kind with a word of its own for orphaning.
#[derive(
    Clone, Debug, serde::Serialize, serde::Deserialize, kube::CustomResource, csikeeper_runtime::schemars::JsonSchema,
)]
#[kube(
    group = "own.example.com",
    version = "v1",
    kind = "Own",
    status = "Status",
    crates(schemars = "csikeeper_runtime::schemars")
)]
#[schemars(crate = "csikeeper_runtime::schemars")]
struct OwnSpec {
    keep: bool,
    /// The schema allows numbers that do not fit.
    #[schemars(with = "i64")]
    size: u8,
}

impl Operand for Own {
    const IS_DRIVER: bool = false;

    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.deletion_policy = if self.spec.keep { DeletionPolicy::Orphan } else { DeletionPolicy::Delete };
        settings
    }

    fn objects(&self, _: &Context) -> Result<Vec<Object>, Problem> {
        Ok(vec![config_map("own", "").try_into()?])
    }
}

#[test]
fn a_spec_that_cannot_be_decoded_holds_the_deletion_of_a_kind_with_its_own_word_for_orphaning() {
    let world = world!(ControlPlane);
    for object in Installation::new("own").manage::<Own>().objects().unwrap().iter().take(2) {
        world.apply(object.json());
    }
    world.kubectl("wait --for=condition=Established crd/owns.own.example.com");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let operator = csikeeper_runtime::Operator::new(client(&world, &runtime), Options::new("own", "0"));
    runtime.spawn(operator.manage::<Own>().run_until(std::future::pending()));
    let spec = json!({"keep": true, "size": 1});
    world.apply(&json!({"apiVersion": "own.example.com/v1", "kind": "Own", "metadata": {"name": "a"}, "spec": spec}));
    let made = world.wait("configmap own -n own", Value::is_object);

    world.kubectl(r#"patch own a --type=merge -p {"spec":{"size":1000}}"#);
    world.kubectl("delete own a --wait=false");
    let held = world.wait("own a", |own| own.is_null() || own["status"]["observedGeneration"] == 3);
    assert_says(
        &condition(&held["status"], "Ready")["message"].to_string(),
        &["spec.size", "nothing is repaired or removed"],
    );
    world.kubectl(r#"patch own a --type=merge -p {"spec":{"size":1}}"#);
    world.wait("own a", Value::is_null);
    assert_eq!(world.get("configmap own -n own")["metadata"]["uid"], made["metadata"]["uid"]);
    drop(runtime);
    world.kubectl("delete crd/owns.own.example.com namespace/own");
}

fn client(world: &World, runtime: &tokio::runtime::Runtime) -> kube::Client {
    runtime.block_on(async {
        let file = Kubeconfig::read_from(world.cluster().kubeconfig()).unwrap();
        kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap().try_into().unwrap()
    })
}

#[test]
fn a_trigger_and_an_input_of_a_kind_that_appears_later_each_cause_a_reconcile() {
    let mut world = world!(ControlPlane);
    world.stop();
    let firmware = Arc::new(Mutex::new("1"));
    let arrays = || Input::all("library.example.com/v1", "Array").labelled("tier=fast");
    let outside = Hook::pod_template("outside", {
        let firmware = firmware.clone();
        move |template, context| {
            let driver = hook::container(template, "driver")?;
            hook::set_env(driver, "FIRMWARE", &firmware.lock().unwrap());
            hook::set_env(driver, "ARRAYS", &context.list(&arrays())?.len().to_string());
            Ok(())
        }
    });

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut options = Options::new("csikeeper", "0");
    (options.namespace, options.image) = (Some("csikeeper".into()), Some("none".into()));
    let operator = csikeeper_runtime::Operator::new(client(&world, &runtime), options);
    let operator = operator.manage_with::<StorageDriver>(vec![outside.on(Role::Node).reads(arrays())]);
    let trigger = operator.trigger();
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let running = runtime.spawn(operator.run_until(async { drop(stopped.await) }));

    let driver = Driver::new("triggered");
    driver.install(&world);
    assert_eq!(variable(&world.get(&driver.node()), "ARRAYS"), "0");
    world.apply(&definition("library.example.com", "Array", "arrays"));
    for (name, tier) in [("slow", "slow"), ("fast", "fast")] {
        let metadata = json!({"name": name, "labels": {"tier": tier}});
        let array = json!({"apiVersion": "library.example.com/v1", "kind": "Array", "metadata": metadata}).to_string();
        until(|| world.try_kubectl("apply -f -", &array).err(), Option::is_none);
    }
    world.wait(&driver.node(), |node| variable(node, "ARRAYS") == "1");

    // The second round follows a reconcile that has settled, so nothing but the trigger can cause it.
    for version in ["2", "3"] {
        world.applied(&driver.name);
        *firmware.lock().unwrap() = version;
        trigger.reconcile(&driver.name);
        world.wait(&driver.node(), |node| variable(node, "FIRMWARE") == version);
    }
    drop(stop);
    runtime.block_on(running).unwrap().unwrap();
}
