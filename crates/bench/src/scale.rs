//! Three drivers on clusters of simulated nodes: memory, what causes a reconcile, and the cost of a rollout.

pub(crate) mod fleet;
pub(crate) mod kubelets;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use csikeeper_testkit::json::condition;
use csikeeper_testkit::wait;
use serde_json::{Value, json};

use self::kubelets::Kubelets;
use crate::api::{self, in_lanes};
use crate::driver::Driver;
use crate::operator::Operator;
use crate::report::{Report, Unit, count};
use crate::site::{DRIVERS, PATIENCE, Site};

const NAMESPACE: &str = "drivers";
/// The memory target is for clusters up to this size.
const TARGET_NODES: usize = 1000;
/// Larger counts take more digits.
const STATUS_GROWTH: f64 = 1.02;

struct Scene {
    site: Site,
    nodes: usize,
    drivers: Vec<Driver>,
}

struct Rollout {
    seconds: f64,
    requests: f64,
    cpu: f64,
    reconciles: f64,
    status_bytes: f64,
}

pub(crate) fn run(binary: &Path, sizes: &[u16], report: &mut Report) -> Result<()> {
    let rollouts = sizes.iter().map(|nodes| measure(binary, (*nodes).into(), report)).collect::<Result<Vec<_>>>()?;
    if let ([small, .., large], [few, .., many]) = (rollouts.as_slice(), sizes) {
        let (factor, span) = (f64::from(*many) / f64::from(*few), format!("from {few} to {many} nodes"));
        let mut growth = |what, figure: fn(&Rollout) -> f64, limit| {
            report.at_most(&format!("Growth of {what} {span}"), figure(large) / figure(small), limit, Unit::Times);
        };
        growth("a rollout's requests", |rollout| rollout.requests, factor);
        growth("a rollout's CPU", |rollout| rollout.cpu, factor);
        growth("the largest status", |rollout| rollout.status_bytes, STATUS_GROWTH);
    }
    Ok(())
}

fn measure(binary: &Path, nodes: usize, report: &mut Report) -> Result<Rollout> {
    let label = |what: &str| format!("{nodes} nodes: {what}");
    let mut scene = Scene { site: Site::start(binary)?, nodes, drivers: Driver::many("d", NAMESPACE, 3) };
    let _kubelets = scene.populate()?;
    let operator = scene.site.operator()?;
    scene.install()?;
    report.note(&label("resident, at rest"), operator.resident()?, Unit::Mebibytes);

    let (reconciles, cpu) = (operator.reconciles()?, operator.cpu()?);
    scene.stir()?;
    let caused = operator.reconciles()? - reconciles;
    report.at_most(&label("reconciles from heartbeats and unrelated pods"), caused, 0.0, Unit::Count);
    report.note(&label("CPU for those"), operator.cpu()? - cpu, Unit::Seconds);

    let rollout = scene.roll_out(&operator)?;
    report.note(&label("a rollout's time"), rollout.seconds, Unit::Seconds);
    report.note(&label("its requests"), rollout.requests, Unit::Count);
    report.note(&label("its reconciles"), rollout.reconciles, Unit::Count);
    report.note(&label("its CPU"), rollout.cpu, Unit::Seconds);
    report.note(&label("its largest status, in bytes"), rollout.status_bytes, Unit::Count);

    scene.wait_for_idle_nodes()?;
    scene.ensure_nodes_are_up()?;
    let mut memory = |what, peak| match nodes {
        ..=TARGET_NODES => report.at_most(&label(what), peak, 64.0, Unit::Mebibytes),
        _ => report.note(&label(what), peak, Unit::Mebibytes),
    };
    memory("peak, watching every pod and volume", operator.peak()?);
    operator.stop()?;
    let operator = scene.site.lone_operator()?;
    let cpu = operator.cpu()?;
    memory("peak, after a restart", operator.peak()?);
    scene.relist()?;
    memory("peak, through a relist", operator.peak()?);
    report.note(&label("CPU for the restart"), cpu, Unit::Seconds);
    Ok(rollout)
}

impl Scene {
    fn populate(&self) -> Result<Kubelets> {
        eprintln!("filling a cluster of {} nodes", self.nodes);
        let api = &self.site.api;
        self.site.namespace(NAMESPACE)?;
        self.site.namespace(fleet::TENANTS)?;
        fleet::add_volumes(api, self.nodes, &self.drivers)?;
        let kubelets = Kubelets::start(api, self.nodes, NAMESPACE)?;
        fleet::add_nodes(api, self.nodes)?;
        fleet::add_tenants(api, self.nodes)?;
        let neighbour = fleet::neighbour(NAMESPACE);
        api.create(&neighbour)?;
        wait::until("a pod to run on every node", PATIENCE, || {
            let ready = &api.get(&api::path(&neighbour))?["status"]["numberReady"];
            ensure!(*ready == self.nodes, "{ready} do");
            Ok(())
        })?;
        self.ensure_nodes_are_up()?;
        Ok(kubelets)
    }

