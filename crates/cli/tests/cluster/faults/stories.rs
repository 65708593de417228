//! Shorter stories under faults: an adoption with renames, an eviction, the SnapshotStack and PMEM-CSI. After each step the cluster
//! must equal that of an undisturbed telling.

use std::time::{Duration, Instant};

use csikeeper_testkit::sample;
use serde_json::{Value, json};

use super::crew::Crew;
use super::record::{Objects, Recorder, of_kind};
use super::snapshot::Snapshot;
use super::trouble::{Kills, lag, noise};
use super::{Witness, rounds};
use crate::driver::{Driver, uid, volume_of};
use crate::world::{World, condition, list};

const PATIENCE: Duration = Duration::from_mins(3);
/// How long nothing may have changed for a step to be over.
const STILLNESS: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug)]
enum Trouble {
    None,
    KillAlways,
    /// Errors, lost replies and watches that lag.
    Noise(u64),
}

/// One run through a story.
struct Telling<'a> {
    world: &'a World,
    crew: Crew,
    trouble: Trouble,
    kills: Kills,
    recorder: Recorder,
    earlier: Objects,
    /// What each step has left in the undisturbed telling, as far as that has come.
    expected: &'a mut Vec<Snapshot>,
    steps: usize,
}

struct Story {
    /// What it records besides the usual kinds, after `prepare` has made them exist.
    kinds: &'static [(&'static str, &'static str, &'static str)],
    prepare: fn(&World),
    tell: fn(&mut Telling<'_>),
}

const ADOPTION: Story = Story { kinds: &[], prepare: |_| (), tell: adopt_rename_and_split };
const EVICTION: Story = Story { kinds: &[], prepare: |_| (), tell: evict_and_upgrade };
const SNAPSHOT_STACK: Story = Story {
    kinds: &[
        ("apiextensions.k8s.io", "v1", "CustomResourceDefinition"),
        ("policy", "v1", "PodDisruptionBudget"),
        ("", "v1", "ResourceQuota"),
        ("", "v1", "Service"),
    ],
    prepare: |_| (),
    tell: keep_a_snapshot_stack,
};
const PMEM: Story = Story {
    kinds: &[("pmem-csi.intel.com", "v1beta1", "PmemCSIDeployment")],
    prepare: |world| drop(world.succeed(&["install", "--pmem"])),
    tell: keep_pmem_csi,
};

#[test]
#[ignore = "long: cargo xtask faults"]
fn an_adoption_a_rename_and_a_split_survive_a_kill_after_every_write() {
    ADOPTION.tell_under(world!(Nodes), [Trouble::KillAlways]);
}

#[test]
#[ignore = "long: cargo xtask faults"]
fn an_eviction_survives_a_kill_after_every_write_and_errors() {
    EVICTION.tell_under(world!(Nodes), [Trouble::KillAlways].into_iter().chain(rounds().map(Trouble::Noise)));
}

#[test]
#[ignore = "long: cargo xtask faults"]
fn the_snapshot_stack_and_pmem_csi_survive_a_kill_after_every_write() {
    SNAPSHOT_STACK.tell_under(world!(ControlPlane), [Trouble::KillAlways]);
    PMEM.tell_under(world!(ControlPlane), [Trouble::KillAlways]);
}

#[test]
#[ignore = "long: cargo xtask faults"]
fn each_story_survives_errors_and_watches_that_lag() {
    ADOPTION.tell_under(world!(Nodes), rounds().map(Trouble::Noise));
    SNAPSHOT_STACK.tell_under(world!(ControlPlane), rounds().map(Trouble::Noise));
    PMEM.tell_under(world!(ControlPlane), rounds().map(Trouble::Noise));
}

