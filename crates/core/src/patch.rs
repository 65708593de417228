//! Changes objects by strategic merge patch or JSON patch.

mod error;
mod list;
mod merge;
mod operations;
mod shape;
mod target;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::error::Cause;
pub(crate) use self::error::Error;
use self::merge::{Directive, Place};
use self::operations::Operations;
pub(crate) use self::shape::Shape;
use self::target::Target;
use crate::api::Patch;
use crate::object::keys::CREATE_ONLY;
use crate::object::{child, remove, set};
use crate::{Object, manifest};

/// What the text of a patch says to do.
enum Change {
    Drop,
    Merge(Value),
    Edit(Operations),
}

/// Applies the patches in order, each to the result of those before. On an error `objects` is left as it was.
pub(crate) fn apply(patches: &[Patch], objects: &mut Vec<Object>) -> Result<(), Error> {
    if patches.is_empty() {
        return Ok(());
    }
    let mut result = objects.clone();
    for (index, patch) in patches.iter().enumerate() {
        result = apply_one(patch, result).map_err(|error| error.in_patch(index + 1))?;
    }
    *objects = result;
    Ok(())
}

/// Merges `patch`, a map, into `target`. On an error `target` is left as it was.
///
/// The error reads on from the name of the patch: `format!("spec.plugin.node.pod {error}")`.
pub(crate) fn strategic_merge(target: &mut Value, patch: &Value, shape: Shape) -> Result<(), Error> {
    if patch.is_null() {
        return Ok(());
    }
    let Value::Object(patch) = patch else { return Err(Cause::NotAMap.into()) };
    *target = merge::map(target.clone(), patch, &Place::root(shape))?.ok_or(Cause::DeletesAll)?;
    Ok(())
}

fn apply_one(patch: &Patch, objects: Vec<Object>) -> Result<Vec<Object>, Error> {
    let body = manifest::parse_value("text", &patch.patch).map_err(Cause::Unreadable)?;
    let change = Change::of(&body)?;
    let target = Target::of(&patch.target, &body)?;
    target.require_match(&objects)?;

    let mut patched = Vec::with_capacity(objects.len());
    for object in objects {
        if target.matches(&object) {
            patched.extend(change.apply(&object).map_err(|error| error.on(object.id()))?);
        } else {
            patched.push(object);
        }
    }
    Ok(patched)
}

impl Change {
    fn of(body: &Value) -> Result<Self, Cause> {
        match body {
            Value::Object(map) if Directive::of(map, "")? == Directive::Delete => Ok(Self::Drop),
            Value::Object(_) => Ok(Self::Merge(body.clone())),
            Value::Array(list) => Operations::parse(list).map(Self::Edit),
            _ => Err(Cause::NotAPatch),
        }
    }

    fn apply(&self, object: &Object) -> Result<Option<Object>, Error> {
        let mut value = object.json().clone();
        match self {
            Self::Drop => return Ok(None),
            Self::Merge(patch) => {
                strategic_merge(&mut value, &addressed(patch, object), Shape::object(object.group(), object.kind()))?;
            }
            Self::Edit(operations) => operations.apply(&mut value)?,
        }
        if let Some(annotations) = value.pointer_mut("/metadata/annotations") {
            remove(annotations, CREATE_ONLY);
        }
        let patched = Object::try_from(value).map_err(Cause::Malformed)?;
        if patched.id() != object.id() {
            return Err(Cause::Identity(patched.id()).into());
        }
        Ok(Some(patched))
    }
}

/// `patch` with the identity of `object`, which thereby survives `$patch: replace`.
///
/// kustomize demands a kind and a name in every patch, so beside a kind the name is a placeholder. A name with no kind,
/// or a namespace, can only be meant as a change, and stays so that it is refused.
fn addressed(patch: &Value, object: &Object) -> Value {
    let has_header = patch["kind"].is_string();
    let mut patch = patch.clone();
    set(&mut patch, "apiVersion", object.api_version().into());
    set(&mut patch, "kind", object.kind().into());
    if patch.get("metadata").is_none_or(Value::is_object) {
        let metadata = child(&mut patch, "metadata");
        if has_header || metadata.get("name").is_none() {
            set(metadata, "name", object.name().into());
        }
        if let (Some(namespace), None) = (object.namespace(), metadata.get("namespace")) {
            set(metadata, "namespace", namespace.into());
        }
    }
    patch
}
