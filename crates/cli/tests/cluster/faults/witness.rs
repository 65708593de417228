//! The two rules, judged from every change in the cluster and with none of the operator's code.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::record::{Change, Objects, Recorder, key, of_kind};
use crate::driver::{Driver, containers};
use crate::world::{World, condition, list};

const KINDS: [(&str, &str, &str); 3] =
    [("", "v1", "Node"), ("", "v1", "PersistentVolume"), ("", "v1", "PersistentVolumeClaim")];
/// No operator can see what appears between its last look and its write, so a need counts once it is this old.
const LAST_LOOK: Duration = Duration::from_secs(1);

/// Watches one sample driver, and the pods in `default` that use it.
pub(crate) struct Witness {
    pub(super) recorder: Recorder,
    driver: String,
    nodes: Vec<String>,
    start: (Objects, usize),
}

/// The cluster at one moment.
struct Moment<'a> {
    objects: &'a Objects,
    driver: &'a str,
}

impl Witness {
    pub(crate) fn start(world: &World, driver: &Driver) -> Self {
        let recorder = Recorder::with(world.cluster(), &[&driver.options.namespace, "default"], &KINDS);
        let start = (recorder.objects(), recorder.position());
        Self { recorder, driver: driver.name.clone(), nodes: world.cluster().node_names(), start }
    }

    #[track_caller]
    pub(crate) fn assert_rules_kept(&self, max_unavailable: usize) {
        let breaches = self.breaches(max_unavailable);
        assert!(breaches.is_empty(), "{}", breaches.join("\n"));
    }

    /// The pods that have met an I/O error, among those that have ended.
    pub(crate) fn io_errors(&self) -> BTreeSet<String> {
        let changes = self.recorder.since(self.start.1).into_iter();
        changes
            .filter(|change| change.object["status"].to_string().contains("I/O error"))
            .map(|change| change.key)
            .collect()
    }

    pub(super) fn breaches(&self, max_unavailable: usize) -> Vec<String> {
        let (mut objects, mut breaches) = (self.start.0.clone(), Vec::new());
        // When each need was first seen, and the nodes that have lost a working plugin and are to have one.
        let (mut needs, mut taken) = (BTreeMap::<(String, String), Instant>::new(), BTreeSet::new());
        for change in self.recorder.since(self.start.1) {
            let earlier = objects.clone();
            change.apply_to(&mut objects);
            let [before, after] = [&earlier, &objects].map(|objects| Moment { objects, driver: &self.driver });

            let present = after.needs();
            needs.retain(|need, _| present.contains(need));
            for need in present {
                needs.entry(need).or_insert(change.seen);
            }
            let old = needs.iter().filter(|(_, since)| change.seen.saturating_duration_since(**since) >= LAST_LOOK);
            for ((what, holder), _) in old.filter(|_| !is_end_of_orphaning(&change)) {
                if before.has(what) && !after.has(what) {
                    breaches.push(format!("a change of {} took the {what} from {holder}", change.key));
                }
            }

            let is_deleted = change.deleted || change.object["metadata"]["deletionTimestamp"].is_string();
            let lost = self.nodes.iter().filter(|node| is_deleted && before.works_on(node) && !after.works_on(node));
            taken.extend(lost);
            taken.retain(|node| !after.works_on(node) && (after.covers(node) || is_end_of_orphaning(&change)));
            if taken.len() > max_unavailable {
                breaches.push(format!("{taken:?} have all lost their working plugin"));
            }
            let closed =
                of_kind(&objects, "Node").filter(|node| node["spec"]["taints"].to_string().contains(&self.driver));
            if closed.count() > max_unavailable {
                breaches.push("too many nodes are closed".into());
            }
            if taken.iter().filter(|node| after.plugins_on(node).any(is_bad)).count() > 1 {
                breaches.push(format!("a bad template has replaced the working plugin on several of {taken:?}"));
            }
        }
        breaches.dedup();
        breaches
    }
}

