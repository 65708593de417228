//! Creating 50 drivers: through the operator, and by a client that creates the same 200 objects one after another.
//!
//! A third client shows the least that the promises cost, by sending only the requests that they need.
//!
//! Each is timed from its first request until a watch has shown the last object.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use csikeeper_testkit::json::condition;
use csikeeper_testkit::wait;
use serde_json::json;

use crate::api::{self, Api, in_lanes};
use crate::driver::{CONTROLLER_REPLICAS, Driver};
use crate::report::{Report, Unit, count, median};
use crate::site::{PATIENCE, Site};

const DRIVERS: usize = 50;
/// The API server's first requests of a kind are slow, and would count against whoever goes first.
const WARM_UP: usize = 10;

struct Round {
    plain: f64,
    managed: f64,
    least: f64,
    cpu: f64,
    requests: f64,
}

/// The rounds of the two binaries alternate, so that a machine which gets slower favours neither.
pub(crate) fn run(binary: &Path, baseline: Option<&Path>, rounds: u8, report: &mut Report) -> Result<()> {
    let pairs = (0..rounds).map(|_| Ok((round(binary)?, baseline.map(round).transpose()?)));
    let (rounds, others): (Vec<Round>, Vec<Option<Round>>) = pairs.collect::<Result<_>>()?;
    let of = |figure: fn(&Round) -> f64| median(rounds.iter().map(figure));
    report.note("50 drivers created by the operator", of(|round| round.managed), Unit::Seconds);
    report.note("Their objects created by a serial plain client", of(|round| round.plain), Unit::Seconds);
    report.at_most("The operator against the client", of(|round| round.managed / round.plain), 1.2, Unit::Times);
    report.note("Its requests alone against the client", of(|round| round.least / round.plain), Unit::Times);
    report.note("Operator CPU, until it is at rest", of(|round| round.cpu), Unit::Seconds);
    if baseline.is_some() {
        let other = |figure: fn(&Round) -> f64| median(others.iter().flatten().map(figure));
        report.at_most(
            "That against the baseline's",
            of(|round| round.cpu) / other(|round| round.cpu),
            0.6,
            Unit::Times,
        );
        report.note("The baseline against the client", other(|round| round.managed / round.plain), Unit::Times);
        report.note("The baseline's requests", other(|round| round.requests), Unit::Count);
    }
    report.note("Operator requests, until it is at rest", of(|round| round.requests), Unit::Count);
    Ok(())
}

fn round(binary: &Path) -> Result<Round> {
    let site = Site::start(binary)?;
    let client = site.plain_client()?;
    let objects = |drivers: &[Driver]| drivers.iter().flat_map(Driver::objects).try_for_each(|it| client.create(&it));
    let resources = |drivers: &[Driver]| drivers.iter().try_for_each(|driver| client.create(&driver.resource()));
    time(&site, "warm", WARM_UP, objects)?;
    let plain = time(&site, "plain", DRIVERS, objects)?;

    let operator = site.operator()?;
    let (cpu, requests) = (operator.cpu()?, site.requests()?.len());
    let managed = time(&site, "managed", DRIVERS, resources)?;
    site.applied(DRIVERS)?;
    let (cpu, requests) = (operator.cpu()? - cpu, count(site.requests()?.len() - requests));
    operator.stop()?;

    let least = time(&site, "least", DRIVERS, |drivers| in_lanes(DRIVERS, |at| send_least(&client, &drivers[at])))?;
    eprintln!(
        "a round: plain {plain:.2} s, least {least:.2} s, operator {managed:.2} s, with {cpu:.2} s of CPU and {requests} \
         requests"
    );
    Ok(Round { plain, managed, least, cpu, requests })
}

/// The resource, its finalizer, a dry run of each object, the revision and the inventory, and then the objects.
fn send_least(client: &Api, driver: &Driver) -> Result<()> {
    let (resource, objects) = (driver.resource(), driver.objects());
    client.create(&resource)?;
    client.merge(&api::path(&resource), &json!({"metadata": {"finalizers": ["csikeeper.io/teardown"]}}))?;
    objects.iter().try_for_each(|object| client.dry_run(object))?;
    for record in ["revision", "state"] {
        let metadata = json!({"name": format!("{}-{record}", driver.name()), "namespace": "csikeeper"});
        client.apply(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {record: "x".repeat(1000)}}),
        )?;
    }
    objects.iter().try_for_each(|object| client.apply(object))
}

/// Has `send` create some drivers in a new namespace. Returns the seconds until their objects exist, once the
/// controller manager and the scheduler have dealt with those.
fn time(site: &Site, namespace: &str, number: usize, send: impl Fn(&[Driver]) -> Result<()>) -> Result<f64> {
    site.namespace(namespace)?;
    let drivers = Driver::many(&namespace[..1], namespace, number);
    let kinds = drivers.first().into_iter().flat_map(Driver::objects);
    let watches = kinds.map(|object| site.api.watch(&api::collection(&object))).collect::<Result<Vec<_>>>()?;

    let start = Instant::now();
    send(&drivers)?;
    let mut end = start;
    for watch in &watches {
        for _ in &drivers {
            let added =
                watch.until(|event| event.type_ == "ADDED" && api::name(&event.object)[..1] == namespace[..1])?;
            end = end.max(added.time);
        }
    }
    drop(watches);

    wait::until("the pods", PATIENCE, || {
        let pods = site.api.list(&format!("/api/v1/namespaces/{namespace}/pods"))?;
        let refused = pods.iter().filter(|pod| condition(&pod["status"], "PodScheduled")["status"] == "False").count();
        ensure!(refused == number * CONTROLLER_REPLICAS, "the scheduler has looked at {refused}");
        Ok(())
    })?;
    Ok((end - start).as_secs_f64())
}
