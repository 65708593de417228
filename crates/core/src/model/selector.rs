//! Matching label selectors. Node selectors have more operators, and are in `placement`.
//!
//! Selectors come from manifests that no API server has validated, so each function has an answer for a malformed one.

use std::collections::BTreeMap;

use kube::core::{Expression, Selector, SelectorExt};
use serde_json::{Map, Value};

use super::placement;
use crate::object::items;

/// Whether a `LabelSelector` matches the labels that `label` looks up. An empty or absent one matches everything.
///
/// A value in `matchLabels` that is not a string asks for the label to be absent.
pub(crate) fn selects_labels<'a>(selector: &Value, label: impl Fn(&str) -> Option<&'a str>) -> bool {
    let mut expressions = Vec::new();
    for (key, value) in selector["matchLabels"].as_object().into_iter().flatten() {
        expressions.push(match value.as_str() {
            Some(value) => Expression::Equal(key.clone(), value.into()),
            None => Expression::DoesNotExist(key.clone()),
        });
    }
    for rule in items(&selector["matchExpressions"]) {
        let key = rule["key"].as_str().unwrap_or_default();
        let values = || items(&rule["values"]).iter().filter_map(Value::as_str).map(Into::into).collect();
        match rule["operator"].as_str() {
            Some("In") => expressions.push(Expression::In(key.into(), values())),
            Some("NotIn") => expressions.push(Expression::NotIn(key.into(), values())),
            Some("Exists") => expressions.push(Expression::Exists(key.into())),
            Some("DoesNotExist") => expressions.push(Expression::DoesNotExist(key.into())),
            // `Gt` and `Lt` compare as in a node selector. Any other operator matches nothing.
            _ if placement::holds(rule, label(key)) => {}
            _ => return false,
        }
    }
    matches(expressions, |key| label(key).map(Into::into))
}

/// Whether `labels` has every entry of a plain map, such as a Service's selector. An empty map matches everything.
///
/// Values are compared as JSON, so an unquoted `version: 1` matches only another unquoted one.
pub(crate) fn selects_map(selector: &Map<String, Value>, labels: &Value) -> bool {
    let expressions = selector.iter().map(|(key, value)| Expression::Equal(key.clone(), value.to_string()));
    matches(expressions.collect(), |key| Some(labels[key].to_string()))
}

fn matches(expressions: Vec<Expression>, label: impl Fn(&str) -> Option<String>) -> bool {
    let keys = expressions.iter().map(|expression| match expression {
        Expression::In(key, _)
        | Expression::NotIn(key, _)
        | Expression::Equal(key, _)
        | Expression::NotEqual(key, _)
        | Expression::Exists(key)
        | Expression::DoesNotExist(key) => key,
    });
    let labels: BTreeMap<String, String> = keys.filter_map(|key| Some((key.clone(), label(key)?))).collect();
    expressions.into_iter().collect::<Selector>().matches(&labels)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_label_selector_has_an_answer_even_if_it_is_empty_or_malformed() {
        let labels = json!({"app": "a", "tier": "2"});
        let rule = |key: &str, operator: &str, values: Value| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        let cases = [
            (Value::Null, true),
            (json!({}), true),
            (json!({"matchLabels": {"app": "a"}}), true),
            (json!({"matchLabels": {"app": "a", "tier": "3"}}), false),
            (json!({"matchLabels": {"tier": 2}}), false),
            (json!({"matchLabels": {"zone": null}}), true),
            (rule("app", "In", json!(["a", "b"])), true),
            (rule("app", "In", Value::Null), false),
            (rule("app", "NotIn", json!(["a"])), false),
            (rule("app", "NotIn", Value::Null), true),
            (rule("zone", "Exists", Value::Null), false),
            (rule("zone", "DoesNotExist", Value::Null), true),
            (rule("tier", "Gt", json!(["1"])), true),
            (rule("app", "Like", json!(["a"])), false),
        ];
        for (selector, expected) in cases {
            assert_eq!(selects_labels(&selector, |key| labels[key].as_str()), expected, "{selector}");
        }
    }

    #[test]
    fn a_plain_map_is_compared_as_json() {
        let labels = json!({"app": "a", "version": 1});
        let cases = [
            (json!({}), true),
            (json!({"app": "a", "version": 1}), true),
            (json!({"version": "1"}), false),
            (json!({"zone": 1}), false),
            (json!({"zone": null}), true),
        ];
        for (selector, expected) in cases {
            assert_eq!(selects_map(selector.as_object().unwrap(), &labels), expected, "{selector}");
        }
    }
}
