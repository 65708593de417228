//! `spec.startupTaint`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::object::keys::EVICTING;
use crate::object::names::is_qualified_name;

/// Kubernetes sets and removes the taints of these domains itself.
const RESERVED: [&str; 3] = ["node.kubernetes.io/", "node-role.kubernetes.io/", "node.cloudprovider.kubernetes.io/"];

/// A taint with which nodes join the cluster, and which keeps pods off them until the driver is there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct StartupTaint {
    /// The taint's key. It is removed whatever its value and effect.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
}

impl StartupTaint {
    /// The taint with this key.
    pub fn new(key: impl Into<String>) -> Self {
        Self { key: key.into() }
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        let key = &self.key;
        let cause = if !is_qualified_name(key) {
            "which is no taint's key; write it without value and effect, such as example.com/not-ready"
        } else if key == EVICTING || RESERVED.iter().any(|domain| key.starts_with(domain)) {
            "which has another meaning; choose a key of the driver's own"
        } else {
            return Ok(());
        };
        Err(Problem::invalid(format!("spec.startupTaint.key is {key:?}, {cause}")))
    }
}
