//! Charts as the source: the real Helm, a real registry, and a plain repository.

pub(crate) mod operator;
mod takeover;

use std::fs;
use std::process::Output;

use csikeeper_core::manifest;
use csikeeper_core::object::base64;
use csikeeper_testkit::repository::{PASSWORD, Registry, USERNAME};
use csikeeper_testkit::{Tier, sample, tools};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::driver::{Driver, containers, definition, uid};
use crate::takeover::{helm, pods};
use crate::world::{World, assert_says, condition, until};

fn chart(options: &sample::Options, version: &str, image: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    sample::chart(options, version, image, folder.path()).unwrap();
    folder
}

/// Both outputs of a command that must end with this code.
#[track_caller]
fn said(output: Output, code: i32) -> String {
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

/// The password and the generated key.
#[track_caller]
fn login(world: &World, short: &str) -> [String; 2] {
    let secret = world.get(&format!("secret {short}-login -n {short}"));
    ["password", "key"].map(|key| base64::decode_text(secret["data"][key].as_str().unwrap()).unwrap())
}

fn resource_in(text: &[u8]) -> Value {
    manifest::read("file", text).unwrap().remove(0).object.into()
}

#[test]
fn a_release_in_use_is_taken_over_upgraded_by_version_rolled_back_and_repaired_without_its_registry() {
    let world = world!(Nodes);
    let (driver, registry) = (Driver::new("helmed"), Registry::start().unwrap());
    let broken = sample::Options { misbehave: Some(sample::Misbehave::Crash), ..driver.options.clone() };
    let first = chart(&driver.options, "1.0.0", sample::DRIVER_IMAGE);
    registry.push(first.path()).unwrap();
    registry.push(chart(&driver.options, "1.1.0", sample::NEXT_DRIVER_IMAGE).path()).unwrap();
    registry.push(chart(&broken, "1.2.0", sample::NEXT_DRIVER_IMAGE).path()).unwrap();

    let release = format!("disks {} -n helmed", first.path().display());
    helm(&world, &format!("install {release} --create-namespace --set password=user-hunter2"));
    world.apply(&driver.writer("helmed", "node1"));
    world.wait("pod helmed", |pod| condition(&pod["status"], "Ready")["status"] == "True");
    world.kubectl("set env deployment/helmed-controller -n helmed -c driver EDITED=1");
    world.kubectl("rollout status deployment/helmed-controller -n helmed");
    let before = until(|| pods(&world, &driver), |pods| pods.len() == 3);
    let secret = login(&world, "helmed");

    let file = first.path().join("driver.out");
    let (file, source) = (file.to_str().unwrap(), format!("{}/sample", registry.url));
    let takeover = ["takeover", "disks", "-n", "helmed", "--save", file, "--chart", &source, "--yes"];
    let told = said(world.csikeeper(&takeover), 0);
    let parts =
        ["No pod restarts.", "was edited after Helm", "are yours now", "Secret helmed-login", "Job helmed-cleanup"];
    assert_says(&told, &parts);
    assert!(!(told + &fs::read_to_string(file).unwrap()).contains("hunter2"));
    helm(&world, "uninstall disks -n helmed --ignore-not-found");
    assert!(!world.cluster().helm().args(format!("upgrade {release}").split(' ')).output().unwrap().status.success());
    assert_eq!(pods(&world, &driver), before);
    assert_says(&said(world.csikeeper(&takeover), 0), &["taken over already"]);

    let authority = registry.authority();
    let import = |flags: &[&str]| {
        let mut command = world.command(&["import", "--into", file, "--username", USERNAME, "--ca-file"]);
        said(command.arg(&authority).args(flags).env("CSIKEEPER_CHART_PASSWORD", PASSWORD).output().unwrap(), 0)
    };
    for remedy in import(&["--as-chart"]).split('`').filter(|it| it.contains("login-") || it.contains("-ca-")) {
        let remedy = remedy
            .replace("NAME", USERNAME)
            .replace("--from-file=password=FILE", &format!("--from-literal=password={PASSWORD}"));
        world.run_remedy(&remedy.replace("FILE", authority.to_str().unwrap()));
    }
    let apply = |reason: &str| {
        world.kubectl(&format!("apply --server-side -f {file}"));
        world.reason(&driver.name, reason)
    };
    assert_says(&apply("AsExpected"), &["hooks are not run: Job helmed-cleanup (pre-delete)"]);
    assert_eq!(login(&world, "helmed"), secret);

    import(&["--version", "1.1.0"]);
    assert_says(
        &said(world.csikeeper(&["plan", file]), 1),
        &["+ sample/driver:v2", "under 1 mounted volume", "canary"],
    );
    apply("AsExpected");
    assert_eq!(world.get("crd pools.helmed.example.com")["metadata"]["labels"]["chart"], "1.1.0");
    let good = fs::read(file).unwrap();
    import(&["--version", "1.2.0"]);
    apply("RolledBack");
    let status = world.status(&driver.name, |status| condition(status, "Progressing")["status"] == "False");
    assert_eq!(status["chart"]["version"], "1.1.0");

    drop(registry);
    fs::write(file, good).unwrap();
    apply("AsExpected");
    let deleted = uid(&world.get(&driver.node())).clone();
    world.kubectl(&format!("delete {}", driver.node()));
    world.kubectl("delete secret helmed-login -n helmed");
    let node = world.wait(&driver.node(), |node| node.is_object() && *uid(node) != deleted);
    assert_eq!(containers(&node)[0]["image"], sample::NEXT_DRIVER_IMAGE);
    world.wait("secret helmed-login -n helmed", Value::is_object);
    assert_eq!(login(&world, "helmed"), secret);
    assert_eq!(world.get("pod helmed")["status"]["phase"], "Running");
    world.kubectl("delete pod,pvc helmed");
}

#[test]
fn import_tells_a_chart_of_the_cluster_and_lets_it_look_up_objects_with_either_helm() {
    if !Tier::Helm3.available() {
        return;
    }
    let world = world!(ControlPlane);
    let folder = chart(&Driver::new("asked").options, "1.0.0", sample::DRIVER_IMAGE);
    world.apply(&definition("gadgets.asked.example.com", "Gadget", "gadgets"));
    world.kubectl("wait --for=condition=Established crd/gadgets.gadgets.asked.example.com");
    let template = r#"template={{ ((lookup "v1" "Namespace" "" "default").metadata).uid }}"#.replace('{', "\\{");
    let version: Value = world.kubectl("get --raw /version").parse().unwrap();
    let helm4 = tools::helm_program().unwrap();
    for (program, has_own_crd, looks_up) in
        [(&tools::helm3().unwrap(), false, true), (&helm4, false, false), (&helm4, true, true)]
    {
        if has_own_crd {
            world.kubectl(&format!("apply -f {}", folder.path().join("crds").display()));
            world.kubectl("wait --for=condition=Established crd/pools.asked.example.com");
        }
        let mut import = world.command(&["import", "-n", "asked", "--set", &template, "--chart"]);
        let output = import.arg(folder.path()).env("CSIKEEPER_HELM", program).output().unwrap();
        assert_eq!(said(output.clone(), 0).contains("its lookup finds nothing"), !looks_up);
        let resource = resource_in(&output.stdout);
        let manifests = resource["spec"]["manifests"].as_array().unwrap();
        let told = &manifests.iter().find(|it| it["metadata"]["name"] == "asked-settings").unwrap()["data"];
        assert_eq!([&told["gadgets"], &told["ownPools"]], ["true", "true"]);
        assert_eq!(&told["extra"] == uid(&world.get("namespace default")), looks_up);
        assert!(version["gitVersion"].as_str().unwrap().starts_with(told["kubernetes"].as_str().unwrap()), "{told}");
    }
    world.kubectl("delete crd gadgets.gadgets.asked.example.com pools.asked.example.com");
}

#[test]
fn the_operator_renders_in_its_image_with_helm_and_names_that_image_in_the_other() {
    let mut world = world!(Nodes);
    world.stop();
    let (folder, binary) = (tempfile::tempdir().unwrap(), env!("CARGO_BIN_EXE_csikeeper").as_ref());
    let [plain, with_helm] = ["plain.tar", "helm.tar"].map(|name| folder.path().join(name));
    csikeeper_testkit::image::from_binary("csikeeper:plain", binary, &plain).unwrap();
    csikeeper_testkit::image::with_helm("csikeeper:helm", binary, &tools::helm_program().unwrap(), &with_helm).unwrap();
    for archive in [plain, with_helm] {
        world.cluster().load_image(&archive).unwrap();
    }

    // Pods cannot reach this machine's loopback, so one of them serves the repository.
    let repository = csikeeper_testkit::repository::Repository::start().unwrap();
    let driver = Driver::new("podded");
    repository.push(chart(&driver.options, "1.0.0", sample::DRIVER_IMAGE).path()).unwrap();
    let files =
        ["index.yaml", "sample-1.0.0.tgz"].map(|name| format!("--from-file={}", repository.file(name).display()));
    world.kubectl(&format!("create configmap charts {}", files.join(" ")));
    let server = json!({
        "name": "server", "image": sample::BUSYBOX_IMAGE, "command": ["httpd", "-f", "-p", "8000", "-h", "/charts"],
        "volumeMounts": [{"name": "charts", "mountPath": "/charts"}],
    });
    let volumes = json!([{"name": "charts", "configMap": {"name": "charts"}}]);
    let spec = json!({"containers": [server], "volumes": volumes, "terminationGracePeriodSeconds": 0});
    world.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "charts"}, "spec": spec}));
    let pod = world.wait("pod charts", |pod| pod["status"]["phase"] == "Running");

    world.succeed(&["install", "--image", "csikeeper:plain"]);
    world.apply(&operator::resource("podded", &format!("http://{}:8000", pod["status"]["podIP"].as_str().unwrap())));
    assert_says(&world.reason(&driver.name, "ChartUnavailable"), &["cargo xtask image --helm", "import --chart"]);
    world.succeed(&["install", "--image", "csikeeper:helm"]);
    world.reason(&driver.name, "AsExpected");
    world.discard();
}
