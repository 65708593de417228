//! Upgrades a file that holds a StorageDriver: new `spec.manifests`, and every other byte as it was.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{ImportError, Options, assemble, check_size, listing, namespace, splice};
use crate::manifest::{self, Bundle, Document, encoding, printable};
use crate::object::keys::OWN_GROUP;
use crate::object::{child, items, set};
use crate::{Object, ObjectId};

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
    let refuse = |problem: String| ImportError::Existing { file: printable(file), problem: printable(&problem) };
    let documents = manifest::read(file, contents)?;
    let index = choose(&documents, &input, options).map_err(refuse)?;
    let current = &documents[index].object;
    let options = inherit(current, options).map_err(refuse)?;

    let mut imported = assemble(input, &options)?;
    let manifests = child(child(&mut imported.resource, "spec"), "manifests").take();
    let (old, new) = (objects(&current.json()["spec"]["manifests"]), objects(&manifests));
    check_stays(current, &old, &new).map_err(refuse)?;

    let mut expected: Vec<Value> = documents.iter().map(|document| document.object.json().clone()).collect();
    set(child(&mut expected[index], "spec"), "manifests", manifests.clone());
    let mut notes = imported.notes;
    notes.extend(super::advice::fuse(&expected[index]["spec"]).map(|note| printable(&note)));
    notes.extend(check_size(&expected[index])?);
    if expected[index] == *current.json() {
        notes.push(format!("{} is up to date", printable(file)));
        return Ok(Upgraded { contents: contents.to_vec(), notes });
    }

    let (text, encoding) = encoding::decode(contents).map_err(|fault| fault.of(&printable(file).into()))?;
    let spliced = splice::replace_manifests(&text, current.name(), &manifests)?;
    let verified = spliced.map(|spliced| (encoding.encode(&spliced.text), spliced.lost_comments)).filter(|(new, _)| {
        manifest::read(file, new).is_ok_and(|read| read.iter().map(|document| document.object.json()).eq(&expected))
    });
    let (contents, lost_comments) = verified.ok_or_else(|| {
        refuse(
            "spec.manifests cannot be replaced without changing something else; make the StorageDriver a document of \
             its own, with no anchor or alias shared between spec.manifests and the rest"
                .into(),
        )
    })?;
    if lost_comments > 0 {
        notes.push(format!(
            "replaced {lost_comments} comment(s) inside spec.manifests; \
             keep comments above it, and edits in spec.patches"
        ));
    }
    notes.extend(changes(&old, &new));
    Ok(Upgraded { contents, notes })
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

fn objects(manifests: &Value) -> Vec<Object> {
    items(manifests).iter().filter_map(|manifest| Object::try_from(manifest.clone()).ok()).collect()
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
