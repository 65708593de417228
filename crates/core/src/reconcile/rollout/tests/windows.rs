use serde_json::{Value, json};

use super::rig::Rig;
use super::stages::{controller_wait, observation, upgrading};
use crate::object::Clock;
use crate::reconcile::RolloutPhase;
use crate::reconcile::rollout::plugins::Observation;
use crate::reconcile::scenario::*;
use crate::state::Fault;

/// The window opens this long after the scenario's present, which is 03:46:40.
const OPENS_IN: i64 = 800;

fn rollout() -> Value {
    json!({"windows": [{"start": "04:00", "end": "04:01"}], "maxUnavailable": 1})
}

#[test]
fn no_node_is_started_outside_a_window_and_one_that_has_begun_finishes() {
    let mut rig = Rig::new(&rollout(), &[]);
    assert_eq!(rig.run(), [""; 0]);
    rig.assert_waits("WaitingForWindow", "the next one opens at 1970-01-02T04:00:00Z");
    assert!(rig.scenario.request.clock.next().is_some_and(|next| next <= NOW + OPENS_IN));

    assert_eq!(rig.after(OPENS_IN), ["replace node-a"]);
    rig.start_plugin("a");
    assert_eq!(rig.after(60), [""; 0]);
    assert!(rig.scenario.state.rollout.gate.proven);
    rig.assert_waits("WaitingForWindow", "1970-01-03T04:00:00Z");
}

#[test]
fn a_broken_plugin_and_a_rollback_do_not_wait() {
    let mut rig = Rig::new(&rollout(), &[]);
    rig.edit("Pod", "node-b", &cannot_start());
    assert_eq!(rig.run(), ["replace node-b"]);

    let mut rig = Rig::new(&rollout(), &[]);
    let state = &mut rig.scenario.state;
    state.good.clone_from(&state.target);
    state.fail(Fault::on("b", "it crashed"), &rig.scenario.request.settings.rollout, true);
    assert_eq!(rig.run(), ["replace node-a"]);
}

#[test]
fn the_daemon_set_keeps_its_template_until_the_window_unless_a_plugin_is_broken() {
    let waiting = || {
        let mut scenario = upgrading(&[csi_driver(), controller("v1"), node_plugin("node", "v2")]);
        scenario.request.settings.rollout = serde_json::from_value(rollout()).unwrap();
        assert!(!controller_wait(&mut scenario).outcome.releases_nodes);
        scenario
    };
    let mut scenario = waiting();
    let Observation::Idle(Some(wait)) = observation(&mut scenario, true) else { panic!("it does not wait") };
    assert_eq!(wait.phase, RolloutPhase::WaitingForWindow(Some(NOW + OPENS_IN)));
    scenario.request.clock = Clock::new(NOW + OPENS_IN);
    assert!(controller_wait(&mut scenario).outcome.releases_nodes);

    let mut scenario = waiting();
    scenario.edit(&pod_of(&node_plugin("node", "v1"), "a").id(), &cannot_start());
    assert!(controller_wait(&mut scenario).outcome.releases_nodes);
}
