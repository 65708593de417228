//! One round of all observers: what they read, what becomes of their outcomes, and how the result is stored.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde_json::Value;

pub use super::images::{images, images_in_settings, mirror_of, pull_secrets};
use crate::api::StorageConfig;
use crate::model::node::NodeView;
use crate::object::keys::OWN_GROUP;
use crate::object::keys_of;
use crate::render::observer::{Facts, Observation, ObservedConfig, Observer, PRIVATE};
use crate::render::settings;
use crate::{Input, Object, ObjectId, Problem, decode_strictly};

/// Longer values are not quoted in an event.
const MAX_QUOTED: usize = 200;

/// The built-in observers and a vendor's, of which no two own the same path.
pub struct Observers(Vec<Observer>);

/// The values of a round, as its observers report.
pub struct Round<'a> {
    previous: &'a ObservedConfig,
    pub values: ObservedConfig,
    /// Why observers could not tell, each starting with the observer's name.
    pub failures: Vec<String>,
}

/// What the built-in observers find among some objects, with no cluster.
pub struct Offline {
    pub values: ObservedConfig,
    /// Why settings are left out. Only an object that is missing is forgiven, since the real cluster may have it.
    pub failures: Vec<String>,
    /// The objects that were read.
    pub used: BTreeSet<ObjectId>,
}

pub fn storage_config() -> Input {
    Input::object("csikeeper.io/v1alpha1", "StorageConfig", "cluster")
}

/// What every observer starts from.
pub fn facts(namespace: &str, spec: &Value, nodes: Result<Vec<(String, Arc<NodeView>)>, String>) -> Facts {
    let mut facts = Facts::new(namespace);
    (facts.spec, facts.nodes) = (Arc::new(spec.clone()), nodes.map(Into::into));
    facts
}

/// The next input of an observer that `facts` call for. `position` starts at zero.
pub fn next_input(observer: &Observer, position: &mut usize, facts: &Facts) -> Option<Input> {
    observer.inputs.iter().skip(*position).find_map(|choose| {
        *position += 1;
        catch_unwind(AssertUnwindSafe(|| choose(facts))).ok().flatten()
    })
}

pub fn offline(namespace: &str, objects: &[&Object]) -> Result<Offline, Problem> {
    let mut configs = objects.iter().filter(|object| object.is(OWN_GROUP, "StorageConfig"));
    let spec = match (configs.next(), configs.next()) {
        (None, _) => Value::Null,
        (Some(config), None) if config.name() == "cluster" => {
            if !config.json()["spec"].is_null() {
                let failed = |problem| Problem::invalid(format!("{}: {problem}", config.id()));
                decode_strictly::<StorageConfig>(config).map_err(failed)?;
            }
            config.json()["spec"].clone()
        }
        _ => return Err(Problem::invalid("there can be only one StorageConfig, and its name must be cluster")),
    };
    let nodes = objects.iter().filter(|object| object.is("", "Node"));
    let nodes = nodes.map(|node| (node.name().to_owned(), Arc::new(NodeView::of(node.json())))).collect();
    let (base, previous) = (facts(namespace, &spec, Ok(nodes)), ObservedConfig::default());
    let mut round = Round::new(&previous);
    let always = objects.iter().filter(|object| object.is("", "Node") || object.is(OWN_GROUP, "StorageConfig"));
    let mut used: BTreeSet<ObjectId> = always.map(|object| object.id()).collect();
    for observer in settings::observers() {
        let facts = gather(&observer, base.clone(), objects);
        let complete = !facts.selections().any(<[Object]>::is_empty);
        used.extend(facts.selections().flatten().map(Object::id));
        let known = round.failures.len();
        round.run(&observer, Ok(facts));
        if let Some(failure) = round.failures.get(known).filter(|_| complete) {
            return Err(Problem::invalid(format!("StorageConfig cluster: {failure}")));
        }
    }
    Ok(Offline { values: round.values, failures: round.failures, used })
}

