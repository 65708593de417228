//! Reads and writes manifests the way kubectl does.

pub(crate) mod encoding;
mod error;
#[cfg(test)]
mod fuzz;
mod json;
mod kustomization;
mod scalar;
mod writer;
pub(crate) mod yaml;

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

pub use self::error::ReadError;
#[doc(hidden)]
pub use self::error::printable;
use self::error::{Cause, Fault};
#[doc(hidden)]
pub use self::kustomization::listed_files;
pub use self::writer::{WriteError, to_json, to_yaml};
use crate::object::{items, set};
use crate::{Object, ObjectError, Problem};

/// The most input that is read, in bytes.
#[doc(hidden)]
pub const MAX_INPUT_BYTES: usize = 16 << 20;

/// How deep maps and lists may nest. It is below the 128 at which the operator's JSON parser gives up.
const MAX_DEPTH: usize = 100;

/// The most values in one input. A small map takes a hundred times more room in memory than in text.
const MAX_VALUES: usize = 1_000_000;

/// An object, and where it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Document {
    /// The object.
    pub object: Object,
    /// Where it starts.
    pub origin: Origin,
}

/// A place in the input; displays as `file:line`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    source: Arc<str>,
    line: usize,
}

/// The contents of any number of files, including objects that lack only a name. Charts render such objects when a
/// value is unset, and `import` can do without some of them.
#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct Bundle {
    pub(crate) documents: Vec<Document>,
    /// Each has a placeholder for its name.
    pub(crate) nameless: Vec<Document>,
}

/// One document of a stream.
struct Parsed {
    value: Value,
    line: usize,
    /// The line of each entry of the top-level `items`, where known.
    item_lines: Vec<usize>,
}

/// The objects in a YAML stream or a series of JSON values, with lists flattened. `source` names the input in messages.
///
/// The input is UTF-8 or UTF-16. It is refused past 16 MiB, a million values, 100 levels of nesting or 4 MiB of
/// anchored and aliased content. An input with no object gives an empty list.
pub fn read(source: &str, bytes: &[u8]) -> Result<Vec<Document>, ReadError> {
    let mut bundle = Bundle::default();
    bundle.add(source, bytes)?;
    bundle.into_documents()
}

/// The value of each document, of any shape.
pub(crate) fn parse_values(source: &str, text: &str) -> Result<Vec<Value>, ReadError> {
    let documents = parse(text).map_err(|fault| fault.of(&printable(source).into()))?;
    Ok(documents.into_iter().map(|document| document.value).collect())
}

/// One YAML or JSON value of any shape; null if the text holds none.
pub(crate) fn parse_value(source: &str, text: &str) -> Result<Value, ReadError> {
    let source = printable(source).into();
    let mut documents = parse(text).map_err(|fault| fault.of(&source))?.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(Cause::SeveralDocuments.at(second.line).of(&source)),
        (first, None) => Ok(first.map_or(Value::Null, |first| first.value)),
    }
}

impl Bundle {
    /// Adds the objects of one input, by the rules of [`read`].
    pub fn add(&mut self, source: &str, bytes: &[u8]) -> Result<(), ReadError> {
        let source = printable(source).into();
        let (text, _) = encoding::decode(bytes).map_err(|fault| fault.of(&source))?;
        let documents = parse(&text).map_err(|fault| fault.of(&source))?;
        for parsed in documents.into_iter().filter(|parsed| !is_pull_report(&parsed.value)) {
            self.flatten(parsed.value, Origin { source: source.clone(), line: parsed.line }, &parsed.item_lines)?;
        }
        Ok(())
    }

    /// The objects, provided that each has a name.
    pub fn into_documents(self) -> Result<Vec<Document>, ReadError> {
        match self.nameless.first() {
            Some(nameless) => Err(ReadError::nameless(nameless)),
            None => Ok(self.documents),
        }
    }

