//! Which write, if any, makes the live object the wanted one. Only a dry run can tell, because the server fills in
//! defaults.

use serde_json::json;

use super::definition::{self, Migration};
use super::merge::merge_live_fields;
use super::{Verdict, content, owner_references, takeover};
use super::{local, recreation, stamps};
use crate::model::kind::Kind;
use crate::model::managed::same_content;
use crate::model::ownership::{Ownership, Retention, is_create_only};
use crate::model::refusal::Cause;
use crate::object::keys::OWNER_KEY;
use crate::object::set;
use crate::reconcile::{
    Decision, DryRun, PatchPurpose, Precondition, ReconcileFacts, Request, Step, Stop, Write, guard,
};
use crate::state::State;
use crate::{Object, Problem, Reason};

/// Whether the operator is to write to an object that exists.
#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    Settled(Verdict),
    /// With what to apply, which keeps those fields of the live object that are kept on purpose.
    Manage(Object),
}

/// What an object needs.
#[derive(Debug)]
pub enum Action {
    Settled(Verdict),
    /// With the migration that must come first, for a CRD that retires stored versions.
    Write(Box<Write>, Option<Migration>),
}

/// The object with the marks that make it ours.
pub fn mark(request: &Request, object: &Object) -> Object {
    let mut wanted = object.clone();
    request.owner.mark(&mut wanted);
    if request.conventions.owner_references {
        owner_references::refer(&mut wanted, &request.resource);
    }
    wanted
}

/// The write for an object that does not exist. `neighbours` are the objects of its revision.
pub fn create(wanted: &Object, neighbours: &[Object]) -> Write {
    Write::create(merge_live_fields(wanted, None), neighbours)
}

/// Tries a creation in a dry run. If that fails for want of the Namespace and `may_add_namespace`, the answer is the
/// Namespace's creation, which is to be sent before trying again.
pub fn check_creation(write: &Write, may_add_namespace: bool, facts: &ReconcileFacts) -> Step<Option<Write>> {
    let Write::Create { body, namespace } = write else { return Ok(None) };
    match (Stop::catch(facts.dry_run(DryRun::Create, body))?, namespace) {
        (Ok(_), _) => Ok(None),
        (Err(refusal), Some(namespace)) if may_add_namespace && refusal.cause == Cause::MissingNamespace => {
            Ok(Some(Write::create(namespace.clone(), &[])))
        }
        (Err(refusal), _) => Err(Stop::Refused(refusal)),
    }
}

/// Decides whether `live` is ours to write to. If so, the fields that others have set are taken over now, because an
/// edit can make the apply itself invalid, and with it the dry run.
pub fn claim(
    request: &Request,
    state: &mut State,
    wanted: &Object,
    live: &Object,
    facts: &ReconcileFacts,
) -> Step<Decision<Claim>> {
    if let Some(verdict) = leave(request, state, wanted, live, facts)? {
        return Ok(Decision::new(Claim::Settled(verdict)));
    }
    let decision = takeover::note_release(state, wanted, live);
    let body = match keep_by_convention(request, merge_live_fields(wanted, Some(live)), live) {
        Ok(body) => body,
        Err(problem) => return Ok(decision.map(|()| Claim::Settled(problem.into()))),
    };
    let mut changes = json!({});
    if let Some(entries) = owner_references::fields_to_take(&request.resource, &body, live) {
        set(&mut changes, "managedFields", entries);
    }
    if let Some(owners) = owner_references::without_strangers(&body, live) {
        set(&mut changes, "ownerReferences", owners);
    }
    let patch = (changes != json!({})).then(|| {
        set(&mut changes, "resourceVersion", live.resource_version().into());
        Write::patch(live, json!({"metadata": changes}), PatchPurpose::TakeOverFields)
    });
    Ok(decision.writing(patch).map(|()| Claim::Manage(body)))
}

