//! The gate against a simulated cluster, with nodes that fail, get busy and break, and an operator that crashes.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::object::Clock;
use crate::state::{Fault, Gate};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Version {
    Good,
    Crashes,
    NeverRegisters,
}

#[derive(Clone, Debug)]
enum Happening {
    Nothing,
    ToggleUp(usize),
    ToggleBusy(usize),
    Break(usize),
    /// Between storing the gate and deleting the pods.
    Crash,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pod {
    Old { broken: bool },
    Deleted(i64),
    New(i64),
}

#[derive(Clone, Debug)]
struct Node {
    up: bool,
    busy: bool,
    pod: Pod,
    /// Whether the gate took down a pod that worked.
    taken: bool,
}

struct World {
    nodes: Vec<Node>,
    version: Version,
    when_idle: bool,
    gate: Gate,
    policy: Policy,
    now: i64,
}

impl World {
    fn new(nodes: usize, version: Version, when_idle: bool, batch_size: usize) -> Self {
        let node = Node { up: true, busy: false, pod: Pod::Old { broken: false }, taken: false };
        let policy = Policy {
            batch_size,
            settle: 3,
            timeout: 20,
            paused: false,
            protects: true,
            is_rollback: false,
            awaits_probe: false,
            eviction_timeout: None,
            verifies_mounts: false,
            is_shut: false,
        };
        Self { nodes: vec![node; nodes], version, when_idle, gate: Gate::default(), policy, now: 0 }
    }

    fn rollouts(&self) -> Vec<NodeRollout> {
        let rollout = |(index, node): (usize, &Node)| {
            let broken = |hopeless| Condition::Broken { cause: "broken".into(), hopeless };
            let condition = match (node.pod, self.version) {
                (Pod::Deleted(_), _) => None,
                (Pod::Old { broken: true }, _) => Some(broken(true)),
                (Pod::Old { .. }, _) => Some(Condition::Working { since: 0 }),
                (Pod::New(at), _) if self.now < at + 2 => Some(Condition::Starting),
                (Pod::New(at), Version::Good) => Some(Condition::Working { since: at + 2 }),
                (Pod::New(_), version) => Some(broken(version == Version::Crashes)),
            };
            let (name, current) = (index.to_string(), matches!(node.pod, Pod::New(_)));
            let plugin = |condition| Plugin {
                namespace: "".into(),
                name: name.clone(),
                uid: name.clone(),
                created: if let Pod::New(at) = node.pod { at } else { -100 },
                template: "template".into(),
                current,
                works_elsewhere: self.nodes.iter().any(|other| match other.pod {
                    Pod::Old { broken } => other.up && !current && !broken,
                    Pod::New(at) => other.up && current && self.version == Version::Good && self.now >= at + 2,
                    Pod::Deleted(_) => false,
                }),
                when_idle: self.when_idle,
                condition,
            };
            NodeRollout {
                node: name.clone(),
                is_down: !node.up,
                created: -100,
                consumers: node.busy.then(|| format!("user{index}").into()).into_iter().collect(),
                incomplete: condition.is_none(),
                plugins: condition.map(plugin).into_iter().collect(),
                ..NodeRollout::default()
            }
        };
        self.nodes.iter().enumerate().map(rollout).collect()
    }

    /// One second, and one reconcile by an operator that remembers only what is stored.
    fn tick(&mut self, happening: &Happening) -> Progress {
        self.now += 1;
        let count = self.nodes.len();
        match *happening {
            Happening::ToggleUp(index) => {
                let node = &mut self.nodes[index % count];
                (node.up, node.taken) = (!node.up, false);
            }
            Happening::ToggleBusy(index) => self.nodes[index % count].busy ^= true,
            Happening::Break(index) if matches!(self.nodes[index % count].pod, Pod::Old { .. }) => {
                self.nodes[index % count].pod = Pod::Old { broken: true };
            }
            _ => {}
        }
        for node in self.nodes.iter_mut().filter(|node| node.up) {
            if matches!(node.pod, Pod::Deleted(at) if self.now > at + 1) {
                node.pod = Pod::New(self.now);
            }
        }

        self.gate = serde_json::from_value(serde_json::json!(self.gate)).unwrap();
        let rollouts = self.rollouts();
        self.gate.follow(&format!("{:?}", self.version), &rollouts, &Clock::new(self.now));
        let decision = self.gate.step(&rollouts, self.policy, &Clock::new(self.now));
        if matches!(decision.progress, Progress::Proving(_)) {
            self.gate.prove(&rollouts);
        }
        for plugin in decision.delete.iter().filter(|_| !matches!(happening, Happening::Crash)) {
            let node = &mut self.nodes[plugin.name.parse::<usize>().unwrap()];
            assert!(matches!(node.pod, Pod::Old { .. }) && node.up && (self.policy.is_rollback || !self.policy.paused));
            node.taken = node.pod == Pod::Old { broken: false };
            assert!(!(node.taken && node.busy && self.when_idle), "a busy node was restarted");
            node.pod = Pod::Deleted(self.now);
        }
        decision.progress
    }

    /// Nodes that the gate took down and that do not serve yet.
    fn down(&self) -> usize {
        let rollouts = self.rollouts();
        rollouts
            .iter()
            .filter(|rollout| self.nodes[rollout.node.parse::<usize>().unwrap()].taken && !rollout.is_serving())
            .count()
    }

