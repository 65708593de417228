//! Evicting the pods that use the driver from the nodes that the gate has closed.
//!
//! No pod is evicted from a node that cannot be emptied, since that would disturb it for nothing. The budgets are
//! judged here so that a wait costs no eviction request and names its cause. The API server has the last word.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::closure::{self, Effect};
use crate::model::eviction::{Budget, ConsumerPod};
use crate::model::node::NodeSet;
use crate::model::placement::selects;
use crate::model::storage::Mounts;
use crate::object::names::{first_of, listing};
use crate::reconcile::events::Event;
use crate::reconcile::{ChangeSet, Decision, ReconcileFacts, Rejection, Request, Step, Target, Write, guard};
use crate::state::{Gate, State};
use crate::{Problem, Reason};

/// No watch shows a change of a pod's labels or readiness, so a node that is blocked is looked at this often.
const RECHECK_SECONDS: i64 = 10;
/// How far the API server's clock may be ahead of ours.
const SKEW_SECONDS: i64 = 5;

/// A pod that keeps its node from being emptied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Blocker {
    pub pod: String,
    pub node: String,
    /// The rest of a sentence about the pod.
    pub cause: String,
}

/// What a round of evictions has come to, before the API server has answered.
#[derive(Debug, Default)]
pub struct Round {
    blockers: Vec<Blocker>,
    /// The node of each pod that is evicted.
    nodes: BTreeMap<String, String>,
}

/// Judges the pods of one node after another. What one node's pods use up of a budget, the next one's cannot.
pub(crate) struct Evictor<'a> {
    mounts: &'a Mounts<'a>,
    nodes: &'a NodeSet,
    budgets: Vec<&'a Budget>,
    skipped: Option<Value>,
    used: BTreeMap<&'a str, i64>,
}

/// `emptying` are the nodes whose plugin waits for their pods to go.
pub fn evict(request: &Request, state: &State, emptying: &[String], facts: &ReconcileFacts) -> Step<Decision<Round>> {
    if emptying.is_empty() {
        return Ok(Decision::new(Round::default()));
    }
    let (mounts, mark) = (guard::mounts(request, state, facts)?, closure::mark(&request.owner));
    let mut evictor = Evictor::new(request, &mounts, facts)?;
    let (mut round, mut writes) = (Round::default(), Vec::new());
    for (node, pods) in evictor.by_node(facts.consumer_pods_on(emptying)?) {
        let closure = evictor.nodes.nodes.get(node).and_then(|node| node.closure.as_deref());
        let Some(closure) = closure.filter(|it| it.by == mark && it.effect == Some(Effect::NoSchedule)) else {
            continue;
        };
        match evictor.next(node, &pods, Some(closure.since)) {
            Ok(next) => {
                round.nodes.extend(next.iter().map(|pod| (pod.consumer.name.to_string(), node.to_owned())));
                let target = |pod: &&ConsumerPod| Target::pod(Some(pod.name().0), pod.name().1, &pod.uid);
                writes.extend(next.iter().map(target).map(Write::Evict));
            }
            Err(blockers) => round.blockers.extend(blockers),
        }
    }
    if !round.blockers.is_empty() {
        request.clock.before(request.clock.now() + RECHECK_SECONDS);
    }
    Ok(Decision::new(round).writing(writes))
}

