//! Image mirrors and pull secrets.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::pod;
use crate::api::{ImageMirror, PullSecret};
use crate::model::workload;
use crate::object::{child, items, items_mut, names};
use crate::render::observer::{Facts, ObservedConfig, Observer};
use crate::{Object, ObjectId, Problem};

pub(super) const MIRRORS: &str = "imageMirrors";
pub(super) const SECRETS: &str = "imagePullSecrets";
const HUB: &str = "docker.io";

/// Every image that the objects' pods pull, by its full name.
pub fn images(objects: &[Object]) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for template in objects.iter().filter_map(Object::pod_template) {
        let of_volumes = items(&template["spec"]["volumes"]).iter().map(|volume| &volume["image"]["reference"]);
        let all = workload::containers(template).map(|container| &container["image"]).chain(of_volumes);
        found.extend(all.filter_map(Value::as_str).map(full_name));
    }
    found
}

/// The values of flags and variables that look like images, each with where it stands. Only the driver knows whether
/// they are, so they are never rewritten.
pub fn images_in_settings(objects: &[Object]) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for object in objects {
        for container in object.pod_template().into_iter().flat_map(workload::containers) {
            let words: Vec<&str> = items(&container["command"])
                .iter()
                .chain(items(&container["args"]))
                .filter_map(Value::as_str)
                .collect();
            let flags = words.iter().enumerate().filter(|(_, word)| word.starts_with('-'));
            let flags =
                flags.filter_map(|(at, word)| word.split_once('=').or_else(|| Some((*word, *words.get(at + 1)?))));
            let variables =
                items(&container["env"]).iter().filter_map(|it| it["name"].as_str().zip(it["value"].as_str()));
            for (name, value) in flags.chain(variables).filter(|(name, value)| is_image(name, value)) {
                let container = container["name"].as_str().unwrap_or_default();
                found.push((format!("{name} of container {container} in {}", object.id()), value.to_owned()));
            }
        }
    }
    found
}

/// A value with a registry and a tag is an image under any name. With less, the name has to say so.
fn is_image(name: &str, value: &str) -> bool {
    let (registry, path) = value.split_once('/').unwrap_or(("", value));
    let is_reference = value.starts_with(|first: char| first.is_ascii_alphanumeric())
        && !value.contains("//")
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    let has_tag = path.contains(':');
    is_reference
        && ((registry.contains('.') && has_tag)
            || (name.to_lowercase().contains("image") && (has_tag || !registry.is_empty())))
}

/// The full name under which an image is pulled, if a mirror covers it.
pub fn mirror_of(image: &str, observed: &ObservedConfig) -> Option<String> {
    mirrored(image, &observed.get::<Vec<ImageMirror>>(MIRRORS)?)
        .as_deref()
        .filter(|new| new.contains('/'))
        .map(full_name)
}

/// The pull secrets that an object's pods name.
pub fn pull_secrets(object: &Object) -> Vec<ObjectId> {
    let listed = object.pod_template().into_iter().flat_map(|template| items(&template["spec"][SECRETS]));
    listed
        .filter_map(|secret| Some(ObjectId::new("", "Secret", object.namespace(), secret["name"].as_str()?)))
        .collect()
}

pub(super) fn mirror_observer() -> Observer {
    Observer::new(MIRRORS, MIRRORS, |facts, _| observe_mirrors(facts).into())
}

pub(super) fn secret_observer() -> Observer {
    Observer::new(SECRETS, SECRETS, |facts, _| observe_secrets(facts).into())
}

pub(super) fn redirect(objects: &mut [Object], observed: &ObservedConfig) -> Result<(), Problem> {
    let Some(mirrors) = observed.get::<Vec<ImageMirror>>(MIRRORS) else { return Ok(()) };
    for object in objects {
        let id = object.id();
        let redirect = |image: &mut Value| {
            let Some(new) = image.as_str().and_then(|image| mirrored(image, &mirrors)) else { return Ok(()) };
            // Only an image shows whether a source is a whole repository, so the observer cannot refuse this.
            if !new.contains('/') {
                return Err(Problem::invalid(format!(
                    "{id}: the image {image} would be mirrored as {new}, which is a name on Docker Hub; add the \
                     repository's path to its mirror in spec.imageMirrors of the StorageConfig"
                )));
            }
            *image = new.into();
            Ok(())
        };
        let Some(template) = object.pod_template_mut() else { continue };
        workload::containers_mut(template).filter_map(|container| container.get_mut("image")).try_for_each(redirect)?;
        let volumes = items_mut(template, "/spec/volumes");
        volumes.filter_map(|volume| volume.pointer_mut("/image/reference")).try_for_each(redirect)?;
    }
    Ok(())
}