fn adopt_rename_and_split(telling: &mut Telling<'_>) {
    let (world, mut driver) = (telling.world, Driver::new("story"));
    driver.spec()["adopt"] = json!(true);
    driver.spec()["rollout"] = json!({"settleSeconds": 1, "maxUnavailable": 1});
    world.kubectl("create namespace story");
    world.pipe("apply -f -", &sample::manifests(&driver.options));
    let writer = driver.writer("writer", "node2").to_string();
    world.pipe("create -f -", &writer);
    world.kubectl("wait --for=condition=Ready pod/writer --timeout=2m");
    world.kubectl("rollout status daemonset/story-node -n story --timeout=2m");
    let (witness, resource) = (Witness::start(world, &driver), "sd story.example.com");
    let pods = || list(&world.get("pods -n story")["items"]).iter().map(|pod| uid(pod).clone()).collect::<Vec<_>>();

    let adopted = pods();
    world.apply(&driver.resource);
    telling.until(resource, "AsExpected");
    assert_eq!(pods(), adopted);
    world.apply(&driver.with_plugins(&[("renamed", &[])]).resource);
    telling.until(resource, "AsExpected");
    world.apply(&driver.with_plugins(&[("renamed", &["node1"]), ("other", &["node2"])]).resource);
    telling.until(resource, "AsExpected");

    assert_eq!(world.get("pod writer")["status"]["phase"], "Running", "a write failed");
    world.kubectl(&format!("delete {resource} --wait=false"));
    world.pipe("delete --wait=false -f -", &writer);
    telling.until_gone(resource);
    witness.assert_rules_kept(1);
    world.kubectl("delete namespace story --timeout=2m");
}

fn evict_and_upgrade(telling: &mut Telling<'_>) {
    let (world, mut driver, resource) = (telling.world, Driver::fragile("story"), "sd story.example.com");
    driver.spec()["rollout"] = json!({"strategy": "Evict", "settleSeconds": 1, "maxUnavailable": 1});
    world.apply(&driver.resource);
    telling.until(resource, "AsExpected");
    world.run_applications(&[driver.application("a", "node1"), driver.application("b", "node2")]);
    let witness = Witness::start(world, &driver);

    world.apply(&driver.with_flag("--v=3").resource);
    telling.until(resource, "AsExpected");
    assert_eq!(world.closed_nodes(), [""; 0]);
    world.kubectl("delete statefulsets a b --cascade=foreground");
    world.kubectl(&format!("delete {resource} --wait=false"));
    telling.until_gone(resource);
    witness.assert_rules_kept(1);
    assert_eq!(witness.io_errors(), [].into());
    world.kubectl("delete namespace story --timeout=2m");
}

fn keep_a_snapshot_stack(telling: &mut Telling<'_>) {
    let (world, resource) = (telling.world, "snapshotstack cluster");
    let (metadata, spec) = (json!({"name": "cluster"}), json!({"webhook": {"enabled": false}}));
    world.apply(
        &json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "SnapshotStack", "metadata": metadata, "spec": spec}),
    );
    telling.until(resource, "Unschedulable");

    let spec = json!({"source": {"persistentVolumeClaimName": "data"}});
    let snapshot = json!({"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot", "metadata": metadata, "spec": spec});
    world.apply(&snapshot);
    world.kubectl(&format!("delete {resource} --wait=false"));
    telling.until(resource, "VolumesInUse");
    assert!(world.get("deployment snapshot-controller -n csikeeper").is_object());

    world.pipe("delete -f -", &snapshot.to_string());
    telling.until_gone(resource);
    let names = ["volumesnapshots", "volumesnapshotcontents", "volumesnapshotclasses"];
    world.kubectl(&format!("delete crd {}", names.map(|name| format!("{name}.snapshot.storage.k8s.io")).join(" ")));
}

