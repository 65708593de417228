//! The health of a resource's workloads, from the facts that it is judged by.

use super::{ApplyProgress, ReconcileFacts, Request, Step};
use crate::Object;
use crate::model::health::{self, Health};
use crate::state::State;

/// The health of each workload among `objects`. Events are read only for one whose pods are missing or stuck.
pub(super) fn assess(
    request: &Request,
    state: &State,
    objects: &[&Object],
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<Vec<Health>> {
    let (nodes, clock) = (&progress.nodes, &request.clock);
    // Judging a node plugin looks at every node, so it begins only when every workload and pod has been gathered.
    let mut gathered = Vec::new();
    for subject in health::subjects(&request.owner.name, objects, nodes) {
        gathered.push((facts.workload(state, &subject.id)?, facts.pods_of(&subject.id)?, subject));
    }

    let mut all = Vec::new();
    for (workload, pods, subject) in gathered {
        let mut health = health::assess(&subject, workload, pods, &[], nodes, clock);
        if let Some(workload) = workload.filter(|_| health.wants_warnings) {
            let stuck = pods.iter().filter(|pod| pod.is_stuck(clock)).map(|pod| &pod.uid);
            let warnings = facts.warnings(&subject.id, stuck.chain([&workload.uid]).cloned().collect())?;
            health = health::assess(&subject, Some(workload), pods, warnings, nodes, clock);
        }
        if let Some(problem) = progress.lack_of(&subject.id) {
            health.lack(problem.clone());
        }
        all.push(health);
    }
    Ok(all)
}
