//! What `spec.chart` takes from Secrets and ConfigMaps: its values, the repository's login, and its authority.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::values::{self, Values};
use crate::api::{ChartSpec, ContentKind, Proxy};
use crate::object::base64;
use crate::object::redact::{Known, MASK};
use crate::{Object, ObjectId, Problem, Reason};

/// Those of the objects that a chart's spec refers to which exist.
pub type Referenced = BTreeMap<ObjectId, Object>;

/// What a chart is rendered with.
#[derive(Clone, Default)]
pub struct Inputs {
    pub release: String,
    pub namespace: String,
    pub values: Values,
    /// The values that must not be shown.
    pub secret: Vec<String>,
}

/// How to reach a repository.
#[derive(Clone, Default, Serialize)]
pub struct Access {
    pub login: Option<Login>,
    /// PEM certificates that take the place of the system's.
    pub authority: Option<Vec<u8>>,
    /// PEM certificates beside the system's.
    pub trusted: Option<String>,
    /// `None`: the one that the environment names.
    pub proxy: Option<Proxy>,
    pub plain_http: bool,
}

#[derive(Clone, Serialize)]
pub struct Login {
    pub username: String,
    pub password: String,
}

pub fn values_references(spec: &ChartSpec, namespace: &str) -> Vec<ObjectId> {
    spec.values_from.iter().map(|source| id(source.kind, namespace, &source.name)).collect()
}

pub fn access_references(spec: &ChartSpec, namespace: &str) -> Vec<ObjectId> {
    let login = spec.secret_ref.iter().map(|secret| id(ContentKind::Secret, namespace, &secret.name));
    login.chain(authorities(spec, namespace)).collect()
}

impl Inputs {
    pub fn of(spec: &ChartSpec, namespace: &str, found: &Referenced) -> Result<Self, Problem> {
        let mut inputs = Self { release: spec.release().into(), namespace: namespace.into(), ..Self::default() };
        for (source, id) in spec.values_from.iter().zip(values_references(spec, namespace)) {
            let key = source.key.as_deref().unwrap_or("values.yaml");
            let bytes = entry("valuesFrom", &id, key, found)?;
            let file = values::read(&format!("spec.chart.valuesFrom: the key {key} of {id}"), &bytes)
                .map_err(Problem::invalid)?;
            if source.kind == ContentKind::Secret {
                inputs.conceal(&file);
            }
            values::merge(&mut inputs.values, file);
        }
        values::merge(&mut inputs.values, spec.values.clone());
        Ok(inputs)
    }

    /// Counts all of these values as secret.
    pub fn conceal(&mut self, values: &Values) {
        let values = Value::Object(values.clone());
        self.secret.extend(values::leaves(&values).into_iter().filter_map(|(.., leaf)| values::text_of(leaf)));
    }

    /// Masks the secret values in what Helm has said.
    pub fn mask(&self, text: &str) -> String {
        mask(text, &self.secret)
    }
}

impl Access {
    pub fn of(spec: &ChartSpec, namespace: &str, found: &Referenced) -> Result<Self, Problem> {
        let mut access = Self { plain_http: spec.plain_http, ..Self::default() };
        if let Some(secret) = &spec.secret_ref {
            access.login = Some(login(&id(ContentKind::Secret, namespace, &secret.name), &spec.repository, found)?);
        }
        let candidates = authorities(spec, namespace);
        let existing = candidates.iter().find(|id| found.contains_key(id)).or(candidates.first());
        if let Some((source, id)) = spec.ca_ref.as_ref().zip(existing) {
            access.authority = Some(entry("caRef", id, source.key.as_deref().unwrap_or("ca.crt"), found)?);
        }
        Ok(access)
    }

    /// Masks the password in what Helm has said.
    pub fn mask(&self, text: &str) -> String {
        let forms = self.login.iter().flat_map(|it| [it.password.clone(), format!("{}:{}", it.username, it.password)]);
        mask(text, &forms.collect::<Vec<_>>())
    }
}

/// A value that is too short to be looked for inside other words is masked where it stands alone.
fn mask(text: &str, values: &[String]) -> String {
    let mut known = Known::default();
    for value in values {
        known.learn_value(value);
    }
    let mut text = known.text(text);
    for value in values.iter().filter(|value| !value.trim().is_empty()) {
        let is_in_word = |letter: Option<char>| letter.is_some_and(char::is_alphanumeric);
        for (at, _) in text.clone().rmatch_indices(value) {
            if !is_in_word(text[..at].chars().next_back()) && !is_in_word(text[at + value.len()..].chars().next()) {
                text.replace_range(at..at + value.len(), MASK);
            }
        }
    }
    text
}

fn login(id: &ObjectId, repository: &str, found: &Referenced) -> Result<Login, Problem> {
    let Ok(config) = entry("secretRef", id, ".dockerconfigjson", found) else {
        // `kubectl create secret --from-file` keeps a file's last line break.
        let text = |key| {
            entry("secretRef", id, key, found)
                .map(|it| String::from_utf8_lossy(&it).trim_end_matches(['\r', '\n']).into())
        };
        return Ok(Login { username: text("username")?, password: text("password")? });
    };
    let host = |address: &str| address.rsplit("://").next().unwrap_or_default().split('/').next().map(str::to_owned);
    let config: Value = serde_json::from_slice(&config).unwrap_or_default();
    let own = config["auths"].as_object().into_iter().flatten().find(|(address, _)| host(address) == host(repository));
    let pair = own.and_then(|(_, own)| match own["username"].as_str().zip(own["password"].as_str()) {
        Some((username, password)) => Some(format!("{username}:{password}")),
        None => base64::decode_text(own["auth"].as_str()?),
    });
    let (username, password) = pair.as_ref().and_then(|pair| pair.split_once(':')).ok_or_else(|| {
        let host = host(repository).unwrap_or_default();
        Problem::new(Reason::MissingReference, format!("spec.chart.secretRef: {id} has no login for {host}; add one"))
    })?;
    Ok(Login { username: username.into(), password: password.into() })
}

fn entry(field: &str, id: &ObjectId, key: &str, found: &Referenced) -> Result<Vec<u8>, Problem> {
    let missing = |what: String| Problem::new(Reason::MissingReference, format!("spec.chart.{field} needs {what}"));
    let object = found.get(id).ok_or_else(|| missing(format!("{id}, which does not exist; create it")))?.json();
    let (plain, encoded) = if id.kind == "Secret" { ("stringData", "data") } else { ("data", "binaryData") };
    let bytes = object[plain][key].as_str().map(Into::into).or_else(|| base64::decode(object[encoded][key].as_str()?));
    bytes.ok_or_else(|| missing(format!("the key {key} of {id}, which has no such key; add it")))
}

fn authorities(spec: &ChartSpec, namespace: &str) -> Vec<ObjectId> {
    let Some(source) = &spec.ca_ref else { return Vec::new() };
    let kinds = [ContentKind::ConfigMap, ContentKind::Secret].into_iter();
    kinds
        .filter(|kind| source.kind.is_none_or(|asked| asked == *kind))
        .map(|kind| id(kind, namespace, &source.name))
        .collect()
}

fn id(kind: ContentKind, namespace: &str, name: &str) -> ObjectId {
    ObjectId::new("", &format!("{kind:?}"), Some(namespace), name)
}
