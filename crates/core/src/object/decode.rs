//! From a resource's JSON to its Rust type, with errors that name the field.

use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;
use serde_ignored::Path;
use serde_json::Value;

use crate::{Object, Problem};

/// Decodes a resource as the operator does. Fields that it does not know are ignored, and so is the status, because
/// a newer operator may have written either.
pub fn decode<K: DeserializeOwned>(resource: &Object) -> Result<K, Problem> {
    decode_noting(resource, &mut |_| {})
}

/// Decodes a resource that no API server has checked, so that a misspelt field is an error.
pub fn decode_strictly<K: DeserializeOwned>(resource: &Object) -> Result<K, Problem> {
    let mut unknown = Vec::new();
    let decoded = decode_noting(resource, &mut |path| unknown.push(path.to_string().replace(".?", "")))?;
    match unknown.iter().find(|path| path.starts_with("spec.")) {
        Some(path) => Err(Problem::invalid(format!("{path} is not a known field; check its spelling and indentation"))),
        None => Ok(decoded),
    }
}

/// The deserializer's type is the same for every kind and caller. For each further one, the code that decodes
/// Kubernetes' large types would be compiled again.
fn decode_noting<K: DeserializeOwned>(resource: &Object, mut unknown: &mut dyn FnMut(Path<'_>)) -> Result<K, Problem> {
    let value = MapDeserializer::new(without_status(resource));
    serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut unknown))
        .map_err(|error| Problem::invalid(format!("{}: {}; correct this field", error.path(), error.inner())))
}

fn without_status(resource: &Object) -> impl Iterator<Item = (&str, &Value)> {
    let fields = resource.json().as_object().into_iter().flatten().filter(|(field, _)| *field != "status");
    fields.map(|(field, value)| (field.as_str(), value))
}
