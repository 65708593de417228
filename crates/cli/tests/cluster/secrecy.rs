//! No password reaches what more people can read, and what is stored can be mended.

use std::io::Read;

use flate2::read::GzDecoder;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::driver::{Driver, containers};
use crate::plan::oracle::run;
use crate::world::{World, assert_says, list, until};

/// Everything in the operator's ConfigMaps, unpacked.
pub(crate) fn stored(world: &World) -> String {
    let maps = world.get("configmaps -n csikeeper");
    let mut text = maps.to_string();
    for map in list(&maps["items"]) {
        if let Some(ByteString(bytes)) = Option::deserialize(&map["binaryData"]["revision.json.gz"]).unwrap() {
            GzDecoder::new(&bytes[..]).read_to_string(&mut text).unwrap();
        }
    }
    text
}

#[test]
fn a_secret_that_the_server_refuses_is_not_quoted() {
    let world = world!(ControlPlane);
    world.kubectl("create secret generic quoted --from-literal=password=live-hunter2");
    for fields in [
        json!({"stringData": {"port": 5432, "password": "new-hunter2"}}),
        json!({"data": {"password": "new-hunter2!"}}),
    ] {
        let mut secret = fields;
        (secret["apiVersion"], secret["kind"], secret["metadata"]) =
            (json!("v1"), json!("Secret"), json!({"name": "quoted"}));
        let output = run(&world, &[&secret], &[]);
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_says(&said, &["Secret quoted", "its message is left out"]);
        assert!(!["hunter2", "bGl2ZS1odW50ZXIy", "5432"].iter().any(|value| said.contains(value)), "{said}");
        assert_eq!(output.status.code(), Some(2));
    }
    world.kubectl("delete secret quoted");
}

#[test]
fn a_proxys_password_is_stored_sealed_and_a_damaged_revision_is_stored_again() {
    let mut world = world!(ControlPlane);
    let spec = json!({"proxy": {"httpsProxy": "http://me:hunter2@proxy.example.com:3128"}});
    world.apply(&json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageConfig", "metadata": {"name": "cluster"}, "spec": spec}));
    world.wait("storageconfig cluster", |config| config["status"]["observedConfig"]["proxy"].is_object());
    let driver = Driver::new("sealed");
    let revision = driver.install(&world)["rollout"]["targetRevision"].take();
    assert!(!stored(&world).contains("hunter2"));

    // The setting outlasts its resource and the process.
    world.kubectl("delete storageconfig cluster");
    world.stop();
    let maps = world.get("configmaps -n csikeeper -l csikeeper.io/state-of=sealed.example.com");
    let names = list(&maps["items"]).iter().map(|map| map["metadata"]["name"].as_str().unwrap());
    let map = format!(
        "configmap {} -n csikeeper",
        names.into_iter().find(|it| it.ends_with(revision.as_str().unwrap())).unwrap()
    );
    let whole = world.get(&map)["binaryData"].take();
    world.patch(&map, &json!({"binaryData": {"revision.json.gz.sealed": "AAAA"}}));
    world.kubectl(&format!("delete {}", driver.node()));
    world.start();
    world.wait(&map, |now| now["binaryData"] == whole);
    assert_says(&containers(&world.wait(&driver.node(), Value::is_object)).to_string(), &["me:hunter2@proxy"]);

    // A record from before they were sealed is sealed at the next start.
    world.stop();
    let plain = json!({"format": 1, "spec": spec, "values": {}}).to_string();
    world.patch(
        "configmap csikeeper-observed -n csikeeper",
        &json!({"data": {"observed.json": plain, "observed.json.sealed": null}}),
    );
    world.start();
    until(|| stored(&world), |text| !text.contains("hunter2"));
}
