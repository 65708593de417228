//! What is stored of a chart's renders. Their objects are stored apart, sealed, as revisions are.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::ObjectId;
use crate::api::ChartStatus;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartRecord {
    /// The one that the spec gave last comes last. The others stay for as long as a revision of theirs does.
    pub(crate) renders: Vec<StoredRender>,
    /// The digest that was first seen for each `NAME VERSION`, oldest first.
    pub(crate) digests: Vec<(String, String)>,
    /// The Secrets that any render has had. Volumes may name one, so they stay until the driver is removed.
    pub secrets: BTreeSet<ObjectId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StoredRender {
    /// The id under which its objects are stored.
    pub revision: String,
    /// A keyed hash of the spec and the values that it was made from.
    pub(crate) inputs: String,
    /// Whether each API that the chart tests was served.
    pub apis: BTreeMap<String, bool>,
    pub(crate) chart: ChartStatus,
    pub(crate) notes: Vec<String>,
    /// A keyed hash of what the chart gave for each key of each Secret, which may not be what the Secret holds.
    pub(crate) given: BTreeMap<String, String>,
    /// The value of the `regenerate` annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) regenerated: Option<String>,
    /// The accepted revisions that were made from it.
    pub(crate) accepted: BTreeSet<String>,
}

impl ChartRecord {
    /// The render that a revision was made from.
    pub(crate) fn source_of(&self, revision: Option<&String>) -> Option<&StoredRender> {
        self.renders.iter().rfind(|render| revision.is_some_and(|revision| render.accepted.contains(revision)))
    }
}
