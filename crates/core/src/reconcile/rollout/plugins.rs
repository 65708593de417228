//! The second wait of a rollout: the node plugin's pods are replaced through the gate, a few nodes at a time.
//!
//! A reconcile calls [`observe`], [`step`] and [`follow_up`] in turn. Between the last two it evicts pods, and probes
//! the canary.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::closure::{self, Closures};
use super::failure::{fail, is_safe_return};
use super::mount_check::{self, Check};
use super::{
    Access, MountVerdict, NodePlugin, NodeRollout, Plugin, Policy, Progress, eviction, nodes, volumes, window,
};
use crate::api::RolloutStrategy;
use crate::model::health;
use crate::object::Digest;
use crate::object::names::listing;
use crate::reconcile::apply::strategy;
use crate::reconcile::desired::Desired;
use crate::reconcile::events::Event;
use crate::reconcile::probe::schedule::{self, CanaryStage};
use crate::reconcile::tokens;
use crate::reconcile::{ApplyProgress, Decision, ReconcileFacts, Request, RolloutPhase, Step, Target, Write, guard};
use crate::state::{Fault, State};
use crate::{Object, Problem, Reason};

/// What the rollout of the node plugins waits for.
#[derive(Debug, PartialEq, Eq)]
pub struct Wait {
    pub phase: RolloutPhase,
    pub problem: Problem,
}

#[derive(Debug)]
pub enum Observation {
    /// The gate has nothing to do in this reconcile.
    Idle(Option<Wait>),
    Gated(GatedPlugins),
}

/// The node plugins that are behind the gate, node by node.
#[derive(Debug, Default)]
pub struct GatedPlugins {
    /// Identifies their templates.
    pub(crate) key: String,
    /// Empty if the gate has nothing to do on any of them.
    pub(crate) nodes: Vec<NodeRollout>,
    /// Whether a new pod could start. It could not without its Secret, nor perhaps without an object that could not be
    /// written.
    can_start: bool,
    /// The longest `minReadySeconds` among them.
    min_ready: i64,
}

/// How far the gate has come, and what it needs done on the nodes.
#[derive(Debug)]
pub struct GateStep {
    pub progress: Progress,
    /// The closed nodes whose pods are to be evicted.
    pub emptying: Vec<String>,
    pub closures: Closures,
    pub checks: Vec<Check>,
}

/// `as_wanted` holds the fingerprints of the live objects that this reconcile has found to be as wanted.
pub fn observe(
    request: &Request,
    state: &mut State,
    progress: &ApplyProgress<'_>,
    as_wanted: &[Digest],
    facts: &ReconcileFacts,
) -> Step<Decision<Observation>> {
    let idle = |wait| Ok(Decision::new(Observation::Idle(wait)));
    let halted = || {
        let problem = Problem::new(Reason::RolloutPaused, "the node plugin's rollout is paused");
        Some(Wait { phase: RolloutPhase::Rolling, problem })
    };
    if !progress.desired.is_current(state) {
        return idle(None);
    }
    if progress.desired.nodes_held_at.is_some() {
        let awaits_window =
            state.rollout.controller_since.is_none() && window::holds_templates(request, state, progress, facts)?;
        return idle(match () {
            () if state.is_halted(None) => halted(),
            () if request.controls.paused => Some(Wait::paused(request)),
            () if awaits_window => Some(Wait::for_window(request)),
            () => Some(Wait::rolling("is updated once the controller has rolled out")),
        });
    }
    let Some(plugins) = node_plugins(request, state, progress, as_wanted, facts)? else {
        return idle(Some(Wait::rolling("has a change that Kubernetes has yet to see")));
    };
    let key = NodePlugin::key(&plugins);
    if state.is_halted(Some(&key)) {
        return idle(halted());
    }
    if plugins.is_empty() {
        return idle(None);
    }
    let is_done = state.rollout.gate.is_idle(&key) && plugins.iter().all(NodePlugin::is_rolled_out);
    let nodes = if is_done { Vec::new() } else { nodes::of(&plugins, request, &progress.nodes) };
    let can_start =
        progress.failures.is_empty() && plugins.iter().all(|plugin| progress.lack_of(&plugin.subject.id).is_none());
    let min_ready = plugins.iter().map(|plugin| plugin.live.min_ready).max().unwrap_or(0);
    Ok(Decision::new(Observation::Gated(GatedPlugins { key, nodes, can_start, min_ready })))
}

