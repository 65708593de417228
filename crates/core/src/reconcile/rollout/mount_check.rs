//! `verifyMounts`: a pod on the node asks the driver's mounts whether they answer, once before the plugin is replaced
//! and once after. The pods hold their own results, so nothing of them is stored.

mod pod;

use std::collections::BTreeSet;

use super::{MountVerdict, NodeRollout, Policy, nodes};
use crate::api::ManagementState;
use crate::model::closure;
use crate::model::eviction::ConsumerPod;
use crate::model::mount_check::{Answer, CheckStage, MountCheck};
use crate::model::storage::{MountStage, Mounts};
use crate::object::Digest;
use crate::object::names::listing;
use crate::reconcile::{Decision, ReconcileFacts, Request, Step, Target, Write, guard};
use crate::state::{Gate, State};
use crate::{Problem, Reason};

/// The answers about this many mounts fit in a termination message.
const MAX_MOUNTS: usize = 450;
/// A pod that has failed is made again after this long.
const RETRY_SECONDS: i64 = 30;

/// A check that the gate waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    node: String,
    when: When,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum When {
    Before,
    After,
}

/// Fills in what the checks of the batch's nodes have found.
pub(super) fn fill_in(
    request: &Request,
    gate: &Gate,
    (nodes, mounts): (&mut [NodeRollout], &Mounts<'_>),
    facts: &ReconcileFacts,
) -> Step<()> {
    let batch: BTreeSet<&String> = gate.batch.iter().filter(|it| !it.verified).map(|entry| &entry.node).collect();
    let mut judged = Vec::new();
    for node in nodes.iter_mut().filter(|node| batch.contains(&node.node) && node.has_mounts_to_check()) {
        let [before, after] = [When::Before, When::After].map(|when| Check { node: node.node.clone(), when });
        let (before, after) = (before.report(request, gate, facts)?, after.report(request, gate, facts)?);
        node.has_baseline = before.is_some();
        judged.extend(after.map(|after| (node, before, after)));
    }
    if judged.is_empty() {
        return Ok(());
    }
    let names: Vec<String> = judged.iter().map(|(node, ..)| node.node.clone()).collect();
    let pods = facts.consumer_pods_on(&names)?;
    for (node, before, after) in judged {
        let found = mounts_on(&node.node, pods, mounts);
        node.mounts = Some(compare(&found, before, after));
    }
    Ok(())
}

/// The checks that the gate waits for, now that it has decided.
pub(super) fn awaited(request: &Request, gate: &Gate, nodes: &[NodeRollout], policy: Policy) -> Vec<Check> {
    let members = gate.batch.iter().filter_map(|entry| Some((entry, nodes::find(nodes, &entry.node)?)));
    let checks = members.filter(|(entry, node)| entry.needs_mount_check(node, policy)).filter_map(|(entry, node)| {
        let when = if node.is_outdated() || entry.again {
            Some(When::Before)
        } else {
            entry.has_settled(node, policy, &request.clock).then_some(When::After)
        };
        Some(Check { node: node.node.clone(), when: when? })
    });
    checks.collect()
}

/// Creates the pods of the `awaited` checks, and deletes those that are of no more use. The outcome is why a check
/// cannot be made. The rollout then waits, since that says nothing of the revision.
pub fn keep(
    request: &Request,
    state: &mut State,
    awaited: &[Check],
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Problem>>> {
    if request.is_plan() || (awaited.is_empty() && !state.rollout.checks_mounts) {
        return Ok(Decision::new(None));
    }
    let (gate, live) = (&state.rollout.gate, live(request, facts)?);
    let goes_on = request.settings.rollout.verifies() && request.settings.management_state == ManagementState::Managed;
    let baselines = gate.batch.iter().filter(|entry| goes_on && !entry.verified);
    let baselines = baselines.map(|entry| Check { node: entry.node.clone(), when: When::Before });
    let kept: BTreeSet<String> = baselines.chain(awaited.iter().cloned()).map(|it| it.name(request, gate)).collect();
    let is_spent = |check: &&MountCheck| {
        !kept.contains(&check.name)
            || (matches!(check.stage, CheckStage::Failed(_)) && !request.clock.within(check.created, RETRY_SECONDS))
    };
    let target = |check: &MountCheck| Target::pod(Some(&request.operator_namespace), &check.name, &check.uid);
    let mut writes: Vec<Write> = live.iter().copied().filter(is_spent).map(target).map(Write::Discard).collect();

    let (mut missing, mut obstacle) = (Vec::new(), None);
    for check in awaited {
        let name = check.name(request, gate);
        match live.iter().find(|found| found.name == name).map(|found| &found.stage) {
            None => missing.push(check),
            Some(CheckStage::Running(Some(cause)) | CheckStage::Failed(cause)) => {
                let namespace = &request.operator_namespace;
                obstacle =
                    Some(format!("its pod does not run ({cause}); see `kubectl -n {namespace} describe pod {name}`"));
            }
            Some(_) => {}
        }
    }
    if !missing.is_empty() {
        match pod::Template::of(request, state, facts)? {
            Ok(template) => {
                let names: Vec<String> = missing.iter().map(|check| check.node.clone()).collect();
                let (mounts, pods) = (guard::mounts(request, state, facts)?, facts.consumer_pods_on(&names)?);
                for check in missing {
                    let found = mounts_on(&check.node, pods, &mounts);
                    let listed: Vec<&str> = found.iter().take(MAX_MOUNTS).map(|(mount, _)| &**mount).collect();
                    let body = template.pod(request, &check.name(request, gate), &check.node, &listed);
                    writes.extend(body.map(|body| Write::Create { body, namespace: None }));
                }
            }
            Err(cause) => obstacle = Some(cause.to_owned()),
        }
    }
    state.rollout.checks_mounts = !(awaited.is_empty() && live.is_empty());
    let creates = writes.iter().any(|write| matches!(write, Write::Create { .. }));
    Ok(Decision::new(obstacle.map(|cause| cannot_check(&cause))).saved_if(creates).writing(writes))
}

pub fn cannot_check(cause: &str) -> Problem {
    let message = format!("the rollout waits because of verifyMounts, whose check cannot be made: {cause}");
    Problem::new(Reason::ProbeFailed, message)
}

impl Check {
    fn name(&self, request: &Request, gate: &Gate) -> String {
        let digest = Digest::of(&(request.owner.to_string(), gate.key(), &self.node)).short(12);
        format!("csikeeper-mounts-{digest}-{:?}", self.when).to_lowercase()
    }

    fn report<'a>(&self, request: &Request, gate: &Gate, facts: &'a ReconcileFacts) -> Step<Option<&'a MountCheck>> {
        let name = self.name(request, gate);
        Ok(live(request, facts)?.into_iter().find(|it| it.name == name && matches!(it.stage, CheckStage::Reported(_))))
    }
}

