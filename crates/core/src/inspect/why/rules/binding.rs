//! A Pending claim: its class, and the volumes that exist already.

use serde_json::{Value, json};

use super::super::problem::{kubectl, kubectl_patch};
use super::super::quantity::{exceeds, request, shown};
use super::super::quotation::warning;
use super::super::walk::{Step, Stop, Walk, excuse, if_seen, unless_unseen};
use super::{Cause, Problem, claims, near, pods, provisioning, text};
use crate::Object;
use crate::model::kind::STORAGE_CLASS;
use crate::model::selector::selects_labels;
use crate::object::names::first_of;

const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// The class that a claim or a volume names. The old annotation wins over the field.
pub(in super::super) fn class_of(object: &Object) -> Option<&str> {
    object.annotation("volume.beta.kubernetes.io/storage-class").or(object.text("/spec/storageClassName"))
}

pub(super) fn selected_node(claim: &Object) -> Option<&str> {
    claim.annotation(SELECTED_NODE)
}

pub(super) fn is_static(class: &Object) -> bool {
    text(class, "/provisioner") == "kubernetes.io/no-provisioner"
}

/// Whether the claim is unbound only because the scheduler has not chosen a node for it.
pub(super) fn awaits_node(walk: &Walk<'_>, claim: &Object) -> Step<bool> {
    if claims::is_bound(claim) || selected_node(claim).is_some() || claim.text("/spec/volumeName").is_some() {
        return Ok(false);
    }
    match if_seen(walk.facts.get(&STORAGE_CLASS, None, class_of(claim).unwrap_or_default()))? {
        Some(class) => Ok(class.is_some_and(|class| text(&class, "/volumeBindingMode") == "WaitForFirstConsumer")),
        // Kubernetes names the provisioner once it is that one's turn, and warns if it cannot.
        None => Ok(provisioning::named_provisioner(claim).is_none()
            && class_of(claim).is_some_and(|class| !class.is_empty())
            && if_seen(warning(walk.facts, claim, "ProvisioningFailed"))?.flatten().is_none()),
    }
}

pub(super) fn explain(walk: &mut Walk<'_>, claim: &Object) -> Step {
    if awaits_node(walk, claim)? {
        return first_consumer(walk, claim);
    }
    walk.stuck(claim, "Pending", claims::changed(claim));
    if claim.text("/spec/volumeName").is_some() {
        return named_volume(walk, claim);
    }
    let name = match class_of(claim) {
        None => return no_class(walk, claim),
        Some("") => return among_existing(walk, claim).and(Err(Stop::Unseen)),
        Some(name) => name,
    };
    match if_seen(walk.facts.get(&STORAGE_CLASS, None, name))? {
        Some(Some(class)) if is_static(&class) => among_existing(walk, claim).and(Err(Stop::Unseen)),
        Some(Some(class)) => provisioning::explain(walk, claim, Some(&class)),
        // Volumes that are made by hand may share a class name for which there is no object.
        Some(None) if if_seen(walk.facts.free_volumes(name))?.is_some_and(|free| !free.is_empty()) => {
            among_existing(walk, claim).and(Err(Stop::Unseen))
        }
        Some(None) => class_not_found(walk, claim, name),
        None if provisioning::named_provisioner(claim).is_none() => {
            let said = warning(walk.facts, claim, "ProvisioningFailed")?;
            if said.is_some_and(|it| it.message.starts_with("storageclass") && it.message.ends_with("not found")) {
                return class_not_found(walk, claim, name);
            }
            provisioning::explain(walk, claim, None)
        }
        None => provisioning::explain(walk, claim, None),
    }
}

/// The volumes that the claim could take. It is a problem if there is none.
pub(super) fn among_existing(walk: &Walk<'_>, claim: &Object) -> Step<Vec<Object>> {
    let class = class_of(claim).unwrap_or_default();
    let (mut fitting, others): (Vec<_>, Vec<_>) =
        walk.facts.free_volumes(class)?.into_iter().partition(|volume| differences(claim, volume).is_empty());
    let reserved: Vec<Object> = fitting.extract_if(.., |volume| is_reserved(volume, claim)).collect();
    if !fitting.is_empty() {
        return Ok(fitting);
    }
    // Another application's old volume is no remedy for this one.
    if let Some(volume) = reserved.iter().find(|volume| names_claim(volume, claim)) {
        return volume_reserved(claim, volume);
    }
    let nearest = others.iter().filter(|it| !is_reserved(it, claim)).min_by_key(|it| differences(claim, it).len());
    let place = if class.is_empty() { "without a class".to_owned() } else { format!("of the class {class}") };
    let message = format!("{} can only take an existing volume {place}, and none that is free fits it.", claim.id());
    let held = reserved.first().map(|it| format!("{} would fit, but is reserved for {}", it.id(), owner(it)));
    no_match(claim, message, nearest).with_evidence(held).found()
}