/// Deletes the pods whose turn it is. The batch is saved first, so that the next operator knows which nodes are down
/// on our account.
pub fn step(
    request: &Request,
    state: &mut State,
    plugins: &GatedPlugins,
    facts: &ReconcileFacts,
) -> Step<Decision<GateStep>> {
    let (gate, clock) = (&mut state.rollout.gate, &request.clock);
    gate.follow(&plugins.key, &plugins.nodes, clock);
    let mut nodes = Cow::Borrowed(&plugins.nodes[..]);
    if gate.is_under_way(&nodes) {
        let (gate, drivers) = (&state.rollout.gate, guard::served(request, state, facts)?);
        volumes::fill_in(nodes.to_mut(), &drivers, (gate, !state.is_rolled_back()), clock, facts)?;
        volumes::fill_in_unreleased(nodes.to_mut(), &drivers, state, facts)?;
        if request.settings.rollout.verifies() && !state.is_rolled_back() {
            mount_check::fill_in(request, gate, (nodes.to_mut(), &guard::mounts(request, state, facts)?), facts)?;
        }
    }

    let up = || nodes.iter().filter(|node| !node.is_down);
    let protects = state.good.is_some() || up().flat_map(|node| &node.plugins).any(Plugin::is_working);
    let is_paused = request.controls.paused || !plugins.can_start || request.settings.rollout.check().is_err();
    let mut policy = Policy::new(&request.settings.rollout, up().count(), is_paused, protects);
    policy.settle = policy.settle.max(plugins.min_ready);
    policy.is_rollback = state.is_rolled_back();
    policy.awaits_probe = !policy.is_rollback && !schedule::is_prepared(request, state);
    policy.verifies_mounts &= !policy.is_rollback;
    policy.is_shut = window::is_shut(request, state);
    let decision = loop {
        let mut gate = state.rollout.gate.clone();
        let decision = gate.step(&nodes, policy, clock);
        // A watch may lag behind a pod whose mount would die with the plugin, so the node is asked about once more.
        let is_at_risk = |node: &NodeRollout| {
            node.consumers.is_empty()
                && node.plugins.iter().any(|it| it.when_idle && !it.is_broken() && decision.delete.contains(it))
        };
        let at_risk: Vec<String> = nodes.iter().filter(|node| is_at_risk(node)).map(|node| node.node.clone()).collect();
        let mut busy = users_on(request, state, &at_risk, facts)?;
        if busy.is_empty() {
            state.rollout.gate = gate;
            break decision;
        }
        for node in nodes.to_mut() {
            if let Some(pods) = busy.remove(&*node.node) {
                node.consumers = pods.into();
            }
        }
    };
    let pods = decision.delete.iter().map(|pod| Target::pod(Some(&pod.namespace), &pod.name, &pod.uid));
    let gate = &state.rollout.gate;
    let is_emptying = |node: &&NodeRollout| {
        !matches!(decision.progress, Progress::Failed(_))
            && node.access == Access::Closed
            && !node.consumers.is_empty()
            && gate
                .batch
                .iter()
                .any(|it| it.node == node.node && it.eviction.is_some() && (it.again || node.is_outdated()))
    };
    let step = GateStep {
        emptying: nodes.iter().filter(is_emptying).map(|node| node.node.clone()).collect(),
        progress: decision.progress,
        closures: closure::wanted(gate, &nodes, is_paused),
        checks: mount_check::awaited(request, gate, &nodes, policy),
    };
    Ok(Decision::new(step).saved().announcing(nodes.iter().filter_map(unverified)).writing(pods.map(Write::ReplacePod)))
}

