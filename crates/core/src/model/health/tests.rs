//! Health and status over situations that take minutes, or broken nodes, to bring about in a cluster.

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::ObjectId;
use crate::api::{Phase, Status};
use crate::model::live_workload::WorkloadView;
use crate::model::node::{NodeSet, NodeView, Registrations};
use crate::model::pod::PodView;
use crate::object::Clock;
use crate::reconcile::status::{Findings, Reporter};
use crate::state::State;

/// The DaemonSet was created at 1000.
const NOW: i64 = 2000;

#[derive(Default)]
struct HealthInput {
    pods: Vec<Arc<PodView>>,
    cluster: NodeSet,
    ready: i64,
}

fn time(seconds: i64) -> Value {
    json!(Clock::new(seconds).time())
}

fn running(since: i64) -> Value {
    json!({"name": "driver", "ready": true, "state": {"running": {"startedAt": time(since)}}})
}

fn waiting(reason: &str) -> Value {
    json!({"name": "driver", "ready": false, "image": "i", "state": {"waiting": {"reason": reason}}})
}

impl HealthInput {
    fn node(mut self, up: bool, created: i64, registered: bool, container: &Value) -> Self {
        let name = format!("node{}", self.pods.len());
        let ready = container["ready"] == true;
        let condition =
            json!({"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": time(NOW)});
        let pod = json!({
            "metadata": {
                "name": name, "uid": name, "labels": {"pod-template-generation": "1", "controller-revision-hash": "h"},
                "ownerReferences": [{"controller": true, "kind": "DaemonSet", "name": "node", "uid": "u"}],
            },
            "spec": {"nodeName": name},
            "status": {"conditions": [condition], "containerStatuses": [container]},
        });
        self.ready += i64::from(ready && up);
        self.pods.push(Arc::new(PodView::of(&pod).unwrap()));
        Arc::make_mut(&mut self.cluster.nodes)
            .insert(name.clone(), Arc::new(NodeView { up, created, ..NodeView::of(&Value::Null) }));
        let drivers = registered.then(|| "d".to_owned()).into_iter().collect();
        self.cluster.add_registrations(name, Registrations(drivers));
        self
    }

    fn healthy() -> Self {
        Self::default().node(true, 0, true, &running(0))
    }

    fn health(&self, clock: &Clock) -> Health {
        let desired = i64::try_from(self.pods.len()).unwrap();
        let workload = WorkloadView {
            uid: "u".into(),
            created: 1000,
            observed: true,
            desired,
            updated: desired,
            ready: self.ready,
            available: self.ready,
            template_generation: Some(1),
            ..WorkloadView::default()
        };
        assess(&subject("node"), Some(&workload), &self.pods, &[], &self.cluster, clock)
    }

    /// The status, and when it runs out.
    fn status(&self, now: i64, previous: &Status) -> (Status, Option<i64>) {
        let clock = Clock::new(now);
        (report(vec![self.health(&clock)], previous, &clock), clock.next())
    }

    fn ready(&self, now: i64) -> String {
        brief(&self.status(now, &Status::default()).0, "Ready")
    }
}

fn subject(name: &str) -> Subject {
    Subject {
        id: ObjectId::new("apps", "DaemonSet", Some("ns"), name),
        component: name.into(),
        drivers: vec!["d".into()],
        is_on_nodes: true,
    }
}

fn report(workloads: Vec<Health>, previous: &Status, clock: &Clock) -> Status {
    let findings = Findings { workloads, ..Findings::default() };
    Reporter { generation: 1, previous, state: &State::new(&[]), clock }.managed(&findings, "1.0")
}

fn brief(status: &Status, type_: &str) -> String {
    status.condition(type_).map(|condition| format!("{} {}", condition.status, condition.reason)).unwrap()
}

#[test]
fn a_node_that_is_down_is_listed_and_does_not_count() {
    let input = HealthInput::healthy().node(false, 0, true, &running(0));
    let (status, _) = input.status(NOW, &Status::default());
    assert_eq!(brief(&status, "Ready"), "True AsExpected");
    let nodes = status.nodes.unwrap();
    assert_eq!((nodes.desired, nodes.registered, nodes.problems[0].reason.as_str()), (2, 1, "NodeDown"));
    assert_eq!(HealthInput::default().node(false, 0, true, &running(0)).ready(NOW), "False Deploying");
}

#[test]
fn a_new_node_has_two_minutes_unless_it_is_older_than_the_plugin() {
    let joined = HealthInput::healthy().node(true, NOW, false, &running(0));
    assert_eq!(joined.ready(NOW + 119), "True AsExpected");
    assert_eq!(joined.status(NOW, &Status::default()).1, Some(NOW + 120));
    assert_eq!(joined.ready(NOW + 120), "False NotRegistered");
    assert_eq!(HealthInput::healthy().node(true, 999, false, &running(0)).ready(1010), "False NotRegistered");
}

