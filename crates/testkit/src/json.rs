//! Reading objects that are held as JSON.

use serde_json::Value;

/// The items of a list; none for any other value.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The condition of this type in a status; null if there is none.
pub fn condition<'a>(status: &'a Value, type_: &str) -> &'a Value {
    list(&status["conditions"]).iter().find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}
