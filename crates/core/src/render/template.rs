//! Objects from YAML with `${NAME}` placeholders.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::{Context, Object, Problem, manifest};

/// YAML or JSON manifests with `${NAME}` placeholders, and the values for them.
///
/// The text is parsed first and filled in afterwards, so a value is always one value, whatever characters it holds.
/// A placeholder that is a whole scalar takes its value's type: pass a number for `replicas: ${REPLICAS}`, and a
/// string for a variable. Inside `{ }` or `[ ]`, YAML needs it in quotes. `$${` stands for a literal `${`.
/// `${NAMESPACE}` is that of the context unless it is set. So are `${TLS_MIN_VERSION}` and `${TLS_CIPHER_SUITES}`,
/// which give the cluster's TLS profile as Kubernetes' flags take it.
///
/// ```
/// use csikeeper_core::{Context, Template};
///
/// let text = "{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {url: 'https://${HOST}/'}}";
/// let objects = Template::new("site.yaml", text).set("HOST", "example.com").objects(&Context::new("storage"))?;
/// assert_eq!(objects[0].text("/data/url"), Some("https://example.com/"));
/// # Ok::<(), csikeeper_core::Problem>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Template<'a> {
    source: &'a str,
    text: &'a str,
    values: BTreeMap<String, Value>,
}

impl<'a> Template<'a> {
    /// `source` names the text in errors.
    pub fn new(source: &'a str, text: &'a str) -> Self {
        Self { source, text, values: BTreeMap::new() }
    }

    /// Gives a placeholder its value.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.values.insert(name.into(), value.into());
        self
    }

    /// The objects. A placeholder with no value is an error.
    pub fn objects(mut self, context: &Context) -> Result<Vec<Object>, Problem> {
        self.values.entry("NAMESPACE".into()).or_insert_with(|| context.namespace.as_str().into());
        if self.text.contains("${TLS_") {
            let profile = context.observed.tls_profile();
            self.values.entry("TLS_CIPHER_SUITES".into()).or_insert(profile.cipher_suites.join(",").into());
            self.values.entry("TLS_MIN_VERSION".into()).or_insert(profile.min_version.into());
        }
        let documents = manifest::read(self.source, self.text.as_bytes());
        let documents = documents.map_err(|error| Problem::invalid(error.to_string()))?;
        let fill = |document: manifest::Document| {
            let failed =
                |cause: String| Problem::invalid(format!("{}: {}: {cause}", document.origin, document.object.id()));
            let filled = self.fill(document.object.json()).map_err(failed)?;
            Object::try_from(filled).map_err(|error| failed(error.to_string()))
        };
        documents.into_iter().map(fill).collect()
    }

    fn fill(&self, value: &Value) -> Result<Value, String> {
        Ok(match value {
            Value::String(text) => match placeholder(text) {
                Some((name, "")) => self.value(name)?.clone(),
                _ => self.fill_text(text)?.into(),
            },
            Value::Array(list) => list.iter().map(|item| self.fill(item)).collect::<Result<_, _>>()?,
            Value::Object(map) => {
                let entry = |(key, value): (&String, &Value)| Ok((self.fill_text(key)?, self.fill(value)?));
                map.iter().map(entry).collect::<Result<Map<_, _>, String>>()?.into()
            }
            other => other.clone(),
        })
    }

    fn fill_text(&self, mut text: &str) -> Result<String, String> {
        let mut filled = String::new();
        while let Some(start) = text.find('$') {
            filled.push_str(&text[..start]);
            text = &text[start..];
            if let Some((name, rest)) = placeholder(text) {
                match self.value(name)? {
                    Value::String(value) => filled.push_str(value),
                    value @ (Value::Number(_) | Value::Bool(_)) => filled.push_str(&value.to_string()),
                    _ => return Err(format!("${{{name}}} is inside text, so its value must be a string or a number")),
                }
                text = rest;
            } else {
                filled.push('$');
                text = &text[if text.starts_with("$${") { 2 } else { 1 }..];
            }
        }
        Ok(filled + text)
    }

    fn value(&self, name: &str) -> Result<&Value, String> {
        self.values.get(name).ok_or_else(|| {
            let known: Vec<&str> = self.values.keys().map(String::as_str).collect();
            format!("the placeholder ${{{name}}} has no value; those that have are {}", known.join(", "))
        })
    }
}

/// The name of the placeholder that `text` starts with, and what follows it. A shell's `${A:-b}` is none.
fn placeholder(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.strip_prefix("${")?.split_once('}')?;
    let is_name =
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some((name, rest))
}
