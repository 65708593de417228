//! `spec.chart` when things go wrong.

use csikeeper_testkit::repository::{PASSWORD, Repository, USERNAME};
use csikeeper_testkit::sample;
use serde_json::{Value, json};

use super::{chart, login, said};
use crate::driver::{Driver, containers, definition, uid};
use crate::plan::oracle::run;
use crate::secrecy::stored;
use crate::world::{World, assert_says, condition, until};

pub(crate) fn resource(short: &str, repository: &str) -> Value {
    let spec = json!({"namespace": short, "chart": {"repository": repository, "name": "sample", "version": "1.0.0"}});
    let metadata = json!({"name": format!("{short}.example.com")});
    json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageDriver", "metadata": metadata, "spec": spec})
}

pub(crate) fn published(driver: &Driver) -> Repository {
    let repository = Repository::start().unwrap();
    repository.push(chart(&driver.options, "1.0.0", sample::DRIVER_IMAGE).path()).unwrap();
    repository
}

pub(crate) fn set_values(world: &World, namespace: &str, values: &Value) {
    let metadata = json!({"name": "values", "namespace": namespace});
    let data = json!({"values.yaml": values.to_string()});
    world.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
}

#[test]
fn a_render_stands_until_an_input_changes_and_keeps_what_it_has_generated() {
    let mut world = world!(ControlPlane);
    let mut driver = Driver::new("steady");
    let repository = published(&driver);
    driver.resource = resource("steady", &repository.url);
    let status = driver.install(&world);
    assert_eq!(status["chart"]["leftOut"], json!(["Job steady-cleanup"]));
    assert_eq!(world.get("configmap steady-hooked -n steady")["data"]["kept"], "yes");
    let template = |world: &World| world.get(&driver.controller())["spec"]["template"].take();
    let (secret, before, fetched) = (login(&world, "steady"), template(&world), repository.requests());

    world.stop();
    world.start();
    world.apply(&definition("unrelated.example.com", "Thing", "things"));
    world.patch("sd steady.example.com", &json!({"spec": {"extraManifests": [crate::driver::config_map("own", "x")]}}));
    world.wait("configmap own -n steady", Value::is_object);
    assert_eq!(repository.requests(), fetched);

    world.apply(&definition("gadgets.steady.example.com", "Gadget", "gadgets"));
    world.wait("configmap steady-settings -n steady", |settings| settings["data"]["gadgets"] == "true");
    world.applied(&driver.name);
    assert_eq!((login(&world, "steady"), template(&world)), (secret.clone(), before));

    let mut changed = driver.clone();
    changed.spec()["chart"]["values"] = json!({"greeting": 10_000_000});
    repository.set_down(true);
    assert_says(&changed.expect(&world, "ChartUnavailable"), &["cannot be fetched", "503"]);
    repository.set_down(false);
    world.wait("configmap steady-settings -n steady", |settings| settings["data"]["greeting"] == "10000000");

    world.kubectl("annotate sd steady.example.com csikeeper.io/regenerate=1");
    until(|| login(&world, "steady"), |now| now[1] != secret[1]);

    repository.push(chart(&driver.options, "1.0.0", sample::NEXT_DRIVER_IMAGE).path()).unwrap();
    changed.spec()["chart"]["values"] = json!({"greeting": "again"});
    let refusal = changed.expect(&world, "ChartUnavailable");
    assert_says(&refusal, &["its content has changed", status["chart"]["digest"].as_str().unwrap()]);
    assert_eq!(containers(&world.get(&driver.node()))[0]["image"], sample::DRIVER_IMAGE);
    changed.spec()["chart"]["digest"] = json!(refusal.split([' ', ',']).find(|word| word.starts_with("sha256:")));
    world.apply(&changed.resource);
    world.wait(&driver.controller(), |controller| containers(controller)[0]["image"] == sample::NEXT_DRIVER_IMAGE);

    changed.spec()["chart"]["version"] = json!("^1.0");
    assert_says(&changed.expect(&world, "InvalidSpec"), &["is not exact"]);
    world.kubectl("delete sd steady.example.com");
    assert!(world.get("secret steady-login -n steady").is_null());
    assert!(!stored(&world).contains("steady"));
    world.kubectl("delete crd gadgets.gadgets.steady.example.com things.unrelated.example.com");
}

