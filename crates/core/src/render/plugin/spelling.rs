//! Misspelt fields in the fragments of `spec.plugin`, for commands that have no API server to ask.

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};
use k8s_openapi::api::storage::v1::CSIDriverSpec;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::sidecar;
use crate::Problem;
use crate::api::PluginSpec;

impl PluginSpec {
    /// Refuses a field that this build's Kubernetes types do not have. The operator does not, since its cluster may be
    /// newer.
    #[doc(hidden)]
    pub fn check_spelling(&self) -> Result<(), Problem> {
        check::<CSIDriverSpec>("csiDriver", &self.csi_driver)?;
        check::<Container>("controller.container", &self.controller.container)?;
        check::<PodSpec>("controller.pod", &self.controller.pod)?;
        check::<Container>("node.container", &self.node.container)?;
        check::<PodSpec>("node.pod", &self.node.pod)?;
        sidecar::ALL.iter().try_for_each(|sidecar| {
            let resources = &(sidecar.settings)(&self.sidecars).resources;
            check::<ResourceRequirements>(&format!("sidecars.{}.resources", sidecar.field), resources)
        })
    }
}

/// Each field is decoded by itself, so that one which only a patch can hold, such as a null, hides no other.
fn check<T: DeserializeOwned>(place: &str, fragment: &Map<String, Value>) -> Result<(), Problem> {
    let mut unknown = Vec::new();
    for (name, value) in fragment {
        let field = Value::from_iter([(name.clone(), value.clone())]);
        let _: Result<T, _> =
            serde_ignored::deserialize(field, |path| unknown.push(path.to_string().replace(".?", "")));
    }
    // A key that starts with a dollar sign is a directive of the patch.
    match unknown.iter().find(|path| !path.contains('$')) {
        None => Ok(()),
        Some(path) => Err(Problem::invalid(format!(
            "spec.plugin.{place}.{path} is not a known field; check its spelling and indentation, or if it is new in \
             Kubernetes, set it in spec.patches"
        ))),
    }
}
