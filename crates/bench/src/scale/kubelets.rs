//! Simulated kubelets. They report a driver's pods as running, register those that are node plugins, and finish their
//! deletion. The controllers and the scheduler are real.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::fleet;
use crate::api::{self, Api, LANES, text};
use crate::driver::{Driver, REGISTERS};

/// A node plugin of this version is not started, so that the benchmark can say when it fails.
pub(crate) const BAD_VERSION: u32 = 999;
const RETRY: Duration = Duration::from_secs(1);

/// They stop when this is dropped.
pub(crate) struct Kubelets(Arc<AtomicBool>);

/// The kubelets of some of the nodes.
struct Lane {
    api: Api,
    /// By node and then by driver: the UID of the pod that has registered it.
    registered: HashMap<String, BTreeMap<String, String>>,
    /// By a pod's UID: whether its deletion has been finished. Events from before our last write are ignored.
    handled: HashMap<String, bool>,
}

impl Kubelets {
    pub(crate) fn start(api: &Api, namespace: &str) -> Self {
        let running = Arc::new(AtomicBool::new(true));
        let lane = |_| {
            let (sender, pods) = mpsc::channel();
            let lane = Lane { api: api.clone(), registered: HashMap::new(), handled: HashMap::new() };
            thread::spawn(move || lane.run(&pods));
            sender
        };
        let lanes: Vec<_> = (0..LANES).map(lane).collect();
        let path = format!(
            "/api/v1/namespaces/{namespace}/pods?fieldSelector=spec.nodeName!%3D&labelSelector=app!%3Dneighbour"
        );
        let (api, alive) = (api.clone(), running.clone());
        thread::spawn(move || {
            let hasher = RandomState::new();
            while alive.load(Ordering::Relaxed) {
                // A watch that has ended starts again from every pod, so nothing is lost.
                let _ = dispatch(&api, &path, &lanes, &hasher);
                thread::sleep(RETRY);
            }
        });
        Self(running)
    }
}

impl Drop for Kubelets {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

fn dispatch(api: &Api, path: &str, lanes: &[Sender<Value>], hasher: &RandomState) -> Result<()> {
    let watch = api.watch(path)?;
    loop {
        let pod = watch.until(|event| event.type_ != "DELETED")?.object;
        let lane = usize::from(hasher.hash_one(text(&pod["spec"]["nodeName"])).to_le_bytes()[0]) % lanes.len();
        lanes[lane].send(pod)?;
    }
}

impl Lane {
    fn run(mut self, pods: &Receiver<Value>) {
        for pod in pods {
            let (uid, deleted) = (text(&pod["metadata"]["uid"]), pod["metadata"]["deletionTimestamp"].is_string());
            if self.handled.get(uid).is_some_and(|finished| *finished || !deleted) {
                continue;
            }
            match if deleted { self.stop(&pod) } else { self.start(&pod) } {
                Ok(()) => drop(self.handled.insert(uid.into(), deleted)),
                Err(error) => eprintln!("warning: a simulated kubelet: {error:#}"),
            }
        }
    }

    fn start(&mut self, pod: &Value) -> Result<()> {
        if pod["spec"]["containers"][0]["image"] == Driver::image(BAD_VERSION) {
            return Ok(());
        }
        let status = fleet::running(&pod["spec"], &fleet::now());
        self.api.merge(&format!("{}/status", api::path(pod)), &json!({"status": status}))?;
        self.register(pod, true)
    }

    fn stop(&mut self, pod: &Value) -> Result<()> {
        self.register(pod, false)?;
        self.api.delete(&format!("{}?gracePeriodSeconds=0", api::path(pod)))
    }

    fn register(&mut self, pod: &Value, running: bool) -> Result<()> {
        let Some(driver) = pod["metadata"]["labels"][REGISTERS].as_str() else { return Ok(()) };
        let (node, uid) = (text(&pod["spec"]["nodeName"]), text(&pod["metadata"]["uid"]));
        let drivers = self.registered.entry(node.into()).or_default();
        drivers.retain(|_, by| by != uid);
        drivers.extend(running.then(|| (driver.into(), uid.into())));
        let drivers: Value = drivers.keys().map(|name| json!({"name": name, "nodeID": node})).collect();
        self.api.merge(&format!("/apis/storage.k8s.io/v1/csinodes/{node}"), &json!({"spec": {"drivers": drivers}}))
    }
}
