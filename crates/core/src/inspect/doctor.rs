//! The checks of `plan` and `doctor`. The runtime fills a [`ClusterFacts`], and everything here is a function of that.
//!
//! A check says nothing about what could not be read, and `unreadable` says what that was.

mod attachments;
pub mod bundle;
mod certificates;
mod classes;
mod controllers;
mod disruption;
mod drivers;
mod facts;
mod finding;
pub mod kinds;
mod nodes;
mod operator_namespace;
mod pod_security;
mod ports;
mod references;
mod resources;
mod rights;
mod snapshots;
mod startup_taints;
#[cfg(test)]
mod tests;
mod webhooks;

pub mod text;

use serde::Serialize;

pub use self::drivers::Driver;
pub use self::facts::ClusterFacts;
pub use self::finding::{Check, Finding, Severity};
pub use self::operator_namespace::drivers_in;
use crate::object::Clock;
use crate::{Object, ObjectId};

/// What applying a resource would do.
#[derive(Clone, Debug, Default)]
pub struct ProposedChange {
    /// The rendered objects.
    pub wanted: Vec<Object>,
    /// Those of them that exist and would change, as they are now, in any order.
    pub live: Vec<Object>,
    /// The live objects that would be deleted.
    pub pruned: Vec<Object>,
    /// Other objects that will exist by then. A Secret or ConfigMap with no data is taken to have every key.
    pub provided: Vec<Object>,
    /// Whether the spec says how the node plugin is to be replaced.
    pub has_strategy: bool,
    /// Whether its kind lacks StorageDriver's field for that.
    pub has_own_fields: bool,
}

/// What `doctor` has to say of a cluster.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub drivers: Vec<Driver>,
    pub findings: Vec<Finding>,
}

/// The workloads to check, and the cluster around them.
struct CheckInput<'a> {
    facts: &'a ClusterFacts,
    workloads: Vec<&'a Object>,
    /// Whether this is the cluster as it is, and not as a change would leave it.
    is_live: bool,
}

impl ProposedChange {
    /// The objects that the checks need read by name.
    pub fn needs(&self) -> Vec<ObjectId> {
        references::needs(self.workloads(), &self.wanted)
    }

    /// What is wrong with the cluster as the change would leave it, worst first. `facts` is the cluster as it is.
    pub fn check(&self, mut facts: ClusterFacts) -> Vec<Finding> {
        let mut findings = [disruption::check(self), disruption::fuse(self)].concat();
        findings.extend(classes::check_change(self, &facts));
        facts.assume(self);
        findings.extend(references::of_classes(&facts, &self.wanted));
        findings.extend(CheckInput { facts: &facts, workloads: self.workloads().collect(), is_live: false }.check());
        finding::sorted(findings)
    }

    fn workloads(&self) -> impl Iterator<Item = &Object> {
        self.wanted.iter().filter(|object| object.pod_template().is_some())
    }
}

impl Report {
    /// The objects that the checks need read by name, once the lists are in.
    pub fn needs(facts: &ClusterFacts) -> Vec<ObjectId> {
        references::needs(facts.storage_workloads(), facts.classes())
    }

    /// `stuck_after` is how many seconds attaching or detaching may take.
    pub fn of(facts: &ClusterFacts, clock: &Clock, stuck_after: i64) -> Self {
        let input = CheckInput { facts, workloads: facts.topology().workloads, is_live: true };
        let drivers = drivers::all(facts);
        let findings = [
            input.check(),
            references::of_classes(facts, facts.classes()),
            classes::check(facts),
            drivers::check(facts, &drivers),
            disruption::known_mounts(facts, &drivers),
            nodes::check(&input, &drivers, clock),
            startup_taints::check(facts, clock),
            attachments::check(facts, clock, stuck_after),
            snapshots::controllers(&input, clock),
            certificates::check(&input, clock),
            operator_namespace::check(facts),
            resources::operator(facts, clock),
            facts.reported.clone(),
        ];
        Self { drivers, findings: finding::sorted(findings.concat()) }
    }
}

impl CheckInput<'_> {
    fn check(&self) -> Vec<Finding> {
        let checks = [
            rights::check,
            references::check,
            pod_security::check,
            ports::check,
            snapshots::definitions,
            snapshots::agreement,
            webhooks::check,
            controllers::check,
        ];
        checks.iter().flat_map(|check| check(self)).chain(self.facts.gaps()).collect()
    }

    /// The severity of a fault that breaks a running driver, but that the operator would wait out in a change.
    fn broken(&self) -> Severity {
        if self.is_live { Severity::Error } else { Severity::Warning }
    }
}
