//! Turns a vendor's manifests, or a dump of a running driver, into one StorageDriver.

mod advice;
mod clean;
mod dependents;
mod duplicates;
mod error;
mod existing;
mod namespace;
mod omission;
mod selection;
mod selector;
mod splice;

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

pub use self::error::ImportError;
pub use self::existing::{Existing, Upgraded, upgrade};
pub use self::selector::{Selector, SelectorError};
use crate::api::ImportRecord;
use crate::manifest::{Bundle, Document, Origin, printable};
use crate::model::topology::DriverTopology;
use crate::object::keys::{CREATE_ONLY, OWN_GROUP};
use crate::object::{child, items, remove, set};
use crate::{Object, ObjectId};

/// The largest resource, as JSON. The rest of etcd's 1.5 MiB is for status and managed fields.
const MAX_RESOURCE_BYTES: usize = 1 << 20;

/// Client-side apply copies the resource into an annotation, and annotations are limited to 256 KiB with their keys.
const MAX_CLIENT_SIDE_BYTES: usize = (256 << 10) - 128;

/// The user's choices.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The CSI driver's name; needed unless the input holds exactly one CSIDriver.
    pub name: Option<String>,
    /// The namespace for objects that name none; needed unless the input names exactly one.
    pub namespace: Option<String>,
    /// Whether to set `spec.adopt`.
    pub adopt: bool,
    /// Objects to keep although they would be left out.
    pub keep: Vec<Selector>,
    /// Further objects to leave out.
    pub exclude: Vec<Selector>,
    /// Those of `keep` and `exclude` that a file has remembered. A later release may lack their objects.
    pub remembered: Vec<Selector>,
    /// Whether the objects are for the operator, which stores them sealed and not in the resource. Secrets then stay.
    pub is_for_operator: bool,
    /// Whether the workloads are running and must not restart. A bundled snapshot controller then stays in its pod.
    pub is_running: bool,
}

/// The result of [`import`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The StorageDriver.
    pub resource: Value,
    /// What was left out or changed and what to do about it, one printable line each.
    pub notes: Vec<String>,
    /// The objects that were left out, but for tests.
    pub left_out: Vec<LeftOut>,
}

/// An object that an import has left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeftOut {
    /// Its identity. It has a namespace only if the input gave it one.
    pub id: ObjectId,
    /// The events at which it would run, if it is a hook's Job or Pod.
    pub hook: Option<String>,
    /// Whether it is a hook of any kind, which may not exist in the cluster.
    pub is_hook: bool,
}

impl Options {
    /// Adds what a file has remembered. A flag that names the same object wins.
    pub fn remember(&mut self, record: &ImportRecord) -> Result<(), ImportError> {
        let given = [&self.keep[..], &self.exclude].concat();
        for (list, texts) in [(&mut self.keep, &record.keep), (&mut self.exclude, &record.exclude)] {
            let mut earlier = Selector::parse_all("spec.importedFrom", texts)?;
            earlier.retain(|selector| !given.iter().any(|other| other.is_like(selector)));
            self.remembered.extend(earlier.clone());
            list.splice(..0, earlier);
        }
        Ok(())
    }

    /// Writes down what a later import is to remember.
    pub fn record(&self, record: &mut ImportRecord) {
        let texts = |list: &[Selector]| list.iter().map(ToString::to_string).collect();
        (record.keep, record.exclude) = (texts(&self.keep), texts(&self.exclude));
    }
}

impl Imported {
    /// The objects in `spec.manifests`.
    pub fn objects(&self) -> Vec<Object> {
        objects_of(&self.resource["spec"]["manifests"])
    }

    /// Sets a field of the spec, or with null or an empty map removes it.
    pub fn set(&mut self, field: &str, value: Value) {
        let spec = child(&mut self.resource, "spec");
        if value.is_null() || value == json!({}) { drop(remove(spec, field)) } else { set(spec, field, value) }
    }

    /// Gives a new resource `WhenIdle` if its driver's mounts are known to end with the node plugin's pods.
    pub fn choose_strategy(&mut self) {
        if let Some(reason) = advice::mounts_die(&self.resource) {
            self.set("rollout", json!({"strategy": "WhenIdle"}));
            self.notes.push(printable(&format!("set spec.rollout.strategy to WhenIdle: {reason}")));
        }
    }

    /// The same, with the advice for a new resource. It is refused if it is too large.
    pub fn checked(mut self) -> Result<Self, ImportError> {
        self.choose_strategy();
        self.notes.extend(advice::fuse(&self.resource).map(|note| printable(&note)));
        self.notes.extend(check_size(&self.resource)?);
        Ok(self)
    }
}

/// One StorageDriver that holds the objects of `input`, in their order.
pub fn import(input: Bundle, options: &Options) -> Result<Imported, ImportError> {
    assemble(input, options)?.checked()
}

