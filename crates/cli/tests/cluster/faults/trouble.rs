//! What is done to the operator during a phase.

use std::fmt;
use std::time::{Duration, Instant};

use csikeeper_testkit::proxy::{Ending, Exchange, Fault, Proxy, Request};
use csikeeper_testkit::seed::Random;
use serde_json::{Value, json};

use super::crew::Crew;
use super::life::{NAME, Phase, RESOURCE};
use super::run::Run;
use crate::driver::uid;
use crate::world::{assert_says, list, until};

/// A number is that of the phase's write after which it strikes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Trouble {
    None,
    KillAlways,
    Kill(usize),
    /// Random faults throughout. After a write, some watches break, and with `hang` the next write gets no answer.
    Noise {
        after: usize,
        hang: bool,
    },
    /// Each kind's watch is late by a time of its own, which this seed fixes.
    Lag(u64),
    RestartApiServer(usize),
    /// The rights to some kinds go, until the operator has been refused several times.
    Revoke(usize),
    CutOffLeader(usize),
    Restore(usize),
}

/// A trouble in progress.
pub(super) struct Disturbance {
    trouble: Trouble,
    struck: bool,
    kills: Kills,
}

#[derive(Default)]
pub(super) struct Kills {
    /// The writes after which the operator was killed.
    pub(super) writes: Vec<Request>,
    spared: usize,
}

const MOST_KILLS: usize = 150;
/// One request in so many has a fault.
const NOISE: usize = 10;
const FAULTS: [Fault; 8] = [
    Fault::Refuse(409),
    Fault::Refuse(429),
    Fault::Refuse(500),
    Fault::Disconnect,
    Fault::LoseReply,
    Fault::FailAfter(500),
    Fault::FailAfter(504),
    Fault::Delay(Duration::from_millis(700)),
];
const REVOCABLE: [&[&str]; 5] = [
    &["daemonsets", "deployments"],
    &["configmaps"],
    &["secrets"],
    &["pods", "csinodes"],
    &["storageclasses", "rolebindings", "persistentvolumes"],
];

impl Disturbance {
    pub(super) fn arm(trouble: Trouble, phase: Phase, run: &mut Run<'_>) -> Self {
        let seed = run.random.below(usize::MAX) as u64;
        let prepare = |proxy: &Proxy| match trouble {
            Trouble::None => {}
            Trouble::Lag(seed) => proxy.lag_watches(lag(seed)),
            Trouble::KillAlways => proxy.hold_after(1),
            Trouble::Noise { after, .. } => {
                proxy.inject(noise(seed, false));
                proxy.hold_after(after);
            }
            Trouble::Kill(after)
            | Trouble::RestartApiServer(after)
            | Trouble::Revoke(after)
            | Trouble::CutOffLeader(after)
            | Trouble::Restore(after) => proxy.hold_after(after),
        };
        if matches!(trouble, Trouble::CutOffLeader(_)) {
            run.crew.replace(None);
            run.world.kubectl("delete lease csikeeper -n csikeeper --ignore-not-found");
            let leader = run.crew.spawn(&[], |_| {});
            leader.operator.says("leading as");
            prepare(&leader.proxy);
            run.crew.replace(Some(leader));
        } else if phase == Phase::Install {
            run.crew.restart(prepare);
        } else {
            prepare(run.crew.proxy());
        }
        Self { trouble, struck: matches!(trouble, Trouble::None | Trouble::Lag(_)), kills: Kills::default() }
    }