/// An observer's inputs from among `objects`. A kind outside the core group is served if one of them is of it.
pub(crate) fn gather(observer: &Observer, mut facts: Facts, objects: &[&Object]) -> Facts {
    let mut position = 0;
    while let Some(input) = next_input(observer, &mut position, &facts) {
        let of_kind = || objects.iter().filter(|it| it.api_version() == input.api_version && it.kind() == input.kind);
        let selected = of_kind().filter(|object| {
            input.name.as_deref().is_none_or(|name| name == object.name())
                && input.namespace.as_deref().is_none_or(|it| it == object.namespace().unwrap_or(facts.namespace()))
        });
        let served = input.api_version == "v1" || of_kind().next().is_some();
        let selected: Option<Vec<Object>> = served.then(|| selected.map(|object| (*object).clone()).collect());
        facts.provide(input, selected);
    }
    facts
}

/// What differs, for people: a top-level key and a sentence for each. No private value and no password is quoted.
pub fn changes(old: &ObservedConfig, new: &ObservedConfig) -> Vec<(String, String)> {
    let shown = [old.public(), new.public()];
    let private = [old.at(PRIVATE), new.at(PRIVATE)];
    let describe = |key: &str| {
        let mut lines = Vec::new();
        compare(key, [old.at(key), new.at(key)], [&shown[0][key], &shown[1][key]], &mut lines);
        if private[0][key] != private[1][key] {
            lines.push("its content changed".into());
        }
        (!lines.is_empty()).then(|| (key.to_owned(), lines.join("; ")))
    };
    keys_of(&[&shown[0], &shown[1], private[0], private[1]]).into_iter().filter_map(describe).collect()
}

impl Observers {
    pub fn new(more: Vec<Observer>) -> Result<Self, String> {
        let all = [settings::observers(), more].concat();
        let mut claims: Vec<(&str, &str)> = Vec::new();
        for Observer { name, paths, .. } in &all {
            for path in paths {
                if path.split('.').any(str::is_empty) {
                    return Err(format!("the observer {name} claims {path:?}; a path is keys with dots between"));
                }
                let within = |a: &str, b: &str| a.strip_prefix(b).is_some_and(|x| x.is_empty() || x.starts_with('.'));
                if let Some((other, taken)) = claims.iter().find(|(_, x)| within(x, path) || within(path, x)) {
                    return Err(format!(
                        "the observer {name} claims {path}, but {other} owns {taken}; give each a path of its own"
                    ));
                }
                claims.push((name, path));
            }
        }
        Ok(Self(all))
    }

    pub fn all(&self) -> &[Observer] {
        &self.0
    }
}

impl<'a> Round<'a> {
    /// A round starts with no values, so that those which no observer owns any more are dropped.
    pub fn new(previous: &'a ObservedConfig) -> Self {
        Self { previous, values: ObservedConfig::default(), failures: Vec::new() }
    }

    /// `facts` is an error if an input could not be read.
    pub fn run(&mut self, observer: &Observer, facts: Result<Facts, String>) {
        // A vendor's code may panic, and every driver waits for the round to end.
        let observe = |facts| {
            catch_unwind(AssertUnwindSafe(|| (observer.observe)(&facts, self.previous)))
                .unwrap_or_else(|_| Observation::CannotTell("it panicked; see the operator's log".into()))
        };
        let values = match facts.map_or_else(Observation::CannotTell, observe) {
            Observation::Values(values) => values,
            Observation::Off => Vec::new(),
            Observation::CannotTell(cause) => {
                self.failures.push(Problem::invalid(format!("{}: {cause}", observer.name)).message().to_owned());
                observer.paths.iter().map(|path| self.previous.at(path).clone()).collect()
            }
        };
        for (path, value) in observer.paths.iter().zip(values) {
            self.values.set(path, value);
        }
    }
}

/// `real` decides what has changed, and `shown` is what may be quoted.
fn compare(path: &str, real: [&Value; 2], shown: [&Value; 2], lines: &mut Vec<String>) {
    if real[0] == real[1] {
        return;
    }
    let below = keys_of(&shown);
    for key in &below {
        compare(&format!("{path}.{key}"), real.map(|map| &map[key]), shown.map(|map| &map[key]), lines);
    }
    if below.is_empty() {
        let [old, new] = shown.map(|value| if value.is_null() { "unset".to_owned() } else { value.to_string() });
        let quotable = old != new && old.len().max(new.len()) <= MAX_QUOTED;
        lines.push(if quotable { format!("{path} changed from {old} to {new}") } else { format!("{path} changed") });
    }
}
