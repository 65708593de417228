//! Seeded random walks over specs and what people do, on three real kubelets, with a witness of both rules.

use std::time::{Duration, Instant};

use csikeeper_testkit::sample::Misbehave;
use csikeeper_testkit::seed::Random;
use serde_json::{Value, json};

use super::crew::Crew;
use super::record::of_kind;
use super::{Witness, rounds, trouble};
use crate::driver::Driver;
use crate::world::{World, assert_says, condition, list, until};

const NAME: &str = "walk.example.com";
const STEPS: usize = 24;
const NODES: [&str; 3] = ["node1", "node2", "node3"];
/// A step follows the one before once the cluster has been still for this long, unless it cuts in earlier.
const STILLNESS: Duration = Duration::from_millis(2500);

#[derive(Clone, Copy, Debug)]
enum Step {
    Apply(Release, Shape),
    Mount(usize),
    Unmount(usize),
    Delete,
    Orphan,
    LoseState,
    KillOperator,
    Rollout(&'static str),
}

#[derive(Clone, Copy, Debug)]
enum Release {
    Good(usize),
    Crashes,
    NeverRegisters,
    HasNoImage,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Usual,
    Renamed,
    Split,
    Narrowed(usize),
    Without(&'static str),
    NoProvisioner,
    ScaledToZero,
    RenamedAccounts,
}

struct Walk<'a> {
    world: &'a World,
    crew: Crew,
    witness: Witness,
    random: Random,
    seed: u64,
    base: Driver,
    steps: Vec<Step>,
}

#[test]
#[ignore = "long: cargo xtask faults"]
fn a_random_walk_keeps_both_rules_and_every_volume_can_be_deleted() {
    for seed in rounds() {
        let mut world = world!(Nodes, 3);
        world.stop();
        let (began, mut walk) = (Instant::now(), Walk::start(&world, seed));
        walk.take(Step::Apply(Release::Good(1), Shape::Usual));
        world.reason(NAME, "AsExpected");
        for _ in 0..STEPS {
            let step = walk.choose();
            walk.take(step);
            walk.let_it_work();
        }
        walk.calm_down();
        walk.witness.assert_rules_kept(walk.max_unavailable());
        eprintln!("walk {seed}: {} changes in {:.0?}", walk.witness.recorder.position(), began.elapsed());
    }
}

#[test]
#[ignore = "long: cargo xtask faults"]
fn the_witness_names_each_kind_of_breach() {
    let mut world = world!(Nodes, 3);
    let driver = Driver::quick("walk");
    driver.expect(&world, "AsExpected");
    let (witness, writer) = (Witness::start(&world, &driver), driver.writer("writer", "node2").to_string());
    world.pipe("create -f -", &writer);
    world.kubectl("wait --for=condition=Ready pod/writer --timeout=2m");
    world.stop();

    let bad = json!({"containers": [{"name": "driver", "image": "sample/driver:absent"}]});
    world.patch(&driver.node(), &json!({"spec": {"template": {"spec": bad}}}));
    world.wait(&driver.node(), |set| set["status"]["observedGeneration"] == set["metadata"]["generation"]);
    world.kubectl("delete pods -n walk -l app=walk-node");
    until(|| witness.breaches(1), |found| found.iter().any(|breach| breach.starts_with("a bad template")));
    world.kubectl("delete serviceaccount/walk-node clusterrolebinding/walk-controller -n walk");
    world.kubectl(&format!("scale {} --replicas=0", driver.controller()));
    world.kubectl("delete daemonset/walk-node csidriver/walk.example.com -n walk");
    let found = until(|| witness.breaches(1).join("\n"), |found| found.contains("took the CSIDriver"));
    assert_says(
        &found,
        &[
            "have all lost their working plugin",
            "took the plugins' accounts from PersistentVolume",
            "took the provisioner's rights from",
            "took the provisioner from",
            "took the plugin on node2 from Pod default/writer",
        ],
    );
    world.wait("pods -n walk", Value::is_null);
    world.start();
    world.pipe("delete --timeout=2m -f -", &writer);
    // With no CSIDriver, Kubernetes took the volume to need attaching.
    world.kubectl("delete volumeattachments --all");
}

impl<'a> Walk<'a> {
    fn start(world: &'a World, seed: u64) -> Self {
        let base = Driver::quick("walk");
        let (crew, witness) = (Crew::new(world.cluster()), Witness::start(world, &base));
        let mut walk = Self { world, crew, witness, random: Random::new(seed), seed, base, steps: Vec::new() };
        let rollout = json!({"settleSeconds": 1, "timeoutSeconds": 20, "maxUnavailable": walk.max_unavailable()});
        walk.base.spec()["rollout"] = rollout;
        if walk.evicts() {
            walk.base.pod("DaemonSet").as_object_mut().unwrap().remove("tolerations");
            walk.base.spec()["rollout"]["strategy"] = json!("Evict");
            walk.base.spec()["rollout"]["eviction"] = json!({"timeoutSeconds": 15});
        }
        walk.take(Step::KillOperator);
        walk
    }

