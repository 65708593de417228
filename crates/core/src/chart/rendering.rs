//! From what Helm prints to the objects of a driver.

use serde_json::{Value, json};

use super::generated;
use crate::import::{self, ImportError, Imported, Options};
use crate::manifest::{Bundle, printable};
use crate::object::{base64, child, remove, set};
use crate::{Object, ObjectId};

/// Two outputs of Helm for one chart. What differs between them is generated.
pub struct Rendering(pub [String; 2]);

/// The objects of a rendering that stay.
pub struct Selection {
    /// Its `spec.manifests` are those of the first output, as Helm gave them.
    pub imported: Imported,
    pub objects: Vec<Object>,
    twins: Vec<Object>,
}

impl Rendering {
    pub fn select(&self, options: &Options) -> Result<Selection, ImportError> {
        let imported = import::assemble(bundle(&self.0[0])?, options)?;
        let (objects, mut others) = (imported.objects(), import::assemble(bundle(&self.0[1])?, options)?.objects());
        let twin = |object: &Object| match others.iter().position(|other| other.id() == object.id()) {
            Some(index) => Ok(others.swap_remove(index)),
            None => Err(ImportError::RandomName(printable(&object.id().to_string()))),
        };
        let twins = objects.iter().map(twin).collect::<Result<_, _>>()?;
        Ok(Selection { imported, objects, twins })
    }

    /// The Secrets of the first output.
    pub fn secrets(&self) -> Vec<Object> {
        bundle(&self.0[0]).map(|bundle| secrets_of(&bundle)).unwrap_or_default()
    }
}

impl Selection {
    /// The objects that hold something generated.
    pub fn generated(&self) -> Vec<ObjectId> {
        self.objects.iter().zip(&self.twins).filter(|(object, twin)| object != twin).map(|(it, _)| it.id()).collect()
    }

    pub(crate) fn is_generated(&self, index: usize, key: &str) -> bool {
        self.objects[index].json()["data"][key] != self.twins[index].json()["data"][key]
    }

    /// The objects, with what is generated in them as it is in the first of `earlier` that has the same identity.
    pub fn steadied(&self, earlier: &[&Object]) -> Vec<Object> {
        let mut objects = self.objects.clone();
        generated::keep(&mut objects, &self.twins, |object| {
            earlier.iter().copied().find(|old| old.id() == object.id())
        });
        objects
    }
}

pub(super) fn secrets_of(bundle: &Bundle) -> Vec<Object> {
    bundle.documents.iter().map(|document| &document.object).filter(|it| it.is("", "Secret")).cloned().collect()
}

/// The objects in Helm's output, each with its template as its origin.
pub(super) fn bundle(output: &str) -> Result<Bundle, ImportError> {
    let mut bundle = Bundle::default();
    for part in format!("\n{output}").split("\n---\n# Source: ").enumerate() {
        let (source, text) = match part {
            (0, text) => ("chart", text),
            (_, part) => part.split_once('\n').unwrap_or((part, "")),
        };
        // The line break that the separator has taken ends a block scalar's last line.
        bundle.add(source, format!("{text}\n").as_bytes())?;
    }
    bundle.documents.iter_mut().for_each(|document| as_stored(&mut document.object));
    Ok(bundle)
}

/// Gives a Secret the form in which the API server stores it, so that it can be compared with a live one.
fn as_stored(object: &mut Object) {
    if !object.is("", "Secret") {
        return;
    }
    let json = object.json_mut();
    for value in json.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut()) {
        let bytes = if value.is_null() { Some(Vec::new()) } else { value.as_str().and_then(base64::decode) };
        if let Some(bytes) = bytes {
            *value = base64::encode(bytes).into();
        }
    }
    if let Some(Value::Object(plain)) = remove(json, "stringData") {
        for (key, value) in plain {
            let text = super::values::text_of(&value).or_else(|| value.as_bool().map(|switch| switch.to_string()));
            // A map or a list stays what it is, for the API server to refuse.
            let encoded = text.or(value.is_null().then(String::new)).map_or(value, |text| json!(base64::encode(text)));
            set(child(json, "data"), &key, encoded);
        }
    }
}
