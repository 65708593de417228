//! How soon a deleted DaemonSet is back.
//!
//! The operator and a plain client take turns, and one watch times both: from the event that the DaemonSet has gone to
//! the event that it exists. The plain client sends its create as soon as the first arrives.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use crate::api::{self, Api, Watch};
use crate::driver::Driver;
use crate::report::{Report, Unit, median};
use crate::site::Site;

const REPAIRS: usize = 101;
/// Lets the controller manager and the operator finish with one DaemonSet before the next goes.
const PAUSE: Duration = Duration::from_millis(200);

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
    let (mut repairs, mut creates, mut applies) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..REPAIRS {
        repairs.push(absence(&site.api, &watch, &managed, || Ok(()))?);
        creates.push(absence(&site.api, &watch, &plain, || client.create(&plain))?);
        applies.push(absence(&site.api, &watch, &plain, || client.apply(&plain))?);
    }
    let (repair, create) = (median(repairs), median(creates));
    report.note("Repair of a deleted DaemonSet, median", repair, Unit::Milliseconds);
    report.note("One plain create, median", create, Unit::Milliseconds);
    report.note("One plain server-side apply, median", median(applies), Unit::Milliseconds);
    report.at_most("Repair against the create", repair / create, 1.5, Unit::Times);
    Ok(())
}

/// Deletes the object, and returns for how many milliseconds it was missing.
fn absence(api: &Api, watch: &Watch, object: &Value, restore: impl FnOnce() -> Result<()>) -> Result<f64> {
    thread::sleep(PAUSE);
    let seen = |type_: &str| watch.until(|event| event.type_ == type_ && api::name(&event.object) == api::name(object));
    api.delete(&api::path(object))?;
    let gone = seen("DELETED")?.time;
    restore()?;
    Ok((seen("ADDED")?.time - gone).as_secs_f64() * 1e3)
}
