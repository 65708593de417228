//! One driver on a cluster of simulated nodes: memory, what causes a reconcile, a rollout, and the commands.

mod commands;
mod fleet;
mod kubelets;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use csikeeper_testkit::json::condition;
use csikeeper_testkit::{Cluster, command, wait};
use serde_json::{Value, json};

use self::commands::Commands;
use self::kubelets::{BAD_VERSION, Kubelets};
use crate::api::{self, Watch, in_lanes};
use crate::driver::Driver;
use crate::operator::Operator;
use crate::report::{Report, Unit, count};
use crate::site::{DRIVERS, PATIENCE, Site};

const NAMESPACE: &str = "drivers";
/// So many nodes send a heartbeat, and have a pod change.
const STIRRED_NODES: usize = 300;
const RELABELLINGS: usize = 50;
const MOST_MEBIBYTES: f64 = 64.0;

struct Scene {
    site: Site,
    nodes: usize,
    driver: Driver,
}

struct Rollout {
    seconds: f64,
    requests: f64,
    cpu: f64,
    reconciles: f64,
    status_bytes: f64,
}

pub(crate) fn run(binary: &Path, sizes: &[u16], report: &mut Report) -> Result<()> {
    let bytes = |object: Value| count(object.to_string().len());
    report.note("Bytes of a pod", bytes(fleet::tenant(0, false)), Unit::Count);
    report.note("Bytes of a node", bytes(fleet::node(0)), Unit::Count);
    let rollouts = sizes.iter().map(|nodes| measure(binary, (*nodes).into(), report)).collect::<Result<Vec<_>>>()?;
    if let ([small, .., large], [few, .., many]) = (rollouts.as_slice(), sizes) {
        let (factor, span) = (f64::from(*many) / f64::from(*few), format!("{many} nodes against {few}"));
        report.at_most(
            &format!("A rollout's CPU for each node, {span}"),
            large.cpu / small.cpu / factor,
            1.2,
            Unit::Times,
        );
        report.at_most(
            &format!("Its requests for each node, {span}"),
            large.requests / small.requests / factor,
            1.0,
            Unit::Times,
        );
        // Larger counts take more digits.
        report.at_most(
            &format!("Its largest status, {span}"),
            large.status_bytes / small.status_bytes,
            1.02,
            Unit::Times,
        );
    }
    Ok(())
}

fn measure(binary: &Path, nodes: usize, report: &mut Report) -> Result<Rollout> {
    let label = |what: &str| format!("{nodes} nodes: {what}");
    eprintln!("filling a cluster of {nodes} nodes");
    let driver = Driver::new("disk", NAMESPACE);
    let cluster = Cluster::preloaded(fleet::objects(nodes, &driver.name(), NAMESPACE))?;
    let mut scene = Scene { site: Site::on(cluster, binary)?, nodes, driver };
    let _kubelets = Kubelets::start(&scene.site.api, NAMESPACE);
    // The driver has no roles of its own, and is not Ready while its sidecars lack their rights.
    let account = format!("--serviceaccount={NAMESPACE}:default");
    command::output(scene.site.cluster.kubectl().args([
        "create",
        "clusterrolebinding",
        NAMESPACE,
        "--clusterrole=cluster-admin",
        &account,
    ]))?;
    let operator = scene.site.operator()?;
    scene.site.api.create(&scene.driver.resource())?;
    scene.site.drivers_are("ready", 1, |status| scene.is_complete(status))?;
    scene.site.rest()?;
    report.note(&label("resident, at rest"), operator.resident()?, Unit::Mebibytes);

    let reconciles = operator.reconciles()?;
    scene.stir()?;
    let caused = operator.reconciles()? - reconciles;
    report.at_most(&label("reconciles from heartbeats and unrelated pods"), caused, 0.0, Unit::Count);
    report.note(&label("CPU for a change to one node"), scene.relabel(&operator)?, Unit::Milliseconds);

    let rollout = scene.roll_out(&operator)?;
    report.note(&label("a rollout's time"), rollout.seconds, Unit::Seconds);
    report.note(&label("its requests"), rollout.requests, Unit::Count);
    report.note(&label("its reconciles"), rollout.reconciles, Unit::Count);
    report.note(&label("its CPU"), rollout.cpu, Unit::Seconds);
    report.at_most(&label("a failing canary is in the status after"), scene.fail_a_canary()?, 2.0, Unit::Seconds);

    let commands = Commands::new(&scene.site, label(""))?;
    let mut next = Driver::new("disk", NAMESPACE);
    next.version = scene.driver.version + 1;
    commands.of_a_managed_driver(&next.resource(), report)?;

    report.note(&label("peak through those rollouts"), operator.peak()?, Unit::Mebibytes);
    operator.stop()?;

    let operator = scene.site.lone_operator()?;
    scene.await_idle_nodes(&next)?;
    report.note(
        &label("peak of a rollout that waits for idle nodes, through a relist"),
        operator.peak()?,
        Unit::Mebibytes,
    );
    scene.hold()?;
    drop(operator);

    let operator = scene.site.lone_operator()?;
    scene.relist("/api/v1/persistentvolumes?", is_held)?;
    report.at_most(
        &label("peak with the guard holding, through a relist"),
        operator.peak()?,
        MOST_MEBIBYTES,
        Unit::Mebibytes,
    );
    report.note(&label("its CPU for both lists"), operator.cpu()?, Unit::Seconds);
    drop(operator);

    scene.stop_controller()?;
    commands.of_stuck_pods(report)?;
    Ok(rollout)
}

