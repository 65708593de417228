//! Restarting a workload when a Secret or ConfigMap that its pods use has changed.
//!
//! A hash of each is recorded in an annotation on the workload, which restarts nothing. Only when one differs from the
//! record does a stamp go into the pod template. So adopting a driver, or upgrading the operator, restarts no pod.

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

    /// Asks that the workload's pods be left as they are.
    pub fn hold(&mut self) {
        self.0.insert(HOLD.to_owned(), String::new());
    }

    pub fn attach(&self, workload: &mut Object) {
        if self.0.is_empty() {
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
    let differs = |(name, hash): &(String, String)| hash != MISSING && old.0.get(name).is_some_and(|old| old != hash);
    new.0.into_iter().filter(differs).map(|(name, _)| name).collect()
}

pub(crate) fn keep_hashes(body: &mut Object, live: Option<&Object>) {
    let restart = !changed(body, live).is_empty();
    let mut record = ContentHashes::of(body);
    let old = record.comparable(live);
    record.0.remove(HOLD);
    for (name, hash) in record.0.iter_mut().filter(|(_, hash)| *hash == MISSING) {
        old.0.get(name).map_or(ABSENT, String::as_str).clone_into(hash);
    }
    record.attach(body);

    let kept = live.and_then(Object::pod_template).and_then(|live| live["metadata"]["annotations"].get(STAMP));
    // The old stamp goes into the new one, so that a return to earlier content is a change too.
    let stamp = if restart { Some(Digest::of(&(kept, &record.0)).short(16).into()) } else { kept.cloned() };
    if let (Some(stamp), Some(template)) = (stamp, body.pod_template_mut()) {
        set(child(child(template, "metadata"), "annotations"), STAMP, stamp);
    }
}
