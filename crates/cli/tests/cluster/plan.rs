//! `csikeeper plan`: what it shows is what the operator then does, and it writes nothing.

pub(crate) mod oracle;

use std::collections::BTreeSet;

use csikeeper_testkit::{corpus, sample};
use serde_json::{Value, json};

use self::oracle::{assert_as_planned, plan, printed, run, run_as};
use crate::corpus::{applied, import, upgrade_pairs};
use crate::driver::{Driver, config_map, definition, uid};
use crate::world::{World, assert_says, list, until};

fn actions(plan: &Value) -> BTreeSet<&str> {
    list(&plan["resources"][0]["changes"]).iter().map(|change| change["action"].as_str().unwrap()).collect()
}

fn secret(namespace: &str, password: &str) -> Value {
    let metadata = json!({"name": "login", "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": password}})
}

#[track_caller]
fn plan_only(world: &World, driver: &Driver) -> Value {
    assert_as_planned(world, &[&driver.resource], || drop(driver.install(world)))
}

#[test]
fn the_plan_for_each_vendors_upgrade_and_downgrade_is_what_the_operator_does() {
    let Some(corpus) = corpus() else { return };
    let world = world!(ControlPlane);
    for (new, old) in upgrade_pairs(&corpus) {
        let mut seen = BTreeSet::new();
        for folder in [&old, &new, &old] {
            let resource = import(&world, folder);
            let planned = assert_as_planned(&world, &[&resource], || drop(applied(&world, &resource)));
            seen.extend(actions(&planned).into_iter().map(String::from));
        }
        assert!(seen.contains("Create") && seen.contains("Update"), "{seen:?}");
        world.kubectl("delete sd --all");
    }
}

#[test]
fn adoption_recreation_pruning_repair_and_removal_are_planned() {
    let mut world = world!(ControlPlane);
    let mut driver = Driver::new("planned");
    world.kubectl("create namespace planned");
    world.pipe("apply -f -", &sample::manifests(&driver.options));
    let extra = json!({"name": "driver", "env": [{"name": "BY_HAND", "value": "1"}]});
    world.patch(&driver.controller(), &json!({"spec": {"template": {"spec": {"containers": [extra]}}}}));
    world.wait(&driver.controller(), |it| it["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "2");
    let refusal = printed(&run(&world, &[&driver.resource], &[]), 2);
    assert_says(&refusal, &["Conflict: ", "set spec.adopt", "Applying this would fail."]);

    driver.spec()["adopt"] = true.into();
    driver.object("Deployment")["spec"]["strategy"] = json!({"type": "Recreate"});
    driver.manifests().push(config_map("dropped", "a"));
    let adoption = plan_only(&world, &driver);
    assert_eq!(actions(&adoption), ["Adopt", "Create"].into());
    assert_says(&adoption.to_string(), &["BY_HAND"]);

    driver.manifests().pop();
    driver.object("StorageClass")["parameters"] = json!({"password": "hunter2"});
    driver.pod("Deployment")["containers"][0]["image"] = sample::NEXT_DRIVER_IMAGE.into();
    driver.spec()["tls"] = json!({"identities": [{"name": "a", "secretName": "a-tls", "dnsNames": ["a"]}]});
    let text = printed(&run(&world, &[&driver.resource], &[]), 1);
    let image =
        "      spec.template.spec.containers[driver].image\n        - sample/driver:v1\n        + sample/driver:v2\n";
    assert_says(
        &text,
        &[image, "! recreate StorageClass", "- prune    ConfigMap planned/dropped", "Secret planned/a-tls"],
    );
    assert!(!text.contains("hunter2") && !text.contains('\u{1b}'), "{text}");
    assert_eq!(actions(&plan_only(&world, &driver)), ["Create", "Prune", "Recreate", "Update"].into());

    world.stop();
    world.kubectl("delete serviceaccount planned-node -n planned");
    let repair = plan(&world, &[&driver.resource], 1);
    let account = json!({"kind": "ServiceAccount", "namespace": "planned", "name": "planned-node"});
    assert_eq!(repair["resources"][0]["changes"], json!([{"action": "Create", "object": account}]));
    world.start();
    world.wait("serviceaccount planned-node -n planned", Value::is_object);

    driver.spec()["managementState"] = "Removed".into();
    let removal = assert_as_planned(&world, &[&driver.resource], || drop(driver.expect(&world, "Removed")));
    assert_eq!(actions(&removal), ["Prune"].into());
}

#[test]
fn it_works_before_the_operator_is_installed_and_says_why_a_change_would_fail() {
    let mut world = world!(ControlPlane);
    world.stop();
    world.succeed(&["uninstall"]);
    until(|| world.kubectl("get crds -o name"), |crds| !crds.contains("csikeeper.io"));
    let mut driver = Driver::new("unborn");
    let gadget = json!({"apiVersion": "unborn.example.com/v1", "kind": "Gadget", "metadata": {"name": "g"}});
    driver.manifests().extend([definition("unborn.example.com", "Gadget", "gadgets"), gadget]);
    let stack = json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "SnapshotStack", "metadata": {"name": "cluster"}, "spec": {}});
    let mut with_class = driver.clone();
    with_class.spec()["volumeSnapshotClasses"] = json!([{"name": "unborn", "deletionPolicy": "Delete"}]);
    let text =
        printed(&run(&world, &[&with_class.resource, &stack], &["--image=csikeeper:test", "-n", "elsewhere"]), 1);
    let created =
        ["Namespace unborn", "Gadget g", "VolumeSnapshotClass unborn", "Deployment elsewhere/snapshot-controller"];
    assert_says(&text, &created.map(|object| format!("+ create   {object}\n")).each_ref().map(String::as_str));

    let mut invalid = driver.clone();
    invalid.pod("DaemonSet")["containers"][0]["imagePullPolicy"] = "Sometimes".into();
    assert_says(
        &printed(&run(&world, &[&invalid.resource], &[]), 2),
        &["InvalidSpec: DaemonSet unborn/unborn-node", "Sometimes"],
    );
    world.kubectl("create serviceaccount powerless");
    let denied = run_as(&world, "powerless", &[&driver.resource], &[]);
    assert_eq!(printed(&denied, 2), "");
    assert_says(&String::from_utf8_lossy(&denied.stderr), &["powerless", "right"]);

    let before = plan(&world, &[&driver.resource], 1);
    world.succeed(&["install"]);
    world.start();
    driver.manifests().pop();
    let mut planned = before["resources"][0]["changes"].clone();
    planned.as_array_mut().unwrap().retain(|change| change["object"]["kind"] != "Gadget");
    assert_eq!(plan_only(&world, &driver)["resources"][0]["changes"], planned);

    // The rights are those of the Deployment's account.
    world.succeed(&["install", "--image=csikeeper:test"]);
    driver
        .manifests()
        .push(json!({"apiVersion": "unborn.example.com/v1", "kind": "Gadget", "metadata": {"name": "g"}}));
    let message = plan(&world, &[&driver.resource], 2)["resources"][0]["problems"][0]["message"].clone();
    assert_eq!(message, driver.expect(&world, "Forbidden").lines().next().unwrap());
    world.discard();
}

