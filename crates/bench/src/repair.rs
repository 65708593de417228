//! How soon a deleted DaemonSet is back.
//!
//! The operator and a plain client take turns, and one watch times both: from the event that the DaemonSet has gone to
//! the event that it exists. The plain client sends its create as soon as the first arrives.

use std::net::TcpListener;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::api::{self, Api, Watch};
use crate::driver::Driver;
use crate::report::{Report, Unit, median};
use crate::site::Site;

/// Lets the controller manager and the operator finish with one DaemonSet before the next goes.
const SHORT_PAUSE: Duration = Duration::from_millis(200);
const QUIET: Duration = Duration::from_secs(1);
/// More than the operator reconciles at once.
const HANGING_DRIVERS: usize = 12;

pub(crate) fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let site = Site::start(binary)?;
    site.namespace("drivers")?;
    let (_operator, client) = (site.operator()?, site.plain_client()?);
    let driver = Driver::new("managed", "drivers");
    let (managed, plain) = (driver.node_plugin(), Driver::new("by-hand", "drivers").node_plugin());
    site.api.create(&driver.resource())?;
    client.create(&plain)?;
    site.applied(1)?;

    let watch = site.api.watch(&api::collection(&managed))?;
    let mut compare = |what: &str, rounds: usize, pause: Duration, limit: f64| {
        let (mut repairs, mut creates, mut applies) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..rounds {
            repairs.push(absence(&site.api, &watch, (&managed, pause), || Ok(()))?);
            creates.push(absence(&site.api, &watch, (&plain, pause), || client.create(&plain))?);
            applies.push(absence(&site.api, &watch, (&plain, pause), || client.apply(&plain))?);
        }
        let slowest = repairs.iter().copied().fold(0.0, f64::max);
        let (repair, create) = (median(repairs), median(creates));
        report.note(&format!("Repair {what}, median"), repair, Unit::Milliseconds);
        report.note("The slowest", slowest, Unit::Milliseconds);
        report.note("One plain create, median", create, Unit::Milliseconds);
        report.note("One plain server-side apply, median", median(applies), Unit::Milliseconds);
        report.at_most(&format!("Repair {what}, against the create"), repair / create, limit, Unit::Times);
        Ok::<_, anyhow::Error>(())
    };
    compare("back to back", 61, SHORT_PAUSE, 1.3)?;
    compare("after a second of quiet", 21, QUIET, 1.5)?;
    let _listener = add_hanging_drivers(&site)?;
    compare("beside drivers that hang", 41, SHORT_PAUSE, 1.3)
}

/// Adds drivers whose objects an admission webhook never answers for, and one whose chart's repository never answers.
/// Both are the returned listener, which accepts no connection.
fn add_hanging_drivers(site: &Site) -> Result<TcpListener> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("https://{}/", listener.local_addr()?);
    site.namespace("hanging")?;
    let webhook = json!({
        "name": "hangs.example.com", "clientConfig": {"url": url}, "timeoutSeconds": 25, "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "hanging"}},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"], "scope": "Namespaced"}],
    });
    site.api.create(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "hangs"}, "webhooks": [webhook],
    }))?;
    let mut charted = Driver::new("charted", "drivers").resource();
    charted["spec"] = json!({"chart": {"repository": url, "name": "disk", "version": "1.0.0"}});
    site.api.create(&charted)?;
    Driver::many("h", "hanging", HANGING_DRIVERS).iter().try_for_each(|driver| site.api.create(&driver.resource()))?;
    Ok(listener)
}

/// Deletes the object after a pause, and returns for how many milliseconds it was missing.
fn absence(
    api: &Api,
    watch: &Watch,
    (object, pause): (&Value, Duration),
    restore: impl FnOnce() -> Result<()>,
) -> Result<f64> {
    thread::sleep(pause);
    let seen = |type_: &str| watch.until(|event| event.type_ == type_ && api::name(&event.object) == api::name(object));
    api.delete(&api::path(object))?;
    let gone = seen("DELETED")?.time;
    restore()?;
    Ok((seen("ADDED")?.time - gone).as_secs_f64() * 1e3)
}
