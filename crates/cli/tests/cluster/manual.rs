//! The YAML in the manual and in `examples`, given to a real API server, to `render` and to the chart.

use std::fs;
use std::process::Command;

use csikeeper_testkit::manual::{self, Excerpt};
use csikeeper_testkit::{cargo, command};
use serde_json::{Value, json};

use crate::world::{World, assert_says};

const RENDERED: [&str; 3] = ["StorageDriver", "SnapshotStack", "PmemCSIDeployment"];

/// Where a fragment may belong, in the order in which they are tried.
const PLACES: [(&str, &str); 7] = [
    ("StorageDriver", ""),
    ("StorageDriver", "/spec"),
    ("StorageDriver", "/spec/plugin"),
    ("SnapshotStack", ""),
    ("SnapshotStack", "/spec"),
    ("StorageConfig", ""),
    ("StorageConfig", "/spec"),
];

#[test]
fn every_yaml_example_is_accepted() {
    let world = world!(ControlPlane);
    world.succeed(&["install", "--pmem"]);
    let examiner = Examiner::new(&world);
    let mut examples: Vec<Excerpt> = manual::pages().unwrap().iter().flat_map(manual::Page::yaml).collect();
    for file in fs::read_dir(cargo::workspace().join("examples")).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "yaml") {
            examples.push(Excerpt { place: file.display().to_string(), text: fs::read_to_string(file).unwrap() });
        }
    }

    let (mut tried, mut faults) = (0, Vec::new());
    for Excerpt { place, text } in &examples {
        match examiner.examine(text) {
            Ok(count) => tried += count,
            Err(error) => faults.push(format!("{place}: {error}")),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(tried >= 15, "only {tried} examples were tried");

    let driver = "apiVersion: csikeeper.io/v1alpha1\nkind: StorageDriver\nmetadata: {name: a}\nspec:\n  ";
    for (wrong, complaint) in [
        ("spec: {rollout: {strategy: Slow}}".into(), "Slow"),
        ("probe: {}\nprobes: {}".into(), "probes"),
        ("image: {repository: a, tags: b}".into(), "tags"),
        (format!("{driver}manifests: [{{apiVersion: v1, kind: Secret, metadata: {{name: a}}}}]"), "Secret"),
        (driver.replace("StorageDriver", "StorageDrive"), "StorageDrive"),
        ("a: [".into(), "not YAML"),
    ] {
        assert_says(&examiner.examine(&wrong).unwrap_err(), &[complaint]);
    }
    world.kubectl("delete crd pmemcsideployments.pmem-csi.intel.com");
}

struct Examiner<'a> {
    world: &'a World,
    definitions: Value,
    values: Value,
}

impl<'a> Examiner<'a> {
    fn new(world: &'a World) -> Self {
        let values = fs::read(cargo::workspace().join("deploy/chart/values.schema.json")).unwrap();
        let definitions = serde_json::from_str(&world.succeed(&["install", "--dry-run", "-o", "json"])).unwrap();
        Self { world, definitions, values: serde_json::from_slice(&values).unwrap() }
    }

    /// Returns how many documents were tried. Another program's configuration only has to be YAML.
    fn examine(&self, text: &str) -> Result<usize, String> {
        let documents: Vec<Value> = serde_saphyr::from_multiple(text).map_err(|error| format!("not YAML: {error}"))?;
        let each = |document: &Value| match (&document["kind"], &document["metadata"]["name"]) {
            (Value::Null, _) => self.fragment(document),
            (_, Value::String(_)) if document["apiVersion"].is_string() => self.object(document),
            _ => Ok(false),
        };
        documents.iter().map(|document| each(document).map(usize::from)).sum()
    }

    fn object(&self, object: &Value) -> Result<bool, String> {
        let api_version = object["apiVersion"].as_str().unwrap();
        let is_ours = api_version.contains("csikeeper") || api_version.contains("pmem-csi");
        match self.dry_run(object) {
            Err(error) if !is_ours && error.contains("no matches for kind") => return Ok(false),
            outcome => outcome?,
        }
        // An example's chart is in no repository.
        if RENDERED.iter().any(|kind| object["kind"] == *kind) && object["spec"]["chart"].is_null() {
            let mut render = Command::new(env!("CARGO_BIN_EXE_csikeeper"));
            let rendered = command::pipe(render.args(["render", "-", "--image", "own"]), &object.to_string());
            rendered.map_err(|error| error.to_string())?;
        }
        Ok(true)
    }

    /// Part of a resource or of the chart's values passes if it is accepted in one place that knows any of its keys.
    fn fragment(&self, fragment: &Value) -> Result<bool, String> {
        let Some(entries) = fragment.as_object() else { return Ok(false) };
        let knows = |schema: &Value| entries.keys().any(|key| schema["properties"][key].is_object());
        let in_resources = PLACES.iter().filter(|(kind, path)| knows(self.schema(kind, path))).map(|(kind, path)| {
            let mut resource = smallest(kind);
            merge(resource.pointer_mut(path).unwrap(), fragment);
            if resource["spec"]["manifests"].is_array() {
                resource["spec"].as_object_mut().unwrap().remove("plugin");
            }
            self.dry_run(&resource).map_err(|error| format!("in {kind}{path}: {error}"))
        });
        let in_chart = std::iter::once(fragment).filter(|_| knows(&self.values)).map(|values| self.template(values));

        let mut refusals = Vec::new();
        for outcome in in_resources.chain(in_chart) {
            let Err(refusal) = outcome else { return Ok(true) };
            refusals.push(refusal);
        }
        if refusals.is_empty() { Ok(false) } else { Err(refusals.join("\n")) }
    }

    fn schema(&self, kind: &str, path: &str) -> &Value {
        let definitions = self.definitions["items"].as_array().unwrap();
        let definition = definitions.iter().find(|object| object["spec"]["names"]["kind"] == kind).unwrap();
        let pointer = format!("/spec/versions/0/schema/openAPIV3Schema{}", path.replace('/', "/properties/"));
        definition.pointer(&pointer).unwrap()
    }

    fn dry_run(&self, object: &Value) -> Result<(), String> {
        let mut object = object.clone();
        // The example's namespace need not exist.
        object["metadata"].as_object_mut().unwrap().remove("namespace");
        let line = "apply --server-side --force-conflicts --dry-run=server -f -";
        self.world.try_kubectl(line, &object.to_string()).map(drop)
    }

    fn template(&self, values: &Value) -> Result<(), String> {
        let mut all = json!({"image": {"repository": "own"}});
        merge(&mut all, values);
        let mut helm = self.world.cluster().helm();
        helm.args(["template", "deploy/chart", "-f", "-"]).current_dir(cargo::workspace());
        command::pipe(&mut helm, &all.to_string()).map(drop).map_err(|error| format!("as Helm values: {error}"))
    }
}

fn smallest(kind: &str) -> Value {
    let spec = if kind == "StorageDriver" { json!({"plugin": {"image": "driver"}}) } else { json!({}) };
    json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": kind, "metadata": {"name": "cluster"}, "spec": spec})
}

fn merge(into: &mut Value, from: &Value) {
    match from.as_object() {
        Some(entries) if into.is_object() => entries.iter().for_each(|(key, value)| merge(&mut into[key], value)),
        _ => *into = from.clone(),
    }
}