/// The warning about a node whose check could not judge every mount.
fn unverified(node: &NodeRollout) -> Option<Event> {
    let Some(MountVerdict::Intact { unknown, .. }) = &node.mounts else { return None };
    let message = format!(
        "the mounts of {} on {} could not be verified: they are raw block volumes, or FUSE mounts that are closed to root",
        listing(unknown),
        node.node
    );
    (!unknown.is_empty()).then(|| Event::new("rollout", true, "MountsUnverified", &message))
}

/// The canary's node, if the probe has something to do there now. A return to the good revision is not put to the
/// test, since there is nothing better to go to.
pub fn canary_to_probe<'a>(state: &State, progress: &'a Progress) -> Option<(&'a str, CanaryStage)> {
    match progress {
        Progress::Preparing(node) => Some((node, CanaryStage::Before)),
        Progress::Proving(node) if !state.is_rolled_back() => Some((node, CanaryStage::After)),
        _ => None,
    }
}

/// Says what the rollout waits for, until it is through. `probe` is the result of the canary's probe, once it has
/// ended.
pub fn follow_up(
    request: &Request,
    state: &mut State,
    (desired, plugins): (&Desired<'_>, &GatedPlugins),
    (progress, probe): (&Progress, Option<&Result<(), Problem>>),
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Wait>>> {
    let mut decision = Decision::new(());
    let blockage = eviction::blockage(request, &state.rollout.gate);
    let or_blocked = |wait| blockage.map_or(wait, |problem| Wait { phase: RolloutPhase::EvictionBlocked, problem });
    let wait = match progress {
        Progress::Done => return Ok(Decision::new(None)),
        Progress::Rolling(what) => or_blocked(Wait::rolling(&format!("is rolling out: {what}"))),
        Progress::Postponed => or_blocked(Wait::rolling("waits for nodes that could not be emptied")),
        Progress::WaitingForWindow => Wait::for_window(request),
        Progress::Preparing(node) => {
            decision = decision.again_at_once_if(schedule::is_prepared(request, state));
            Wait::rolling(&format!("is rolling out: the probe is making a volume on the canary, {node}"))
        }
        Progress::Proving(node) => {
            if state.is_rolled_back() || probe.is_some_and(Result::is_ok) {
                state.rollout.gate.prove(&plugins.nodes);
                let event = Event::of("rollout", "CanaryPassed", format!("the canary, {node}, has passed"));
                decision = decision.announcing([event]).again_at_once_if(true);
            } else if let Some(Err(problem)) = probe {
                decision = fail(request, state, Fault::on(node, problem.message()), desired, facts)?;
            }
            Wait::rolling(&format!("is rolling out: waiting for the canary, {node}"))
        }
        Progress::WaitingForIdle(pods) => {
            let what = format!("is updated on each node once no pod there uses it; waiting for {}", listing(pods));
            Wait::new(RolloutPhase::WaitingForIdle, Reason::WaitingForIdleNodes, &what)
        }
        Progress::Paused if request.controls.paused => {
            // A pod that is deleted meanwhile must not come back with a template that no canary has tried.
            let good = desired.good.filter(|_| desired.nodes_are_new() && !state.rollout.gate.proven);
            if good
                .map(|good| is_safe_return(request, state, good, facts))
                .transpose()?
                .is_some_and(|safe| safe.outcome)
            {
                state.nodes_held_at.clone_from(&state.good);
                decision = decision.saved().again_at_once_if(true);
            }
            Wait::paused(request)
        }
        Progress::Paused if request.settings.rollout.check().is_err() => {
            Wait::rolling(&format!("is updated once {} is valid", request.conventions.field("rollout")))
        }
        Progress::Paused => Wait::rolling("is updated once its pods could start"),
        Progress::Failed(fault) => {
            decision = fail(request, state, fault.clone(), desired, facts)?;
            Wait::rolling("has failed to roll out")
        }
    };
    Ok(decision.map(|()| Some(wait)))
}

/// The hash of a DaemonSet's current template, from the `ControllerRevision`s that its selector finds.
pub fn template_hash(controller_revisions: &[Object], uid: &str) -> Option<String> {
    let owned = controller_revisions.iter().filter(|it| it.text("/metadata/ownerReferences/0/uid") == Some(uid));
    owned.max_by_key(|revision| revision.json()["revision"].as_i64())?.label("controller-revision-hash").map(Into::into)
}

impl Wait {
    fn new(phase: RolloutPhase, reason: Reason, what: &str) -> Self {
        Self { phase, problem: Problem::new(reason, format!("the node plugin {what}")) }
    }

    fn paused(request: &Request) -> Self {
        let what = format!("is paused; to go on, run `csikeeper rollout resume {}`", request.owner.name);
        Self::new(RolloutPhase::Paused, Reason::RolloutPaused, &what)
    }

    fn for_window(request: &Request) -> Self {
        let (opening, problem) = window::wait(request);
        Self { phase: RolloutPhase::WaitingForWindow(opening), problem }
    }

    fn rolling(what: &str) -> Self {
        Self::new(RolloutPhase::Rolling, Reason::Deploying, what)
    }
}

/// The pods that use the driver, or may do so, by node. They are read from the API server.
fn users_on(
    request: &Request,
    state: &State,
    nodes: &[String],
    facts: &ReconcileFacts,
) -> Step<BTreeMap<Arc<str>, Vec<Arc<str>>>> {
    let mut users: BTreeMap<Arc<str>, Vec<Arc<str>>> = BTreeMap::new();
    if nodes.is_empty() {
        return Ok(users);
    }
    let (pods, mounts) = (facts.consumers_on(nodes)?, guard::mounts(request, state, facts)?);
    for pod in pods {
        if mounts.volumes_of(pod).next().is_some() || facts.storage.has_unknown_mount(pod)? {
            users.entry(pod.node.clone().unwrap_or_default()).or_default().push(pod.name.clone());
        }
    }
    Ok(users)
}

/// The DaemonSets behind the gate. `None` while one is not as this reconcile left it, or its controller lags.
fn node_plugins<'a>(
    request: &Request,
    state: &State,
    progress: &ApplyProgress<'a>,
    as_wanted: &[Digest],
    facts: &'a ReconcileFacts,
) -> Step<Option<Vec<NodePlugin<'a>>>> {
    let mut plugins = Vec::new();
    for subject in health::subjects(&request.owner.name, &progress.applied, &progress.nodes) {
        let id = &subject.id;
        let Some(&object) = progress.applied.iter().find(|object| object.name() == id.name && object.id() == *id)
        else {
            continue;
        };
        let when_idle = match strategy::of(object, &request.settings.rollout) {
            RolloutStrategy::Native => continue,
            strategy => strategy != RolloutStrategy::Staged,
        };
        let is_as_wanted = facts.managed("apps/v1", id)?.is_some_and(|live| as_wanted.contains(&live.fingerprint));
        let Some(live) = facts.workload(state, id)?.filter(|live| is_as_wanted && live.observed && live.gated) else {
            return Ok(None);
        };
        let tokens_since = tokens::valid_since(request, object, progress, facts)?;
        let mut plugin =
            NodePlugin { object, pods: facts.pods_of(id)?, subject, live, hash: None, when_idle, tokens_since };
        if plugin.needs_hash() {
            let Some(hash) = facts.template_hash(&plugin.subject.id, live)? else { return Ok(None) };
            plugin.hash = Some(hash.clone());
        }
        plugins.push(plugin);
    }
    Ok(Some(plugins))
}