    /// Strikes if the operator has come to the write, or with `now` if it has not struck yet. Returns whether it did.
    pub(super) fn step(&mut self, run: &mut Run<'_>, now: bool) -> bool {
        let write = run.crew.proxy().held();
        if write.is_none() && (self.struck || !now) {
            return false;
        }
        self.struck = true;
        match self.trouble {
            Trouble::None | Trouble::Lag(_) => {}
            Trouble::KillAlways => self.kills.kill_again(&mut run.crew, write),
            Trouble::Kill(_) => {
                self.kills.writes.extend(write);
                run.crew.restart(|_| {});
            }
            Trouble::Noise { hang, .. } => {
                let endings = [Some(Ending::Drop), None, Some(Ending::Expire), None];
                let mut endings = endings.into_iter().cycle().skip(run.random.below(4));
                assert!(run.crew.proxy().end_watches(|| endings.next().flatten()) > 0);
                run.crew.proxy().inject(noise(run.random.below(usize::MAX) as u64, hang));
                run.crew.proxy().resume();
            }
            Trouble::RestartApiServer(_) => {
                run.crew.proxy().resume();
                run.world.cluster().restart_api_server().unwrap();
            }
            Trouble::Revoke(_) => revoke(run),
            Trouble::CutOffLeader(_) => cut_off_leader(run),
            Trouble::Restore(_) => restore(run),
        }
        true
    }
}

impl Kills {
    /// Before it deletes a pod, the operator stores the time. One that takes over a second to start would store a new
    /// time for ever, so it survives a write that it has died of four times in a row.
    pub(super) fn kill_again(&mut self, crew: &mut Crew, write: Option<Request>) {
        self.writes.extend(write);
        let is_stuck = self.writes.iter().rev().take_while(|write| Some(*write) == self.writes.last()).count() >= 4;
        assert!(self.writes.len() < MOST_KILLS, "it makes no progress: {:#?}", &self.writes[MOST_KILLS - 10..]);
        self.spared += usize::from(is_stuck);
        crew.restart(|proxy| proxy.hold_after(if is_stuck { 2 } else { 1 }));
    }
}

impl fmt::Display for Disturbance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} kills, {} repeated writes spared", self.kills.writes.len(), self.kills.spared)
    }
}

