//! Resources whose status says that a person must act. Their pods may all be well, as after a rollback.

use super::{Check, Finding, Severity};
use crate::Object;

pub(super) fn check(resource: &Object) -> Option<Finding> {
    let conditions = resource.items("/status/conditions");
    let stalled = conditions.iter().find(|found| found["type"] == "Stalled" && found["status"] == "True")?;
    let [reason, message] = ["reason", "message"].map(|field| stalled[field].as_str().unwrap_or_default());
    let message = format!("{reason}: {}", message.lines().next().unwrap_or_default());
    let remedy = format!("see `csikeeper status {}`", resource.name());
    Some(Finding::new(Severity::Warning, Check::Stalled, resource.id(), message, remedy))
}
