//! What is stored of a Helm release that objects were adopted from.

use serde::{Deserialize, Serialize};

/// A Helm release that objects were taken from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub namespace: String,
    pub name: String,
    /// The namespace and name of the Flux resource that installed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) flux: Option<(String, String)>,
}
