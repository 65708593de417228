//! One life of the driver: each phase is begun, disturbed, waited for and judged.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use csikeeper_testkit::proxy::Exchange;
use csikeeper_testkit::seed::Random;

use super::crew::Crew;
use super::invariants::Playback;
use super::life::{self, Phase, RESOURCE};
use super::record::{Objects, Recorder};
use super::snapshot::Snapshot;
use super::trouble::{Disturbance, Trouble};
use crate::world::World;

/// Faults in a row make the operator back off, and it may have a busy machine besides.
const PATIENCE: Duration = Duration::from_mins(8);
/// How long the operator and the cluster must have been still for a phase to be over.
const STILLNESS: Duration = Duration::from_millis(1200);
/// Longer than any timeout or back-off of the operator.
const STUCK: Duration = Duration::from_secs(75);
const POLL: Duration = Duration::from_millis(20);
const PLUGIN_PODS: &str = "/api/v1/namespaces/life/pods/life-node-";

/// What a phase came to.
pub(super) struct Outcome {
    writes: usize,
    pub(super) snapshot: Snapshot,
    creations: BTreeMap<String, usize>,
    /// The paths that were written to.
    targets: BTreeSet<String>,
}

pub(super) struct Run<'a> {
    pub(super) world: &'a World,
    pub(super) crew: Crew,
    pub(super) recorder: Recorder,
    pub(super) random: Random,
    /// The UIDs of the objects that came from a backup.
    pub(super) restored: BTreeSet<String>,
    /// What was there before the run.
    pub(super) earlier: Objects,
    title: String,
    seed: u64,
    start: Start,
}

/// Where a phase began.
#[derive(Default)]
struct Start {
    objects: Objects,
    changes: usize,
    requests: usize,
}

impl<'a> Run<'a> {
    pub(super) fn start(world: &'a mut World, what: &str, seed: u64) -> Self {
        world.stop();
        world.kubectl("delete configmap/csikeeper-observed secret/csikeeper-hash-key -n csikeeper --ignore-not-found");
        world.kubectl("delete namespace life --ignore-not-found --timeout=5m");
        let earlier = Recorder::start(world.cluster()).objects();
        life::prepare(world);
        Self {
            crew: Crew::new(world.cluster()),
            recorder: Recorder::start(world.cluster()),
            random: Random::new(seed),
            restored: BTreeSet::new(),
            title: format!("{what}, seed {seed}"),
            start: Start::default(),
            earlier,
            world,
            seed,
        }
    }

    /// Goes through a phase, and fails unless it ends as `expected` with every invariant kept.
    pub(super) fn phase(&mut self, phase: Phase, trouble: Trouble, expected: Option<&Outcome>) -> Outcome {
        let began = Instant::now();
        let (objects, changes) = (self.recorder.objects(), self.recorder.position());
        let generation = |objects: &Objects| objects.get(RESOURCE).map(|sd| sd["metadata"]["generation"].clone());
        let before = generation(&objects);
        self.start = Start { objects, changes, requests: self.crew.requests(0).len() };
        let mut disturbance = Disturbance::arm(trouble, phase, self);
        phase.begin(self.world);
        crate::world::until(|| generation(&self.recorder.objects()), |now| *now != before || phase == Phase::Removal);

        let is_over = |run: &Self| {
            let objects = run.recorder.objects();
            phase.is_over(&objects) && expected.is_none_or(|it| it.snapshot == Snapshot::of(&objects, &run.earlier))
        };
        // A run may take fewer writes than the one that the trouble was placed by. It then comes at the end.
        while self.settle(|run| disturbance.step(run, false), is_over) && disturbance.step(self, true) {}

        let (outcome, mut found) = self.judge(phase, expected);
        if !phase.is_over(&self.recorder.objects()) {
            let status = self.recorder.objects().get(RESOURCE).map(|sd| sd["status"]["conditions"].to_string());
            found.push(format!("it did not end: {status:?}"));
        }
        assert!(found.is_empty(), "{}, {phase:?} with {trouble:?}:\n{}", self.title, found.join("\n"));
        let requests = self.requests();
        let faults = requests.iter().filter(|exchange| exchange.fault.is_some()).count();
        eprintln!(
            "{}: {phase:?} with {trouble:?}: {} requests, {} writes, {faults} injected faults, {disturbance}, {}s",
            self.title,
            requests.len(),
            outcome.writes,
            began.elapsed().as_secs()
        );
        outcome
    }

