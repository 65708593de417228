//! Taking a snapshot, and deleting one.

use super::super::problem::kubectl;
use super::super::walk::{Step, Stop, Walk, excuse, if_seen, unless_unseen};
use super::refusal::{self, Said, Speaker};
use super::{Cause, Problem, claims, controller, created, deletion, driver, near, secrets, sources, text, time};
use crate::Object;
use crate::model::kind::{PERSISTENT_VOLUME_CLAIM, VOLUME_SNAPSHOT_CLASS, VOLUME_SNAPSHOT_CONTENT};
use crate::model::sidecars::Role;
use crate::object::names::first_of;

const DEFAULT_CLASS: &str = "snapshot.storage.kubernetes.io/is-default-class";

pub(super) fn is_ready(object: &Object) -> bool {
    object.json()["status"]["readyToUse"] == true
}

pub(super) fn content_of(walk: &Walk<'_>, snapshot: &Object) -> Step<Option<Object>> {
    walk.facts.get(&VOLUME_SNAPSHOT_CONTENT, None, text(snapshot, "/status/boundVolumeSnapshotContentName"))
}

/// `is_awaited` says whether a claim is to be restored from it.
pub(super) fn snapshot(walk: &mut Walk<'_>, snapshot: &Object, is_awaited: bool) -> Step {
    if snapshot.is_terminating() && !is_awaited {
        return deleted(walk, snapshot);
    } else if is_ready(snapshot) {
        walk.good(snapshot.id(), "ready to use");
        return Ok(());
    }
    walk.stuck(snapshot, "not ready", created(snapshot));
    match if_seen(content_of(walk, snapshot))? {
        Some(Some(content)) => taking(walk, snapshot, &content)?,
        Some(None) => unbound(walk, snapshot)?,
        None => {}
    }
    if let Some(error) = snapshot.text("/status/error/message") {
        let said = Said::in_status(error, walk.waited());
        return refusal::of(walk, snapshot, "take", &said, Speaker::Controller("", Role::Snapshotter), &[], None);
    }
    // The time of creation is set once the storage system has cut the snapshot.
    if snapshot.json()["status"]["creationTime"].is_null() {
        return Err(Stop::Unseen);
    } else if !is_awaited {
        return excuse(format!("{} has been cut, and the storage system is still completing it.", snapshot.id()));
    }
    let message = format!("{} has been cut, and is not ready to be restored yet.", snapshot.id());
    let wait = kubectl("wait", &snapshot.id(), "--for=jsonpath={.status.readyToUse}=true --timeout=24h");
    Problem::new(
        Cause::SnapshotNotReady,
        snapshot.id(),
        message,
        format!("An upload can take hours. Wait with {wait}."),
    )
    .found()
}

pub(super) fn content(walk: &mut Walk<'_>, content: &Object) -> Step {
    if !content.is_terminating() {
        walk.good(content.id(), "not being deleted");
        return Ok(());
    }
    walk.stuck(content, "deleting", time(content, "/metadata/deletionTimestamp"));
    deletion::only_own_finalizers(content)?;
    let is_held_by_snapshot =
        content.annotation("snapshot.storage.kubernetes.io/volumesnapshot-being-deleted").is_none();
    let name = text(content, "/spec/volumeSnapshotRef/name");
    let owner =
        walk.facts.get(&crate::model::kind::VOLUME_SNAPSHOT, content.text("/spec/volumeSnapshotRef/namespace"), name);
    if is_held_by_snapshot && let Some(owner) = if_seen(owner)?.flatten().filter(|owner| !owner.is_terminating()) {
        let message = format!("{} has been deleted, and stays for as long as {} does.", content.id(), owner.id());
        let remedy = format!("If the snapshot's data may go, run {}.", kubectl("delete", &owner.id(), ""));
        return Problem::new(Cause::SourceInUse, owner.id(), message, remedy).lasting(true).found();
    }
    by_snapshotter(walk, content, "delete")?;
    Err(Stop::Unseen)
}

fn deleted(walk: &mut Walk<'_>, snapshot: &Object) -> Step {
    walk.stuck(snapshot, "deleting", time(snapshot, "/metadata/deletionTimestamp"));
    deletion::only_own_finalizers(snapshot)?;
    unless_unseen(deletion::source_in_use(walk, snapshot))?;
    match if_seen(content_of(walk, snapshot))?.flatten().filter(Object::is_terminating) {
        Some(deleting) => content(walk, &deleting),
        None => controller::works(walk, "", Role::SnapshotController, Some(&snapshot.id())).and(Err(Stop::Unseen)),
    }
}

