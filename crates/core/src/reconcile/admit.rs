//! Admission: choosing the revision to roll out. A new one becomes the target only if all of it is valid.

mod baseline;
mod earlier;
#[cfg(test)]
mod tests;
mod validation;

use std::sync::Arc;

pub use self::validation::Validation;
use super::apply::owner_references;
use super::{Decision, ReconcileFacts, Request, Step, certificates, guard};
use crate::model::wave::Wave;
use crate::render::tls;
use crate::state::{Revision, State};
use crate::{Object, Problem, Reason};

/// What the resource's annotations have asked of this reconcile.
#[derive(Debug)]
pub struct Orders {
    /// Whether a person has said that the rollout is to count as done, whatever pods still fail.
    pub promoted: bool,
    /// The revision that stands in for the spec's. It is a problem if the one that is named is not stored.
    pub pinned: Result<Option<Candidate>, Problem>,
    /// Whether the spec has been edited under the pin, so that [`review_pin`] must decide whether that stays.
    pub is_edited: bool,
    /// Says that the spec is not in effect, if another revision is pinned.
    pub notice: Option<Problem>,
}

/// A revision that is to become the target.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub revision: Arc<Revision>,
    /// Whether it is a stored revision that a person has pinned, rather than the spec's.
    pub is_pinned: bool,
}

/// What can be said of a candidate before any of its objects is tried.
#[derive(Debug, PartialEq, Eq)]
pub enum Screening {
    /// It is the target already, or it was rolled back and is not tried again.
    Known,
    /// Its objects are to be validated. The problems are the guard's, and each of them refuses the revision.
    New(Vec<Problem>),
    Refused(Vec<Problem>),
}

/// Acts on the `promote`, `retry` and `pin-revision` annotations.
pub fn obey(request: &Request, state: &mut State, facts: &ReconcileFacts) -> Step<Decision<Orders>> {
    state.removing = false;
    state.review_broken_mounts(&request.settings.rollout, &request.clock);
    let promoted = state.obey(&request.controls, &request.clock);
    let mut orders = Orders { promoted, pinned: Ok(None), is_edited: false, notice: None };
    let Some((id, is_edited)) = state.pinned(&request.controls) else { return Ok(Decision::new(orders)) };
    orders.is_edited = is_edited;

    let name = &request.owner.name;
    match facts.revision(Some(&id).filter(|id| state.revisions().contains(id.as_str())))? {
        Some(revision) => {
            let message = format!(
                "revision {id} is pinned until the spec changes an object, or `csikeeper rollout retry {name}`"
            );
            orders.notice = (state.latest != Some(id)).then(|| Problem::new(Reason::RolledBack, message));
            orders.pinned = Ok(Some(Candidate { revision: revision.clone(), is_pinned: true }));
        }
        None => {
            orders.pinned = Err(Problem::invalid(format!(
                "the annotation csikeeper.io/pin-revision names {id}, which is not stored; remove it, or choose from \
                 `csikeeper rollout history {name}`"
            )));
        }
    }
    Ok(Decision::new(orders))
}

/// Whether a pin outlasts an edit of the spec. It does if the spec still renders to the revision that was undone.
pub fn review_pin(request: &Request, state: &mut State, rendered: &Candidate) -> Decision<bool> {
    Decision::new(state.review_pin(&rendered.revision.id, &request.controls))
}

/// The namespace for objects that name none, which is fixed the first time. That is also when the objects that an
/// earlier operator has left are searched for, and they may show which namespace it is.
pub fn fix_namespace(
    request: &Request,
    state: &mut State,
    default: &str,
    facts: &ReconcileFacts,
) -> Step<Decision<Result<String, Problem>>> {
    if state.namespace.is_none() {
        for &(api_version, kind) in request.conventions.inherited_kinds {
            let found: Vec<_> = facts.controlled(api_version, kind)?.iter().map(AsRef::as_ref).collect();
            owner_references::inherit(state, &request.resource, (api_version, kind), &found);
        }
    }
    Ok(Decision::new(state.resolve_namespace(
        request.settings.namespace.as_deref(),
        default,
        &request.conventions.field("namespace"),
    )))
}

/// The revision that has failed, if `rendered` differs from it only through an upgrade of the operator. Taking that
/// for a new spec would try it again, and restart pods.
pub fn or_the_failed_one(state: &State, rendered: &Candidate, facts: &ReconcileFacts) -> Step<Candidate> {
    let failed = state.rollout.rejected.as_ref().or(state.rollout.halt.as_ref()).map(|failure| &failure.revision);
    let failed = facts.revision(failed.filter(|id| **id != rendered.revision.id))?;
    let same = failed.filter(|failed| earlier::is_form_of(failed, &rendered.revision));
    Ok(Candidate { revision: same.unwrap_or(&rendered.revision).clone(), is_pinned: false })
}

pub fn screen(
    request: &Request,
    state: &State,
    candidate: &Candidate,
    facts: &ReconcileFacts,
) -> Step<Decision<Screening>> {
    let conflicts = if candidate.is_pinned { Vec::new() } else { certificates::conflicts(request, state, facts)? };
    if !conflicts.is_empty() {
        return Ok(Decision::new(Screening::Refused(conflicts)));
    }
    if !candidate.is_new(state) {
        return Ok(Decision::new(Screening::Known));
    }
    let objects = candidate.objects();
    let mut problems = guard::hold_csi_driver_changes(request, state, &objects, facts)?;
    problems.extend(guard::hold_unsafe_change(request, state, objects.iter().copied(), facts)?);
    let hold = guard::hold_revision(request, state, objects, facts)?;
    Ok(hold.map(|hold| Screening::New(problems.into_iter().chain(hold).collect())))
}

/// Records a candidate that was known or has passed validation. `baseline` is what was live before a first revision.
pub fn accept(
    request: &Request,
    state: &mut State,
    (candidate, baseline): (&Candidate, Option<&Revision>),
    facts: &ReconcileFacts,
) -> Step<Decision> {
    let revision = &candidate.revision;
    if let Some(baseline) = baseline {
        state.make_good(baseline, None, request);
    }
    if candidate.is_new(state) {
        if baseline::is_worth_keeping(request, state, facts)? {
            (state.good, state.rollout.provisional) = (state.target.clone(), true);
        }
        state.accept(revision);
    }
    if !state.rejects(&revision.id) {
        state.forget_rejection();
    }
    if !candidate.is_pinned {
        let namespace = state.namespace.as_deref().unwrap_or_default();
        state.tls = request.settings.tls.clone().map(|spec| tls::in_namespace(spec, namespace));
        state.latest = Some(revision.id.clone());
    }
    Ok(Decision::new(()))
}

impl Candidate {
    pub fn rendered(objects: Vec<Object>) -> Self {
        Self::of(Revision::new(objects))
    }

    pub fn of(revision: Revision) -> Self {
        Self { revision: Arc::new(revision), is_pinned: false }
    }

    /// The objects that would be applied. A pinned revision's Namespaces and CRDs are not, since those never go back.
    pub fn objects(&self) -> Vec<&Object> {
        self.revision.objects.iter().filter(|object| !self.is_pinned || Wave::of(object) != Wave::Definitions).collect()
    }

    fn is_new(&self, state: &State) -> bool {
        !state.rejects(&self.revision.id) && state.target.as_ref() != Some(&self.revision.id)
    }
}
