//! A driver's whole life under faults, on real kubelets. After each phase the cluster must equal an undisturbed run's.

mod backoff;
mod crew;
mod invariants;
mod life;
mod neighbours;
mod order;
mod record;
mod run;
mod snapshot;
mod stories;
mod trouble;
mod walk;
mod witness;

use std::sync::OnceLock;

use csikeeper_testkit::Tier;
use csikeeper_testkit::seed::{ROUNDS_VARIABLE, Random, seeds};
use serde_json::{Value, json};

use self::life::{CONTROLLER, NAME, Phase};
use self::run::{Outcome, Run};
use self::trouble::Trouble;
pub(crate) use self::witness::Witness;
use crate::driver::config_map;
use crate::world::{World, assert_says, list};

/// What a removal leaves: the operator's own objects, the strangers, and the Namespace with what Kubernetes puts there.
const KEPT: [&str; 10] = [
    "ConfigMap csikeeper/csikeeper-observed",
    "ConfigMap csikeeper/neighbour-state",
    "ConfigMap default/doomed",
    "ConfigMap default/settings",
    "ConfigMap life/kube-root-ca.crt",
    "Namespace life",
    "Secret csikeeper/csikeeper-hash-key",
    "ServiceAccount life/default",
    "StorageClass stranger",
    "the pods",
];

/// About how many writes each phase takes. Counting them would let a seed mean other writes in each run.
const WRITES: [usize; 6] = [38, 50, 30, 61, 3, 24];

/// The outcome of each phase of a life with no fault, or `None` where the tier is skipped.
fn undisturbed() -> Option<&'static [Outcome]> {
    static OUTCOMES: OnceLock<Vec<Outcome>> = OnceLock::new();
    Tier::Nodes.available().then_some(())?;
    let outcomes = OUTCOMES.get_or_init(|| {
        let mut world = World::take(Tier::Nodes, 2).unwrap();
        let mut run = Run::start(&mut world, "no fault", 0);
        let outcomes = Phase::ALL.map(|phase| run.phase(phase, Trouble::None, None));
        assert_eq!(outcomes[5].snapshot.keys(), KEPT);
        outcomes.into()
    });
    Some(outcomes)
}

/// Lives once for each seed. `trouble` gets the seed, the phase, and its usual number of writes.
fn live(what: &str, seeds: impl Iterator<Item = u64>, trouble: impl Fn(u64, Phase, usize) -> Trouble) {
    let Some(expected) = undisturbed() else { return };
    for seed in seeds {
        let mut world = world!(Nodes);
        let mut run = Run::start(&mut world, what, seed);
        let mut restarted = false;
        for (phase, expected) in Phase::ALL.into_iter().zip(expected) {
            let trouble = trouble(seed, phase, WRITES[phase as usize]);
            restarted |= matches!(trouble, Trouble::RestartApiServer(_));
            run.phase(phase, trouble, Some(expected));
        }
        drop(run);
        if restarted {
            // Its controllers may back off for another half minute.
            world.discard();
        }
    }
}

fn rounds() -> impl Iterator<Item = u64> {
    seeds(ROUNDS_VARIABLE, 1)
}

#[test]
fn a_kill_after_every_write_changes_nothing() {
    live("a kill after every write", rounds().take(1), |_, _, _| Trouble::KillAlways);
}

#[test]
fn errors_lost_replies_and_broken_watches_change_nothing() {
    live("noise", rounds(), |seed, phase, writes| {
        let mut random = Random::new(seed.wrapping_mul(8).wrapping_add(phase as u64));
        // The operator waits half a minute for an answer, so only one phase has a request that gets none.
        Trouble::Noise { after: 1 + random.below(writes), hang: seed % 6 == phase as u64 }
    });
}

#[test]
#[ignore = "long: cargo xtask faults"]
fn watches_that_lag_change_nothing() {
    live("lag", rounds(), |seed, _, _| Trouble::Lag(seed));
}

/// Six seeds in a row bring each outage to each phase.
#[test]
fn outages_and_a_restore_change_nothing() {
    const OUTAGES: [fn(usize) -> Trouble; 6] = [
        Trouble::RestartApiServer,
        Trouble::Revoke,
        Trouble::CutOffLeader,
        Trouble::Kill,
        Trouble::Restore,
        Trouble::Kill,
    ];
    live("outages", rounds(), |seed, phase, writes| {
        let mut random = Random::new(seed.wrapping_mul(8).wrapping_add(phase as u64));
        OUTAGES[(usize::try_from(seed % 6).unwrap() + phase as usize) % 6](1 + random.below(writes))
    });
}

/// Seeds in a row kill after each write in turn, and leave the next operator its memory for the rest of the phase.
#[test]
#[ignore = "long: cargo xtask faults"]
fn a_single_kill_changes_nothing() {
    live("single kills", rounds(), |seed, _, writes| Trouble::Kill(1 + usize::try_from(seed % writes as u64).unwrap()));
}

#[test]
#[ignore = "long: cargo xtask faults"]
fn the_comparison_finds_each_kind_of_damage() {
    let Some(expected) = undisturbed() else { return };
    let mut world = world!(Nodes);
    let mut run = Run::start(&mut world, "damage", 0);
    run.phase(Phase::Install, Trouble::None, Some(&expected[0]));

    let world = run.world;
    let mut leaked = config_map("leaked", "a");
    leaked["metadata"]["namespace"] = json!("life");
    world.apply(&leaked);
    world.patch("configmap settings -n default", &json!({"data": {"key": "touched"}}));
    world.kubectl("delete secret/client serviceaccount/retired -n life");
    for repaired in ["secret client -n life", "serviceaccount retired -n life"] {
        world.wait(repaired, Value::is_object);
    }
    let pod = world.get("pods -n life -l app=life-node")["items"][0]["metadata"]["name"].clone();
    run.without_operator(|world| {
        world.kubectl(&format!("delete pod -n life {}", pod.as_str().unwrap()));
        world.kubectl(&format!("scale {CONTROLLER} --replicas=0"));
        world.wait("pods -n life -l app=life-controller", |pods| list(&pods["items"]).is_empty());
        let lie = json!({"status": {"lastUpdated": "2020-01-01T00:00:00Z"}});
        world.patch(&format!("sd {NAME} --subresource=status"), &lie);
    });

    let found = run.differences(Phase::Install, &expected[0]).join("\n");
    assert_says(
        &found,
        &[
            "ConfigMap life/leaked is left over",
            "ConfigMap default/settings is not the operator's, and was changed",
            "ServiceAccount life/retired was created 2 times, not 1",
            "Secret life/client got 2 new certificates, not 1",
            "life-node got 3 new pods, not 2",
            "Ready=True while life-controller",
        ],
    );
}