/// Notes what is in the way on each closed node. The outcome is how many pods have been evicted.
pub fn record(state: &mut State, round: &Round, changes: &ChangeSet) -> Decision<u64> {
    let (mut blockers, mut evicted) = (round.blockers.clone(), Vec::new());
    for (write, result) in &changes.0 {
        let id = write.id();
        let pod = format!("{}/{}", id.namespace.unwrap_or_default(), id.name);
        let node = round.nodes.get(&pod).cloned().unwrap_or_default();
        match result {
            Ok(_) => evicted.push(format!("{pod} from {node}")),
            Err(Rejection::Refused(refusal)) if refusal.code != 409 => {
                blockers.push(Blocker { pod, node, cause: format!("was refused its eviction: {refusal}") });
            }
            // A conflict means that the pod has been replaced, or that its budget was being updated.
            Err(_) => {}
        }
    }
    for entry in &mut state.rollout.gate.batch {
        let here: Vec<&Blocker> = blockers.iter().filter(|blocker| blocker.node == entry.node).collect();
        if let Some(eviction) = &mut entry.eviction {
            let sentences = here.iter().map(|blocker| format!("pod {} {}", blocker.pod, blocker.cause));
            eviction.obstacle = (!here.is_empty()).then(|| first_of(sentences, 3));
        }
    }
    let event =
        (!evicted.is_empty()).then(|| Event::of("rollout", "Evicted", format!("evicted {}", listing(&evicted))));
    Decision::new(evicted.len() as u64).announcing(event).retried_if(changes.result().is_err())
}

/// Why nodes cannot be emptied, if some cannot.
pub(super) fn blockage(request: &Request, gate: &Gate) -> Option<Problem> {
    let mut blocked =
        gate.batch.iter().filter_map(|entry| Some((&entry.node, entry.eviction.as_ref()?.obstacle.as_ref()?)));
    let is_waiting = |node: &&String| {
        gate.batch.iter().all(|entry| entry.node != **node || (entry.again && entry.eviction.is_none()))
    };
    let postponed: Vec<&String> = gate.postponed.keys().filter(is_waiting).collect();
    let (name, timeout) = (&request.owner.name, request.settings.rollout.eviction_timeout());
    let message = if let Some((node, obstacle)) = blocked.next() {
        let others: Vec<&String> = blocked.map(|(node, _)| node).chain(postponed).collect();
        let others = if others.is_empty() { String::new() } else { format!(". Also blocked: {}", listing(&others)) };
        format!(
            "the node plugin on {node} cannot be replaced, because {obstacle}; remove that cause, or move the pod \
             yourself{others}"
        )
    } else if postponed.is_empty() {
        return None;
    } else {
        let cause = gate.last_obstacle.as_ref().map(|(node, obstacle)| format!(" (on {node}, {obstacle})"));
        format!(
            "the node plugin on {} could not be replaced within {timeout} seconds{}; each such node is open again, and \
             gets another try after as long, or when you run `csikeeper rollout retry {name}`",
            listing(&postponed),
            cause.unwrap_or_default()
        )
    };
    Some(Problem::new(Reason::EvictionBlocked, message))
}

impl<'a> Evictor<'a> {
    pub(crate) fn new(request: &Request, mounts: &'a Mounts<'a>, facts: &'a ReconcileFacts) -> Step<Self> {
        let (nodes, budgets) = (facts.nodes()?, facts.budgets()?.iter().map(AsRef::as_ref).collect());
        let skipped = request.settings.rollout.skipped_pods().map(|selector| json!(selector));
        Ok(Self { mounts, nodes, budgets, skipped, used: BTreeMap::new() })
    }

    /// Those of `pods` that use the driver and are not going already.
    pub(crate) fn by_node(&self, pods: &'a [ConsumerPod]) -> BTreeMap<&'a str, Vec<&'a ConsumerPod>> {
        let mut nodes: BTreeMap<&str, Vec<&ConsumerPod>> = BTreeMap::new();
        let stays = |pod: &&ConsumerPod| !pod.consumer.is_going() && self.mounts.volumes_of(&pod.consumer).count() > 0;
        for (node, pod) in pods.iter().filter(stays).filter_map(|pod| Some((pod.consumer.node.as_deref()?, pod))) {
            nodes.entry(node).or_default().push(pod);
        }
        nodes
    }

