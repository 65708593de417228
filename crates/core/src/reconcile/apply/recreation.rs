//! The objects that are not recreated though their kind may be, and what is said of them instead.

use crate::Object;
use crate::model::refusal::{Cause, Refusal};
use crate::object::items;

/// Whether the object has claims or an outside address, which a new one might not get back.
pub(super) fn would_lose_something(live: &Object) -> bool {
    !live.items("/spec/volumeClaimTemplates").is_empty()
        || (live.is("", "Service") && live.text("/spec/type") != Some("ClusterIP"))
}

/// The server blames a StatefulSet's whole spec, so the field that differs is worked out here.
pub(super) fn name_the_fields(mut refusal: Refusal, body: &Object, live: &Object) -> Refusal {
    if body.is("apps", "StatefulSet") && refusal.cause == Cause::ImmutableFields(vec!["spec".into()]) {
        let (new, old) = (&body.json()["spec"], &live.json()["spec"]);
        let differs = |field: &&str| !new[field].is_null() && new[field] != old[field];
        let named = ["serviceName", "podManagementPolicy", "revisionHistoryLimit"].into_iter().find(differs);
        let has_claims = [new, old].iter().any(|spec| !items(&spec["volumeClaimTemplates"]).is_empty());
        if let Some(field) = named.or(has_claims.then_some("volumeClaimTemplates")) {
            refusal.cause = Cause::ImmutableFields(vec![format!("spec.{field}")]);
        }
    }
    refusal
}
