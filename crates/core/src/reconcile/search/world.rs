//! The model's cluster, and what Kubernetes and people do in it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::spec::{Part, Plugin, Release, Spec};
use crate::model::closure::Effect;
use crate::object::Digest;
use crate::reconcile::scenario::NOW;
use crate::state::{Revision, State};

/// The present stands still, and the passing of time moves every time into the past. This one is past every timeout.
pub(super) const EARLIER: i64 = NOW / 2;
/// The node on which volumes are mounted. Every narrower spec leaves it out.
pub(super) const BUSY_NODE: usize = 2;

#[derive(Clone, Copy, Debug)]
pub(super) enum Happening {
    Apply(Spec),
    Delete,
    /// A volume of this driver is made and mounted. The operator's watches do not show that yet.
    Use(usize),
    Release(usize),
    ToggleNode(usize),
    /// Every timeout runs out while Kubernetes still has work to do. Otherwise time passes only when it has none.
    Stall,
    /// The operator's watches of workloads and pods stop, until they catch up.
    Lag,
    LoseState,
    Pause,
    /// A budget that allows no disruption comes or goes.
    Protect,
}

#[derive(Clone, Debug, Serialize)]
#[allow(clippy::struct_excessive_bools, reason = "independent facts about one cluster")]
pub(super) struct World {
    pub(super) max_unavailable: i32,
    pub(super) spec: Spec,
    pub(super) is_deleted: bool,
    pub(super) is_released: bool,
    pub(super) is_paused: bool,
    pub(super) state: State,
    /// Every revision that has been stored. The state says which of them count.
    #[serde(skip)]
    pub(super) revisions: Vec<Arc<Revision>>,
    /// By name.
    pub(super) live: BTreeMap<String, Live>,
    pub(super) pods: Vec<Pod>,
    /// What the operator's watches show of those two, while they lag. The answers to its own writes get there.
    pub(super) cached: Option<(BTreeMap<String, Live>, Vec<Pod>)>,
    pub(super) is_up: [bool; 3],
    pub(super) volumes: [Option<Volume>; 2],
    /// For each driver and node, whether the operator has caused the loss of a working plugin that is not made good.
    pub(super) is_taken: [[bool; 3]; 2],
    /// Whether a working plugin has been replaced under a mount, where the spec forbids that.
    pub(super) has_broken_mount: bool,
    /// The effect of the taint with which each node is closed. No node plugin tolerates it.
    pub(super) closures: [Option<Effect>; 3],
    pub(super) is_protected: bool,
    pub(super) has_broken_budget: bool,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Live {
    pub(super) part: Part,
    pub(super) uid: String,
    /// Whether it has been deleted without its pods, and the garbage collector has yet to cut them loose.
    pub(super) is_orphaning: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Pod {
    pub(super) node: usize,
    pub(super) template: Plugin,
    /// The name of the DaemonSet whose selector matches it.
    pub(super) label: char,
    pub(super) owner: Option<String>,
    pub(super) phase: Phase,
    pub(super) created: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Phase {
    Starting,
    Started,
    Terminating,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) enum Volume {
    Unseen,
    Seen,
}

impl World {
    pub(super) fn new(max_unavailable: i32) -> Self {
        Self {
            max_unavailable,
            spec: Spec::Base,
            is_deleted: false,
            is_released: false,
            is_paused: false,
            state: State::new(&[]),
            revisions: Vec::new(),
            live: BTreeMap::new(),
            pods: Vec::new(),
            cached: None,
            is_up: [true; 3],
            volumes: [None; 2],
            is_taken: [[false; 3]; 2],
            has_broken_mount: false,
            closures: [None; 3],
            is_protected: false,
            has_broken_budget: false,
        }
    }

    pub(super) fn key(&self) -> Digest {
        Digest::of(self)
    }

    /// `None` if it cannot happen now, or would change nothing.
    pub(super) fn after(&self, happening: Happening) -> Option<Self> {
        let mut world = self.clone();
        match happening {
            Happening::Apply(spec) if spec != self.spec && !self.is_deleted => world.spec = spec,
            Happening::Delete if !self.is_deleted => world.is_deleted = true,
            Happening::Use(driver) if self.volumes[driver].is_none() && self.can_mount(driver) => {
                world.volumes[driver] = Some(Volume::Unseen);
            }
            Happening::Release(driver) if self.volumes[driver].is_some() => world.volumes[driver] = None,
            Happening::ToggleNode(node) => world.is_up[node] ^= true,
            // Only the state knows the pods of a handover, and which nodes have gone down under a rollout.
            Happening::LoseState if self.state.handover.is_none() && !self.loses_nodes() => {
                let listed: Vec<_> = self.state.inventory.iter().map(|entry| entry.item.clone()).collect();
                world.state = State::new(&listed);
            }
            Happening::Stall if self.cached.is_none() => world = self.later(),
            Happening::Lag if self.cached.is_none() => world.cached = Some((self.live.clone(), self.pods.clone())),
            Happening::Pause => world.is_paused ^= true,
            Happening::Protect => world.is_protected ^= true,
            _ => return None,
        }
        Some(world)
    }

    /// The same cluster once all is well: every node is up, no volume is left, and the spec is a good one.
    pub(super) fn calmed(&self) -> Self {
        Self { spec: Spec::Final, is_paused: false, is_up: [true; 3], volumes: [None; 2], ..self.caught_up() }
    }

    /// After one round of the garbage collector and the DaemonSet controller.
    pub(super) fn with_controllers_done(&self) -> Self {
        let mut world = self.clone();
        world.pods.retain(|pod| pod.phase != Phase::Terminating || !self.is_up[pod.node]);
        world.live.retain(|_, live| !live.is_orphaning);
        for pod in &mut world.pods {
            match self.live.values().find(|live| Some(&live.uid) == pod.owner.as_ref()) {
                Some(owner) if owner.is_orphaning || owner.part.plugin().is_some_and(|it| it.name != pod.label) => {
                    pod.owner = None;
                }
                None if pod.owner.is_some() => pod.phase = Phase::Terminating,
                _ => {}
            }
        }
        for (uid, plugin) in self.daemon_sets() {
            for pod in world.pods.iter_mut().filter(|pod| pod.owner.is_none() && pod.label == plugin.name) {
                pod.owner = Some(uid.clone());
            }
            for node in 0..3 {
                let own = |pod: &Pod| pod.node == node && pod.owner.as_ref() == Some(uid);
                let mut here: Vec<usize> = (0..world.pods.len()).filter(|index| own(&world.pods[*index])).collect();
                if here.is_empty() && plugin.covers(node) && self.is_up[node] && self.is_open(node) {
                    let (label, owner) = (plugin.name, Some(uid.clone()));
                    world.pods.push(Pod { node, template: plugin, label, owner, phase: Phase::Starting, created: NOW });
                }
                here.sort_by_key(|index| world.pods[*index].created);
                here.into_iter().skip(usize::from(plugin.covers(node))).for_each(|index| world.terminate(index, false));
            }
        }
        for (driver, node) in places().filter(|_| self.state.handover.is_none()) {
            world.is_taken[driver][node] &= self.covers(driver, node);
        }
        world.pods.sort();
        world
    }

    pub(super) fn with_pods_started(&self) -> Self {
        let mut world = self.clone();
        for pod in world.pods.iter_mut().filter(|pod| pod.phase == Phase::Starting && self.is_up[pod.node]) {
            pod.phase = Phase::Started;
            world.is_up[pod.node] &= pod.template.release != Release::KillsItsNode;
        }
        for (driver, node) in places() {
            world.is_taken[driver][node] &= !world.has_working_pod(driver, node);
        }
        world.pods.sort();
        world
    }

    /// Whether Kubernetes has nothing to do, and no event to deliver.
    pub(super) fn is_idle(&self) -> bool {
        let next = self.with_controllers_done().with_pods_started();
        self.cached.is_none() && next.pods == self.pods && next.live.len() == self.live.len()
    }

    /// Past every timeout.
    pub(super) fn later(&self) -> Self {
        let mut world = self.clone();
        let record = &mut world.state.rollout;
        // When a rollout began decides nothing once it is over, and would only tell equal worlds apart.
        let is_current = |pod: &Pod| self.daemon_sets().any(|(_, plugin)| plugin == pod.template);
        if record.gate.batch.is_empty() && self.pods.iter().all(is_current) {
            record.gate.since = None;
        }
        // Pods from before a rollout stay older than its beginning.
        let is_from_before = |created: i64| record.gate.since.is_none_or(|since| created < since);
        for pod in &mut world.pods {
            pod.created = if is_from_before(pod.created) { 0 } else { EARLIER };
        }
        record.gate.since = record.gate.since.map(|_| EARLIER);
        record.controller_since = record.controller_since.map(|_| EARLIER);
        for entry in &mut record.gate.batch {
            entry.since = EARLIER;
            entry.eviction.iter_mut().for_each(|eviction| eviction.emptied = eviction.emptied.map(|_| EARLIER));
        }
        record.gate.postponed.values_mut().for_each(|postponed| postponed.since = EARLIER);
        world.pods.sort();
        world
    }

    pub(super) fn caught_up(&self) -> Self {
        Self { volumes: self.volumes.map(|volume| volume.map(|_| Volume::Seen)), cached: None, ..self.clone() }
    }

    /// Deletes a pod, because of something that the operator has done. That is no loss where no plugin is to be, which
    /// a write of the operator's own must take from its target.
    pub(super) fn terminate(&mut self, index: usize, is_by_operator: bool) {
        let Pod { node, template: Plugin { driver, .. }, .. } = self.pods[index];
        let is_wanted = self.covers(driver, node)
            || (is_by_operator && self.target_plugins().any(|it| it.driver == driver && it.covers(node)));
        let worked = self.has_working_pod(driver, node);
        self.pods[index].phase = Phase::Terminating;
        self.is_taken[driver][node] |= is_wanted && worked && !self.has_working_pod(driver, node);
    }

    /// The rule's one exception: a rollback goes on past a node that is down with a template that others run too.
    pub(super) fn write_off_down_nodes(&mut self) {
        let runs_elsewhere =
            |down: &Pod| self.pods.iter().any(|pod| self.is_up[pod.node] && pod.template == down.template);
        for pod in self.pods.iter().filter(|pod| !self.is_up[pod.node] && runs_elsewhere(pod)) {
            self.is_taken[pod.template.driver][pod.node] &= self.state.rollout.rejected.is_none();
        }
    }

    pub(super) fn covers(&self, driver: usize, node: usize) -> bool {
        self.daemon_sets().any(|(_, plugin)| plugin.driver == driver && plugin.covers(node))
    }

    fn target_plugins(&self) -> impl Iterator<Item = Plugin> {
        let target = self.revisions.iter().filter(|revision| Some(&revision.id) == self.state.target.as_ref());
        target.flat_map(|target| &target.objects).filter_map(|object| super::objects::part_of(object).plugin())
    }

    pub(super) fn daemon_sets(&self) -> impl Iterator<Item = (&String, Plugin)> {
        self.live.values().filter(|live| !live.is_orphaning).filter_map(|live| Some((&live.uid, live.part.plugin()?)))
    }

    pub(super) fn has_working_pod(&self, driver: usize, node: usize) -> bool {
        self.is_up[node] && self.pods.iter().any(|pod| (pod.template.driver, pod.node) == (driver, node) && pod.works())
    }

    /// What a mounted volume of the driver needs and the cluster does not have.
    pub(super) fn lack(&self, driver: usize) -> Option<&'static str> {
        let has = |is: &dyn Fn(Part) -> bool| self.live.values().any(|live| is(live.part));
        // The pods of a handover belong to no DaemonSet for a moment, and the one that is to come makes any that lacks.
        let promised = self.target_plugins().filter(|_| self.state.handover.is_some());
        let orphans = self.pods.iter().filter(|pod| pod.owner.is_none() && pod.phase != Phase::Terminating);
        let orphans = orphans.map(|pod| Plugin { nodes: 1 << pod.node, ..pod.template });
        let mut plugins = self.live.values().filter_map(|live| live.part.plugin()).chain(orphans).chain(promised);
        let needs = [
            ("node plugin", plugins.any(|plugin| plugin.driver == driver && plugin.covers(BUSY_NODE))),
            ("CSIDriver", has(&|part| part == Part::CsiDriver(driver))),
            (
                "attacher",
                driver == 1 || has(&|part| matches!(part, Part::Controller { attaches: true, replicas: 1, .. })),
            ),
            ("account", driver == 1 || has(&|part| part == Part::Account)),
        ];
        needs.into_iter().find(|(_, is_met)| !is_met).map(|(what, _)| what)
    }

    fn loses_nodes(&self) -> bool {
        let mut templates = self.pods.iter().map(|pod| pod.template).chain(self.daemon_sets().map(|(_, it)| it));
        self.is_up != [true; 3]
            || self.spec == Spec::KillsNodes
            || templates.any(|template| template.release == Release::KillsItsNode)
    }

    fn can_mount(&self, driver: usize) -> bool {
        self.has_working_pod(driver, BUSY_NODE) && self.lack(driver).is_none() && self.is_open(BUSY_NODE)
    }

    fn is_open(&self, node: usize) -> bool {
        self.closures[node] != Some(Effect::NoSchedule)
    }
}

/// For the report of a search that has failed.
impl fmt::Display for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { spec, is_up, volumes, is_taken, state, closures, .. } = self;
        writeln!(f, "{spec:?}; nodes up {is_up:?}; volumes {volumes:?}; taken {is_taken:?}; closed {closures:?}")?;
        for live in self.live.values() {
            writeln!(f, "  {} {:?}{}", live.uid, live.part, if live.is_orphaning { " orphaning" } else { "" })?;
        }
        for pod in &self.pods {
            writeln!(
                f,
                "  pod {} {:?} for {} of {:?}",
                super::objects::pod_name(pod),
                pod.phase,
                pod.label,
                pod.owner
            )?;
        }
        let mut state = json!(state);
        (state["inventory"], state["rollout"]["history"]) = (Value::Null, Value::Null);
        write!(f, "  {state}")
    }
}

/// Each driver on each node.
fn places() -> impl Iterator<Item = (usize, usize)> {
    [0, 1].into_iter().flat_map(|driver| [0, 1, 2].map(|node| (driver, node)))
}

impl Pod {
    pub(super) fn works(&self) -> bool {
        self.phase == Phase::Started && matches!(self.template.release, Release::Good(_))
    }
}