/// Deleting the CRD is an uninstall of the operator, and must leave the driver. Its objects have owner references.
fn keep_pmem_csi(telling: &mut Telling<'_>) {
    let (world, resource) = (telling.world, "pcd story");
    let metadata = json!({"name": "story"});
    let deployment =
        json!({"apiVersion": "pmem-csi.intel.com/v1beta1", "kind": "PmemCSIDeployment", "metadata": metadata});
    world.apply(&deployment);
    telling.until(resource, "Unschedulable");
    let objects = |world: &World| world.get("daemonsets,deployments,csidrivers -A -l csikeeper.io/owner=story");
    let before: Vec<Value> = list(&objects(world)["items"]).iter().map(|object| uid(object).clone()).collect();
    assert_eq!(before.len(), 4);

    world.apply(&volume_of("story", "data"));
    world.kubectl("delete crd pmemcsideployments.pmem-csi.intel.com --wait=false");
    telling.until_gone("crd pmemcsideployments.pmem-csi.intel.com");
    let left = objects(world);
    assert!(
        list(&left["items"]).iter().map(uid).eq(&before) && !left.to_string().contains("ownerReferences"),
        "{left}"
    );

    let kinds = "daemonsets,deployments,csidrivers,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings";
    world.kubectl(&format!("delete {kinds} -A -l csikeeper.io/owner=story"));
    world.kubectl("delete configmaps -n csikeeper -l csikeeper.io/state-of=story");
    world.kubectl("delete pv data");
}

impl Story {
    fn tell_under(&self, mut world: World, troubles: impl IntoIterator<Item = Trouble>) {
        world.rest();
        world.stop();
        let mut expected = Vec::new();
        for trouble in [Trouble::None].into_iter().chain(troubles) {
            (self.prepare)(&world);
            let (recorder, mut crew) =
                (Recorder::with(world.cluster(), &["story"], self.kinds), Crew::new(world.cluster()));
            crew.restart(|proxy| match trouble {
                Trouble::None => {}
                Trouble::KillAlways => proxy.hold_after(1),
                Trouble::Noise(seed) => {
                    proxy.inject(noise(seed, false));
                    proxy.lag_watches(lag(seed));
                }
            });
            let (earlier, kills, expected) = (recorder.objects(), Kills::default(), &mut expected);
            (self.tell)(&mut Telling { world: &world, crew, trouble, kills, recorder, earlier, expected, steps: 0 });
        }
    }
}

impl Telling<'_> {
    /// Lets the operator work until the resource's Ready condition has this reason, and nothing moves.
    #[track_caller]
    fn until(&mut self, resource: &str, reason: &str) {
        self.finish_step(resource, |found| {
            found["status"]["observedGeneration"] == found["metadata"]["generation"]
                && condition(&found["status"], "Ready")["reason"] == reason
        });
    }

    #[track_caller]
    fn until_gone(&mut self, resource: &str) {
        self.finish_step(resource, Value::is_null);
    }

    #[track_caller]
    fn finish_step(&mut self, resource: &str, is_over: impl Fn(&Value) -> bool) {
        let began = Instant::now();
        let (mut position, mut since) = (self.recorder.position(), began);
        let snapshot = loop {
            if let Some(write) = self.crew.proxy().held() {
                self.kills.kill_again(&mut self.crew, Some(write));
                since = Instant::now();
            }
            if since.elapsed() > STILLNESS {
                let (objects, found) = (self.recorder.objects(), self.world.get(resource));
                let snapshot = Snapshot::of(&objects, &self.earlier);
                let differences = self.expected.get(self.steps).map(|it| snapshot.differences(it)).unwrap_or_default();
                let is_stopping = of_kind(&objects, "Pod").any(|pod| pod["metadata"]["deletionTimestamp"].is_string());
                if is_over(&found) && position == self.recorder.position() && !is_stopping && differences.is_empty() {
                    break snapshot;
                }
                assert!(began.elapsed() < PATIENCE, "{differences:#?}\n{}", found["status"]["conditions"]);
                (position, since) = (self.recorder.position(), Instant::now());
            }
            std::thread::sleep(Duration::from_millis(20));
        };
        if self.steps == self.expected.len() {
            self.expected.push(snapshot);
        }
        self.steps += 1;
        let faults = self.crew.requests(0).iter().filter(|exchange| exchange.fault.is_some()).count();
        let (trouble, kills) = (self.trouble, self.kills.writes.len());
        eprintln!("{resource} with {trouble:?}, step {}: {kills} kills and {faults} faults so far", self.steps);
    }
}

impl Drop for Telling<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the operators' logs ---\n{}", self.crew.log());
            eprintln!("FAILED: step {} with {:?}", self.steps + 1, self.trouble);
        }
    }
}
