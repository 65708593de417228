//! What must hold at every moment of a phase, judged by playing its changes back in order.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::life::{Phase, RESOURCE, authority_key};
use super::record::{Change, Objects, key, of_kind};
use crate::driver::{containers, uid};
use crate::tls::data;
use crate::world::{condition, list};

const WORKLOADS: [(&str, &str, usize); 2] = [("Deployment", "life-controller", 1), ("DaemonSet", "life-node", 2)];
const SERVER: &str = "Secret life/server";
const ACCOUNT: &str = "ServiceAccount life/life-controller";
/// Three stages, and in each of the first two at most one more change that restarts pods of uncertain age.
const ROTATION_CHANGES: usize = 5;

#[derive(Default)]
pub(super) struct Playback {
    /// How often each object other than a pod was created.
    pub(super) creations: BTreeMap<String, usize>,
    pub(super) breaches: BTreeSet<String>,
    /// The paths of the controller's pods that are older than their restored account. The API server refuses their
    /// tokens, so the operator must replace them.
    pub(super) dead_tokens: BTreeSet<String>,
    pods: BTreeMap<String, usize>,
    certificates: BTreeMap<String, usize>,
    server_changes: usize,
}

impl Playback {
    /// `restored` holds the UIDs of the objects that the test itself has created anew.
    pub(super) fn of(phase: Phase, mut objects: Objects, changes: &[Change], restored: &BTreeSet<String>) -> Self {
        let mut playback = Self::default();
        // Unlike `objects`, it keeps what was deleted.
        let mut last = objects.clone();
        for change in changes {
            let old = last.insert(change.key.clone(), change.object.clone());
            let (old, new) = (old.as_deref().unwrap_or(&Value::Null), &*change.object);
            change.apply_to(&mut objects);
            if uid(old) != uid(new) && !restored.contains(uid(new).as_str().unwrap()) {
                playback.created(change);
            }
            if new["metadata"]["labels"]["stranger"].is_string() {
                playback.breaches.insert(format!("{} is not the operator's, and was changed", change.key));
            }
            match new["kind"].as_str().unwrap() {
                "Secret" if old["data"] != new["data"] => playback.secret(change, old, &objects),
                "StorageDriver" if old["status"] != new["status"] => playback.status(new, &objects),
                "Pod" if phase != Phase::Removal && serves(old) && !serves(new) => playback.pod_stopped(new, &objects),
                _ => {}
            }
        }
        let created = |object: &Value| object["metadata"]["creationTimestamp"].as_str().map(str::to_owned);
        let account = last.get(ACCOUNT).filter(|account| restored.contains(uid(account).as_str().unwrap()));
        let is_older = |pod: &&Value| account.is_some_and(|account| created(pod) < created(account));
        let pods = of_kind(&last, "Pod").filter(|pod| pod["metadata"]["labels"]["app"] == "life-controller");
        let path = |pod: &Value| format!("/api/v1/namespaces/life/pods/{}", pod["metadata"]["name"].as_str().unwrap());
        playback.dead_tokens = pods.filter(is_older).map(path).collect();
        playback
    }

    fn created(&mut self, change: &Change) {
        let (counts, name) = match change.object["metadata"]["labels"]["app"].as_str() {
            Some(app) if change.object["kind"] == "Pod" => (&mut self.pods, app),
            _ => (&mut self.creations, change.key.as_str()),
        };
        *counts.entry(name.to_owned()).or_default() += 1;
    }

    fn secret(&mut self, change: &Change, old: &Value, objects: &Objects) {
        let field = if change.key == authority_key() { "ca.key" } else { "tls.crt" };
        if old["data"][field] != change.object["data"][field] {
            *self.certificates.entry(change.key.clone()).or_default() += 1;
        }
        self.server_changes += usize::from(change.key == SERVER);
        if let (Some(server), Some(client)) = (objects.get(SERVER), objects.get("Secret life/client")) {
            let (server, client) = (data(server)["ca.crt"].clone(), data(client)["ca.crt"].clone());
            if !server.split("-----").any(|body| body.len() > 100 && client.contains(body)) {
                self.breaches.insert("the server and the client had no CA in common".into());
            }
        }
    }