/// What an object needs whose claim would write or record something, found out without doing so. A revision that is
/// refused thus leaves the object to whoever has it now. `None` if the claim is harmless.
pub fn try_takeover(
    request: &Request,
    state: &State,
    wanted: &Object,
    live: &Object,
    facts: &ReconcileFacts,
) -> Step<Option<Action>> {
    let decision = claim(request, &mut state.clone(), wanted, live, facts)?;
    let body = match decision.outcome {
        _ if decision.writes.is_empty() && !decision.save_first => return Ok(None),
        Claim::Settled(verdict) => return Ok(Some(Action::Settled(verdict))),
        Claim::Manage(body) => body,
    };
    let entries = owner_references::fields_to_take(&request.resource, &body, live);
    let entries = entries.as_ref().unwrap_or(&live.json()["metadata"]["managedFields"]);
    let dry_run = |body: &Object| match Stop::catch(dry_run_update(body, live, facts))? {
        // The fields that make it invalid may be among those that the real apply removes.
        Err(refusal) if refusal.code == 422 => {
            let edits = json_patch::diff(live.json(), &local::as_applied(live, entries, body.json()));
            facts.dry_run(DryRun::Patch(json!(edits)), body).map(|_| None)
        }
        result => result.map(|_| None).map_err(Stop::Refused),
    };
    judge(request, [wanted, &body, live], dry_run, facts).map(Some)
}

/// Compares `body`, which [`claim`] has made of `wanted`, with the live object.
pub fn compare(request: &Request, [wanted, body, live]: [&Object; 3], facts: &ReconcileFacts) -> Step<Action> {
    judge(request, [wanted, body, live], |body| dry_run_update(body, live, facts), facts)
}

fn dry_run_update<'a>(body: &Object, live: &Object, facts: &'a ReconcileFacts) -> Step<Option<&'a Object>> {
    facts.dry_run(DryRun::Update(live.uid().unwrap_or_default().into()), body)
}

/// `dry_run` tries an update, and gives its result if that shows whether the object is as wanted.
fn judge<'a>(
    request: &Request,
    [wanted, body, live]: [&Object; 3],
    dry_run: impl Fn(&Object) -> Step<Option<&'a Object>>,
    facts: &'a ReconcileFacts,
) -> Step<Action> {
    let update =
        || Box::new(Write::Update { body: body.clone(), live: live.clone(), precondition: Precondition::SameUid });
    if let Some(migration) = definition::is_released(body).then(|| definition::migration(live, body)).flatten() {
        dry_run(&migration.bridge)?;
        return Ok(Action::Write(update(), Some(migration).filter(|_| !request.is_plan())));
    }
    match Stop::catch(dry_run(body))? {
        Ok(Some(result))
            if same_content(result, live)
                || content::is_held(wanted, live, result)
                || stamps::are_all_that_differs([body, live, result], facts)? =>
        {
            Ok(Action::Settled(Verdict::of(live, true)))
        }
        Ok(_) => Ok(Action::Write(update(), None)),
        Err(refusal) if refusal.calls_for_recreation(&live.id()) && !recreation::would_lose_something(live) => {
            facts.dry_run(DryRun::Replacement, body)?;
            // The guard is asked here as well as at the write, so that a held change refuses its whole revision.
            Ok(match guard::hold_csi_driver_change(request, live, body, facts)? {
                Some(problem) => Action::Settled(problem.into()),
                None => Action::Write(Box::new(Write::Recreate { body: body.clone(), live: live.clone() }), None),
            })
        }
        Err(refusal) => {
            // A wrong value is a better thing to report than the fact that the field cannot change.
            if refusal.code == 422 && body.group() == "storage.k8s.io" {
                facts.dry_run(DryRun::Replacement, body)?;
            }
            Err(Stop::Refused(recreation::name_the_fields(refusal, body, live)))
        }
    }
}

