mod changes;
mod clusters;

use csikeeper_testkit::sample;
use serde_json::{Value, json};

use super::*;
use crate::manifest;
use crate::model::kind::{self, Kind};

const NOW: i64 = 1_800_000_000;
const LONG_AGO: &str = "2026-01-01T00:00:00Z";

/// The objects of the sample driver `SHORT.example.com`, in the namespace `SHORT`.
#[derive(Clone)]
struct Sample(Vec<Value>);

impl Sample {
    fn new(short: &str) -> Self {
        let options =
            sample::Options { name: format!("{short}.example.com"), namespace: short.into(), ..Default::default() };
        let documents = manifest::read("sample", sample::manifests(&options).as_bytes()).unwrap();
        Self(documents.into_iter().map(|document| document.object.into()).collect())
    }

    fn object(&mut self, kind: &str) -> &mut Value {
        self.0.iter_mut().find(|object| object["kind"] == kind).unwrap()
    }

    fn pod(&mut self, kind: &str) -> &mut Value {
        &mut self.object(kind)["spec"]["template"]["spec"]
    }

    fn change(&self) -> ProposedChange {
        ProposedChange { wanted: objects(&self.0), ..ProposedChange::default() }
    }
}

fn objects(values: &[Value]) -> Vec<Object> {
    values.iter().map(|value| value.clone().try_into().unwrap()).collect()
}

fn object(kind: &Kind, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (json!(kind.api_version), json!(kind.name));
    (fields["metadata"]["name"], fields["metadata"]["creationTimestamp"]) = (name.into(), LONG_AGO.into());
    fields
}

fn node(name: &str) -> Value {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    object(&kind::NODE, name, json!({"metadata": {"labels": {"name": name}}, "status": status}))
}

fn facts(cluster: &[Value]) -> ClusterFacts {
    let mut facts = ClusterFacts::default();
    for object in objects(cluster) {
        facts.add(object);
    }
    facts
}

/// The findings of a change to a cluster that holds nothing else.
fn check(change: &ProposedChange, cluster: &[Value]) -> Vec<Finding> {
    let mut facts = facts(cluster);
    let existing: Vec<ObjectId> = objects(cluster).iter().map(Object::id).collect();
    for id in change.needs().into_iter().filter(|id| !existing.contains(id)) {
        facts.add_absent(id);
    }
    change.check(facts)
}

fn examine(facts: &ClusterFacts) -> Vec<Finding> {
    Report::of(facts, &Clock::new(NOW), 120).findings
}

#[track_caller]
fn assert_finds(findings: &[Finding], expected: &[(Severity, Check, &str)]) {
    assert_eq!(findings.len(), expected.len(), "{findings:#?}");
    for (found, (severity, check, words)) in findings.iter().zip(expected) {
        assert!((found.severity, found.check) == (*severity, *check) && found.message.contains(words), "{found:#?}");
    }
}