impl Scene {
    /// A heartbeat, and a change to a pod in the driver's namespace and to one in another.
    fn stir(&self) -> Result<()> {
        let api = &self.site.api;
        in_lanes(self.nodes.min(STIRRED_NODES), |node| {
            let heartbeat = json!({"status": {"conditions": fleet::heartbeat()}});
            api.merge(&format!("/api/v1/nodes/{}/status", fleet::node_name(node)), &heartbeat)?;
            let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
            api.merge(&format!("/api/v1/namespaces/{NAMESPACE}/pods/neighbour-{node}/status"), &unready)?;
            let labelled = json!({"metadata": {"labels": {"stirred": "yes"}}});
            api.merge(&format!("/api/v1/namespaces/{}/pods/application-{node}", fleet::TENANTS), &labelled)
        })?;
        self.site.rest()
    }

    /// Gives one node after another a label, slowly enough for a reconcile each. Returns the milliseconds of CPU for one.
    fn relabel(&self, operator: &Operator) -> Result<f64> {
        let (reconciles, cpu) = (operator.reconciles()?, operator.cpu()?);
        for change in 0..RELABELLINGS {
            let labelled = json!({"metadata": {"labels": {"change": change.to_string()}}});
            self.site.api.merge(&format!("/api/v1/nodes/{}", fleet::node_name(change % self.nodes)), &labelled)?;
            std::thread::sleep(std::time::Duration::from_millis(400));
        }
        Ok((operator.cpu()? - cpu) * 1e3 / (operator.reconciles()? - reconciles))
    }