    fn status(&mut self, resource: &Value, objects: &Objects) {
        let status = &resource["status"];
        if condition(status, "Ready")["status"] != "True" {
            return;
        }
        // A status may rightly describe the spec before the present one.
        if status["observedGeneration"] == resource["metadata"]["generation"] {
            let absent = list(&status["inventory"]).iter().map(key).find(|key| !objects.contains_key(key));
            let why = absent.map(|key| format!("{key} did not exist")).or(unready(objects, Some(&resource["spec"])));
            self.breaches.extend(why.map(|why| format!("Ready=True while {why}")));
        }
    }

    fn pod_stopped(&mut self, pod: &Value, objects: &Objects) {
        let is_plugin = |pod: &Value| pod["metadata"]["labels"]["app"] == "life-node";
        let deleted = pod["metadata"]["deletionTimestamp"].is_string();
        if deleted && is_plugin(pod) && !of_kind(objects, "Pod").any(|pod| is_plugin(pod) && serves(pod)) {
            self.breaches.insert("the last working node plugin was deleted".into());
        }
    }

    /// `renewed` is how many of the controller's pods the operator has deleted for their dead tokens. The successor of
    /// each is one more pod, unless the controller was about to get a new one anyway.
    pub(super) fn count(&mut self, phase: Phase, renewed: usize) {
        let (node, controller, leaves, authorities) = match phase {
            Phase::Install => (2, 1, 1, 0),
            Phase::Upgrade => (2, 1, 0, 0),
            // The canary's bad pod, and the good one that replaces it.
            Phase::Rollback => (2, 0, 0, 0),
            // Changes in quick succession may share a pod.
            Phase::Rotation => {
                let seen = self.pods.get("life-controller").copied().unwrap_or_default();
                (0, seen.min(self.server_changes).clamp(3, ROTATION_CHANGES), 1, 1)
            }
            Phase::Guard | Phase::Removal => (0, 0, 0, 0),
        };
        let seen = self.pods.get("life-controller").copied().unwrap_or_default();
        let controller = seen.clamp(controller, controller + renewed);
        let authority = authority_key();
        let pods = [("life-node", node), ("life-controller", controller)].map(|entry| (&self.pods, "pods", entry));
        let secrets = [(SERVER, leaves), ("Secret life/client", leaves), (authority.as_str(), authorities)];
        let secrets = secrets.map(|entry| (&self.certificates, "certificates", entry));
        for (counts, what, (name, needed)) in pods.into_iter().chain(secrets) {
            let count = counts.get(name).copied().unwrap_or_default();
            if count != needed {
                self.breaches.insert(format!("{name} got {count} new {what}, not {needed}"));
            }
        }
    }
}

/// Why the driver is not running as its workloads say, or as `spec` says if there is one.
pub(super) fn unready(objects: &Objects, spec: Option<&Value>) -> Option<String> {
    for (kind, name, replicas) in WORKLOADS {
        let Some(live) = objects.get(&format!("{kind} life/{name}")) else { return Some(format!("{name} is absent")) };
        let wanted = spec.and_then(|spec| list(&spec["manifests"]).iter().find(|object| object["kind"] == kind));
        let stamp = |pod: &Value| pod["metadata"]["annotations"]["csikeeper.io/content-change"].clone();
        let current = |pod: &&Value| {
            pod["metadata"]["labels"]["app"] == name
                && pod["spec"]["containers"][0]["image"] == containers(wanted.unwrap_or(live))[0]["image"]
                && stamp(pod) == stamp(&live["spec"]["template"])
        };
        let working = of_kind(objects, "Pod").filter(current).filter(|pod| serves(pod)).count();
        if working < replicas {
            return Some(format!("{name} had {working} of {replicas} current pods ready"));
        }
    }
    let driver = &objects.get(RESOURCE)?["metadata"]["name"];
    let registered = |node: &&Value| list(&node["spec"]["drivers"]).iter().any(|entry| entry["name"] == *driver);
    of_kind(objects, "CSINode").find(|node| !registered(node)).map(|node| format!("{} lacked the driver", key(node)))
}

fn serves(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null() && condition(&pod["status"], "Ready")["status"] == "True"
}
