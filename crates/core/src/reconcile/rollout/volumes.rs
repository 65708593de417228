//! Mounts that fail and unmounts that hang on the nodes whose plugin has been replaced. A plugin can be ready and
//! registered, and still have forgotten the volumes that its predecessor made.

use super::nodes::Trouble;
use super::{Access, Condition, NodeRollout};
use crate::model::event::MountFailure;
use crate::model::storage::{Consumer, MountStage};
use crate::object::Clock;
use crate::reconcile::{ReconcileFacts, Step, guard};
use crate::state::{Gate, State};

/// A mount that the driver has refused for this long has been tried about five times.
const MOUNT_SECONDS: i64 = 10;
/// For this long after a refusal, the kubelet may be about to try again.
const RETRY_SECONDS: i64 = 30;
const UNMOUNT_SECONDS: i64 = 30;

/// Fills in which pods use the driver on each node, and, if the rollout is `on_trial`, what goes wrong for them.
pub(super) fn fill_in(
    nodes: &mut [NodeRollout],
    drivers: &[String],
    (gate, on_trial): (&Gate, bool),
    clock: &Clock,
    facts: &ReconcileFacts,
) -> Step<()> {
    let usage = facts.storage.usage(drivers, guard::counts)?;
    for node in nodes {
        let Some(here) = usage.on(&node.node) else { continue };
        node.consumers = here.pods.clone();
        if here.unsettled.is_empty() {
            continue;
        }
        let working =
            |condition: &Condition| if let Condition::Working { since } = condition { Some(*since) } else { None };
        let ready = node.new_plugins().filter_map(|plugin| working(&plugin.condition)).max();
        let is_judged = on_trial && node.is_serving() && gate.has_updated(node);
        let Some((ready, began)) = ready.zip(gate.since).filter(|_| is_judged) else { continue };
        for (pod, volumes) in &here.unsettled {
            let trouble = match pod.stage {
                MountStage::Mounting => {
                    let mut trouble = None;
                    for volume in volumes {
                        let failures = facts.mount_failures(volume)?;
                        // A volume that did not mount under the old plugin says nothing of the new one.
                        let is_new =
                            !failures.iter().any(|it| it.first < began && it.is_in_the_namespace_of(&pod.name));
                        let own = failures.iter().filter(|it| is_new && *it.pod == *pod.name && it.last >= ready);
                        trouble = trouble.max(own.filter_map(|it| of_mount(pod, it, ready, clock)).max());
                    }
                    trouble
                }
                // Nothing shows which of a pod's volumes is stuck.
                MountStage::Unmounting(since)
                    if since >= began && volumes.len() >= pod.claims.len() + pod.inline.len() =>
                {
                    Some(of_unmount(pod, since.max(ready), clock))
                }
                _ => None,
            };
            node.trouble = node.trouble.take().max(trouble);
        }
    }
    Ok(())
}

/// Fills in on which closed nodes the kubelet has yet to release a volume of the driver. A canary's probe keeps one
/// there on purpose.
pub(super) fn fill_in_unreleased(
    nodes: &mut [NodeRollout],
    drivers: &[String],
    state: &State,
    facts: &ReconcileFacts,
) -> Step<()> {
    let probed = state.probe.run.as_ref().and_then(|run| run.canary.as_ref());
    for node in nodes.iter_mut().filter(|node| node.access == Access::Closed && Some(&node.node) != probed) {
        let closure = facts.nodes()?.nodes.get(&node.node).and_then(|node| node.closure.as_deref());
        node.holds_volumes = closure.is_some_and(|it| it.drivers_in_use.iter().any(|driver| drivers.contains(driver)));
    }
    Ok(())
}

fn of_mount(pod: &Consumer, failure: &MountFailure, ready: i64, clock: &Clock) -> Option<Trouble> {
    if failure.last - failure.first.max(ready) >= MOUNT_SECONDS {
        return Some(Trouble::Confirmed(format!("pod {} cannot mount its volume: {}", pod.name, failure.message)));
    }
    clock.within(failure.last, RETRY_SECONDS).then_some(Trouble::Suspected)
}

fn of_unmount(pod: &Consumer, since: i64, clock: &Clock) -> Trouble {
    if clock.within(since, UNMOUNT_SECONDS) {
        return Trouble::Suspected;
    }
    Trouble::Confirmed(format!(
        "pod {} has ended, and after {UNMOUNT_SECONDS} seconds its volume is not unmounted",
        pod.name
    ))
}