    /// Kills the operator, and starts another once `act` is done.
    pub(super) fn without_operator(&mut self, act: impl FnOnce(&World)) {
        self.crew.replace(None);
        act(self.world);
        self.crew.restart(|_| {});
    }

    /// Everything that is wrong with the last phase, once it is over again.
    pub(super) fn differences(&mut self, phase: Phase, expected: &Outcome) -> Vec<String> {
        self.settle(|_| false, |run| phase.is_over(&run.recorder.objects()));
        self.judge(phase, Some(expected)).1
    }

    /// The operator's requests in this phase.
    pub(super) fn requests(&self) -> Vec<Exchange> {
        self.crew.requests(self.start.requests)
    }

    /// Waits until all is still and `is_over`. Meanwhile `step` may act, and says whether it has.
    fn settle(&mut self, mut step: impl FnMut(&mut Self) -> bool, is_over: impl Fn(&Self) -> bool) -> bool {
        let began = Instant::now();
        let (mut seen, mut since, mut moved) = ((0, 0), began, began);
        while began.elapsed() < PATIENCE && moved.elapsed() < STUCK {
            if step(self) {
                (since, moved) = (Instant::now(), Instant::now());
            }
            if since.elapsed() > STILLNESS {
                assert!(!self.crew.replica().operator.has_exited(), "the operator has exited");
                let requests = self.requests().iter().filter(|exchange| !exchange.request.is_lease()).count();
                let now = (requests, self.recorder.position());
                if now != seen {
                    moved = Instant::now();
                } else if is_over(self) {
                    return true;
                }
                (seen, since) = (now, Instant::now());
            }
            sleep(POLL);
        }
        false
    }

    fn judge(&self, phase: Phase, expected: Option<&Outcome>) -> (Outcome, Vec<String>) {
        let changes = self.recorder.since(self.start.changes);
        let mut playback = Playback::of(phase, self.start.objects.clone(), &changes, &self.restored);
        let mut written: Vec<String> = self.requests().into_iter().filter(Exchange::wrote).map(target).collect();
        let renewed: BTreeSet<String> = written.extract_if(.., |path| playback.dead_tokens.contains(path)).collect();
        playback.count(phase, renewed.len());
        let outcome = Outcome {
            writes: written.len(),
            snapshot: Snapshot::of(&self.recorder.objects(), &self.earlier),
            creations: playback.creations,
            targets: written.into_iter().collect(),
        };
        let mut found = Vec::from_iter(playback.breaches);
        if let Some(expected) = expected {
            found.extend(outcome.snapshot.differences(&expected.snapshot));
            for key in outcome.creations.keys().chain(expected.creations.keys()).collect::<BTreeSet<_>>() {
                let [actual, needed] = [&outcome, expected].map(|it| it.creations.get(key).copied().unwrap_or(0));
                if actual != needed {
                    found.push(format!("{key} was created {actual} times, not {needed}"));
                }
            }
            let owned = super::undisturbed().into_iter().flatten().flat_map(|phase| &phase.targets).cloned().collect();
            found.extend(
                outcome.targets.difference(&owned).map(|path| format!("{path} is not the operator's to write")),
            );
        }
        (outcome, found)
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the operators' logs ---\n{}", self.crew.log());
            eprintln!(
                "FAILED: {}. To repeat: cargo xtask faults --cases 0 --depth 0 --rounds 1 --seed {}",
                self.title, self.seed
            );
        } else {
            self.crew.replace(None);
            life::clean_up(self.world);
        }
    }
}

/// Pods of the driver have random names.
fn target(exchange: Exchange) -> String {
    let path = exchange.request.path;
    if path.starts_with(PLUGIN_PODS) { PLUGIN_PODS.into() } else { path }
}