/// Up to a second, so that the operator sees changes of different kinds in the wrong order.
pub(super) fn lag(seed: u64) -> impl Fn(&Request) -> Duration {
    move |watch| {
        let seed = watch.path.bytes().fold(seed, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        Duration::from_millis(Random::new(seed).below(1000) as u64)
    }
}

pub(super) fn noise(seed: u64, mut hang: bool) -> impl FnMut(&Request) -> Option<Fault> {
    let mut random = Random::new(seed);
    move |request| {
        if request.is_write() && std::mem::take(&mut hang) {
            return Some(Fault::Hang);
        }
        // Writes are the fewer, and the ones that can do harm.
        let fault = random.one_in(if request.is_write() { NOISE / 2 } else { NOISE }).then(|| *random.pick(&FAULTS));
        fault.filter(|fault| *fault != Fault::Refuse(409) || request.method != "GET")
    }
}

fn revoke(run: &mut Run<'_>) {
    let (world, resources) = (run.world, *run.random.pick(&REVOCABLE));
    let rules = world.get("clusterrole csikeeper")["rules"].take();
    let mut fewer = list(&rules).to_vec();
    for rule in &mut fewer {
        rule["resources"].as_array_mut().unwrap().retain(|name| !resources.iter().any(|revoked| name == revoked));
    }
    fewer.retain(|rule| !list(&rule["resources"]).is_empty());
    world.patch("clusterrole csikeeper", &json!({"rules": fewer}));
    let question = format!("auth can-i list {} -A --as={}", resources[0], crate::world::ACCOUNT);
    until(|| world.try_kubectl(&question, "").is_ok(), |allowed| !allowed);

    // Rights are checked only when a watch starts.
    run.crew.proxy().end_watches(|| Some(Ending::Drop));
    run.crew.proxy().resume();
    let refused = || run.requests().iter().filter(|exchange| exchange.code == Some(403)).count();
    let began = Instant::now();
    // Near the end of a removal, the operator may have no more use for the kinds.
    until(refused, |count| *count >= 8 || began.elapsed() > Duration::from_secs(15));
    world.patch("clusterrole csikeeper", &json!({"rules": rules}));
}

/// The leader loses the way to its Lease and nothing else, so only its own clock can stop it. An edit that it repairs
/// again and again shows for how long it goes on writing.
fn cut_off_leader(run: &mut Run<'_>) {
    let standby = run.crew.spawn(&[], |_| {});
    run.crew.proxy().inject(|request| request.is_lease().then_some(Fault::Hang));
    run.crew.proxy().resume();
    let mut edits = 0;
    let edit = || {
        edits += 1;
        let patch = json!({"data": {"key": edits.to_string()}}).to_string();
        let _ = run.world.try_kubectl("patch configmap notes -n life --patch-file=/dev/stdin", &patch);
        standby.operator.log()
    };
    assert_says(&until(edit, |log| log.contains("leading as")), &["standing by"]);

    let leader = run.crew.replica();
    assert_eq!(leader.operator.exit().code(), Some(1));
    assert_says(&leader.operator.log(), &["lost the leader's Lease"]);
    let changes = |exchange: &&Exchange| exchange.request.method != "GET";
    let (old, new) = (leader.proxy.log(), standby.proxy.log());
    let (last, first) = (old.iter().rfind(changes).unwrap(), new.iter().find(changes).unwrap());
    assert!(first.request.is_lease(), "the standby wrote before it led: {first:?}");
    assert!(last.time < first.time, "the old leader sent {last:?} after the new one's {first:?}");
    eprintln!("the old leader's last write came {:.1?} before the new one took the Lease", first.time - last.time);
    run.crew.replace(Some(standby));
}

/// Every object of the driver and the operator is deleted, and created again from a copy as a backup tool does it: with
/// a new UID, no status and another field manager. The pods keep running, and only those whose tokens died with
/// their account may be restarted.
fn restore(run: &mut Run<'_>) {
    run.crew.replace(None);
    let world = run.world;
    let is_ours = |object: &Value| {
        let (metadata, name) = (&object["metadata"], object["metadata"]["name"].as_str().unwrap());
        let marked = ["csikeeper.io/owner", "csikeeper.io/state-of"].iter().any(|key| metadata["labels"][key] == NAME);
        (marked || [NAME, "csikeeper-observed", "csikeeper-hash-key"].contains(&name))
            && metadata["labels"]["stranger"].is_null()
    };
    let kinds = "cm,secret,sa,role,rolebinding,clusterrole,clusterrolebinding,csidriver,sc,deployment,ds,sd";
    let mut backup: Vec<Value> =
        list(&world.get(&format!("{kinds} -A"))["items"]).iter().filter(|object| is_ours(object)).cloned().collect();
    let as_list = |items: &[Value]| json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let resource = backup.iter().find(|object| object["kind"] == "StorageDriver");
    let deleting = resource.is_some_and(|resource| resource["metadata"]["deletionTimestamp"].is_string());
    if resource.is_some() {
        world.patch(&format!("sd {NAME}"), &json!({"metadata": {"finalizers": null}}));
    }
    world.pipe("delete --cascade=orphan --ignore-not-found --wait=false -f -", &as_list(&backup));
    until(|| world.pipe("get --ignore-not-found -o name -f -", &as_list(&backup)), String::is_empty);

    for object in &mut backup {
        object.as_object_mut().unwrap().remove("status");
        let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
        object["metadata"].as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
    }
    world.pipe("create --field-manager=velero -f -", &as_list(&backup));
    let created: Value = serde_json::from_str(&world.pipe("get -o json -f -", &as_list(&backup))).unwrap();
    run.restored.extend(list(&created["items"]).iter().map(|object| uid(object).as_str().unwrap().to_owned()));
    if deleting {
        world.kubectl(&format!("delete sd {NAME} --wait=false"));
    }
    let is_restored = |sd: &Value| run.restored.contains(uid(sd).as_str().unwrap());
    until(|| run.recorder.objects().get(RESOURCE).is_none_or(|sd| is_restored(sd)), |seen| *seen);
    run.crew.restart(|_| {});
}