/// The snapshot has no content yet.
fn unbound(walk: &mut Walk<'_>, snapshot: &Object) -> Step {
    if let Some(name) = snapshot.text("/spec/source/persistentVolumeClaimName") {
        let found = walk.facts.get(&PERSISTENT_VOLUME_CLAIM, snapshot.namespace(), name)?;
        let claim = sources::usable(snapshot, &PERSISTENT_VOLUME_CLAIM.id(snapshot.namespace(), name), found)?;
        sources::is_bound(walk, snapshot, &claim)?;
        unless_unseen(has_class(walk, snapshot, &claim))?;
    } else if let Some(name) = snapshot.text("/spec/source/volumeSnapshotContentName")
        && let Some(found) = if_seen(walk.facts.get(&VOLUME_SNAPSHOT_CONTENT, None, name))?
    {
        sources::usable(snapshot, &VOLUME_SNAPSHOT_CONTENT.id(None, name), found)?;
    }
    unless_unseen(controller::works(walk, "", Role::SnapshotController, Some(&snapshot.id())))
}

fn taking(walk: &mut Walk<'_>, snapshot: &Object, content: &Object) -> Step {
    if is_ready(content) {
        walk.good(content.id(), "ready to use");
        return unless_unseen(controller::works(walk, "", Role::SnapshotController, Some(&snapshot.id())));
    }
    walk.stuck(content, "not ready", None);
    by_snapshotter(walk, content, "take")
}

fn by_snapshotter(walk: &mut Walk<'_>, content: &Object, step: &str) -> Step {
    let (name, id) = (text(content, "/spec/driver"), content.id());
    let secret = secrets::annotated(content, secrets::SNAPSHOT_DELETION);
    unless_unseen(driver::is_installed(walk, name, &id))?;
    unless_unseen(controller::works(walk, name, Role::Snapshotter, None))?;
    unless_unseen(secrets::exists(walk, secret.as_ref(), &id))?;
    let event = if content.is_terminating() {
        if_seen(super::super::quotation::warning(walk.facts, content, "SnapshotDeleteError"))?.flatten()
    } else {
        None
    };
    let in_status = content.text("/status/error/message").map(|error| Said::in_status(error, walk.waited()));
    let Some(said) = event.as_ref().map(Into::into).or(in_status) else { return Ok(()) };
    let words = ["/spec/source/volumeHandle", "/status/snapshotHandle", "/spec/volumeSnapshotRef/uid"]
        .map(|it| text(content, it));
    refusal::of(walk, content, step, &said, Speaker::Controller(name, Role::Snapshotter), &words, secret)
}

fn has_class(walk: &mut Walk<'_>, snapshot: &Object, claim: &Object) -> Step {
    let classes: Vec<Object> = walk.facts.list(&VOLUME_SNAPSHOT_CLASS, None)?.collect();
    if let Some(name) = snapshot.text("/spec/volumeSnapshotClassName") {
        let id = VOLUME_SNAPSHOT_CLASS.id(None, name);
        if let Some(class) = classes.iter().find(|class| class.name() == name) {
            walk.good(id.clone(), "exists");
            return secrets::exists(walk, secrets::of_class(class, "snapshotter", snapshot).as_ref(), &id);
        }
        let other = near(name, classes.iter().map(Object::name)).unwrap_or("NAME");
        let patch = serde_json::json!({"spec": {"volumeSnapshotClassName": other}});
        let remedy = format!(
            "Create it, or name another with {}.",
            super::super::problem::kubectl_patch(&snapshot.id(), &patch)
        );
        return Problem::new(Cause::SnapshotClassNotFound, id.clone(), format!("{id} does not exist."), remedy).found();
    }
    let volume = claims::volume_of(walk, claim)?;
    let Some(name) = volume.as_ref().and_then(driver::of_volume) else { return Ok(()) };
    let own: Vec<&Object> = classes.iter().filter(|class| text(class, "/driver") == name).collect();
    let defaults: Vec<&Object> =
        own.iter().copied().filter(|it| it.annotation(DEFAULT_CLASS) == Some("true")).collect();
    let (lack, remedy) = match (&defaults[..], own.first()) {
        ([_], _) => return Ok(()),
        ([], None) => {
            ("has no VolumeSnapshotClass".to_owned(), format!("Create one for {name}, annotated {DEFAULT_CLASS}=true."))
        }
        ([], Some(class)) => {
            let mark = kubectl("annotate", &class.id(), &format!("{DEFAULT_CLASS}=true --overwrite"));
            ("has no default one".to_owned(), format!("Mark one as the default, as with {mark}."))
        }
        ([.., last], _) => {
            let unmark = kubectl("annotate", &last.id(), &format!("{DEFAULT_CLASS}-"));
            let names = first_of(defaults.iter().map(|class| class.name()), 4);
            (format!("has several defaults: {names}"), format!("Leave only one, as with {unmark}."))
        }
    };
    let message = format!("{} names no class, and {name} {lack}.", snapshot.id());
    Problem::new(Cause::SnapshotClassNotFound, snapshot.id(), message, remedy).found()
}
