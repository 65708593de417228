//! The plans of several resources, with what the checks have found and one verdict.

use serde::Serialize;

use super::ResourcePlan;
use crate::inspect::doctor::{Finding, ProposedChange, Severity};
use crate::{Object, ObjectId};

#[derive(Serialize)]
pub struct Report {
    pub result: Verdict,
    pub(super) resources: Vec<Planned>,
}

#[derive(Serialize)]
pub(super) struct Planned {
    #[serde(flatten)]
    pub(super) planned: ResourcePlan,
    pub(super) findings: Vec<Finding>,
}

/// The result of a plan. Each variant's value is the exit code, as for `kubectl diff`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Verdict {
    NoChanges = 0,
    Changes = 1,
    WouldFail = 2,
}

impl Report {
    /// `findings` are those of each resource.
    pub fn new(resources: Vec<ResourcePlan>, findings: Vec<Vec<Finding>>) -> Self {
        let resources: Vec<Planned> =
            resources.into_iter().zip(findings).map(|(planned, findings)| Planned { planned, findings }).collect();
        Self { result: resources.iter().map(Planned::verdict).max().unwrap_or(Verdict::NoChanges), resources }
    }

    /// Whether the operator would refuse the change, whatever the checks have found.
    pub fn is_refused(&self) -> bool {
        self.resources.iter().any(|resource| !resource.planned.problems.is_empty())
    }

    /// The workloads that would lose pods.
    pub fn restarted(&self) -> Vec<&ObjectId> {
        let restarts = self.resources.iter().flat_map(|resource| &resource.planned.restarts);
        restarts.filter(|restart| !restart.pods.is_empty()).map(|restart| &restart.workload).collect()
    }
}

impl Planned {
    fn verdict(&self) -> Verdict {
        if !self.planned.problems.is_empty() || self.findings.iter().any(|found| found.severity == Severity::Error) {
            Verdict::WouldFail
        } else if self.planned.changes_anything() {
            Verdict::Changes
        } else {
            Verdict::NoChanges
        }
    }
}

/// What the checks are to look at. `provided` is all that the plan applies.
pub fn change(planned: &ResourcePlan, provided: &[Object]) -> ProposedChange {
    let before = |is_pruned: bool| -> Vec<Object> {
        let writes = planned.writes.iter().filter(|write| write.after.is_none() == is_pruned);
        writes.filter_map(|write| write.before.clone()).collect()
    };
    ProposedChange {
        wanted: planned.wanted.clone(),
        live: before(false),
        pruned: before(true),
        provided: provided.to_vec(),
        has_strategy: planned.has_strategy,
        has_own_fields: planned.has_own_fields,
    }
}
