//! The field reference, from the schemas of the CRDs and of the chart's values.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{DEFINITION, NOTICE};

const INTRODUCTION: &str = "\
Every field of the resources, and every value of the Helm chart. All the resources are cluster-scoped.
`kubectl explain sd.spec.rollout` gives the same text from a cluster. `[]` stands for an item of a list.";

/// `objects` are those of an installation, of which the CRDs count.
pub(super) fn page(objects: &[Value], values: &Value) -> Result<String> {
    let mut definitions: Vec<&Value> = objects.iter().filter(|object| object["kind"] == DEFINITION).collect();
    definitions.sort_by_key(|definition| definition["spec"]["group"].as_str());
    let kind = |definition: &Value| text(&definition["spec"]["names"]["kind"]).to_owned();
    let contents: Vec<String> =
        definitions.iter().map(|it| kind(it)).map(|kind| format!("[{kind}](#{})", kind.to_lowercase())).collect();

    let mut parts = vec![
        format!("<!-- {NOTICE} -->\n\n# Field reference\n\n{INTRODUCTION}"),
        format!("{} and the [Helm values](#helm-values).", contents.join(", ")),
    ];
    let mut statuses: Vec<(String, &Value)> = Vec::new();
    for definition in definitions {
        let (kind, version) = (kind(definition), &definition["spec"]["versions"][0]);
        let schema = &version["schema"]["openAPIV3Schema"];
        let [spec, status] = ["spec", "status"].map(|part| &schema["properties"][part]);
        let api_version = format!("{}/{}", text(&definition["spec"]["group"]), text(&version["name"]));
        parts.push(format!("## {kind}\n\n`apiVersion: {api_version}`. {}", meaning(schema)));
        parts.push(format!("### {kind} spec\n\n{}", meaning(spec)));
        parts.push(table(spec)?);
        parts.push(format!("### {kind} status"));
        parts.push(match statuses.iter().find(|(_, earlier)| earlier["properties"] == status["properties"]) {
            Some((other, _)) => format!("The same as [that of {other}](#{}-status).", other.to_lowercase()),
            None => table(status)?,
        });
        statuses.push((kind, status));
    }
    parts.push("## Helm values".into());
    parts.push("A value with no default here has that of [`values.yaml`](../../deploy/chart/values.yaml).".into());
    parts.push(table(values)?);
    Ok(parts.iter().map(|part| part.trim_end()).collect::<Vec<_>>().join("\n\n") + "\n")
}

fn table(schema: &Value) -> Result<String> {
    let mut lines = vec!["| Field | Type | Default | Meaning |".to_owned(), "|---|---|---|---|".to_owned()];
    add_rows(&mut lines, "", schema)?;
    Ok(lines.join("\n"))
}

fn add_rows(lines: &mut Vec<String>, prefix: &str, parent: &Value) -> Result<()> {
    for (name, field) in parent["properties"].as_object().into_iter().flatten() {
        let path = format!("{prefix}{name}");
        ensure!(!text(&field["description"]).is_empty(), "the field {path} has no description; give it a doc comment");
        let default = match &field["default"] {
            Value::Null if list(&parent["required"]).contains(&name.as_str().into()) => "required".into(),
            Value::Null => String::new(),
            // Its members' rows say it.
            _ if field["properties"].is_object() => String::new(),
            default => code(default),
        };
        let cells = [format!("`{path}`"), type_of(field), default, meaning(field)];
        lines.push(format!("| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | ")));
        add_rows(lines, &format!("{path}."), field)?;
        if built_in(&field["items"]).is_none() {
            add_rows(lines, &format!("{path}[]."), &field["items"])?;
        }
        add_rows(lines, &format!("{path}.*."), &field["additionalProperties"])?;
    }
    Ok(())
}

fn type_of(field: &Value) -> String {
    if let Some(name) = built_in(field) {
        return name.into();
    }
    let choices: Vec<String> = list(&field["enum"]).iter().filter(|it| !it.is_null()).map(code).collect();
    let limit = |word, key| field[key].as_f64().map(|limit| format!(", {word} {limit}")).unwrap_or_default();
    match text(&field["type"]) {
        _ if !choices.is_empty() => choices.join(", "),
        _ if field["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        "array" => format!("list of {}", type_of(&field["items"])),
        "object" if field["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&field["additionalProperties"]))
        }
        "string" if field["format"] == "date-time" => "time".into(),
        "" => "any".into(),
        other => format!("{other}{}{}", limit("from", "minimum"), limit("to", "maximum")),
    }
}

/// The name of a type that Kubernetes documents itself, known by one of its fields.
fn built_in(field: &Value) -> Option<&'static str> {
    let types = [("nonResourceURLs", "PolicyRule"), ("matchLabelExpressions", "TopologySelectorTerm")];
    types.into_iter().find(|(member, _)| field["properties"][member].is_object()).map(|(_, name)| name)
}

/// The description on one line, and the rules that the API server enforces.
fn meaning(field: &Value) -> String {
    let rules =
        list(&field["x-kubernetes-validations"]).iter().map(|rule| format!("Rule: {}.", text(&rule["message"])));
    let words = text(&field["description"]).split_whitespace().map(String::from);
    words.chain(rules).collect::<Vec<_>>().join(" ")
}

fn code(value: &Value) -> String {
    match value.as_str() {
        Some(word) if !word.is_empty() => format!("`{word}`"),
        _ => format!("`{value}`"),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_nested_field_has_a_row_and_needs_a_description() {
        let mode = json!({"description": "One\nor | other.", "enum": ["A", "B", null], "default": "A"});
        let item = json!({"type": "object", "properties": {"mode": mode}});
        let mut schema = json!({"required": ["all"], "properties": {"all": {"type": "array", "items": item}}});
        assert!(table(&schema).unwrap_err().to_string().contains("the field all has no description"));

        schema["properties"]["all"]["description"] = json!("All.");
        assert_eq!(
            table(&schema).unwrap().lines().skip(2).collect::<Vec<_>>(),
            ["| `all` | list of object | required | All. |", "| `all[].mode` | `A`, `B` | `A` | One or \\| other. |"]
        );
    }
}
