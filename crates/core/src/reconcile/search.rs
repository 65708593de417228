//! An exhaustive search of a small cluster for a break of the two rules, with the real decisions of every stage.
//!
//! `world` is the cluster and what Kubernetes does in it, `operator` runs a reconcile on it, and `rules` judges it
//! without any of the operator's code. `docs/internals/reliability.md` says what the model leaves out.

mod objects;
mod operator;
mod rules;
mod spec;
mod world;

use std::collections::{HashSet, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use csikeeper_testkit::seed::DEPTH_VARIABLE;

use self::operator::Sabotage;
use self::spec::Spec;
use self::world::Happening::{Apply, Delete, Lag, LoseState, Pause, Protect, Release, Stall, ToggleNode, Use};
use self::world::{Happening, World};
use crate::api::RolloutStrategy;
use crate::object::Digest;

/// A calm cluster converges in far fewer steps.
const CALM_STEPS: usize = 200;

struct Search {
    max_unavailable: i32,
    strategy: Option<RolloutStrategy>,
    /// What is there at the start, besides the driver.
    start: &'static [Happening],
    happenings: Vec<Happening>,
    depth: usize,
    sabotage: Option<Sabotage>,
}

/// The steps that lead to a world, last first.
struct Trail(String, Option<Rc<Trail>>);

impl Search {
    fn new(depth: usize, start: &'static [Happening], happenings: impl IntoIterator<Item = Happening>) -> Self {
        let happenings = happenings.into_iter().collect();
        Self { max_unavailable: 1, strategy: None, start, happenings, depth, sabotage: None }
    }

    /// Tries every order of up to `depth` happenings and any number of steps of the operator, of Kubernetes and of
    /// time. The operator may crash after each write. Returns the number of worlds, or the history of a bad one.
    fn run(&self) -> Result<usize, String> {
        let mut first = self.settle(World::new(self.max_unavailable), &mut HashSet::new()).unwrap();
        for happening in self.start {
            first = first.after(*happening).unwrap();
        }
        let (mut seen, mut converging) = (HashSet::from([first.key()]), HashSet::new());
        let mut level = VecDeque::from([(first, None)]);
        // A world is first met with the most happenings left, so it is never worth a second look.
        for happenings_left in (0..=self.depth).rev() {
            let mut next = Vec::new();
            while let Some((world, trail)) = level.pop_front() {
                let fail = |problem: String| format!("{problem}, after:\n{}\n{world}", Trail::show(trail.clone()));
                rules::check(&world).map_err(fail)?;
                let steps = self.steps(&world);
                let is_at_rest = steps.iter().all(|(_, after)| after.key() == world.key());
                if is_at_rest && world.closures != [None; 3] {
                    return Err(fail("a node stays closed".into()));
                }
                // Convergence takes a good spec, which is one more happening.
                if self.sabotage.is_none() && (is_at_rest || happenings_left > 0) {
                    self.settle(world.calmed(), &mut converging).map_err(fail)?;
                }
                for (step, after) in steps.into_iter().filter(|(_, after)| seen.insert(after.key())) {
                    level.push_back((after, Some(Rc::new(Trail(step, trail.clone())))));
                }
                for happening in self.happenings.iter().filter(|_| happenings_left > 0) {
                    let step = || Some(Rc::new(Trail(format!("* {happening:?}"), trail.clone())));
                    next.extend(world.after(*happening).map(|after| (after, step())));
                }
            }
            level.extend(next.into_iter().filter(|(world, _)| seen.insert(world.key())));
        }
        Ok(seen.len())
    }

    /// What can happen by itself.
    fn steps(&self, world: &World) -> Vec<(String, World)> {
        let mut steps = operator::reconcile(world, self.strategy, self.sabotage);
        // Under Evict, each node's turn can time out at each of its steps, and those orders multiply. So there, a
        // timeout that overtakes the operator counts as a happening.
        let is_behind =
            self.strategy == Some(RolloutStrategy::Evict) && steps.iter().any(|(_, after)| after.key() != world.key());
        steps.extend([
            ("controllers act".into(), world.with_controllers_done()),
            ("pods start".into(), world.with_pods_started()),
        ]);
        steps.push(("watches catch up".into(), world.caught_up()));
        steps.extend((world.is_idle() && !is_behind).then(|| ("time passes".into(), world.later())));
        steps
    }

    /// Runs a world in which nothing more happens until it stands still, and judges where it has come to.
    fn settle(&self, mut world: World, converging: &mut HashSet<Digest>) -> Result<World, String> {
        let mut path = Vec::new();
        for _ in 0..CALM_STEPS {
            if converging.contains(&world.key()) {
                converging.extend(path);
                return Ok(world);
            }
            path.push(world.key());
            let prompt = World { is_up: [true; 3], ..world.with_controllers_done().with_pods_started() };
            let mut next =
                operator::reconcile(&prompt, self.strategy, self.sabotage).pop().map_or(prompt, |(_, after)| after);
            if next.key() == world.key() {
                next = world.later();
            }
            if next.key() == world.key() {
                rules::check_converged(&world).map_err(|problem| format!("{problem} in {world}"))?;
                converging.extend(path);
                return Ok(world);
            }
            world = next;
        }
        Err(format!("it never stands still in {world}"))
    }

    fn assert_safe(mut self) {
        self.depth += std::env::var(DEPTH_VARIABLE).map_or(0, |text| text.parse().unwrap());
        let began = Instant::now();
        let worlds = self.run().unwrap_or_else(|history| panic!("{history}"));
        eprintln!(
            "{}: {worlds} worlds after {} and up to {} happenings, in {:.0?}",
            std::thread::current().name().unwrap_or_default(),
            self.start.len(),
            self.depth,
            began.elapsed()
        );
    }

    fn assert_finds(self, sabotage: Sabotage, words: &str) {
        let history = Self { sabotage: Some(sabotage), ..self }.run().expect_err(&format!("{sabotage:?}"));
        assert!(history.starts_with(words), "{history}");
    }
}

impl Trail {
    fn show(mut trail: Option<Rc<Self>>) -> String {
        let mut steps = Vec::new();
        while let Some(step) = trail {
            steps.insert(0, format!("  {}", step.0));
            trail = step.1.clone();
        }
        steps.join("\n")
    }
}

/// Specs that take something away and deletions, while volumes come and go and the state is lost.
fn taking_away(start: &'static [Happening]) -> Search {
    let specs = [
        Spec::Base,
        Spec::NoPlugin,
        Spec::NoSecondPlugin,
        Spec::NoSecondDriver,
        Spec::Narrowed,
        Spec::RenamedAndNarrowed,
        Spec::NoAttacher,
        Spec::ScaledToZero,
        Spec::NoAccount,
        Spec::RenamedController,
    ];
    let others = [Delete, LoseState, Use(0), Use(1), Release(0), Release(1)];
    Search::new(1, start, specs.map(Apply).into_iter().chain(others))
}

/// Good and bad releases and pauses, with these `troubles`.
fn releasing(start: &'static [Happening], troubles: &[Happening]) -> Search {
    let specs = [Spec::Base, Spec::Upgraded, Spec::Crashing, Spec::Silent, Spec::KillsNodes];
    Search::new(1, start, specs.map(Apply).into_iter().chain([Pause]).chain(troubles.iter().copied()))
}

#[test]
fn nothing_is_taken_from_a_volume() {
    taking_away(&[Use(0), Use(1)]).assert_safe();
}

#[test]
fn nothing_is_taken_from_a_volume_that_appears_meanwhile() {
    taking_away(&[]).assert_safe();
    Search::new(2, &[], [Apply(Spec::Narrowed), Apply(Spec::NoAttacher), Delete, Use(0)]).assert_safe();
}

#[test]
fn no_sequence_of_releases_takes_down_more_nodes_than_allowed() {
    releasing(&[], &[Stall, ToggleNode(0)]).assert_safe();
    releasing(&[Apply(Spec::Crashing)], &[Stall, ToggleNode(0)]).assert_safe();
}

/// No node fails or stalls here. Without the state, nothing would tell whether the gate had broken it.
#[test]
fn a_loss_of_the_state_takes_down_no_more_nodes() {
    releasing(&[], &[LoseState]).assert_safe();
}

#[test]
fn with_a_larger_budget_an_unproven_template_is_still_on_one_node() {
    Search { max_unavailable: 2, ..releasing(&[], &[Stall, ToggleNode(0)]) }.assert_safe();
}

#[test]
fn nodes_move_between_daemon_sets_one_at_a_time() {
    let specs = [Spec::Base, Spec::Split, Spec::SplitAndCrashing, Spec::Renamed];
    Search::new(1, &[Use(0)], specs.map(Apply).into_iter().chain([Delete, Stall])).assert_safe();
}

#[test]
fn watches_of_workloads_and_pods_that_lag_break_neither_rule() {
    releasing(&[], &[Lag, ToggleNode(0)]).assert_safe();
    Search::new(1, &[Use(0), Apply(Spec::Renamed)], [Lag]).assert_safe();
    Search::new(0, &[Use(0), Apply(Spec::Split)], [Lag, Delete]).assert_safe();
}

#[test]
fn no_plugin_is_replaced_under_a_mount_that_would_die() {
    let search = Search::new(1, &[Apply(Spec::Upgraded)], [Apply(Spec::Crashing), Use(0), Release(0)]);
    Search { strategy: Some(RolloutStrategy::WhenIdle), ..search }.assert_safe();
}

/// An upgrade has begun while a pod has a volume mounted.
fn evicting(happenings: impl IntoIterator<Item = Happening>) -> Search {
    Search { strategy: Some(RolloutStrategy::Evict), ..Search::new(1, &[Use(0), Apply(Spec::Upgraded)], happenings) }
}

#[test]
fn eviction_breaks_no_mount_and_no_budget_and_leaves_no_node_closed() {
    let specs = [Spec::Base, Spec::Crashing].map(Apply);
    evicting(specs.into_iter().chain([Use(0), Protect, Pause, Delete])).assert_safe();
}

#[test]
fn a_failure_during_an_eviction_breaks_no_mount_and_leaves_no_node_closed() {
    evicting([LoseState, ToggleNode(2), Stall]).assert_safe();
}

#[test]
fn the_search_finds_each_safeguard_that_is_removed() {
    let applying = |specs: &[Spec]| Search::new(2, &[], specs.iter().copied().map(Apply));
    let racing = || Search::new(2, &[], [Apply(Spec::Narrowed), Use(0)]);
    racing().assert_finds(Sabotage::NoGuardAtTheWrite, "a volume is stranded");
    racing().assert_finds(Sabotage::TrustTheWatches, "a volume is stranded");
    evicting([Pause]).assert_finds(Sabotage::NeverOpen, "too many nodes are closed");
    applying(&[Spec::Split]).assert_finds(Sabotage::NoHandover, "too many nodes");
    applying(&[Spec::Crashing, Spec::Silent]).assert_finds(Sabotage::BlameTheNode, "too many nodes");
    applying(&[Spec::KillsNodes]).assert_finds(Sabotage::OverlookDownNodes, "too many nodes");
    Search { max_unavailable: 2, ..applying(&[Spec::Crashing]) }
        .assert_finds(Sabotage::NoCanary, "an unproven template");
}