    fn max_unavailable(&self) -> usize {
        if self.seed.is_multiple_of(3) { 2 } else { 1 }
    }

    fn evicts(&self) -> bool {
        self.seed % 4 >= 2
    }

    /// What mounts a volume on the node. Where the walk evicts, only the first node's pod has no controller, and blocks.
    fn user(&self, node: usize) -> Value {
        let name = NODES[node];
        if self.evicts() && node > 0 { self.base.application(name, name) } else { self.base.writer(name, name) }
    }

    fn choose(&mut self) -> Step {
        let random = &mut self.random;
        let (node, good) = (random.below(3), Release::Good(1 + random.below(3)));
        let release = *random.pick(&[good, good, good, Release::Crashes, Release::NeverRegisters, Release::HasNoImage]);
        let kind = *random.pick(&["DaemonSet", "Deployment", "CSIDriver", "ServiceAccount", "ClusterRoleBinding"]);
        let moves = [Shape::Usual, Shape::Usual, Shape::Renamed, Shape::Split, Shape::RenamedAccounts];
        let losses = [Shape::Narrowed(node), Shape::Without(kind), Shape::NoProvisioner, Shape::ScaledToZero];
        match random.below(20) {
            0..=6 => Step::Apply(release, *random.pick(&moves)),
            7..=10 => Step::Apply(release, *random.pick(&losses)),
            11..=13 => Step::Mount(node),
            14..=15 => Step::Unmount(node),
            16 => *random.pick(&[Step::Delete, Step::Orphan]),
            17 => *random.pick(&[Step::LoseState, Step::KillOperator]),
            _ => Step::Rollout(["pause", "resume", "resume", "undo", "retry"][random.below(5)]),
        }
    }

    fn take(&mut self, step: Step) {
        let world = self.world;
        self.steps.push(step);
        // Some steps make no sense at some times, and then fail as they would for a person.
        let attempt = |line: &str, input: &Value| drop(world.try_kubectl(line, &input.to_string()));
        match step {
            Step::Apply(release, shape) => world.apply(&self.spec(release, shape).resource),
            Step::Mount(node) => attempt("create -f -", &self.user(node)),
            Step::Unmount(node) => attempt("delete --wait=false -f -", &self.user(node)),
            Step::Delete => attempt(&format!("delete sd {NAME} --wait=false"), &Value::Null),
            // Only the state knows the pods of a handover, and the DaemonSets that it has yet to prune.
            Step::Orphan | Step::LoseState if !self.is_at_rest() => {}
            Step::Orphan => {
                world.patch(&format!("sd {NAME}"), &json!({"spec": {"deletionPolicy": "Orphan"}}));
                world.kubectl(&format!("delete sd {NAME} --timeout=90s"));
            }
            Step::LoseState => {
                self.crew.replace(None);
                world.kubectl(&format!("delete configmaps -n csikeeper -l csikeeper.io/state-of={NAME}"));
                self.take(Step::KillOperator);
            }
            Step::KillOperator => {
                let lag = self.seed.is_multiple_of(2).then(|| trouble::lag(self.seed));
                self.crew.restart(|proxy| lag.into_iter().for_each(|lag| proxy.lag_watches(lag)));
            }
            Step::Rollout(action) => drop(world.csikeeper(&["rollout", action, NAME])),
        }
    }