/// The verdict on an object that the operator must leave as it is.
fn leave(
    request: &Request,
    state: &State,
    wanted: &Object,
    live: &Object,
    facts: &ReconcileFacts,
) -> Step<Option<Verdict>> {
    let is_ours = match may_manage(request, state, wanted, live, facts)? {
        Ok(is_ours) => is_ours,
        Err(conflict) => return Ok(Some(conflict.into())),
    };
    match keeps_definition(request, wanted, live, is_ours, facts)? {
        Ok(false) => {}
        Ok(true) => return Ok(Some(Verdict::of(live, is_ours && is_labelled(live)))),
        Err(problem) => return Ok(Some(problem.into())),
    }
    if !is_ours || is_create_only(wanted) || owner_references::is_being_orphaned(request, live, facts)? {
        return Ok(Some(Verdict::of(live, is_ours)));
    }
    if live.is_terminating() {
        watch_by_name(live, facts)?;
        let message = format!("{} is being deleted, and is created again once its finalizers let it go", wanted.id());
        return Ok(Some(Problem::new(Reason::Deploying, message).into()));
    }
    Ok(None)
}

/// Whether the object is ours or is to be adopted. If not, it is either used as it is or a conflict.
fn may_manage(
    request: &Request,
    state: &State,
    wanted: &Object,
    live: &Object,
    facts: &ReconcileFacts,
) -> Step<Result<bool, Problem>> {
    let (id, create_only) = (wanted.id(), is_create_only(wanted));
    let ownership = request.owner.claim(live, state.uid(&id));
    let owner_exists = match &ownership {
        Ownership::Ours if is_labelled(live) || !create_only => return Ok(Ok(true)),
        Ownership::Unmarked if request.owns_by_reference(live) && !create_only => return Ok(Ok(true)),
        Ownership::Other(owner) => facts.owner_exists(owner)?,
        Ownership::Ours | Ownership::Unmarked => false,
    };
    if request.settings.adopt && !owner_exists && !create_only {
        return Ok(Ok(true));
    }
    watch_by_name(live, facts)?;
    Ok(if create_only || Retention::of(&id) == Retention::Shared {
        Ok(ownership == Ownership::Ours)
    } else if request.conventions.owner_references && !owner_exists {
        Err(owner_references::conflict(&request.resource, live))
    } else {
        Err(ownership.conflict(live, owner_exists, request.conventions.settings_in_spec))
    })
}

/// Whether `live` is a CRD that names its release and stays as it is. It is a problem if it can neither stay nor be
/// upgraded.
fn keeps_definition(
    request: &Request,
    wanted: &Object,
    live: &Object,
    is_ours: bool,
    facts: &ReconcileFacts,
) -> Step<Result<bool, Problem>> {
    if !definition::is_released(wanted) {
        return Ok(Ok(false));
    }
    let keeps = !is_ours || definition::is_newer(live, wanted);
    let obstacle = definition::migration(live, wanted).and_then(|migration| migration.obstacle);
    if keeps || obstacle.is_some() {
        // The watch of our own objects shows neither a foreign CRD nor a change of stored versions.
        facts.watch_definition(live)?;
    }
    Ok(match (obstacle, definition::readable_version(live)) {
        _ if keeps => definition::check_usable(live, wanted, request.conventions.settings_in_spec).map(|()| true),
        (None, _) => Ok(false),
        (Some(_), Some(version)) if !facts.has_instances(&Kind::defined_by(live, version))? => Ok(false),
        (Some(obstacle), _) => Err(obstacle),
    })
}

/// `body`, with what the kind's conventions keep of the live object.
fn keep_by_convention(request: &Request, body: Object, live: &Object) -> Result<Object, Problem> {
    let Some(keep) = request.conventions.keep else { return Ok(body) };
    let mut body = body.into();
    keep(&mut body, live);
    Object::try_from(body).map_err(|error| {
        Problem::new(Reason::HookFailed, format!("{}: keeping its live fields has broken it: {error}", live.id()))
    })
}

/// Without our label, the object is in no watch that would show it going.
fn watch_by_name(live: &Object, facts: &ReconcileFacts) -> Step<()> {
    if is_labelled(live) { Ok(()) } else { facts.watch_ownership(live) }
}

fn is_labelled(live: &Object) -> bool {
    live.label(OWNER_KEY).is_some()
}
