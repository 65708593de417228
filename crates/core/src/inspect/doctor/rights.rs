//! `sidecar-rights`: what a sidecar needs, against what RBAC grants its account.

use super::{Check, CheckInput, Finding, Severity, kinds};
use crate::Object;
use crate::model::rbac::{Need, grants, needs};
use crate::model::sidecars;
use crate::model::workload::account_of;

pub(super) fn check(input: &CheckInput) -> Vec<Finding> {
    let mut findings = Vec::new();
    let rbac: Vec<&Object> = kinds::RBAC_KINDS.iter().flat_map(|kind| input.facts.all(kind)).collect();
    for workload in input.workloads.iter().filter(|_| input.facts.knows(kinds::RBAC_KINDS)) {
        let account = account_of(workload);
        // A missing ServiceAccount has a finding of its own, and its roles have usually gone with it.
        if input.facts.lacks(&account) && account.name != "default" {
            continue;
        }
        let grants = grants(&rbac, &account);
        for sidecar in sidecars::of(workload) {
            let needs = needs(&sidecar);
            let lacking: Vec<(&Need, String)> =
                needs.iter().filter_map(|need| Some((need, need.lacking(&grants)?))).collect();
            if lacking.is_empty() {
                continue;
            }
            let severity = if lacking.iter().any(|(need, _)| need.vital) { input.broken() } else { Severity::Warning };
            let rights: Vec<&str> = lacking.iter().map(|(_, text)| text.as_str()).collect();
            let message = format!("container {} needs these rights: {}", sidecar.container.name(), rights.join("; "));
            let remedy = format!("add them to a role that is bound to {account}");
            findings.push(Finding::new(severity, Check::SidecarRights, workload.id(), message, remedy));
        }
    }
    findings
}