    fn spec(&self, release: Release, shape: Shape) -> Driver {
        let mut driver = match release {
            Release::Good(number) => self.base.with_flag(&format!("--v={number}")),
            Release::Crashes => self.base.with_flag(Misbehave::Crash.flag()),
            Release::NeverRegisters => self.base.with_flag(Misbehave::NeverRegister.flag()),
            Release::HasNoImage => {
                let mut driver = self.base.clone();
                let container = &mut driver.pod("DaemonSet")["containers"][0];
                (container["image"], container["imagePullPolicy"]) = (json!("sample/driver:absent"), json!("Never"));
                driver
            }
        };
        match shape {
            Shape::Usual => {}
            Shape::Renamed => driver = driver.with_plugins(&[("renamed", &[])]),
            Shape::Split => driver = driver.with_plugins(&[("walk-node", &NODES[..1]), ("others", &NODES[1..])]),
            Shape::Narrowed(node) => driver = driver.with_plugins(&[("walk-node", &NODES[node..=node])]),
            Shape::Without(kind) => driver = driver.without(kind),
            Shape::NoProvisioner => driver.pod("Deployment")["containers"].as_array_mut().unwrap().truncate(1),
            Shape::ScaledToZero => driver.object("Deployment")["spec"]["replicas"] = json!(0),
            Shape::RenamedAccounts => {
                driver = driver.with_account_renamed("walk-node", "a").with_account_renamed("walk-controller", "b");
            }
        }
        driver
    }

    fn is_at_rest(&self) -> bool {
        let resource = self.world.get(&format!("sd {NAME}"));
        resource["status"]["observedGeneration"] == resource["metadata"]["generation"]
            && condition(&resource["status"], "Progressing")["status"] == "False"
    }

    /// Waits for a random number of changes in the cluster, or until there are no more.
    fn let_it_work(&mut self) {
        let recorder = &self.witness.recorder;
        let (start, changes) = (recorder.position(), *self.random.pick(&[1, 4, 10, 25, 60, 150]));
        let mut last = (start, Instant::now());
        let look = || {
            let position = recorder.position();
            last = if position == last.0 { last } else { (position, Instant::now()) };
            last
        };
        until(look, |(position, since)| position - start >= changes || since.elapsed() > STILLNESS);
    }

    /// With a good spec every volume must unmount and go, the driver must become Ready, and it must then go too.
    fn calm_down(&mut self) {
        let (world, last) = (self.world, self.spec(Release::Good(9), Shape::Usual));
        self.take(Step::Rollout("resume"));
        (0..3).for_each(|node| self.take(Step::Unmount(node)));
        world.apply(&last.resource);
        let (resource, began) = (format!("sd {NAME}"), Instant::now());
        let unfinished = || {
            let found = world.get(&resource);
            if found.is_null() {
                world.apply(&last.resource);
            }
            let objects = self.witness.recorder.objects();
            let plugins = of_kind(&objects, "Pod").filter(|pod| pod["spec"]["containers"][1]["name"] == "registrar");
            let is_final: Vec<bool> = plugins.map(|pod| pod["spec"].to_string().contains("--v=9")).collect();
            let is_done =
                of_kind(&objects, "PersistentVolume").chain(of_kind(&objects, "PersistentVolumeClaim")).count() == 0
                    && is_final == [true; 3]
                    && found["metadata"]["deletionTimestamp"].is_null()
                    && condition(&found["status"], "Ready")["status"] == "True";
            (!is_done).then(|| (found["status"]["conditions"].to_string(), objects.into_keys().collect::<Vec<_>>()))
        };
        // A kubelet retries an unmount after up to two minutes.
        while began.elapsed() < Duration::from_mins(2) && unfinished().is_some() {
            std::thread::sleep(Duration::from_millis(300));
        }
        until(unfinished, Option::is_none);
        until(|| world.closed_nodes(), Vec::is_empty);
        world.kubectl(&format!("delete {resource} --timeout=2m"));
        world.wait("pods,daemonsets,deployments -n walk", |left| list(&left["items"]).is_empty());
    }
}

impl Drop for Walk<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the operators' logs ---\n{}\n--- the steps ---\n{:?}", self.crew.log(), self.steps);
            eprintln!(
                "FAILED: the walk. To repeat: cargo xtask faults --cases 0 --depth 0 --rounds 1 --seed {}",
                self.seed
            );
        }
    }
}