fn first_consumer(walk: &mut Walk<'_>, claim: &Object) -> Step {
    let mut consumers = if_seen(walk.facts.pods_using(&claim.id()))?.unwrap_or_default();
    consumers.retain(|pod| !pods::has_ended(pod) && !pod.is_terminating());
    match consumers.iter().find(|pod| pods::node_of(pod).is_none()).or(consumers.first()) {
        Some(pod) if pods::node_of(pod).is_some() => {
            walk.stuck(claim, "waiting for the scheduler to choose its node", None);
            let node = pods::node_of(pod).unwrap_or_default();
            let message =
                format!("{} sets nodeName, so the scheduler never chooses a node for {}.", pod.id(), claim.id());
            let remedy = format!(
                "Replace nodeName with `nodeSelector: {{kubernetes.io/hostname: {node}}}`, and create the pod again after {}.",
                kubectl("delete", &pod.id(), "")
            );
            Problem::new(Cause::SchedulerBypassed, pod.id(), message, remedy).found()
        }
        Some(pod) if !walk.has_followed(pod) => {
            walk.stuck(claim, "waiting for its pod to get a node", None);
            pods::explain(walk, pod)
        }
        Some(_) => Err(Stop::Unseen),
        None => excuse(format!("{} waits for its first pod, as its class asks.", claim.id())),
    }
}

fn named_volume(walk: &Walk<'_>, claim: &Object) -> Step {
    let name = text(claim, "/spec/volumeName");
    let Some(volume) = claims::volume_of(walk, claim)? else {
        return no_match(claim, format!("{} names the volume {name}, which does not exist.", claim.id()), None).found();
    };
    if is_reserved(&volume, claim) {
        return volume_reserved(claim, &volume);
    }
    // Kubernetes compares only the size if the volume names the claim too.
    if !differences(claim, &volume).is_empty() && !names_claim(&volume, claim) {
        let message = format!("{} names the volume {name}, which does not fit it.", claim.id());
        return no_match(claim, message, Some(&volume)).found();
    }
    Err(Stop::Unseen)
}

fn no_class(walk: &Walk<'_>, claim: &Object) -> Step {
    let classes: Option<Vec<Object>> = if_seen(walk.facts.list(&STORAGE_CLASS, None))?.map(Iterator::collect);
    let is_default = |class: &Object| {
        [DEFAULT_CLASS, "storageclass.beta.kubernetes.io/is-default-class"]
            .iter()
            .any(|key| class.annotation(key) == Some("true"))
    };
    match among_existing(walk, claim) {
        Ok(_) => return Err(Stop::Unseen),
        Err(Stop::Found(problem)) if problem.cause == Cause::NoMatchingVolume => {}
        Err(stop) => unless_unseen(Err(stop))?,
    }
    if classes.iter().flatten().any(is_default) {
        return Err(Stop::Unseen);
    }
    // With several to choose from, the choice is the administrator's.
    let only = if let Some([only]) = classes.as_deref() { only.name() } else { "NAME" };
    let mark = kubectl("annotate", &STORAGE_CLASS.id(None, only), &format!("{DEFAULT_CLASS}=true --overwrite"));
    let message = format!("{} names no class, and the cluster has no default one.", claim.id());
    let remedy = format!("Mark a class as the default with {mark}. Every waiting claim without a class then gets it.");
    let evidence = classes.filter(|all| !all.is_empty()).map(|all| format!("The classes are {}", names(&all)));
    Problem::new(Cause::NoDefaultClass, claim.id(), message, remedy).with_evidence(evidence).found()
}