    fn flatten(&mut self, mut value: Value, origin: Origin, item_lines: &[usize]) -> Result<(), ReadError> {
        let Some(item_kind) = item_kind(&value) else { return self.push(value, origin) };
        let Value::Array(entries) = value.get_mut("items").map(Value::take).unwrap_or_default() else { return Ok(()) };
        for (index, mut item) in entries.into_iter().enumerate().filter(|(_, item)| !item.is_null()) {
            // The API server leaves the type off the items of a typed list.
            if !item_kind.is_empty() && item.is_object() && item["kind"].is_null() && item["apiVersion"].is_null() {
                set(&mut item, "kind", item_kind.as_str().into());
                set(&mut item, "apiVersion", value["apiVersion"].clone());
            }
            let line = item_lines.get(index).copied().unwrap_or(origin.line);
            self.flatten(item, Origin { source: origin.source.clone(), line }, &[])?;
        }
        Ok(())
    }

    fn push(&mut self, mut value: Value, origin: Origin) -> Result<(), ReadError> {
        let fail = |cause: Cause| cause.at(origin.line).of(&origin.source);
        if kustomization::is_kustomization(&value) {
            return Err(fail(Cause::Kustomization));
        }
        if has_template_action(&value) {
            return Err(fail(Cause::Template));
        }
        let name = &value["metadata"]["name"];
        let nameless = value["metadata"].is_object() && (name.is_null() || name == "");
        if nameless {
            set(&mut value["metadata"], "name", "(no name)".into());
        }
        let is_chart = value["kind"].is_null() && value["name"].is_string() && !value["version"].is_null();
        let object = Object::try_from(value).map_err(|error| match error {
            ObjectError::Missing(_) if is_chart => fail(Cause::Template),
            error => fail(Cause::Object(error)),
        })?;
        let list = if nameless { &mut self.nameless } else { &mut self.documents };
        list.push(Document { object, origin });
        Ok(())
    }
}

impl From<ReadError> for Problem {
    fn from(error: ReadError) -> Self {
        Self::invalid(error.to_string())
    }
}

impl From<WriteError> for Problem {
    fn from(error: WriteError) -> Self {
        Self::invalid(error.to_string())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.source, self.line)
    }
}

/// The documents of `text` that are not empty.
fn parse(text: &str) -> Result<Vec<Parsed>, Fault> {
    if text.len() > MAX_INPUT_BYTES {
        return Err(Cause::TooLarge.at(0));
    }
    // Joining files leaves each one's byte order mark at the start of a line.
    let text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    if !text.trim_start().starts_with('{') {
        return yaml::parse(&text);
    }
    // YAML can start with a brace too. A quoted first key and no `---` say that the author meant JSON.
    let is_json = text.trim_start()[1..].trim_start().starts_with('"') && !text.contains("\n---");
    json::parse(&text).or_else(|as_json| match as_json.cause {
        Cause::TooDeep | Cause::TooManyValues if is_json => Err(as_json),
        _ => yaml::parse(&text)
            .map_err(|as_yaml| if is_json && as_yaml.cause != Cause::Template { as_json } else { as_yaml }),
    })
}

/// Whether this is what some releases of Helm print before the objects of a chart from a registry.
fn is_pull_report(value: &Value) -> bool {
    value.as_object().is_some_and(|map| map.len() == 2 && map.contains_key("Pulled") && map.contains_key("Digest"))
}

/// For a list, the kind of its items; empty for `kind: List`.
fn item_kind(value: &Value) -> Option<String> {
    let kind = value["kind"].as_str()?.strip_suffix("List")?;
    // A custom kind may end in "List" as well, but then its objects have names.
    let is_empty_list = value["items"].is_null() && value["metadata"]["name"].is_null();
    (value["items"].is_array() || is_empty_list).then(|| kind.to_owned())
}

/// Finds templates that happen to be valid YAML, by looking only where braces can never be meant as text.
fn has_template_action(value: &Value) -> bool {
    let images = items(&value["spec"]["template"]["spec"]["containers"]).iter().map(|container| &container["image"]);
    [&value["apiVersion"], &value["kind"], &value["metadata"]["name"], &value["metadata"]["namespace"]]
        .into_iter()
        .chain(images)
        .any(|field| field.as_str().is_some_and(|text| text.contains("{{")))
}

#[cfg(test)]
mod tests;
