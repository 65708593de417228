//! Where the walks start. A fault that holds nothing up is `doctor`'s, so each starts from a symptom in fields.

use std::collections::BTreeSet;

use super::Pending;
use super::facts::{Facts, Listing, Read, WORKLOAD_KINDS};
use super::rules;
use super::walk::{Step, Stop, if_seen};
use crate::model::kind::{self, Kind};
use crate::model::storage::claims_of;
use crate::{Object, ObjectId};

/// The kinds that can be asked about, each with its other spellings.
const SPELLINGS: [(&Kind, &str); 11] = [
    (&kind::POD, "po"),
    (&kind::PERSISTENT_VOLUME_CLAIM, "pvc claim"),
    (&kind::PERSISTENT_VOLUME, "pv volume"),
    (&kind::VOLUME_ATTACHMENT, "va"),
    (&kind::VOLUME_SNAPSHOT, "vs snapshot"),
    (&kind::VOLUME_SNAPSHOT_CONTENT, "vsc vscs"),
    (&kind::NODE, "no"),
    (&kind::DEPLOYMENT, "deploy"),
    (&kind::STATEFUL_SET, "sts"),
    (&kind::DAEMON_SET, "ds"),
    (&kind::JOB, ""),
];

/// An object is listed before what it refers to, so that a pair which is created meanwhile is not seen by half.
const WITH_SYMPTOMS: [&Kind; 7] = [
    &kind::STATEFUL_SET,
    &kind::POD,
    &kind::PERSISTENT_VOLUME_CLAIM,
    &kind::VOLUME_SNAPSHOT,
    &kind::VOLUME_SNAPSHOT_CONTENT,
    &kind::PERSISTENT_VOLUME,
    &kind::VOLUME_ATTACHMENT,
];

/// What is asked about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Object(&'static Kind, ObjectId),
    Namespace(String),
    Cluster,
}

impl Target {
    /// The kind that kubectl would take this word for, if it is one that can be asked about.
    pub fn kind(word: &str) -> Option<&'static Kind> {
        let word = word.to_lowercase();
        let (name, group) = word.split_once('.').unwrap_or((&word, ""));
        let is_it = |(kind, others): &(&Kind, &str)| {
            let is_named = kind.name.eq_ignore_ascii_case(name) || kind.plural == name;
            (is_named || others.split_whitespace().any(|other| other == name))
                && (group.is_empty() || kind.group().starts_with(group.trim_start_matches("v1.")))
        };
        SPELLINGS.into_iter().find(is_it).map(|(kind, _)| kind)
    }

    pub fn is_one_object(&self) -> bool {
        matches!(self, Self::Object(..))
    }

    /// The lists to read first, in this order.
    pub fn listings(&self) -> Vec<Read> {
        let (kinds, namespace) = match self {
            Self::Object(..) => (Vec::new(), None),
            Self::Namespace(name) => {
                (WITH_SYMPTOMS.into_iter().filter(|kind| kind.namespaced).collect(), Some(&**name))
            }
            Self::Cluster => ([&WORKLOAD_KINDS[..2], &WITH_SYMPTOMS].concat(), None),
        };
        kinds.into_iter().map(|kind| Listing::of(kind, namespace).into()).collect()
    }

    /// What else a bundle must hold, so that any object can be asked about.
    pub fn listings_for_bundle() -> Vec<Read> {
        let kinds = [&kind::NODE, &kind::CSI_NODE, &kind::CSI_DRIVER, &kind::STORAGE_CLASS, &kind::JOB];
        kinds.into_iter().map(|kind| Listing::of(kind, None).into()).collect()
    }
}

pub(super) fn of(target: &Target, facts: &Facts) -> Result<Vec<ObjectId>, Pending> {
    let starts = match target {
        Target::Object(kind, id) => match facts.get(kind, id.namespace.as_deref(), &id.name) {
            Ok(None) => return Err(Pending::Absent),
            found => found.and_then(|found| found.map_or(Ok(Vec::new()), |object| around(&object, facts))),
        },
        Target::Namespace(name) => match everything(target, facts) {
            // An empty answer is also what a mistyped name gives.
            Ok(none) if !facts.has_any_in(name) => match if_seen(facts.get(&kind::NAMESPACE, None, name)) {
                Ok(Some(None)) => return Err(Pending::Absent),
                found => found.map(|_| none),
            },
            starts => starts,
        },
        Target::Cluster => everything(target, facts),
    };
    starts.map_err(|stop| if let Stop::Need(read) = stop { Pending::Reads(vec![*read]) } else { Pending::Unreadable })
}

/// Whether the object's own fields show an unfinished step.
pub(super) fn has_symptom(object: &Object) -> bool {
    WITH_SYMPTOMS.iter().any(|kind| object.is(kind.group(), &kind.name)) && rules::is_unfinished(object)
}

fn everything(target: &Target, facts: &Facts) -> Step<Vec<ObjectId>> {
    let mut is_seen = false;
    for read in target.listings() {
        let is_main =
            matches!(&read, Read::List(it) if [&kind::POD, &kind::PERSISTENT_VOLUME_CLAIM].contains(&it.kind));
        is_seen |= if_seen(facts.require(read))?.is_some() && is_main;
    }
    let is_inside =
        |id: &&ObjectId| if let Target::Namespace(name) = target { id.namespace.as_ref() == Some(name) } else { true };
    let mut starts: Vec<ObjectId> = facts.symptoms().filter(is_inside).cloned().collect();
    // A problem shows the chain of its first start, and a pod's is the longest.
    starts.sort_by_key(|id| !kind::POD.is_of(id));
    if is_seen { Ok(starts) } else { Err(Stop::Unseen) }
}

/// The object, and what a person who asks about it is likely to mean.
fn around(object: &Object, facts: &Facts) -> Step<Vec<ObjectId>> {
    let mut others: Vec<Object> = Vec::new();
    match object.kind() {
        "Pod" if !has_symptom(object) => {
            for name in claims_of(object.json()).collect::<BTreeSet<_>>() {
                others.extend(if_seen(facts.get(&kind::PERSISTENT_VOLUME_CLAIM, object.namespace(), &name))?.flatten());
            }
        }
        "PersistentVolumeClaim" => others = if_seen(facts.pods_using(&object.id()))?.unwrap_or_default(),
        "PersistentVolume" if !has_symptom(object) => {
            if let Some(claim) = if_seen(rules::claim_of(facts, object))?.flatten() {
                others = if_seen(facts.pods_using(&claim.id()))?.unwrap_or_default();
                others.push(claim);
            }
            others.extend(if_seen(facts.attachments_of(object.name()))?.into_iter().flatten());
        }
        "Node" => {
            others = facts.pods_on(object.name())?;
            others.extend(if_seen(facts.attachments_on(object.name()))?.into_iter().flatten());
        }
        "DaemonSet" | "Deployment" | "StatefulSet" | "Job" => {
            let pods = facts.pods_of(object, None)?;
            let is_stuck = |pod: &&Object| has_symptom(pod);
            let ids = pods.iter().filter(is_stuck).chain(pods.iter().find(|pod| !is_stuck(pod))).map(Object::id);
            return Ok(ids.chain([object.id()]).collect());
        }
        _ => {}
    }
    Ok([object.id()].into_iter().chain(others.iter().filter(|other| has_symptom(other)).map(Object::id)).collect())
}