fn observe_mirrors(facts: &Facts) -> Result<Option<Vec<ImageMirror>>, String> {
    let mut mirrors: Vec<ImageMirror> = Vec::new();
    for (index, given) in facts.setting::<Vec<ImageMirror>>(MIRRORS)?.into_iter().flatten().enumerate() {
        let (source, mirror) = (given.source.trim_end_matches('/'), given.mirror.trim_end_matches('/'));
        // The values are not quoted, as one that was pasted from a URL may hold a password.
        let fault = |field: &str, cause: &str| Err(format!("spec.imageMirrors[{index}].{field} {cause}"));
        for (field, prefix) in [("source", source), ("mirror", mirror)] {
            if !is_prefix(prefix) {
                return fault(
                    field,
                    "is not the start of an image's name; give HOST[:PORT][/PATH], with no scheme or tag",
                );
            }
        }
        let (registry, path) = source.split_at(source.find('/').unwrap_or(source.len()));
        if !is_registry(registry) {
            return fault(
                "source",
                "names no registry; short names are below docker.io, as docker.io/library/alpine is",
            );
        }
        if !mirror.split('/').next().is_some_and(is_registry) {
            return fault(
                "mirror",
                "names no registry, and so means Docker Hub; start it with a host that has a dot or a port",
            );
        }
        let source = canonical(registry) + path;
        if mirrors.iter().any(|known| known.source == source) {
            return fault("source", "is given twice; keep one mirror for it");
        }
        mirrors.push(ImageMirror { source, mirror: mirror.to_owned() });
    }
    Ok(Some(mirrors).filter(|mirrors| !mirrors.is_empty()))
}

fn observe_secrets(facts: &Facts) -> Result<Option<Vec<PullSecret>>, String> {
    let secrets = facts.setting::<Vec<PullSecret>>(SECRETS)?.filter(|secrets| !secrets.is_empty());
    match secrets.iter().flatten().position(|secret| !names::is_subdomain(&secret.name)) {
        Some(index) => Err(format!("spec.imagePullSecrets[{index}].name cannot be a Secret's name; correct it")),
        None => Ok(secrets),
    }
}

/// A pod that lists pull secrets no longer gets those of its account, so they are listed too.
pub(super) fn add_secrets(objects: &mut [Object], observed: &ObservedConfig) {
    let Some(secrets) = observed.get::<Vec<PullSecret>>(SECRETS) else { return };
    let accounts: Vec<Object> = objects.iter().filter(|object| object.is("", "ServiceAccount")).cloned().collect();
    for object in objects {
        let namespace = object.namespace().map(str::to_owned);
        let Some(template) = object.pod_template_mut() else { continue };
        let spec = child(template, "spec");
        let name = workload::account(spec);
        let account = accounts.iter().find(|known| known.name() == name && known.namespace() == namespace.as_deref());
        let account = account.filter(|_| items(&spec[SECRETS]).is_empty());
        let inherited = account.into_iter().flat_map(|account| account.items("/imagePullSecrets")).cloned();
        for secret in inherited.chain(secrets.iter().map(|secret| json!(secret))) {
            pod::upsert(spec, SECRETS, "name", secret);
        }
    }
}

fn mirrored(image: &str, mirrors: &[ImageMirror]) -> Option<String> {
    let image = full_name(image);
    let matches = mirrors.iter().filter_map(|rule| Some((rule, below(&image, &rule.source)?)));
    let (rule, rest) = matches.min_by_key(|(_, rest)| rest.len())?;
    // A mirror can lie inside its own source, and an image may name it already.
    let there_already = rule.mirror.len() > rule.source.len() && below(&image, &rule.mirror).is_some();
    (!there_already).then(|| format!("{}{rest}", rule.mirror))
}

/// What follows a prefix that ends where a part of the name does. After a bare host, a colon starts a port.
fn below<'a>(image: &'a str, prefix: &str) -> Option<&'a str> {
    let rest = image.strip_prefix(prefix)?;
    let ends_name = rest.is_empty() || rest.starts_with([':', '@']);
    (rest.starts_with('/') || (ends_name && prefix.contains('/'))).then_some(rest)
}

/// The name as containerd resolves it.
fn full_name(image: &str) -> String {
    let (registry, path) = image.split_once('/').filter(|(first, _)| is_registry(first)).unwrap_or((HUB, image));
    let registry = canonical(registry);
    let library = if registry == HUB && !path.contains('/') { "library/" } else { "" };
    format!("{registry}/{library}{path}")
}

fn canonical(registry: &str) -> String {
    if registry == "index.docker.io" { HUB.to_owned() } else { registry.to_ascii_lowercase() }
}

fn is_registry(part: &str) -> bool {
    part == "localhost" || part.contains(['.', ':']) || part.contains(|c: char| c.is_ascii_uppercase())
}

fn is_prefix(text: &str) -> bool {
    let mut parts = text.split('/');
    let first = parts.next().unwrap_or_default();
    let (host, port) = first.rsplit_once(':').filter(|_| !first.ends_with(']')).unwrap_or((first, "0"));
    let in_host = |c: char| c.is_ascii_alphanumeric() || "-._[:]".contains(c);
    let in_path = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-._".contains(c);
    !host.is_empty()
        && host.chars().all(in_host)
        && port.parse::<u16>().is_ok()
        && parts.all(|part| !part.is_empty() && part.chars().all(in_path))
}
