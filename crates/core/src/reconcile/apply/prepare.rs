//! What a rendered object gets from the cluster before it is applied: content hashes, an update strategy that can end,
//! live selectors, the accounts of running pods, a way past its own webhooks, and a trust bundle.

use std::borrow::Cow;

use serde_json::json;

use super::content::ContentHashes;
use super::{exemption, identity, surge};
use super::{prerequisite, selectors, strategy};
use crate::api::RolloutStrategy;
use crate::model::content::{Content, references};
use crate::model::live_workload::WorkloadView;
use crate::model::ownership::is_create_only;
use crate::model::{admission, workload};
use crate::object::set;
use crate::reconcile::{ApplyProgress, ReconcileFacts, Request, Step, certificates, guard};
use crate::render::tls;
use crate::state::State;
use crate::{Object, ObjectId, Problem};

#[derive(Debug)]
pub struct Prepared<'a> {
    pub wanted: Cow<'a, Object>,
    /// The first Secret or ConfigMap that the workload's pods need and cannot have.
    pub lack: Option<Problem>,
    /// Why `wanted` leaves out a part of the spec's change for now.
    pub held: Option<Problem>,
}

/// `None` if the object is not to be created yet.
pub fn prepare<'a>(
    request: &Request,
    state: &State,
    object: &'a Object,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<Option<Prepared<'a>>> {
    let Some(mut prepared) = with_content_hashes(request, state, object, progress, facts)? else { return Ok(None) };
    let wanted = &mut prepared.wanted;
    if strategy::of(object, &request.settings.rollout) != RolloutStrategy::Native {
        strategy::gate(wanted.to_mut());
    }
    if let Some(room) = surge::room_to_make(state, object, facts)? {
        surge::make_room(wanted.to_mut(), room);
    }
    if admission::is_configuration(object) {
        exemption::exempt_own_workloads(request, state, wanted.to_mut(), progress, facts)?;
    }
    if selectors::selects_pods(object) {
        for workload in progress.desired.target.objects.iter().filter(|object| object.group() == "apps") {
            let live = facts.workload(state, &workload.id())?;
            if let Some(followed) = live.and_then(|live| selectors::follow_selector(wanted, workload, live)) {
                *wanted = Cow::Owned(followed);
            }
        }
    }
    for account in guard::accounts_to_keep(request, state, object, facts)? {
        let subject = json!({"kind": "ServiceAccount", "namespace": account.namespace, "name": account.name});
        let subjects = wanted.items("/subjects").iter().cloned().chain([subject]).collect();
        set(wanted.to_mut().json_mut(), "subjects", subjects);
    }
    if let Some(bundle) = certificates::bundle_for(state, object, facts)? {
        tls::inject_bundle(wanted.to_mut(), bundle);
    }
    if let Some((held, why)) = prerequisite::held_for_pods(object, progress, facts)? {
        (prepared.wanted, prepared.held) = (Cow::Owned(held), Some(why));
    }
    Ok(Some(prepared))
}

/// The object with the hashes of the Secrets and ConfigMaps that its pods use.
fn with_content_hashes<'a>(
    request: &Request,
    state: &State,
    object: &'a Object,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<Option<Prepared<'a>>> {
    let mut sources = Vec::new();
    for reference in references(object) {
        // A ConfigMap that we manage counts as the spec has it, so that an edit which is undone restarts nothing.
        let managed = find(&progress.written, &reference.id).filter(|managed| !is_create_only(managed));
        let live = if managed.is_some() { None } else { facts.content(&reference.id)? };
        let key = request.settings.restart_on_change.covers(&reference.id).then(|| facts.hash_key()).transpose()?;
        sources.push((reference, managed, live, key));
    }
    let (mut hashes, mut first_lack) = (ContentHashes::default(), None);
    if request.settings.restart_on_change.enabled && workload::is_workload(object) {
        identity::add(&mut hashes, object, progress);
    }
    if sources.is_empty() && hashes.is_empty() {
        return Ok(Some(Prepared { wanted: Cow::Borrowed(object), lack: None, held: None }));
    }

    let id = object.id();
    for (reference, managed, live, key) in sources {
        let rendered = managed.map(|managed| Content::of(managed.json()));
        let content = rendered.as_ref().or(live);
        let lack = reference.lack(&id, content);
        // Pods that were made now would be restarted as soon as the write has gone through.
        if rendered.is_none() && is_behind(request, state, &reference.id, content, progress) {
            if lack.is_some() && facts.workload(state, &id)?.is_none() {
                return Ok(None);
            }
            hashes.hold();
        }
        if let Some(key) = key {
            let hash = content.map(|content| key.hash(&reference.id, content));
            hashes.add(&key.id(), &reference.id, hash, lack.is_some());
        }
        first_lack = first_lack.or(lack);
    }
    // New pods could not start, so replacing working ones would only lose them. A workload that is about to be adopted
    // is in no cache yet, and is taken to have working pods. A plan looks past this wait.
    if first_lack.is_some()
        && !request.is_plan()
        && facts.workload(state, &id)?.is_none_or(WorkloadView::has_ready_pods)
    {
        hashes.hold();
    }
    let mut wanted = object.clone();
    hashes.attach(&mut wanted);
    Ok(Some(Prepared { wanted: Cow::Owned(wanted), lack: first_lack, held: None }))
}

/// Whether this reconcile has failed to give a ConfigMap or certificate of ours the content that it should have.
fn is_behind(
    request: &Request,
    state: &State,
    id: &ObjectId,
    live: Option<&Content>,
    progress: &ApplyProgress<'_>,
) -> bool {
    match find(&progress.applied, id) {
        Some(managed) => !is_create_only(managed) && live != Some(&Content::of(managed.json())),
        None => live.is_none() && progress.certificates_unwritten && certificates::secrets(request, state).contains(id),
    }
}

fn find<'a>(objects: &[&'a Object], id: &ObjectId) -> Option<&'a Object> {
    objects.iter().copied().find(|object| object.name() == id.name && object.id() == *id)
}