    /// A simulated node that has been given up stays down, and the operator has less to do for it.
    fn ensure_nodes_are_up(&self) -> Result<()> {
        let nodes = self.site.api.list("/api/v1/nodes")?;
        let down = nodes.iter().filter(|node| condition(&node["status"], "Ready")["status"] != "True").count();
        ensure!(down == 0, "{down} simulated nodes could not renew their Leases in time; the machine is too busy");
        Ok(())
    }

    fn install(&self) -> Result<()> {
        self.drivers.iter().try_for_each(|driver| self.site.api.create(&driver.resource()))?;
        self.site.drivers_are("ready", self.drivers.len(), |status| self.is_complete(status))?;
        self.site.rest()
    }

    /// On every node: a heartbeat, a change to a pod in the drivers' namespace, and a new pod in another.
    fn stir(&self) -> Result<()> {
        let api = &self.site.api;
        let neighbours = api.list(&format!("/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=app%3Dneighbour"))?;
        in_lanes(self.nodes, |node| {
            let heartbeat = json!({"status": {"conditions": fleet::heartbeat()}});
            api.merge(&format!("/api/v1/nodes/{}/status", fleet::node_name(node)), &heartbeat)?;
            let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
            let neighbour = api::name(&neighbours[node % neighbours.len()]);
            api.merge(&format!("/api/v1/namespaces/{NAMESPACE}/pods/{neighbour}/status"), &unready)?;
            api.create(&fleet::pod(fleet::TENANTS, &format!("newcomer-{node}"), node))
        })?;
        self.site.rest()
    }

    /// Gives one driver a new node plugin, with the default strategy: a canary, and then a tenth of the nodes at a
    /// time.
    fn roll_out(&mut self, operator: &Operator) -> Result<Rollout> {
        let (requests, cpu, reconciles) = (self.site.requests()?.len(), operator.cpu()?, operator.reconciles()?);
        self.drivers[0].version += 1;
        let (driver, api, start) = (&self.drivers[0], &self.site.api, Instant::now());
        let watch = api.watch(&format!("{DRIVERS}?fieldSelector=metadata.name%3D{}", driver.name()))?;
        api.merge(&api::path(&driver.resource()), &driver.resource())?;
        let mut status_bytes = 0;
        let last = watch.until(|event| {
            let status = &event.object["status"];
            status_bytes = status_bytes.max(status.to_string().len());
            status["observedGeneration"] == 2
                && (self.is_complete(status) || status["rollout"]["state"] == "RolledBack")
        })?;
        ensure!(self.is_complete(&last.object["status"]), "the rollout failed: {}", last.object["status"]);
        self.site.rest()?;
        Ok(Rollout {
            seconds: (last.time - start).as_secs_f64(),
            requests: count(self.site.requests()?.len() - requests),
            cpu: operator.cpu()? - cpu,
            reconciles: operator.reconciles()? - reconciles,
            status_bytes: count(status_bytes),
        })
    }

    /// Starts a `WhenIdle` rollout of every driver. No node is idle, so the operator stays at its largest: it watches
    /// every pod and every volume.
    fn wait_for_idle_nodes(&mut self) -> Result<()> {
        for driver in &mut self.drivers {
            driver.version += 1;
            let mut resource = driver.resource();
            resource["spec"]["rollout"] = json!({"strategy": "WhenIdle"});
            self.site.api.merge(&api::path(&resource), &resource)?;
        }
        let waits = |status: &Value| condition(status, "Progressing")["reason"] == "WaitingForIdleNodes";
        self.site.drivers_are("waiting for idle nodes", self.drivers.len(), waits)?;
        self.site.rest()
    }

    /// A new API server has no history, so every watch must list again.
    fn relist(&self) -> Result<()> {
        let before = self.site.requests()?.len();
        self.site.cluster.restart_api_server()?;
        wait::until("the operator to list again", PATIENCE, || {
            let requests = self.site.requests()?.split_off(before);
            let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods?");
            for path in ["/api/v1/nodes?", "/api/v1/pods?", "/api/v1/persistentvolumes?", &pods] {
                ensure!(requests.iter().any(|request| request.code == 200 && request.uri.starts_with(path)), "{path}");
            }
            Ok(())
        })?;
        self.site.silence()
    }

    fn is_complete(&self, status: &Value) -> bool {
        condition(status, "Ready")["status"] == "True"
            && status["rollout"]["state"] == "Complete"
            && status["nodes"]["registered"] == self.nodes
    }
}