fn live<'a>(request: &Request, facts: &'a ReconcileFacts) -> Step<Vec<&'a MountCheck>> {
    let checks = facts.mount_checks(&request.operator_namespace, closure::mark(&request.owner))?;
    Ok(checks.iter().map(AsRef::as_ref).collect())
}

/// The driver's mounts in the running pods of a node, each as `POD_UID/VOLUME` and with its pod.
fn mounts_on<'a>(node: &str, pods: &'a [ConsumerPod], mounts: &Mounts<'_>) -> Vec<(String, &'a ConsumerPod)> {
    let here = pods.iter().filter(|pod| pod.consumer.node.as_deref() == Some(node));
    let mut found = Vec::new();
    for pod in here.filter(|pod| pod.consumer.stage == MountStage::Mounted) {
        found.extend(mounts.volumes_of(&pod.consumer).map(|volume| (format!("{}/{volume}", pod.uid), pod)));
    }
    found
}

/// Damage from before the replacement does not count.
fn compare(mounts: &[(String, &ConsumerPod)], before: Option<&MountCheck>, after: &MountCheck) -> MountVerdict {
    let (mut broken, mut unknown, mut proven) = (Vec::new(), Vec::new(), false);
    for (mount, pod) in mounts {
        let damage = match (before.and_then(|before| before.answer(mount)), after.answer(mount)) {
            (Some(Answer::Dead(_) | Answer::Hung), _) | (None, Some(Answer::Alive(_))) => None,
            (_, Some(Answer::Dead(code))) => Some(format!("fails: {}", std::io::Error::from_raw_os_error(code))),
            (_, Some(Answer::Hung)) => Some("hangs".to_owned()),
            (Some(Answer::Alive(_)), Some(Answer::Absent)) => Some("has been unmounted".to_owned()),
            // A container keeps the mount that it started with, unless it asks for the host's to propagate.
            (Some(Answer::Alive(old)), Some(Answer::Alive(new))) if old != new && !pod.follows_remounts => {
                Some("has been mounted anew, which the pod does not see".to_owned())
            }
            (Some(Answer::Alive(_)), Some(Answer::Alive(_))) => {
                proven = true;
                None
            }
            _ => {
                unknown.push(pod.consumer.name.to_string());
                None
            }
        };
        broken.extend(damage.map(|damage| (&pod.consumer.name, damage)));
    }
    let mut pods: Vec<_> = broken.iter().map(|(pod, _)| *pod).collect();
    pods.dedup();
    unknown.dedup();
    match broken.first() {
        Some((pod, damage)) => MountVerdict::Broken(format!(
            "the mounts of {} have not outlived the old plugin (that of {pod} {damage})",
            listing(&pods)
        )),
        None => MountVerdict::Intact { proven, unknown },
    }
}
