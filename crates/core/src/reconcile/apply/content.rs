//! Restarting a workload when a Secret or ConfigMap that its pods use has changed, or its account's cloud identity.
//!
//! A hash of each is recorded in an annotation on the workload, which restarts nothing. Only when one differs from the
//! record does a stamp go into the pod template. So adopting a driver, or upgrading the operator, restarts no pod.

use crate::object::keys::OWNER_KEY;
use std::collections::BTreeMap;

use crate::object::{Digest, child, set};
use crate::{Object, ObjectId};

/// On the workload: `key=ID,Kind/name=HASH,...`. Hashes can be compared only under one key.
const RECORD: &str = "csikeeper.io/content-hashes";
/// In the pod template.
const STAMP: &str = "csikeeper.io/content-change";
const KEY: &str = "key";
/// The hash of an optional object that does not exist.
const ABSENT: &str = "absent";
/// These two are never applied: they tell `keep_hashes` to keep a recorded hash, and `is_held` to keep the pods.
const MISSING: &str = "missing";
const HOLD: &str = "hold";

/// How the name of an account's entry starts. Until it is applied, its value is `HASH<PRESUMED`.
const ACCOUNT: &str = "ServiceAccount/";

/// The hashes of what one workload uses.
#[derive(Default)]
pub struct ContentHashes(BTreeMap<String, String>);

impl ContentHashes {
    /// `hash` is `None` for an object that does not exist. One that is `lacking` restarts nothing, as no new pod could
    /// start.
    pub fn add(&mut self, key_id: &str, id: &ObjectId, hash: Option<String>, lacking: bool) {
        let hash = if lacking { MISSING.to_owned() } else { hash.unwrap_or_else(|| ABSENT.to_owned()) };
        self.0.extend([(KEY.to_owned(), key_id.to_owned()), (format!("{}/{}", id.kind, id.name), hash)]);
    }

    /// Adds the cloud identity of the pods' account. If the live workload has recorded none, its pods are taken to have
    /// the `presumed` one.
    pub(super) fn add_identity(&mut self, account: &str, identity: Option<Digest>, presumed: Option<Digest>) {
        let [hash, presumed] = [identity, presumed].map(|it| it.map_or_else(|| ABSENT.to_owned(), |it| it.short(16)));
        self.0.insert(format!("{ACCOUNT}{account}"), format!("{hash}<{presumed}"));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Asks that the workload's pods be left as they are.
    pub fn hold(&mut self) {
        self.0.insert(HOLD.to_owned(), String::new());
    }

    pub fn attach(&self, workload: &mut Object) {
        if self.is_empty() {
            workload.put_annotation(RECORD, None);
        } else {
            let entries: Vec<String> = self.0.iter().map(|(name, hash)| format!("{name}={hash}")).collect();
            workload.set_annotation(RECORD, &entries.join(","));
        }
    }

    fn of(workload: &Object) -> Self {
        let entries =
            workload.annotation(RECORD).unwrap_or_default().split(',').filter_map(|entry| entry.split_once('='));
        Self(entries.map(|(name, hash)| (name.to_owned(), hash.to_owned())).collect())
    }

    /// The live record, if its hashes were made with this one's key.
    fn comparable(&self, live: Option<&Object>) -> Self {
        live.map(Self::of).filter(|old| old.0.get(KEY) == self.0.get(KEY)).unwrap_or_default()
    }
}

/// Whether `result`, a dry run of `wanted`, would replace pods that are to be left as they are.
pub fn is_held(wanted: &Object, live: &Object, result: &Object) -> bool {
    ContentHashes::of(wanted).0.contains_key(HOLD) && live.pod_template() != result.pod_template()
}

/// The objects, as `Kind/name`, whose content differs from what the live workload has recorded.
pub fn changed(wanted: &Object, live: Option<&Object>) -> Vec<String> {
    let new = ContentHashes::of(wanted);
    let old = new.comparable(live);
    let differs = |(name, hash): &(String, String)| match hash.split_once('<') {
        Some((hash, presumed)) => live.is_some() && old.0.get(name).map_or(presumed, String::as_str) != hash,
        None => hash != MISSING && old.0.get(name).is_some_and(|old| old != hash),
    };
    new.0.into_iter().filter(differs).map(|(name, _)| name).collect()
}

pub(crate) fn keep_hashes(body: &mut Object, live: Option<&Object>) {
    let restart = !changed(body, live).is_empty();
    let mut record = ContentHashes::of(body);
    let old = record.comparable(live);
    record.0.remove(HOLD);
    let is_marked = |live: &&Object| live.annotation(OWNER_KEY).is_some();
    let records_account =
        live.filter(is_marked).is_none_or(|live| live.annotation(RECORD).is_some_and(|it| it.contains(ACCOUNT)));
    record.0.retain(|name, hash| match hash.split_once('<') {
        // A workload with no such entry is not written to just to say that its account has no identity.
        Some((ABSENT, ABSENT)) if !records_account => false,
        Some((identity, _)) => {
            hash.truncate(identity.len());
            true
        }
        // Pods that wait for an object have read no earlier content, so its arrival is no change.
        None if hash == MISSING => {
            old.0.get(name).filter(|old| *old != ABSENT).map(|old| hash.clone_from(old)).is_some()
        }
        None => true,
    });
    record.attach(body);

    let kept = live.and_then(Object::pod_template).and_then(|live| live["metadata"]["annotations"].get(STAMP));
    // The old stamp goes into the new one, so that a return to earlier content is a change too.
    let stamp = if restart { Some(Digest::of(&(kept, &record.0)).short(16).into()) } else { kept.cloned() };
    if let (Some(stamp), Some(template)) = (stamp, body.pod_template_mut()) {
        set(child(child(template, "metadata"), "annotations"), STAMP, stamp);
    }
}