/// As [`import`], before the result is [checked](Imported::checked).
pub fn assemble(input: Bundle, options: &Options) -> Result<Imported, ImportError> {
    let mut left_out = Vec::new();
    let mut notes = Vec::new();
    let (mut objects, origins): (Vec<_>, Vec<_>) = selection::select(input, options, &mut notes, &mut left_out)?
        .into_iter()
        .map(|Document { object, origin }| (object, origin))
        .unzip();
    objects.iter_mut().for_each(clean::strip);
    // Checked early too, so that the steps below never see a large input.
    if !options.is_for_operator {
        check_limit(objects.iter().map(|object| json_size(object.json())).sum(), objects.iter().map(Object::json))?;
    }

    let name = driver_name(&objects, options.name.as_deref())?;
    let namespace = namespace::settle(&mut objects, options.namespace.as_deref(), &mut notes)?;
    check_duplicates(&objects, &origins)?;
    for object in &mut objects {
        duplicates::resolve(object, &mut notes);
    }
    for config in objects.iter_mut().filter(|object| is_placeholder(object)) {
        config.set_annotation(CREATE_ONLY, "true");
        notes.push(format!(
            "marked {} create-only: it is empty, so it is created once and is then yours to fill in",
            config.id()
        ));
    }

    notes.extend(advice::missing_snapshotter(&objects));
    let manifests: Vec<&Value> = objects.iter().map(Object::json).collect();
    let mut spec = json!({"namespace": namespace, "manifests": manifests});
    if options.adopt {
        set(&mut spec, "adopt", true.into());
    }
    let resource = json!({
        "apiVersion": format!("{OWN_GROUP}/v1alpha1"), "kind": "StorageDriver", "metadata": {"name": name}, "spec": spec,
    });
    let mut imported = Imported { resource, notes: notes.iter().map(|note| printable(note)).collect(), left_out };
    let mut record = ImportRecord::default();
    options.record(&mut record);
    imported.set("importedFrom", json!(record));
    Ok(imported)
}

fn objects_of(manifests: &Value) -> Vec<Object> {
    items(manifests).iter().filter_map(|manifest| Object::try_from(manifest.clone()).ok()).collect()
}

fn driver_name(objects: &[Object], asked: Option<&str>) -> Result<String, ImportError> {
    let drivers: BTreeSet<&str> = DriverTopology::of(objects).drivers.into_iter().collect();
    let name = match (asked, drivers.first()) {
        (None, None) => return Err(ImportError::NoDriver),
        (None, Some(only)) if drivers.len() == 1 => only,
        (None, Some(_)) => return Err(ImportError::SeveralDrivers(listing(&drivers))),
        (Some(asked), Some(_)) if !drivers.contains(asked) => {
            return Err(ImportError::OtherDriver { name: printable(asked), found: listing(&drivers) });
        }
        (Some(asked), _) => asked,
    };
    if name.len() > 63 || !crate::object::names::is_subdomain(name) {
        return Err(ImportError::BadName(name.to_owned()));
    }
    Ok(name.to_owned())
}

fn check_duplicates(objects: &[Object], origins: &[Origin]) -> Result<(), ImportError> {
    let mut seen = HashMap::new();
    for (object, second) in objects.iter().zip(origins) {
        if let Some(first) = seen.insert(object.id(), second) {
            let object = printable(&object.id().to_string());
            return Err(ImportError::Duplicate { object, first: first.clone(), second: second.clone() });
        }
    }
    Ok(())
}

/// Whether this is a ConfigMap that the vendor ships for the user to fill in.
fn is_placeholder(object: &Object) -> bool {
    let is_empty = |text: &str| matches!(text.split_whitespace().collect::<String>().as_str(), "" | "[]" | "{}");
    let maps = ["data", "binaryData"].into_iter().filter_map(|field| object.json()[field].as_object());
    object.is("", "ConfigMap")
        && object.annotation(CREATE_ONLY).is_none()
        && maps.flat_map(serde_json::Map::values).all(|value| value.as_str().is_some_and(is_empty))
}

/// The size as Go encodes it, with six bytes for each of `<`, `>` and `&`.
fn json_size(value: &Value) -> usize {
    let text = value.to_string();
    text.len() + 5 * text.matches(['<', '>', '&']).count()
}

/// Refuses a resource that etcd could not hold, and gives a note for one that client-side apply could not.
fn check_size(resource: &Value) -> Result<Option<String>, ImportError> {
    let bytes = json_size(resource);
    check_limit(bytes, items(&resource["spec"]["manifests"]).iter())?;
    Ok((bytes > MAX_CLIENT_SIDE_BYTES).then(|| {
        format!(
            "the resource is {} KiB, and client-side `kubectl apply` fails past 256 KiB; \
             use `kubectl apply --server-side`",
            bytes.div_ceil(1024)
        )
    }))
}

fn check_limit<'a>(bytes: usize, manifests: impl Iterator<Item = &'a Value>) -> Result<(), ImportError> {
    if bytes <= MAX_RESOURCE_BYTES {
        return Ok(());
    }
    let largest = manifests.max_by_key(|manifest| json_size(manifest)).and_then(|found| found.clone().try_into().ok());
    Err(ImportError::TooLarge { kibibytes: bytes.div_ceil(1024), largest: listing(largest.as_ref().map(flag_value)) })
}

/// How `--keep` and `--exclude` name this object.
fn flag_value(object: &Object) -> String {
    format!("{}/{}", object.kind(), object.name())
}

/// The first few of `names`, for a message.
fn listing(names: impl IntoIterator<Item = impl ToString>) -> String {
    printable(&crate::object::names::first_of(names, 10))
}