impl Moment<'_> {
    /// What is needed, and by what.
    fn needs(&self) -> BTreeSet<(String, String)> {
        let mut needs = BTreeSet::new();
        for volume in of_kind(self.objects, "PersistentVolume").filter(|it| it["spec"]["csi"]["driver"] == self.driver)
        {
            let general = ["CSIDriver", "provisioner", "provisioner's rights", "plugins' accounts"];
            needs.extend(general.map(|what| (what.to_owned(), key(volume))));
            let claim = &volume["spec"]["claimRef"]["name"];
            let uses = |pod: &&Value| pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] == *claim;
            for pod in of_kind(self.objects, "Pod").filter(|pod| claim.is_string() && uses(pod) && !has_ended(pod)) {
                needs.extend(pod["spec"]["nodeName"].as_str().map(|node| (format!("plugin on {node}"), key(pod))));
            }
        }
        needs
    }

    fn has(&self, what: &str) -> bool {
        let provisioners = || {
            let runs = |it: &&Value| it["spec"]["replicas"] != 0 && containers(it).to_string().contains("provisioner");
            of_kind(self.objects, "Deployment").filter(|it| self.is_the_drivers(it)).filter(runs)
        };
        let has_account = |object: &Value, pod: &Value| {
            let [namespace, name] = [&object["metadata"]["namespace"], &pod["serviceAccountName"]].map(Value::as_str);
            self.objects.contains_key(&format!("ServiceAccount {}/{}", namespace.unwrap(), name.unwrap()))
        };
        let is_bound = |pod: &Value| {
            of_kind(self.objects, "ClusterRoleBinding").any(|binding| {
                list(&binding["subjects"]).iter().any(|subject| subject["name"] == pod["serviceAccountName"])
                    && self
                        .objects
                        .contains_key(&format!("ClusterRole {}", binding["roleRef"]["name"].as_str().unwrap()))
            })
        };
        match what {
            "CSIDriver" => self.objects.contains_key(&format!("CSIDriver {}", self.driver)),
            "provisioner" => provisioners().next().is_some(),
            "provisioner's rights" => provisioners().all(|it| {
                has_account(it, &it["spec"]["template"]["spec"]) && is_bound(&it["spec"]["template"]["spec"])
            }),
            "plugins' accounts" => self.plugins().all(|pod| has_account(pod, &pod["spec"])),
            _ => self.covers(what.strip_prefix("plugin on ").unwrap()),
        }
    }

    /// Whether a DaemonSet is for the node, or a pod there is on its way from one DaemonSet to another.
    fn covers(&self, node: &str) -> bool {
        let selects = |set: &Value| {
            let affinity = &set["spec"]["template"]["spec"]["affinity"];
            affinity.is_null() || affinity.to_string().contains(node)
        };
        of_kind(self.objects, "DaemonSet").any(|set| self.is_the_drivers(set) && selects(set))
            || self.plugins_on(node).any(|pod| pod["metadata"]["ownerReferences"].is_null())
    }

    fn works_on(&self, node: &str) -> bool {
        self.plugins_on(node).any(|pod| !is_bad(pod) && condition(&pod["status"], "Ready")["status"] == "True")
    }

    fn plugins_on(&self, node: &str) -> impl Iterator<Item = &Value> {
        self.plugins().filter(move |pod| pod["spec"]["nodeName"] == node)
    }

    fn plugins(&self) -> impl Iterator<Item = &Value> {
        of_kind(self.objects, "Pod").filter(|pod| {
            pod["spec"]["containers"][1]["name"] == "registrar" && pod["metadata"]["deletionTimestamp"].is_null()
        })
    }

    fn is_the_drivers(&self, workload: &Value) -> bool {
        containers(workload)[0]["args"][0] == format!("--drivername={}", self.driver)
    }
}

/// A DaemonSet that was deleted without its pods has gone. Its successor makes any pod that is lacking at that moment.
fn is_end_of_orphaning(change: &Change) -> bool {
    change.deleted && change.object["kind"] == "DaemonSet" && change.object["metadata"]["deletionTimestamp"].is_string()
}

fn is_bad(pod: &Value) -> bool {
    let driver = pod["spec"]["containers"][0].to_string();
    driver.contains("--misbehave") || driver.contains(":absent")
}

/// The kubelet says so only once it has unmounted the pod's volumes.
fn has_ended(pod: &Value) -> bool {
    pod["metadata"]["deletionGracePeriodSeconds"] == 0
}
