//! `spec.restartOnChange`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ObjectId;

/// Whether a workload restarts when a Secret or ConfigMap that its pods use changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RestartOnChange {
    /// Set it to false for a driver that reads its files again by itself.
    #[serde(default = "enabled")]
    pub enabled: bool,
    /// Secrets and ConfigMaps whose changes restart nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<ContentSource>,
}

/// A Secret or ConfigMap in a workload's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ContentSource {
    /// Secret or ConfigMap.
    pub kind: ContentKind,
    /// Its name.
    pub name: String,
}

/// The kinds that pods take content from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ContentKind {
    /// A Secret.
    Secret,
    /// A ConfigMap.
    ConfigMap,
}

impl Default for RestartOnChange {
    fn default() -> Self {
        Self { enabled: enabled(), ignore: Vec::new() }
    }
}

impl RestartOnChange {
    /// Whether a change to this Secret or ConfigMap restarts the workloads that use it.
    #[doc(hidden)]
    pub fn covers(&self, id: &ObjectId) -> bool {
        let kind = if id.kind == "Secret" { ContentKind::Secret } else { ContentKind::ConfigMap };
        self.enabled && !self.ignore.iter().any(|source| source.kind == kind && source.name == id.name)
    }
}

impl ContentSource {
    /// A source from its parts.
    pub fn new(kind: ContentKind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into() }
    }
}

fn enabled() -> bool {
    true
}