    /// The pods that keep the node from being emptied. `closed` is when it was closed, if it is.
    pub(crate) fn blockers(&self, node: &str, pods: &[&'a ConsumerPod], closed: Option<i64>) -> Vec<Blocker> {
        let mut pinned: BTreeMap<&str, i64> = BTreeMap::new();
        for budget in pods.iter().filter(|pod| self.is_pinned(pod, node)).filter_map(|pod| self.budget(pod)) {
            *pinned.entry(&budget.name).or_default() += 1;
        }
        let cause = |pod: &ConsumerPod| match pod.budgets(self.budgets.iter().copied())[..] {
            _ if self.skipped.as_ref().is_some_and(|it| pod.matches(it)) => Some("matches skipPodSelector".into()),
            _ if pod.objection.is_some() => pod.objection.map(Into::into),
            _ if closed.is_some_and(|closed| pod.created > closed + SKEW_SECONDS) => {
                Some("has come to the node although it is closed, so it would come back again".into())
            }
            [] => None,
            [budget] if budget.allowed < 1 => {
                Some(format!("is protected by PodDisruptionBudget {}, which allows no disruption now", budget.name))
            }
            [budget] => pinned.get(&*budget.name).filter(|count| **count > budget.allowed).map(|count| {
                format!(
                    "is protected by PodDisruptionBudget {}, which does not let {count} pods go together, and no \
                     other node can take them",
                    budget.name
                )
            }),
            ref several => Some(format!(
                "is under several PodDisruptionBudgets ({}), which the Eviction API refuses",
                first_of(several.iter().map(|budget| &budget.name), 3)
            )),
        };
        let blocker = |pod: &&ConsumerPod| {
            Some(Blocker { cause: cause(pod)?, pod: pod.consumer.name.to_string(), node: node.to_owned() })
        };
        pods.iter().filter_map(blocker).collect()
    }

    /// The pods to evict now. Those that can run only on this node go last and together, because each is down until the
    /// node is open again, and its budget would not recover before that.
    fn next(
        &mut self,
        node: &str,
        pods: &[&'a ConsumerPod],
        closed: Option<i64>,
    ) -> Result<Vec<&'a ConsumerPod>, Vec<Blocker>> {
        let blockers = self.blockers(node, pods, closed);
        if !blockers.is_empty() {
            return Err(blockers);
        }
        let (pinned, movable): (Vec<&ConsumerPod>, Vec<_>) = pods.iter().partition(|pod| self.is_pinned(pod, node));
        let mut next: Vec<&ConsumerPod> = movable.iter().copied().filter(|pod| self.take(&[pod])).collect();
        if next.len() == movable.len() && self.take(&pinned) {
            next.extend(pinned);
        }
        Ok(next)
    }

    /// Uses up what evicting all of these pods costs, if their budgets have that much left.
    fn take(&mut self, pods: &[&ConsumerPod]) -> bool {
        let mut used = self.used.clone();
        for budget in pods.iter().filter_map(|pod| self.budget(pod)) {
            let count = used.entry(&budget.name).or_default();
            *count += 1;
            if *count > budget.allowed {
                return false;
            }
        }
        self.used = used;
        true
    }

    fn budget(&self, pod: &ConsumerPod) -> Option<&'a Budget> {
        pod.budgets(self.budgets.iter().copied()).pop()
    }

    /// Whether no other node is up, takes new pods, and can reach the pod's volumes.
    fn is_pinned(&self, pod: &ConsumerPod, node: &str) -> bool {
        let affinities: BTreeSet<&str> =
            self.mounts.claimed_by(&pod.consumer).filter_map(|volume| volume.affinity.as_deref()).collect();
        let required: Vec<Value> = affinities.into_iter().filter_map(|text| serde_json::from_str(text).ok()).collect();
        let mut others = self.nodes.nodes.iter().filter(|(name, other)| *name != node && other.up && !other.cordoned);
        !others.any(|(name, other)| required.iter().all(|required| selects(required, name, other)))
    }
}
