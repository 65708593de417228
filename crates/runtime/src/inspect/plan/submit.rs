//! Applying an object of the file as its user would, on the dry-run client.

use csikeeper_core::inspect::plan::Submission;
use csikeeper_core::{Object, Problem, Reason};

use crate::cluster::client::{Api, Error, Kind};

pub(super) struct Submitted {
    pub(super) before: Option<Object>,
    pub(super) after: Object,
    /// Why the user's apply goes through only with force.
    pub(super) conflict: Option<Problem>,
}

/// `namespace` is for an object that needs one and names none.
pub(super) async fn submit(api: &Api, kind: &Kind, object: &Object, namespace: &str) -> Result<Submitted, Error> {
    let id = kind.id(object.namespace().or(Some(namespace)), object.name());
    let before = api.get(kind, &id).await?;
    let (after, conflict) = match Submission::of(object, &id, before.as_ref()) {
        Submission::Merge(patch) => (api.merge_strictly(kind, &id, &patch).await?, None),
        Submission::Apply { manager, body } => match api.apply_as(kind, &id, &manager, &body, false).await {
            Err(error) if error.code() == Some(409) => {
                let message = format!("{id} can be applied only with --force-conflicts, which is assumed: {error}");
                let forced = api.apply_as(kind, &id, &manager, &body, true).await?;
                (forced, Some(Problem::new(Reason::Conflict, message)))
            }
            applied => (applied?, None),
        },
    };
    Ok(Submitted { before, after, conflict })
}
