//! Upgrades a file that holds a StorageDriver: a new source of its objects, and every other byte as it was.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{ImportError, Imported, Options, assemble, check_size, listing, namespace, objects_of, splice};
use crate::api::{ChartSpec, ImportRecord};
use crate::manifest::{self, Bundle, Document, encoding, printable};
use crate::object::keys::OWN_GROUP;
use crate::object::{child, keys_of, remove, set};
use crate::{Object, ObjectId};

/// The fields of the spec that an import writes.
const FIELDS: [&str; 3] = ["importedFrom", "chart", "manifests"];

/// A file, and the StorageDriver in it that is to be upgraded.
pub struct Existing {
    file: String,
    contents: Vec<u8>,
    documents: Vec<Document>,
    index: usize,
    /// The options with which to import, with the file's name and namespace and what it has remembered.
    pub options: Options,
    /// Its `spec.importedFrom`.
    pub record: ImportRecord,
    /// Its `spec.chart`.
    pub chart: Option<ChartSpec>,
}

/// The result of [`upgrade`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Upgraded {
    /// The file's new contents, in its own encoding and line endings.
    pub contents: Vec<u8>,
    /// As for [`import`](super::import), followed by what the upgrade adds, changes and drops.
    pub notes: Vec<String>,
}

/// `contents`, the file called `file`, with the objects of `input` as its StorageDriver's `spec.manifests`.
///
/// The name and namespace are the file's, and `options` or an input that disagree are refused. `options.adopt` has no
/// effect. The new contents are read back, and refused if anything else has changed.
pub fn upgrade(file: &str, contents: &[u8], input: Bundle, options: &Options) -> Result<Upgraded, ImportError> {
    let existing = Existing::open(file, contents, &input, options)?;
    if existing.chart.is_some() {
        return Err(refusal(file, "it has spec.chart, and cannot have spec.manifests too; pass --version and no path"));
    }
    let imported = assemble(input, &existing.options)?;
    existing.replace(imported)
}

impl Existing {
    /// `input` serves only to choose among several StorageDrivers, and may be empty.
    pub fn open(file: &str, contents: &[u8], input: &Bundle, options: &Options) -> Result<Self, ImportError> {
        let refuse = |problem: String| refusal(file, &problem);
        let documents = manifest::read(file, contents)?;
        let index = choose(&documents, input, options).map_err(refuse)?;
        let current = &documents[index].object;
        let mut options = inherit(current, options).map_err(refuse)?;
        let mut record: ImportRecord = field(current, "importedFrom").map_err(refuse)?.unwrap_or_default();
        let chart: Option<ChartSpec> = field(current, "chart").map_err(refuse)?;
        if let Some(chart) = &chart {
            (record.keep, record.exclude) = (chart.keep.clone(), chart.exclude.clone());
        }
        options.remember(&record)?;
        Ok(Self { file: file.into(), contents: contents.to_vec(), documents, index, options, record, chart })
    }

    /// The objects in its `spec.manifests`.
    pub fn objects(&self) -> Vec<Object> {
        objects_of(&self.documents[self.index].object.json()["spec"]["manifests"])
    }

    /// The file with the manifests or the chart of `imported`.
    pub fn replace(&self, imported: Imported) -> Result<Upgraded, ImportError> {
        let (file, current) = (&self.file, &self.documents[self.index].object);
        let (old, new) = (self.objects(), imported.objects());
        check_stays(current, &old, &new).map_err(|problem| refusal(file, &problem))?;

        let mut expected: Vec<Value> = self.documents.iter().map(|document| document.object.json().clone()).collect();
        let spec = child(&mut expected[self.index], "spec");
        for field in FIELDS {
            match imported.resource["spec"].get(field) {
                Some(value) => set(spec, field, value.clone()),
                None => drop(remove(spec, field)),
            }
        }
        let mut notes = imported.notes;
        notes.extend(super::advice::fuse(&expected[self.index]).map(|note| printable(&note)));
        notes.extend(check_size(&expected[self.index])?);
        if expected[self.index] == *current.json() {
            notes.push(format!("{} is up to date", printable(file)));
            return Ok(Upgraded { contents: self.contents.clone(), notes });
        }

        let reads_back = |(new, _): &(Vec<u8>, usize)| {
            manifest::read(file, new).is_ok_and(|read| read.iter().map(|document| document.object.json()).eq(&expected))
        };
        let (contents, lost_comments) = self.spliced(&expected[self.index])?.filter(reads_back).ok_or_else(|| {
            refusal(
                file,
                "spec.manifests cannot be replaced without changing something else; make the StorageDriver a document \
                 of its own, with no anchor or alias shared between spec.manifests and the rest",
            )
        })?;
        if lost_comments > 0 {
            notes.push(format!(
                "replaced {lost_comments} comment(s) inside spec.manifests or its source; \
                 keep comments above it, and edits in spec.patches"
            ));
        }
        notes.extend(if new.is_empty() { Vec::new() } else { changes(&old, &new) });
        Ok(Upgraded { contents, notes })
    }

