//! A cluster that is only a list of objects, and the contract of observers.

mod cloud;
mod observers;
mod pods;

use std::sync::Arc;

use serde_json::{Value, json};

use super::observation::{self, Observers, Round};
use crate::model::node::NodeView;
use crate::render::observer::{Observation, ObservedConfig, Observer};
use crate::state::ObservedRecord;
use crate::{Input, Object, Problem};

const PEM: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";

/// The values so far, and the failures of the last round.
#[derive(Default)]
struct Cluster {
    more: Vec<Observer>,
    values: ObservedConfig,
    failures: Vec<String>,
}

impl Cluster {
    fn observe(&mut self, spec: &Value, objects: &[Value]) -> &mut Self {
        let objects: Vec<Object> = objects.iter().map(|object| object.clone().try_into().unwrap()).collect();
        let nodes = objects.iter().filter(|object| object.kind() == "Node");
        let nodes = nodes.map(|node| (node.name().to_owned(), Arc::new(NodeView::of(node.json())))).collect();
        let base = observation::facts("operator", spec, Ok(nodes));
        let mut round = Round::new(&self.values);
        for observer in Observers::new(self.more.clone()).unwrap().all() {
            round.run(observer, Ok(observation::gather(observer, base.clone(), &Vec::from_iter(&objects))));
        }
        (self.values, self.failures) = (round.values, round.failures);
        self
    }

    /// The value at a path, after a round in which nothing failed.
    #[track_caller]
    fn at(&self, path: &str) -> &Value {
        assert_eq!(self.failures, [""; 0]);
        self.values.at(path)
    }

    /// Requires a round to fail with these words, and to leave every value as it was.
    #[track_caller]
    fn cannot_tell(&mut self, spec: &Value, objects: &[Value], words: &str) {
        let before = self.values.clone();
        self.observe(spec, objects);
        assert!(self.failures.iter().any(|failure| failure.contains(words)), "{words:?}: {:?}", self.failures);
        assert!(self.values == before, "{:?} became {:?}", before, self.values);
    }
}

fn openshift(kind: &str, spec: &Value, status: &Value) -> Value {
    let metadata = json!({"name": "cluster"});
    json!({"apiVersion": "config.openshift.io/v1", "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

/// An object that no observer reads, and that shows that its kind is served.
fn stray(kind: &str) -> Value {
    json!({"apiVersion": "config.openshift.io/v1", "kind": kind, "metadata": {"name": "other"}})
}

fn config_map(namespace: &str, name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": data})
}

fn constant(name: &str, path: &str) -> Observer {
    Observer::new(name, path, |_, _| Observation::Values(1))
}

#[test]
fn two_observers_cannot_own_one_path() {
    let refusal = |more| Observers::new(more).err().unwrap_or_default();
    assert_eq!(refusal(vec![constant("a", "acme.x"), constant("b", "acme.xy"), constant("c", "private.acme")]), "");
    for (first, second) in [("acme", "acme"), ("acme", "acme.x"), ("acme.x", "acme")] {
        let message = refusal(vec![constant("a", first), constant("b", second)]);
        assert!(message.contains(&format!("b claims {second}, but a owns {first}")), "{message}");
    }
    assert!(refusal(vec![constant("a", "proxy.httpProxy")]).contains("proxy owns proxy"));
    assert!(refusal(vec![constant("a", "acme..x")]).contains("keys with dots between"));
}

#[test]
fn an_observer_gets_its_previous_output_and_keeps_it_when_it_cannot_tell() {
    let site = || Input::object("v1", "ConfigMap", "site");
    let rounds = Observer::new("rounds", "acme.rounds", move |facts, previous: Option<u32>| {
        match facts.get(&site()).unwrap().map(|site| site.text("/data/key")) {
            Some(Some(_)) => Observation::Values(previous.unwrap_or(0) + 1),
            Some(None) => Observation::CannotTell("no key".into()),
            None => Observation::Off,
        }
    });
    let mut cluster = Cluster { more: vec![rounds.reads(site())], ..Cluster::default() };
    let (none, good) = (Value::Null, [config_map("operator", "site", &json!({"key": ""}))]);
    assert_eq!(cluster.observe(&none, &good).observe(&none, &good).at("acme"), &json!({"rounds": 2}));

    cluster.observe(&json!({"kubeletDir": "/data"}), &[config_map("operator", "site", &none)]);
    assert_eq!(cluster.failures, ["rounds: no key"]);
    assert_eq!((cluster.values.get("acme.rounds"), cluster.values.kubelet_dir()), (Some(2), "/data"));
    assert_eq!(cluster.observe(&none, &[]).at("acme"), &none);
}

#[test]
fn an_undeclared_input_a_value_that_cannot_be_set_and_a_panic_are_failures() {
    let sneaky = Observer::new("sneaky", "a", |facts, _: Option<()>| {
        facts.get(&Input::object("v1", "ConfigMap", "site")).map(|_| None).into()
    });
    let pairs = std::collections::BTreeMap::from([((1, 2), 3)]);
    let odd = Observer::new("odd", "b", move |_, _| Observation::Values(pairs.clone()));
    let broken = Observer::new("broken", "c", |_, _: Option<()>| panic!("on purpose"));
    let mut cluster = Cluster { more: vec![sneaky, odd, broken], ..Cluster::default() };
    cluster.values.set("b", json!("earlier"));
    cluster.observe(&Value::Null, &[]);
    assert!(cluster.failures[0].ends_with("not declared as an input"));
    assert!(cluster.failures[1].contains("cannot be stored as JSON"));
    assert!(cluster.failures[2].starts_with("broken: it panicked"));
    assert_eq!(cluster.values.at("b"), "earlier");
}

#[test]
fn a_record_reads_back_unless_it_is_damaged_or_newer() {
    let spec = json!({"kubeletDir": "/data"});
    let record = ObservedRecord { values: Cluster::default().observe(&spec, &[]).values.clone(), spec };
    assert!(ObservedRecord::parse(&record.text()) == Ok(record));
    for (text, words) in [("", "damaged"), (r#"{"format": 1}"#, "damaged"), (r#"{"format": 2}"#, "format is 2")] {
        assert!(ObservedRecord::parse(text).err().unwrap().contains(words));
    }
}

#[test]
fn changes_are_described_without_passwords_or_content() {
    let values = |password: &str, directory: &str| {
        let proxy = json!({"httpProxy": format!("http://me:{password}@proxy.invalid")});
        let spec = json!({"kubeletDir": directory, "proxy": proxy, "trustedCA": {"name": "ca"}});
        let bundle = config_map("operator", "ca", &json!({"ca-bundle.crt": format!("# {password}\n{PEM}")}));
        Cluster::default().observe(&spec, &[bundle]).values.clone()
    };
    let (old, new) = (values("first-secret", "/a"), values("second@secret", "/b"));
    let sentences: Vec<String> = observation::changes(&old, &new).into_iter().map(|(_, change)| change).collect();
    assert_eq!(
        sentences,
        [r#"kubeletDir changed from "/a" to "/b""#, "proxy.httpProxy changed", "its content changed"]
    );
    let shown = format!("{new:?} {:?}", observation::changes(&ObservedConfig::default(), &new));
    assert!(shown.contains("http://***@proxy.invalid") && !shown.contains("secret"), "{shown}");

    let quoted = Problem::invalid(r#"Invalid value: {"value":"http://me:p@ss@proxy:3128"}, see https://a/b@c"#);
    assert_eq!(quoted.message(), r#"Invalid value: {"value":"http://***@proxy:3128"}, see https://a/b@c"#);
}
