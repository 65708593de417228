//! The little that is kept of every workload in the cluster, to tell which of them run some program.

use serde_json::{Value, json};

use super::container::Container;
use super::sidecars::Sidecar;
use super::workload;
use crate::object::keys::OWNER_KEY;
use crate::{Input, Object};

/// How the names of programs end that are often deployed under the name of the one that they work with.
const COMPANIONS: [&str; 2] = ["snapshotter", "-operator"];

/// These two stand among the names of a workload that has such a snapshotter. No image or container can be called so.
pub(crate) const NODE_SNAPSHOTTER: &str = "(snapshotter-per-node)";
pub(crate) const OLD_GROUP_SNAPSHOTTER: &str = "(group-snapshotter-before-8.4)";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Programs {
    /// The names of its images, without registry, path, tag or digest, and of its containers, with spaces between them.
    names: Box<str>,
    /// Whether a container is one of [`COMPANIONS`], so that the workload's name says nothing.
    has_companion: bool,
    owner: Option<Box<str>>,
}

impl Programs {
    /// `None` for a workload that is scaled to zero or is being deleted.
    pub fn of(workload: &Value) -> Option<Self> {
        if workload["spec"]["replicas"] == 0 || !workload["metadata"]["deletionTimestamp"].is_null() {
            return None;
        }
        let (mut names, mut has_companion) = (Vec::new(), false);
        for container in workload::containers(&workload["spec"]["template"]) {
            let image = workload::program(container);
            let name = container["name"].as_str();
            let is_companion = image.iter().chain(&name).any(|name| COMPANIONS.iter().any(|end| name.ends_with(end)));
            names.extend(image.into_iter().chain(name.filter(|_| !is_companion)));
            has_companion |= is_companion;
            if let Some(sidecar) =
                is_companion.then(|| Sidecar::of(Container { json: container, namespace: "" })).flatten()
            {
                names.extend(sidecar.snapshots_per_node().then_some(NODE_SNAPSHOTTER));
                names.extend(sidecar.needs_group_conversion().then_some(OLD_GROUP_SNAPSHOTTER));
            }
        }
        let owner = workload["metadata"]["annotations"][OWNER_KEY].as_str().map(Into::into);
        Some(Self { names: names.join(" ").into(), has_companion, owner })
    }

    /// Whether the workload of this name runs a program.
    pub fn runs(&self, name: &str, program: &str) -> bool {
        // An image that is given by digest may have any name, as all of OpenShift's do.
        self.names.split(' ').chain((!self.has_companion).then_some(name)).any(|name| name.ends_with(program))
    }

    /// What [`Input::running`] gives for this workload, if it selects it. `key` is `namespace/name`.
    pub fn select(&self, key: &str, input: &Input) -> Option<Object> {
        let (image, (namespace, name)) = (input.image.as_deref()?, key.split_once('/')?);
        self.runs(name, image).then_some(())?;
        let metadata = json!({"namespace": namespace, "name": name, "annotations": {OWNER_KEY: self.owner}});
        json!({"apiVersion": input.api_version, "kind": input.kind, "metadata": metadata}).try_into().ok()
    }
}
