//! Every field of every CRD, with its type, its values and what it demands.

use csikeeper_testkit::json::list;
use serde_json::{Map, Value};

use super::{printed, record};

/// The keywords of a schema that refuse some values.
const LIMITS: [&str; 11] = [
    "format",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "pattern",
    "x-kubernetes-list-map-keys",
];
/// The keywords that say what a field holds.
const TRAITS: [&str; 5] =
    ["type", "default", "nullable", "x-kubernetes-int-or-string", "x-kubernetes-preserve-unknown-fields"];

#[test]
fn every_released_field_is_still_there_and_demands_nothing_new() {
    let mut facts = Vec::new();
    for definition in [printed(&["crds"], ""), printed(&["crds", "--pmem"], "")].concat() {
        let (spec, kind) = (&definition["spec"], text(&definition["spec"]["names"]["kind"]));
        facts.push(format!("{kind}: is {} with the scope {}", text(&definition["metadata"]["name"]), spec["scope"]));
        let aliases = ["shortNames", "categories"].iter().flat_map(|field| list(&spec["names"][field]));
        facts.extend(aliases.map(|alias| format!("{kind}: answers to {alias}")));
        for version in list(&spec["versions"]).iter().filter(|version| version["served"] == true) {
            let subject = format!("{kind} {} ", text(&version["name"]));
            let of_version = |fact: String| format!("{}: {fact}", subject.trim());
            facts.extend(entries(&version["subresources"]).map(|(name, _)| of_version(format!("serves {name}"))));
            let columns = list(&version["additionalPrinterColumns"]).iter();
            facts.extend(columns.map(|column| of_version(format!("prints {}", column["name"]))));
            describe(&subject, &version["schema"]["openAPIV3Schema"], &mut facts);
        }
    }
    record::assert_kept("offline/released/resources.txt", facts);
}

fn describe(path: &str, schema: &Value, facts: &mut Vec<String>) {
    let mut add = |fact: String| facts.push(format!("{}: {fact}", path.trim()));
    for (keyword, value) in entries(schema) {
        match keyword.as_str() {
            "required" => list(value).iter().for_each(|field| add(format!("demands the field {field}"))),
            "x-kubernetes-validations" => list(value).iter().for_each(|it| add(format!("demands {}", it["rule"]))),
            "enum" => {
                add("demands a listed value".into());
                for choice in list(value) {
                    add(format!("may be {choice}"));
                }
            }
            keyword if LIMITS.contains(&keyword) => add(format!("demands {keyword} {value}")),
            keyword if TRAITS.contains(&keyword) => add(format!("{keyword} {value}")),
            _ => {}
        }
    }
    for (name, field) in entries(&schema["properties"]) {
        describe(&format!("{path}.{name}"), field, facts);
    }
    for (keyword, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[keyword].is_object() {
            describe(&format!("{path}{suffix}"), &schema[keyword], facts);
        }
    }
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flat_map(Map::iter)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