#[test]
fn the_pods_that_it_names_are_those_that_restart() {
    let world = world!(Nodes);
    let mut driver = Driver::new("planned");
    world.kubectl("create namespace planned");
    world.apply(&secret("planned", "hunter2"));
    driver.spec()["rollout"] = json!({"settleSeconds": 1});
    driver.pod("Deployment")["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "login"}}]);
    driver.expect(&world, "AsExpected");
    let writer = sample::writer_pod(&driver.options, "planned", "hello");
    world.pipe("apply -f -", &writer);
    world.kubectl("wait --for=condition=Ready pod/planned --timeout=2m");
    let volume = world.get("pvc planned")["spec"]["volumeName"].clone();

    let pods = || list(&world.get("pods -n planned")["items"]).to_vec();
    let restarts = |objects: &[&Value]| {
        let before = pods();
        let gone = || -> Vec<Value> {
            let now = pods();
            let gone = before.iter().filter(|old| !now.iter().any(|pod| uid(pod) == uid(old)));
            gone.map(|pod| pod["metadata"]["name"].clone()).collect()
        };
        let planned = assert_as_planned(&world, objects, || {
            for object in objects {
                world.apply(object);
            }
            until(gone, |gone| !gone.is_empty());
            world.status("planned.example.com", |status| {
                status["rollout"]["state"] == "Complete" && status["phase"] == "Running"
            });
        });
        let [restart] = list(&planned["resources"][0]["restarts"]) else { panic!("{planned:#}") };
        assert_eq!(restart["pods"], json!(gone()));
        restart.clone()
    };

    let rotation = restarts(&[&secret("planned", "hunter3")]);
    assert_eq!((&rotation["cause"], &rotation["volumes"]), (&json!("Secret/login has changed"), &json!([])));

    driver.pod("DaemonSet")["containers"][0]["image"] = sample::NEXT_DRIVER_IMAGE.into();
    let text = printed(&run(&world, &[&driver.resource], &[]), 1);
    assert_says(
        &text,
        &["a canary first, then 1 node at a time", "It restarts 2 pods on 2 nodes, under 1 mounted volume."],
    );
    let upgrade = restarts(&[&driver.resource]);
    assert_eq!((&upgrade["nodes"], &upgrade["volumes"]), (&json!(world.cluster().node_names()), &json!([volume])));

    let metadata = json!({"name": "cluster"});
    let spec = json!({"proxy": {"httpsProxy": "http://me:hunter2@proxy.example.com"}});
    let config =
        json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageConfig", "metadata": metadata, "spec": spec});
    let text = printed(&run(&world, &[&config], &[]), 1);
    assert_says(&text, &["StorageDriver planned.example.com (as it is)", "HTTPS_PROXY", "It restarts 3 pods"]);
    assert!(!text.contains("hunter2"), "{text}");

    driver.spec()["managementState"] = "Removed".into();
    let held = plan(&world, &[&driver.resource], 2);
    assert_eq!((&held["resources"][0]["problems"][0]["reason"], actions(&held)), (&json!("VolumesInUse"), [].into()));
    world.pipe("delete -f -", &writer);
}

#[test]
fn the_file_is_taken_as_kubectl_would_apply_it() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("as-applied");
    let metadata = |level: &str| json!({"name": "as-applied", "labels": {"pod-security.kubernetes.io/enforce": level}});
    let namespace = |level| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata(level)});
    world.apply(&namespace("baseline"));
    let mut login = secret("as-applied", "hunter2");
    login["stringData"]["user"] = "me".into();
    world.pipe("create -f -", &login.to_string());
    let user = json!({"name": "USER", "valueFrom": {"secretKeyRef": {"name": "login", "key": "user"}}});
    driver.pod("Deployment")["containers"][0]["env"] = json!([user]);
    let mut account = driver.manifests().extract_if(.., |it| it["kind"] == "ServiceAccount").next().unwrap();
    account["metadata"]["namespace"] = "as-applied".into();
    driver.resource["metadata"]["annotations"] = json!({"csikeeper.io/paused": "true"});
    assert_says(&printed(&run(&world, &[&driver.resource], &[]), 2), &["pod-security", "missing-service-account"]);

    let client_side = |objects: &[&Value]| {
        world.pipe("apply -f -", &json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
    };
    let privileged = namespace("privileged");
    let all = [&privileged, &account, &driver.resource];
    assert_as_planned(&world, &all, || {
        client_side(&all);
        world.applied(&driver.name);
    });

    let rotated = secret("as-applied", "hunter3");
    let rotation = assert_as_planned(&world, &[&rotated], || {
        client_side(&[&rotated]);
        world
            .wait(&driver.controller(), |it| it["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "2");
    });
    assert_eq!(rotation["resources"][0]["restarts"][0]["cause"], "Secret/login has changed");

    world.patch("sd as-applied.example.com", &json!({"spec": {"managementState": "Unmanaged"}}));
    world.reason(&driver.name, "Unmanaged");
    driver.resource["metadata"].as_object_mut().unwrap().remove("annotations");
    driver.pod("Deployment")["containers"][0]["image"] = sample::NEXT_DRIVER_IMAGE.into();
    let unmanaged = &plan(&world, &[&driver.resource], 1)["resources"][0];
    let fields = json!(["spec.manifests", "metadata.annotations.csikeeper.io/paused"]);
    assert_eq!((&unmanaged["changedFields"], &unmanaged["changes"]), (&fields, &json!([])));

    driver.spec()["managementState"] = "Managed".into();
    driver.pod("Deployment")["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "later"}}]);
    let text = printed(&run(&world, &[&driver.resource], &[]), 1);
    assert_says(&text, &["+ sample/driver:v2", "Secret as-applied/later, which does not exist", "The rollout waits"]);
    driver.pod("Deployment")["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": 987_654_321}]);
    let text = printed(&run(&world, &[&driver.resource], &[]), 2);
    assert!(text.contains("expected string") && !text.contains("987654321"), "{text}");

    let spec = json!({"trustedCA": {"name": "nowhere"}});
    let config = json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageConfig", "metadata": {"name": "cluster"}, "spec": spec});
    assert_says(&printed(&run(&world, &[&config], &[]), 2), &["ObservationFailed", "nowhere"]);
    let mut misspelt = config.clone();
    misspelt["kind"] = "Storageconfig".into();
    for (objects, complaint) in [([&config, &config], "keep one of the two"), ([&config, &misspelt], "no such kind")] {
        assert_says(&String::from_utf8_lossy(&run(&world, &objects, &[]).stderr), &[complaint]);
    }

    client_side(&[&driver.resource]);
    world.reason(&driver.name, "InvalidSpec");
    let doctor = String::from_utf8(world.csikeeper(&["doctor"]).stdout).unwrap();
    assert_says(&doctor, &["warning[stalled]: StorageDriver as-applied.example.com", "InvalidSpec: "]);
}