    /// The file's contents with `wanted` as its StorageDriver, and how many comments that costs.
    fn spliced(&self, wanted: &Value) -> Result<Option<(Vec<u8>, usize)>, ImportError> {
        let current = &self.documents[self.index].object;
        let (mut text, encoding) =
            encoding::decode(&self.contents).map_err(|fault| fault.of(&printable(&self.file).into()))?;
        let mut edits = Vec::new();
        differences(&[], &json!({"spec": current.json()["spec"]}), &json!({"spec": wanted["spec"]}), &mut edits);
        // Additions come first, so that no map is ever left without an entry.
        edits.sort_by_key(|(_, value)| value.is_none());
        let mut lost_comments = 0;
        for (path, value) in edits {
            let Some(spliced) = splice::edit(&text, current.name(), &path, value.as_ref())? else { return Ok(None) };
            (text, lost_comments) = (spliced.text, lost_comments + spliced.lost_comments);
        }
        Ok(Some((encoding.encode(&text), lost_comments)))
    }
}

/// The deepest entries that differ, each with its new value if it has one. A list counts as one value.
fn differences(path: &[String], old: &Value, new: &Value, edits: &mut Vec<(Vec<String>, Option<Value>)>) {
    for key in keys_of(&[old, new]).into_iter().filter(|key| old.get(key) != new.get(key)) {
        let path = [path, &[key.to_owned()]].concat();
        if [old, new].iter().all(|map| map[key].as_object().is_some_and(|inner| !inner.is_empty())) {
            differences(&path, &old[key], &new[key], edits);
        } else {
            edits.push((path, new.get(key).cloned()));
        }
    }
}

fn field<T: DeserializeOwned>(resource: &Object, name: &str) -> Result<Option<T>, String> {
    serde_path_to_error::deserialize(&resource.json()["spec"][name]).map_err(|error| format!("spec.{name}: {error}"))
}

fn refusal(file: &str, problem: &str) -> ImportError {
    ImportError::Existing { file: printable(file), problem: printable(problem) }
}

/// The index of the StorageDriver to upgrade.
fn choose(documents: &[Document], input: &Bundle, options: &Options) -> Result<usize, String> {
    let is_wanted = |name: &str| match &options.name {
        Some(asked) => asked == name,
        None => input.documents.iter().any(|new| new.object.kind() == "CSIDriver" && new.object.name() == name),
    };
    let objects = documents.iter().map(|document| &document.object).enumerate();
    let drivers: Vec<(usize, &str)> = objects
        .filter(|(_, object)| object.is(OWN_GROUP, "StorageDriver"))
        .map(|(at, object)| (at, object.name()))
        .collect();
    let wanted: Vec<_> = drivers.iter().filter(|(_, name)| is_wanted(name)).collect();
    match (&drivers[..], &wanted[..]) {
        ([], _) => Err("holds no StorageDriver; for a first import, drop --into and redirect the output".into()),
        ([(index, _)], _) | (_, [(index, _)]) => Ok(*index),
        _ => Err(format!(
            "holds several StorageDrivers ({}); choose exactly one with --name",
            listing(drivers.iter().map(|(_, name)| name))
        )),
    }
}

fn inherit(current: &Object, options: &Options) -> Result<Options, String> {
    if !current.json()["spec"]["plugin"].is_null() {
        return Err(format!("{} has spec.plugin, and cannot have spec.manifests too; edit it instead", current.id()));
    }
    let settle = |flag: &str, field: &str, asked: Option<&str>, found: Option<&str>| match (asked, found) {
        (Some(asked), Some(found)) if asked != found => {
            Err(format!("{field} is {found} and cannot change, but {flag} says {asked}; drop the flag"))
        }
        _ => Ok(found.or(asked).map(String::from)),
    };
    Ok(Options {
        name: settle("--name", "metadata.name", options.name.as_deref(), Some(current.name()))?,
        namespace: settle(
            "--namespace",
            "spec.namespace",
            options.namespace.as_deref(),
            current.text("/spec/namespace"),
        )?,
        ..options.clone()
    })
}

/// A chart rendered without `--namespace` says `default`, and applying that would move the running driver.
fn check_stays(current: &Object, old: &[Object], new: &[Object]) -> Result<(), String> {
    let homes = |objects: &[Object]| {
        let workloads: Vec<Object> = objects.iter().filter(|object| object.pod_template().is_some()).cloned().collect();
        namespace::named(&workloads)
    };
    let (mut before, after) = (homes(old), homes(new));
    if before.is_empty() {
        before.extend(current.text("/spec/namespace").map(String::from));
    }
    if before.is_empty() || after.is_empty() || !before.is_disjoint(&after) {
        return Ok(());
    }
    Err(format!(
        "the driver is in the namespace {0}, but the input puts it in {1}; render the input for {0}",
        listing(before),
        listing(after)
    ))
}

fn changes(old: &[Object], new: &[Object]) -> Vec<String> {
    let mut old: BTreeMap<ObjectId, &Object> = old.iter().map(|object| (object.id(), object)).collect();
    let mut notes = Vec::new();
    for object in new {
        match old.remove(&object.id()) {
            None => notes.push(format!("added {}", object.id())),
            Some(before) if before != object => notes.push(format!("updated {}", object.id())),
            Some(_) => {}
        }
    }
    notes.extend(old.keys().map(|id| format!("dropped {id}: the input no longer has it")));
    notes.iter().map(|note| printable(note)).collect()
}
