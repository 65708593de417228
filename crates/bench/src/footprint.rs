//! Size, memory, and requests at rest.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::driver::Driver;
use crate::report::{Report, Unit, count};
use crate::site::Site;

const DRIVERS: usize = 50;
const UNRELATED: usize = 5000;
const UNRELATED_BYTES: usize = 10_000;
/// How long the operator is watched for requests.
const QUIET: Duration = Duration::from_mins(5);

pub(crate) fn size(binary: &Path, report: &mut Report) -> Result<()> {
    let bytes = count(binary.metadata()?.len().try_into()?);
    report.at_most("Binary", bytes / 1e6, 15.0, Unit::Megabytes);
    Ok(())
}

pub(crate) fn memory(binary: &Path, report: &mut Report) -> Result<()> {
    let site = Site::start(binary)?;
    site.namespace("drivers")?;
    let operator = site.operator()?;
    report.at_most("Resident, no drivers", operator.resident()?, 11.0, Unit::Mebibytes);
    report.note("Of that, not the binary's pages", operator.heap()?, Unit::Mebibytes);

    Driver::many("d", "drivers", DRIVERS).iter().try_for_each(|driver| site.api.create(&driver.resource()))?;
    // A driver with no node is reported as failed after two minutes, and that is the last thing to happen to it.
    site.drivers_are("degraded", DRIVERS, |status| status["phase"] == "Failed")?;
    site.rest()?;
    let before = site.requests()?.len();
    thread::sleep(QUIET);
    let sent = site.requests()?.len() - before;
    report.note("Resident, 50 drivers, peak", operator.peak()?, Unit::Mebibytes);

    operator.stop()?;
    let operator = site.operator()?;
    report.at_most("Resident, 50 drivers, peak after a restart", operator.peak()?, 16.0, Unit::Mebibytes);
    report.note("Resident then", operator.resident()?, Unit::Mebibytes);
    report.note("Of that, not the binary's pages", operator.heap()?, Unit::Mebibytes);
    report.at_most("Requests in five minutes at rest", count(sent), 0.0, Unit::Count);
    Ok(())
}

/// The driver shares the operator's namespace with the unrelated objects, and uses one Secret and one ConfigMap there.
pub(crate) fn unrelated(binary: &Path, report: &mut Report) -> Result<()> {
    let site = Site::start(binary)?;
    site.api.create(&content("Secret", "used"))?;
    site.api.create(&content("ConfigMap", "used"))?;
    let mut driver = Driver::new("d", "csikeeper").resource();
    driver["spec"]["manifests"][3]["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "used"}}, {"configMapRef": {"name": "used"}}]);
    let installer = site.operator()?;
    site.api.create(&driver)?;
    site.applied(1)?;
    installer.stop()?;

    // Both figures are against an operator that found the driver installed.
    let operator = site.operator()?;
    let before = operator.peak()?;
    site.api.create_all(UNRELATED, |number| content(["Secret", "ConfigMap"][number % 2], &format!("n{number}")))?;
    site.rest()?;
    report.at_most("Growth beside 5,000 Secrets and ConfigMaps", operator.peak()? - before, 1.0, Unit::Mebibytes);
    operator.stop()?;
    report.at_most("The same after a restart", site.operator()?.peak()? - before, 1.0, Unit::Mebibytes);
    Ok(())
}

fn content(kind: &str, name: &str) -> Value {
    let field = if kind == "Secret" { "stringData" } else { "data" };
    json!({
        "apiVersion": "v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "csikeeper"},
        field: {"key": "x".repeat(UNRELATED_BYTES)},
    })
}