#[test]
fn slow_repositories_and_greedy_charts_hold_up_nothing() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("greedy");
    let repository = published(&driver);
    // More than the operator reconciles at once.
    for index in 0..9 {
        world.apply(&resource(&format!("slow{index}"), &format!("{}/slow", repository.url)));
    }
    until(|| repository.requests(), |requests| *requests == 9);
    driver.resource = resource("greedy", &repository.url);
    driver.install(&world);
    assert_says(&world.reason("slow0.example.com", "Deploying"), &["is being fetched"]);

    driver.spec()["chart"]["values"] = json!({"template": "{{ len (until 200000000) }}"});
    assert_says(&driver.expect(&world, "ChartUnavailable"), &["more than its limit of 320 MiB"]);
    let deleted = uid(&world.get(&driver.node())).clone();
    world.kubectl(&format!("delete {}", driver.node()));
    world.wait(&driver.node(), |node| node.is_object() && *uid(node) != deleted);
    driver.spec()["chart"]["values"] = json!({"template": r#"{{ repeat 17000000 "x" }}"#});
    assert_says(&driver.expect(&world, "ChartUnavailable"), &["limit of"]);
}

#[test]
fn no_value_from_a_secret_is_shown_or_stored_in_the_clear() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("hushed");
    let repository = published(&driver);
    driver.resource = resource("hushed", &format!("{}/private", repository.url));
    driver.spec()["chart"]["valuesFrom"] = json!([{"kind": "Secret", "name": "values"}]);
    assert_says(&driver.expect(&world, "MissingReference"), &["Secret hushed/values, which does not exist"]);
    world.kubectl("create namespace hushed");
    set_values(&world, "hushed", &json!({"password": "first-hunter2"}));
    assert_says(&world.reason(&driver.name, "ChartUnavailable"), &["401"]);
    world.kubectl(&format!(
        "create secret generic login -n hushed --from-literal=username={USERNAME} --from-literal=password={PASSWORD}"
    ));
    driver.spec()["chart"]["secretRef"] = json!({"name": "login"});
    driver.install(&world);
    let [password, key] = login(&world, "hushed");
    assert_eq!(password, "first-hunter2");

    let mut shown = Vec::new();
    set_values(&world, "hushed", &json!({"password": "second-hunter2", "template": "{{ fail .Values.password }}"}));
    shown.push(world.reason(&driver.name, "ChartUnavailable"));
    set_values(&world, "hushed", &json!({"password": "third-hunter2"}));
    until(|| login(&world, "hushed"), |now| *now == ["third-hunter2", &key]);

    driver.spec()["chart"]["values"] = json!({"template": "{{ .Values.password }}"});
    let plan = run(&world, &[&driver.resource], &[]);
    shown.push(String::from_utf8([plan.stdout, plan.stderr].concat()).unwrap());
    assert_says(&shown[1], &["data.extra", "<redacted>"]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, driver.resource.to_string()).unwrap();
    shown.push(said(world.csikeeper(&["render", file.path().to_str().unwrap()]), 0));
    assert_says(&shown[2], &["kind: Secret", "kind: DaemonSet"]);

    let status = world.status(&driver.name, |status| condition(status, "Ready")["reason"] != "Deploying");
    shown.extend([status.to_string(), stored(&world), world.log(), world.get("events").to_string()]);
    let encoded = ["first-hunter2", "third-hunter2", &key].map(csikeeper_core::object::base64::encode);
    for text in shown {
        assert!(
            !encoded.iter().map(String::as_str).chain(["hunter2", &key]).any(|value| text.contains(value)),
            "{text}"
        );
    }
}