fn class_not_found(walk: &Walk<'_>, claim: &Object, name: &str) -> Step {
    let classes: Vec<Object> = if_seen(walk.facts.list(&STORAGE_CLASS, None))?.into_iter().flatten().collect();
    let other =
        near(name, classes.iter().map(Object::name)).map_or("another class".into(), |it| format!("the class {it}"));
    let id = STORAGE_CLASS.id(None, name);
    let remedy = format!(
        "Create the class, or create the claim again with {other}. It has no volume yet, so {} loses no data.",
        kubectl("delete", &claim.id(), "")
    );
    let evidence = (!classes.is_empty()).then(|| format!("The classes are {}", names(&classes)));
    let message = format!("{id} does not exist.");
    Problem::new(Cause::ClassNotFound, id, message, remedy).with_evidence(evidence).found()
}

fn no_match(claim: &Object, message: String, nearest: Option<&Object>) -> Problem {
    let modes = first_of(claim.items("/spec/accessModes").iter().filter_map(Value::as_str), 4);
    let size = shown(request(claim.json()));
    let remedy = format!(
        "Create a PersistentVolume of {size} with {modes} for it, or create the claim again so that it fits one."
    );
    let evidence = nearest.map(|volume| format!("{} {}", volume.id(), differences(claim, volume).join(", and ")));
    Problem::new(Cause::NoMatchingVolume, claim.id(), message, remedy).with_evidence(evidence)
}

fn volume_reserved<T>(claim: &Object, volume: &Object) -> Step<T> {
    let (id, phase) = (volume.id(), text(volume, "/status/phase"));
    let whose = if names_claim(volume, claim) { "an earlier claim of the same name".to_owned() } else { owner(volume) };
    let reference =
        json!({"namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid(), "resourceVersion": null});
    let hand_over = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain", "claimRef": reference}});
    let remedy = if phase == "Bound" {
        "That claim is using it. Create this claim again with another volume.".to_owned()
    } else {
        format!("It holds the data of {whose}. If this claim may have that, run {}.", kubectl_patch(&id, &hand_over))
    };
    let message = format!("{id} is {phase} and reserved for {whose}, so {} cannot bind to it.", claim.id());
    Problem::new(Cause::VolumeReserved, id, message, remedy).found()
}

/// How a volume fails to fit a claim, whoever has reserved it.
fn differences(claim: &Object, volume: &Object) -> Vec<String> {
    let (wanted, spec) = (&claim.json()["spec"], &volume.json()["spec"]);
    let (size, mut found) = (&spec["capacity"]["storage"], Vec::new());
    found.extend(exceeds(request(claim.json()), size).then(|| format!("has only {}", shown(size))));
    let lacks = |mode: &&Value| !volume.items("/spec/accessModes").contains(mode);
    found.extend(
        claim.items("/spec/accessModes").iter().filter(lacks).map(|mode| format!("lacks the mode {}", shown(mode))),
    );
    found.extend(
        (wanted["volumeMode"] != spec["volumeMode"]).then(|| format!("has volumeMode {}", shown(&spec["volumeMode"]))),
    );
    let [asked, given] = [claim, volume].map(|object| class_of(object).unwrap_or_default());
    found.extend((asked != given).then(|| format!("is of the class {given:?}")));
    let is_selected = wanted["volumeName"].is_string() || selects_labels(&wanted["selector"], |key| volume.label(key));
    found.extend((!is_selected).then(|| "lacks the labels of the claim's selector".to_owned()));
    found.extend(volume.is_terminating().then(|| "is being deleted".to_owned()));
    found
}

fn names_claim(volume: &Object, claim: &Object) -> bool {
    (volume.text("/spec/claimRef/namespace"), text(volume, "/spec/claimRef/name")) == (claim.namespace(), claim.name())
}

fn is_reserved(volume: &Object, claim: &Object) -> bool {
    let is_earlier = volume.text("/spec/claimRef/uid").is_some_and(|uid| Some(uid) != claim.uid());
    volume.text("/spec/claimRef/name").is_some() && (is_earlier || !names_claim(volume, claim))
}

fn owner(volume: &Object) -> String {
    format!("the claim {}/{}", text(volume, "/spec/claimRef/namespace"), text(volume, "/spec/claimRef/name"))
}

fn names(classes: &[Object]) -> String {
    first_of(classes.iter().map(Object::name), 8)
}