    /// Gives the driver a new node plugin, with the default strategy: a canary, and then a tenth of the nodes at a time.
    fn roll_out(&mut self, operator: &Operator) -> Result<Rollout> {
        let (requests, cpu, reconciles) = (self.site.requests()?.len(), operator.cpu()?, operator.reconciles()?);
        self.driver.version += 1;
        let (watch, start) = (self.watch_resource()?, Instant::now());
        self.apply(&self.driver.resource())?;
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

    /// Returns the seconds from the write of the canary's crash loop into its status until the driver's status has it.
    fn fail_a_canary(&self) -> Result<f64> {
        let (api, mut bad) = (&self.site.api, Driver::new("disk", NAMESPACE));
        bad.version = BAD_VERSION;
        self.apply(&bad.resource())?;
        self.site.drivers_are("on a canary", 1, |status| status["rollout"]["canaryNode"].is_string())?;
        let node = api.get(&api::path(&bad.resource()))?["status"]["rollout"]["canaryNode"].take();
        let pods = api.watch(&format!(
            "/api/v1/namespaces/{NAMESPACE}/pods?fieldSelector=spec.nodeName%3D{}",
            api::text(&node)
        ))?;
        let canary =
            pods.until(|event| event.object["spec"]["containers"][0]["image"] == Driver::image(BAD_VERSION))?;
        self.site.rest()?;

        let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        let container = json!({
            "name": "driver", "image": "driver", "imageID": "", "ready": false, "restartCount": 2, "state": state,
            "lastState": {"terminated": {"exitCode": 1, "reason": "Error"}},
        });
        let (watch, start) = (self.watch_resource()?, Instant::now());
        api.merge(
            &format!("{}/status", api::path(&canary.object)),
            &json!({"status": {"containerStatuses": [container]}}),
        )?;
        let noticed = watch.until(|event| event.object["status"]["rollout"]["state"] == "RolledBack")?.time;

        self.apply(&self.driver.resource())?;
        self.site.drivers_are("ready again", 1, |status| self.is_complete(status))?;
        Ok((noticed - start).as_secs_f64())
    }

    /// Starts a rollout that waits for idle nodes, of which there is none. It is taken back after a relist.
    fn await_idle_nodes(&self, next: &Driver) -> Result<()> {
        let mut resource = next.resource();
        resource["spec"]["rollout"] = json!({"strategy": "WhenIdle"});
        self.apply(&resource)?;
        let waits = |status: &Value| status["rollout"]["state"] == "WaitingForIdleNodes";
        self.site.drivers_are("waiting for idle nodes", 1, waits)?;
        self.relist("/api/v1/pods?", waits)?;
        self.apply(&self.driver.resource())?;
        self.site.drivers_are("ready again", 1, |status| self.is_complete(status))
    }

    /// Deletes the resource, which its volumes hold.
    fn hold(&self) -> Result<()> {
        self.site.api.delete(&api::path(&self.driver.resource()))?;
        self.site.drivers_are("held", 1, is_held)
    }

    /// A new API server has no history, so every watch must list again. `awaited` is a list that must be among them.
    fn relist(&self, awaited: &str, is_as_before: fn(&Value) -> bool) -> Result<()> {
        let before = self.site.requests()?.len();
        self.site.cluster.restart_api_server()?;
        wait::until("the operator to list again", PATIENCE, || {
            std::thread::sleep(std::time::Duration::from_secs(1));
            let requests = self.site.requests()?.split_off(before);
            let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods?");
            for path in ["/api/v1/nodes?", awaited, &pods] {
                ensure!(requests.iter().any(|request| request.code == 200 && request.uri.starts_with(path)), "{path}");
            }
            Ok(())
        })?;
        self.site.silence()?;
        self.site.drivers_are("as before", 1, is_as_before)
    }

    fn stop_controller(&self) -> Result<()> {
        let [_, _, controller, _] = self.driver.objects();
        self.site.api.merge(&api::path(&controller), &json!({"spec": {"replicas": 0}}))?;
        let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=app%3D{}", api::name(&controller));
        wait::until("the controller to stop", PATIENCE, || {
            std::thread::sleep(std::time::Duration::from_secs(1));
            ensure!(self.site.api.list(&pods)?.is_empty(), "it has a pod");
            Ok(())
        })
    }

    fn apply(&self, resource: &Value) -> Result<()> {
        self.site.api.merge(&api::path(resource), resource)
    }

    fn watch_resource(&self) -> Result<Watch> {
        self.site.api.watch(&format!("{DRIVERS}?fieldSelector=metadata.name%3D{}", self.driver.name()))
    }

    fn is_complete(&self, status: &Value) -> bool {
        condition(status, "Ready")["status"] == "True"
            && status["rollout"]["state"] == "Complete"
            && status["nodes"]["registered"] == self.nodes
    }
}

fn is_held(status: &Value) -> bool {
    condition(status, "Ready")["reason"] == "VolumesInUse"
}
