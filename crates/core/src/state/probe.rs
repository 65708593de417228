//! What is stored of probes: the one that runs, and the last results.

use serde::{Deserialize, Serialize};

use crate::api::{ProbeReport, ProbeTiming};

/// What the operator remembers of its probes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProbeRecord {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<ProbeRun>,
    /// The last scheduled probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last: Option<Finished>,
    /// Scheduled probes in a row that failed.
    pub(crate) failures: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) canary: Option<Canary>,
    /// The trial for which no volume could be made under the old plugin, and whose probe makes one under the new.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unprepared: Option<String>,
    /// When removal began to wait for the probe's objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clearing_since: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Finished {
    pub(crate) key: String,
    pub(crate) report: ProbeReport,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Canary {
    pub(crate) key: String,
    pub(crate) failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProbeRun {
    pub name: String,
    /// The key under which the result is stored.
    pub key: String,
    /// For a rollout's canary probe, the node that it must run on.
    pub canary: Option<String>,
    /// The StorageClass that is probed. `None` until the probe's objects have been created.
    pub class: Option<String>,
    pub(crate) node: Option<String>,
    pub(crate) steps: Vec<ProbeTiming>,
    /// When the current step began.
    pub(crate) since: i64,
    /// When the probe times out, in Unix seconds.
    pub(crate) deadline: i64,
    pub(crate) timeout_seconds: u32,
    /// How far a canary's probe has taken its volume from the old plugin to the new one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) crossing: Option<Crossing>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Crossing {
    /// The first pod writes a file under the old plugin.
    Writing,
    /// It keeps the volume mounted while the plugin is replaced.
    Holding,
    /// It is deleted, so that the new plugin must unmount what the old one mounted.
    Unmounting,
    /// A second pod mounts the volume and reads the file.
    Reading,
}

impl ProbeRecord {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Forgets every probe and result.
    pub fn forget(&mut self) {
        *self = Self { clearing_since: self.clearing_since, ..Self::default() };
    }

    /// Forgets the canary's result, so that the same pod templates are probed again.
    pub(crate) fn forget_canary(&mut self) {
        (self.canary, self.unprepared) = (None, None);
    }

    pub fn skip_canary(&mut self, key: &str) {
        self.canary = Some(Canary { key: key.to_owned(), failure: None });
    }

    /// The last scheduled probe.
    pub fn last(&self) -> Option<&ProbeReport> {
        self.last.as_ref().map(|last| &last.report)
    }
}
