//! Whether the operator may do what the dry run did with the user's rights.

use std::collections::BTreeMap;

use csikeeper_core::inspect::plan::ResourcePlan;
use csikeeper_core::model::refusal;
use csikeeper_core::{Problem, Reason};
use http::Method;
use serde_json::json;

use crate::cluster::client::{Api, Error, Kind};
use crate::cluster::connection::Connection;

/// A review asks a question, and stores nothing.
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

/// Adds a problem for each object of a kind that `user` cannot manage.
pub(super) async fn check(cluster: &Api, connection: &Connection, user: &str, resources: &mut [ResourcePlan]) {
    let mut verdicts = BTreeMap::new();
    for planned in resources {
        for object in &planned.wanted {
            let Some(kind) = connection.discovery.known(object.api_version(), object.kind()) else { continue };
            let key = (kind.api_version.clone(), kind.plural.clone());
            if !verdicts.contains_key(&key) {
                match may_manage(cluster, user, &kind).await {
                    Ok(allowed) => verdicts.insert(key.clone(), allowed),
                    Err(error) => {
                        let message = format!("the operator's own rights were not checked: {error}");
                        return planned.notes.push(Problem::new(Reason::Forbidden, message).into());
                    }
                };
            }
            if verdicts.get(&key) == Some(&false) {
                planned.problems.push(refusal::forbidden(&object.id(), &kind.plural).into());
            }
        }
    }
}

async fn may_manage(cluster: &Api, user: &str, kind: &Kind) -> Result<bool, Error> {
    for verb in ["watch", "patch"] {
        let attributes = json!({"group": kind.group(), "resource": kind.plural, "verb": verb});
        let groups = ["system:serviceaccounts", "system:authenticated"];
        let review = json!({"spec": {"user": user, "groups": groups, "resourceAttributes": attributes}});
        if cluster.write(Method::POST, REVIEWS, &review).await?["status"]["allowed"] != true {
            return Ok(false);
        }
    }
    Ok(true)
}