    /// Returns to the template that the old pods have. The new ones are now outdated, and broken.
    fn roll_back(&mut self) {
        (self.version, self.policy.is_rollback) = (Version::Good, true);
        for node in &mut self.nodes {
            node.pod = match node.pod {
                Pod::Old { .. } => Pod::New(-10),
                Pod::New(_) => Pod::Old { broken: true },
                deleted @ Pod::Deleted(_) => deleted,
            };
        }
    }

    fn run(&mut self) -> Progress {
        let ended = |progress: &Progress| !matches!(progress, Progress::Rolling(_) | Progress::Proving(_));
        (0..500).map(|_| self.tick(&Happening::Nothing)).find(ended).expect("the rollout never ends")
    }
}

fn happening() -> impl Strategy<Value = Happening> {
    prop_oneof![
        12 => Just(Happening::Nothing),
        1 => any::<usize>().prop_map(Happening::ToggleUp),
        3 => any::<usize>().prop_map(Happening::ToggleBusy),
        1 => any::<usize>().prop_map(Happening::Break),
        3 => Just(Happening::Crash),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_budget_holds_busy_nodes_are_spared_and_it_always_ends(
        nodes in 1..12_usize,
        batch_size in 1..4_usize,
        version in prop::sample::select(vec![Version::Good, Version::Good, Version::Crashes, Version::NeverRegisters]),
        when_idle: bool,
        pause_at in 0..200_usize,
        happenings in prop::collection::vec(happening(), 0..60),
    ) {
        let mut world = World::new(nodes, version, when_idle, batch_size);
        let mut failed = false;
        for (index, happening) in happenings.iter().enumerate() {
            world.policy.paused = index >= pause_at;
            failed = matches!(world.tick(happening), Progress::Failed(_));
            let allowed = if version == Version::Good { batch_size } else { 1 };
            prop_assert!(world.down() <= allowed);
            if failed {
                break;
            }
        }
        let end = if failed { Progress::Failed(Fault::on("", "")) } else { world.run() };
        let outdated: Vec<&Node> = world.nodes.iter().filter(|node| node.up && matches!(node.pod, Pod::Old { .. })).collect();
        match end {
            Progress::Done => prop_assert!(outdated.is_empty() && world.down() == 0),
            Progress::WaitingForIdle(_) => prop_assert!(when_idle && outdated.iter().all(|node| node.busy)),
            Progress::Paused => prop_assert!(world.policy.paused),
            _ => {
                // A good version fails only on a node that has gone down with it.
                let is_any_down = happenings.iter().any(|happening| matches!(happening, Happening::ToggleUp(_)));
                prop_assert!(version != Version::Good || is_any_down);
                if version == Version::Good {
                    return Ok(());
                }
                world.roll_back();
                prop_assert_eq!(world.run(), Progress::Done);
                let restored = world.nodes.iter().all(|node| !node.up || !matches!(node.pod, Pod::Old { .. }));
                prop_assert!(restored);
            }
        }
    }
}

#[test]
fn a_clear_failure_does_not_wait_for_the_timeout() {
    for (version, seconds) in [(Version::Crashes, 5), (Version::NeverRegisters, 21)] {
        let mut world = World::new(5, version, false, 3);
        assert!(matches!(world.run(), Progress::Failed(Fault { node: Some(node), .. }) if node == "0"));
        assert_eq!((world.now, world.nodes.iter().filter(|node| node.taken).count()), (seconds, 1));
    }
}

#[test]
fn the_canary_is_preferred_then_lasting_then_least_used_and_is_replaced_if_it_vanishes() {
    let mut world = World::new(4, Version::Good, false, 4);
    world.nodes[2].busy = true;
    let mut rollouts = world.rollouts();
    (rollouts[1].long_lived, rollouts[2].long_lived, rollouts[3].preferred) = (true, true, true);
    for expected in ["3", "1", "2", "0"] {
        let decision = world.gate.step(&rollouts, world.policy, &Clock::new(0));
        assert_eq!(decision.delete.iter().map(|plugin| plugin.name.as_str()).collect::<Vec<_>>(), [expected]);
        rollouts.retain(|rollout| rollout.node != expected);
    }
}

#[test]
fn with_nothing_to_protect_every_idle_node_goes_at_once() {
    let mut world = World::new(4, Version::Crashes, true, 1);
    (world.policy.protects, world.nodes[0].busy) = (false, true);
    world.tick(&Happening::Nothing);
    assert_eq!(world.down(), 3);
    assert_eq!(world.run(), Progress::WaitingForIdle(vec!["user0 on 0".into()]));
}

#[test]
fn retry_replaces_the_failed_pod_and_promote_goes_past_it() {
    let mut world = World::new(3, Version::Crashes, false, 1);
    let deleted = |world: &mut World| {
        let decision = world.gate.step(&world.rollouts(), world.policy, &Clock::new(world.now));
        decision.delete.into_iter().map(|plugin| plugin.name).collect::<Vec<_>>()
    };
    assert!(matches!(world.run(), Progress::Failed(_)));
    world.gate.retry(Some(&"0".into()), &Clock::new(world.now));
    assert_eq!(deleted(&mut world), ["0"]);
    world.gate.promote(Some(&"0".into()));
    assert_eq!(deleted(&mut world), ["1"]);
}
