//! `startup-taint`: nodes that still wait for a driver.

use std::collections::BTreeMap;

use super::{Check, ClusterFacts, Finding, Severity};
use crate::model::kind::NODE;
use crate::model::node::JOIN_SECONDS;
use crate::model::startup_taint::Awaited;
use crate::object::Clock;
use crate::object::names::listing;

pub(super) fn check(facts: &ClusterFacts, clock: &Clock) -> Vec<Finding> {
    let mut waiting: BTreeMap<(&str, bool), Vec<&str>> = BTreeMap::new();
    for (name, node) in facts.cluster.nodes.iter().filter(|(_, node)| node.up) {
        let is_late = !clock.within(node.created, JOIN_SECONDS);
        for [key, ..] in &node.taints {
            waiting.entry((key, is_late)).or_default().push(name);
        }
    }
    let finding = |((key, is_late), mut nodes): ((&str, bool), Vec<&str>)| {
        let driver = Awaited::of_key(key, facts.storage_workloads())?.driver;
        nodes.dedup();
        let message = format!("the taint {key} keeps pods off {} until {driver} is there", listing(&nodes));
        let remedy = format!("if that lasts, run `csikeeper why node/{}`", nodes.first()?);
        Some(Finding::new(
            Severity::error_if(is_late),
            Check::StartupTaint,
            NODE.id(None, nodes.first()?),
            message,
            remedy,
        ))
    };
    waiting.into_iter().filter_map(finding).collect()
}
