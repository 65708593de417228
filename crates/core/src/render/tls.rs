//! Between `spec.tls` and `csikeeper-pki`, which knows nothing of Kubernetes.

use std::collections::BTreeSet;
use std::time::Duration;

use csikeeper_pki::{Config, Connection, Identity};
use jiff::SignedDuration;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::TlsSpec;
use crate::object::keys::INJECT_CA;
use crate::object::{child, items, names, set};
use crate::{Object, Problem};

pub const COMPONENT: &str = "tls";
/// In a DNS name: the resource's namespace, which its settings may leave to the operator.
pub(crate) const NAMESPACE: &str = "${NAMESPACE}";

pub fn in_namespace(mut spec: TlsSpec, namespace: &str) -> TlsSpec {
    for name in spec.identities.iter_mut().flat_map(|identity| &mut identity.dns_names) {
        *name = name.replace(NAMESPACE, namespace);
    }
    spec
}

/// Checks `spec.tls`, and that each object which asks for a trust bundle can be given one.
pub(crate) fn check(spec: Option<&TlsSpec>, objects: &[Object]) -> Result<(), Problem> {
    let identities = spec.map(config).transpose()?.unwrap_or_default().identities;
    let names: Vec<&str> = identities.iter().map(|identity| identity.name.as_str()).collect();
    for (object, wanted) in objects.iter().filter_map(|object| Some((object, wanted_bundle(object)?))) {
        let cause = if !object.kind().ends_with("WebhookConfiguration") {
            "works only on a webhook configuration; remove it".to_owned()
        } else if !names.contains(&wanted) {
            format!("names {wanted:?}, which is not in spec.tls.identities; choose from {names:?}")
        } else {
            continue;
        };
        return Err(Problem::invalid(format!("{}: the annotation {INJECT_CA} {cause}", object.id())));
    }
    Ok(())
}

pub fn config(spec: &TlsSpec) -> Result<Config, Problem> {
    config_at("spec.tls", spec)
}

/// As [`config`], for settings that the user wrote under the field `path`, which problems then name.
pub(crate) fn config_at(path: &str, spec: &TlsSpec) -> Result<Config, Problem> {
    let mut config = Config::default();
    let mut secrets = BTreeSet::new();
    for (index, identity) in spec.identities.iter().enumerate() {
        let (secret, source) = (&identity.secret_name, identity.from_secret.as_ref().map(|source| &source.name));
        let invalid = |cause: String| Err(Problem::invalid(format!("{path}.identities[{index}].{cause}")));
        if let Some(name) = source.into_iter().chain([secret]).find(|name| !names::is_subdomain(name)) {
            let field = if name == secret { "secretName" } else { "fromSecret.name" };
            return invalid(format!("{field} {name:?} is not a valid name for a Secret"));
        }
        let is_a_source =
            spec.identities.iter().filter_map(|other| other.from_secret.as_ref()).any(|s| s.name == *secret);
        if !secrets.insert(secret) || is_a_source {
            return invalid(format!("secretName {secret} is also another secretName or a fromSecret; give it its own"));
        }
        let mut entry = Identity::new(&identity.name, &identity.dns_names);
        entry.from_secret = source.cloned();
        config.identities.push(entry);
    }
    config.connections =
        spec.connections.iter().map(|c| Connection::new(&c.client, &c.server, &c.server_name)).collect();
    config.ca_lifetime = duration(path, "caLifetime", spec.ca_lifetime.as_deref())?.unwrap_or(config.ca_lifetime);
    config.leaf_lifetime =
        duration(path, "leafLifetime", spec.leaf_lifetime.as_deref())?.unwrap_or(config.leaf_lifetime);
    config.propagation =
        spec.propagation_seconds.map_or(config.propagation, |seconds| Duration::from_secs(seconds.into()));
    config.validate().map_err(|problem| Problem::invalid(format!("{path}.{problem}")))?;
    Ok(config)
}

/// The identity whose trust bundle the object asks for.
pub fn wanted_bundle(object: &Object) -> Option<&str> {
    object.annotation(INJECT_CA)
}

pub fn inject_bundle(object: &mut Object, bundle: &[u8]) {
    for webhook in object.json_mut().get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
        set(child(webhook, "clientConfig"), "caBundle", json!(ByteString(bundle.into())));
    }
}

/// The `caBundle` of each webhook of a live configuration.
pub fn bundles(configuration: &Value) -> Vec<Vec<u8>> {
    let bundle = |webhook: &Value| ByteString::deserialize(&webhook["clientConfig"]["caBundle"]).unwrap_or_default().0;
    items(&configuration["webhooks"]).iter().map(bundle).collect()
}

fn duration(path: &str, field: &str, text: Option<&str>) -> Result<Option<Duration>, Problem> {
    let parse = |text: &str| {
        let parsed = text.parse::<SignedDuration>().ok().and_then(|parsed| parsed.try_into().ok());
        parsed.ok_or_else(|| {
            Problem::invalid(format!("{path}.{field} is {text:?}; write a duration such as 8760h or 90m"))
        })
    };
    text.map(parse).transpose()
}
