//! The kubelet's directory: recognising it from the nodes, and moving a pod's paths there.

use std::collections::BTreeMap;

use serde_json::Value;

use super::pod;
use crate::Object;
use crate::model::node::Distribution;
use crate::model::workload;
use crate::object::{items, items_mut};
use crate::render::observer::{Facts, ObservedConfig, Observer};

pub(crate) const PATH: &str = "kubeletDir";
pub(crate) const DEFAULT: &str = "/var/lib/kubelet";

const LISTS: [&str; 7] = [
    "/command",
    "/args",
    "/livenessProbe/exec/command",
    "/readinessProbe/exec/command",
    "/startupProbe/exec/command",
    "/lifecycle/postStart/exec/command",
    "/lifecycle/preStop/exec/command",
];

impl Distribution {
    fn directory(self) -> Option<&'static str> {
        match self {
            Self::Ordinary => Some(DEFAULT),
            Self::K0s => Some("/var/lib/k0s/kubelet"),
            Self::MicroK8s => Some("/var/snap/microk8s/common/var/lib/kubelet"),
            Self::Windows => None,
        }
    }
}

pub(super) fn observer() -> Observer {
    Observer::new(PATH, PATH, |facts, previous| observe(facts, previous).into())
}

pub(super) fn apply(objects: &mut [Object], observed: &ObservedConfig) {
    let directory = observed.kubelet_dir();
    if directory != DEFAULT {
        pod::templates(objects)
            .filter(|template| !workload::is_windows(template))
            .for_each(|pod| relocate(pod, directory));
    }
}

fn observe(facts: &Facts, previous: Option<String>) -> Result<Option<String>, String> {
    if let Some(set) = facts.setting::<String>(PATH)?.filter(|set| !set.is_empty()) {
        let directory = set.strip_suffix('/').unwrap_or(&set);
        // The directory goes into shell commands unquoted, so only plain characters are allowed.
        let plain = |part: &str| !matches!(part, "" | "." | "..") && part.chars().all(is_name_char);
        if !directory.strip_prefix('/').is_some_and(|below| below.split('/').all(plain)) {
            return Err(format!(
                "spec.kubeletDir {set:?} is not a plain absolute path; give the kubelet's --root-dir, without spaces or .."
            ));
        }
        return Ok(Some(directory.to_owned()));
    }
    let mut first_nodes = BTreeMap::new();
    for (name, node) in facts.nodes.as_deref().map_err(Clone::clone)? {
        if let Some(directory) = node.distribution.directory() {
            first_nodes.entry(directory).or_insert(name);
        }
    }
    if first_nodes.len() > 1 {
        let each: Vec<String> = first_nodes.iter().map(|(directory, node)| format!("{directory} on {node}")).collect();
        return Err(format!("the nodes disagree: it seems to be {}; set spec.kubeletDir", each.join(", and ")));
    }
    // A cluster that is scaled to zero gets the same nodes back. A directory that no node gives came from the spec.
    let known = [Distribution::Ordinary, Distribution::K0s, Distribution::MicroK8s].map(Distribution::directory);
    let recognised = previous.filter(|previous| known.contains(&Some(previous.as_str())));
    Ok(first_nodes.into_keys().next().map(Into::into).or(recognised))
}

fn relocate(template: &mut Value, directory: &str) {
    let roots = host_roots(template);
    let rewrite = |text: &mut Value, roots: &[String]| {
        if let Value::String(text) = text {
            *text = replace(text, directory, roots);
        }
    };
    for path in items_mut(template, "/spec/volumes").filter_map(|volume| volume.pointer_mut("/hostPath/path")) {
        rewrite(path, &[]);
    }
    for container in workload::containers_mut(template) {
        for list in LISTS {
            items_mut(container, list).for_each(|word| rewrite(word, &roots));
        }
        items_mut(container, "/env").filter_map(|item| item.get_mut("value")).for_each(|x| rewrite(x, &roots));
        move_mounts(container, directory, &roots);
        container.get_mut("workingDir").into_iter().for_each(|path| rewrite(path, &roots));
    }
}

/// A mount moves with the arguments that name it, unless the container has one at the new path already.
fn move_mounts(container: &mut Value, directory: &str, roots: &[String]) {
    let paths = items(&container["volumeMounts"]).iter().filter_map(|mount| mount["mountPath"].as_str());
    let taken: Vec<String> = paths.map(|path| path.trim_end_matches('/').to_owned()).collect();
    for mount in items_mut(container, "/volumeMounts") {
        if let Some(Value::String(path)) = mount.get_mut("mountPath") {
            let moved = replace(path, directory, roots);
            if !taken.iter().any(|other| other == moved.trim_end_matches('/')) {
                *path = moved;
            }
        }
    }
}

/// The folders, such as `/host`, below which the containers see the kubelet's directory under its own name.
fn host_roots(template: &Value) -> Vec<String> {
    let volumes = items(&template["spec"]["volumes"]);
    let root = |mount: &Value| {
        let volume = volumes.iter().find(|volume| volume["name"] == mount["name"])?;
        let on_host = volume["hostPath"]["path"].as_str()?.trim_end_matches('/');
        let root = mount["mountPath"].as_str()?.trim_end_matches('/').strip_suffix(on_host)?;
        (on_host.is_empty() || on_host.starts_with(DEFAULT)).then(|| root.to_owned())
    };
    workload::containers(template).flat_map(|container| items(&container["volumeMounts"])).filter_map(root).collect()
}

/// Replaces the default directory where it starts a path, or follows one of `roots`. MicroK8s's directory ends in the
/// default one, so a plain replacement would break a manifest that has it already.
fn replace(text: &str, directory: &str, roots: &[String]) -> String {
    let mut result = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(DEFAULT) {
        let names = |path: &str| text[start..].strip_prefix(path).is_some_and(|rest| !rest.starts_with(is_name_char));
        let before = &text[..start];
        // The slashes of `unix://` are no part of the path, and nor is the hyphen of a shell's `${DIR:-`.
        let lead = before.trim_end_matches(|c| c == '/' || is_name_char(c));
        let root = before[lead.len()..].trim_start_matches('-').trim_matches('/');
        let starts_path = root.is_empty() || roots.iter().any(|known| known.trim_matches('/') == root);
        let moved_already = directory.len() > DEFAULT.len() && names(directory);
        if starts_path && names(DEFAULT) && !moved_already {
            result.extend([&text[done..start], directory]);
            done = start + DEFAULT.len();
        }
    }
    result + &text[done..]
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | '@' | '+')
}
