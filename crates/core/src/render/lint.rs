//! Faults that are found without a cluster, or that the API server would report badly.

use std::collections::BTreeSet;

use crate::model::workload;
use crate::object::items;
use crate::{Object, Problem};

/// `chart` are the objects that a chart gave. Its Secrets are allowed, because their values are not in the resource.
pub(crate) fn check(objects: &[Object], chart: &[Object]) -> Result<(), Problem> {
    let mut seen = BTreeSet::new();
    for object in objects {
        let id = object.id();
        if object.is("", "Secret") && !chart.iter().any(|rendered| rendered.id() == id) {
            return Err(Problem::invalid(format!(
                "{id}: a Secret is refused, because more people can read this resource than can read Secrets; \
                 remove it here and create it separately"
            )));
        }
        check_env(object)?;
        if let Some(id) = seen.replace(id) {
            return Err(Problem::invalid(format!("{id} is given twice; remove one")));
        }
    }
    Ok(())
}

/// Server-side apply answers a duplicate variable with HTTP 500.
fn check_env(object: &Object) -> Result<(), Problem> {
    for container in object.pod_template().into_iter().flat_map(workload::containers) {
        let mut seen = BTreeSet::new();
        let mut names = items(&container["env"]).iter().filter_map(|variable| variable["name"].as_str());
        if let Some(name) = names.find(|name| !seen.insert(*name)) {
            return Err(Problem::invalid(format!(
                "{}: container {} sets env {name} twice; keep the last, which is the one that takes effect",
                object.id(),
                container["name"]
            )));
        }
    }
    Ok(())
}