#[test]
fn a_pod_is_not_trusted_between_crashes_though_its_registration_remains() {
    let mut restarted = running(NOW);
    restarted["lastState"] = json!({"terminated": {"exitCode": 2, "reason": "Error", "message": "password=hunter2"}});
    let input = HealthInput::default().node(true, 0, true, &restarted);
    assert_eq!(input.ready(NOW + 9), "False PodsFailing");
    assert!(!json!(input.status(NOW, &Status::default()).0).to_string().contains("hunter2"));
    assert_eq!(input.ready(NOW + 10), "True AsExpected");
}

#[test]
fn a_kubelets_message_that_can_quote_a_secret_is_left_out() {
    for (reason, is_shown) in
        [("PostStartHookError", false), ("RunContainerError", false), ("CreateContainerConfigError", true)]
    {
        let mut container = waiting(reason);
        container["state"]["waiting"]["message"] = json!("hunter2");
        let status = json!(HealthInput::default().node(true, 0, false, &container).status(NOW, &Status::default()).0)
            .to_string();
        assert_eq!((status.contains(reason), status.contains("hunter2")), (true, is_shown));
    }
}

#[test]
fn a_fault_that_may_pass_is_degraded_after_two_minutes_and_status_stays_still_until_then() {
    let (first, next) =
        HealthInput::healthy().node(true, 0, false, &waiting("ErrImagePull")).status(NOW, &Status::default());
    assert_eq!((brief(&first, "Degraded").as_str(), next), ("False AsExpected", Some(NOW + 120)));

    let backing_off = HealthInput::healthy().node(true, 0, false, &waiting("ImagePullBackOff"));
    assert_eq!(backing_off.status(NOW + 119, &first).0, first);
    let (later, next) = backing_off.status(NOW + 120, &first);
    assert_eq!(
        (brief(&later, "Degraded").as_str(), later.phase, next),
        ("True PodsFailing", Some(Phase::Failed), None)
    );
    assert!(later.condition("Stalled").is_none());
}

#[test]
fn a_pod_that_never_starts_is_named_after_a_minute() {
    let input = HealthInput::default().node(true, 0, false, &waiting("ContainerCreating"));
    assert_eq!(input.ready(NOW + 59), "False Deploying");
    let fault = input.health(&Clock::new(NOW + 60)).fault.unwrap();
    assert!(fault.message().contains("container driver not ready (ContainerCreating)"), "{fault}");
}

#[test]
fn the_first_component_to_finish_does_not_make_the_whole_available() {
    let clock = Clock::new(NOW);
    let silent = assess(&subject("other"), None, &[], &[], &NodeSet::default(), &clock);
    let status = report(vec![HealthInput::healthy().health(&clock), silent], &Status::default(), &clock);
    assert_eq!(brief(&status, "Available"), "Unknown Deploying");
    assert_eq!(status.versions.iter().map(|version| version.name.as_str()).collect::<Vec<_>>(), ["node"]);
}

#[test]
fn one_node_plugin_without_nodes_is_fine_and_all_of_them_is_not() {
    let clock = Clock::new(NOW);
    let (linux, windows) = (HealthInput::healthy().health(&clock), HealthInput::default().health(&clock));
    assert_eq!((&windows.pending, windows.available), (&None, Some(true)));
    assert_eq!(no_nodes("d", &[linux, windows.clone()], &NodeSet::default()), None);
    let problem = no_nodes("d", &[windows], &NodeSet::default()).unwrap();
    assert_eq!(problem.reason(), crate::Reason::NoNodes);
    assert!(problem.message().contains("node plugin node matches no node"), "{problem}");
}

#[test]
fn at_most_ten_nodes_are_listed_and_those_that_count_come_first() {
    let down = (0..20).fold(HealthInput::default(), |input, _| input.node(false, 0, true, &running(0)));
    let (status, _) = down.node(true, 0, false, &running(0)).status(NOW, &Status::default());
    let problems = status.nodes.unwrap().problems;
    assert_eq!((problems.len(), problems[0].name.as_str()), (10, "node20"));
}

#[test]
fn only_short_runs_in_a_row_are_a_crash_loop() {
    for (restarts, ran, looping) in [(1, 1, false), (2, 1, true), (9, 1000, false)] {
        let mut container = running(NOW);
        container["restartCount"] = json!(restarts);
        container["lastState"] =
            json!({"terminated": {"exitCode": 1, "startedAt": time(NOW - ran), "finishedAt": time(NOW)}});
        let pod = HealthInput::default().node(true, 0, true, &container).pods.remove(0);
        assert_eq!((pod.hopeless, pod.has_only_stumbled()), (looping, !looping), "{restarts} after {ran} s");
    }
}
