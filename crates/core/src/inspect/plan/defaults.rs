//! The API server's defaults, for what is removed from an object. Nothing else tells them from what a manifest said.

use serde_json::Value;

/// The name of the enclosing field, or any if empty; the field; and its default, as JSON.
const DEFAULTS: &[(&str, &str, &str)] = &[
    ("", "terminationMessagePath", "\"/dev/termination-log\""),
    ("", "terminationMessagePolicy", "\"File\""),
    ("", "imagePullPolicy", "\"IfNotPresent\""),
    ("", "resources", "{}"),
    ("", "defaultMode", "420"),
    ("", "failureThreshold", "3"),
    ("", "periodSeconds", "10"),
    ("", "successThreshold", "1"),
    ("", "timeoutSeconds", "1"),
    ("fieldRef", "apiVersion", "\"v1\""),
    ("hostPath", "type", "\"\""),
    ("httpGet", "scheme", "\"HTTP\""),
    ("ports", "protocol", "\"TCP\""),
    ("resourceFieldRef", "divisor", "\"0\""),
    ("updateStrategy", "rollingUpdate", r#"{"maxSurge":0,"maxUnavailable":1}"#),
    ("strategy", "rollingUpdate", r#"{"maxSurge":"25%","maxUnavailable":"25%"}"#),
];

pub(super) fn is_default(parent: &str, name: &str, value: &Value) -> bool {
    DEFAULTS.iter().any(|(within, field, default)| {
        (within.is_empty() || *within == parent)
            && *field == name
            && serde_json::from_str::<Value>(default).is_ok_and(|default| default == *value)
    })
}

/// `value`, which is in the field `name`, with no default inside it.
pub(super) fn without_defaults(name: &str, value: &Value) -> Value {
    match value {
        Value::Object(map) => map
            .iter()
            .filter(|(key, value)| !is_default(name, key, value))
            .map(|(key, value)| (key.clone(), without_defaults(key, value)))
            .collect(),
        Value::Array(items) => items.iter().map(|item| without_defaults(name, item)).collect(),
        other => other.clone(),
    }
}
