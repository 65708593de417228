//! Keeping the fields of stored state that a newer operator has added, at any depth.

use std::sync::Arc;

use serde_json::Value;

use crate::object::items;

/// The fields by which an item of a list is recognised after its others have changed.
const IDENTITY: [&str; 6] = ["kind", "namespace", "name", "node", "revision", "step"];

/// What was stored, and how much of that this operator understands. Empty if it understands all.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct UnknownFields(Option<Arc<[Value; 2]>>);

impl UnknownFields {
    pub(super) fn of(stored: Value, known: Value) -> Self {
        Self((stored != known).then(|| Arc::new([stored, known])))
    }

    /// Each unknown field goes back to its place, unless what it belonged to has gone.
    pub(super) fn added_to(&self, mut new: Value) -> Value {
        if let Some([stored, known]) = self.0.as_deref() {
            carry(stored, known, &mut new);
        }
        new
    }
}

fn carry(stored: &Value, known: &Value, new: &mut Value) {
    match (stored, new) {
        (Value::Object(stored), Value::Object(new)) => {
            for (key, value) in stored {
                match new.get_mut(key) {
                    Some(new) => carry(value, &known[key], new),
                    None if known.get(key).is_none() => drop(new.insert(key.clone(), value.clone())),
                    None => {}
                }
            }
        }
        (Value::Array(stored), Value::Array(new)) => {
            for item in new {
                let is_same = |old: &&Value| IDENTITY.iter().all(|field| old[field] == item[field]);
                if let Some((stored, known)) = stored.iter().find(is_same).zip(items(known).iter().find(is_same)) {
                    carry(stored, known, item);
                }
            }
        }
        _ => {}
    }
}
