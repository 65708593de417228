//! The writes that retire a CRD's stored versions. Each can be repeated, and the record of those versions is trimmed
//! last, so a migration that breaks off is simply made again.

use serde_json::json;

use super::definition::Migration;
use crate::reconcile::{PatchPurpose, Precondition, Rejection, Target, Write};
use crate::{Object, ObjectId, Problem, Reason};

impl Migration {
    /// The first write, which has the server store new objects in the new version.
    pub fn switch(&self, live: &Object) -> Write {
        Write::Update { body: self.bridge.clone(), live: live.clone(), precondition: Precondition::SameUid }
    }

    /// A write that changes nothing in an object. The server stores it again all the same, as its encoding differs.
    pub fn store_again(&self, id: &ObjectId) -> Write {
        let target =
            Target { api_version: format!("{}/{}", id.group, self.storage), id: id.clone(), uid: String::new() };
        Write::Patch { target, patch: json!({}), purpose: PatchPurpose::StoreAgain }
    }

    /// What it means that an object could not be stored again. `None` if the object has gone meanwhile.
    pub fn failure(&self, id: &ObjectId, rejection: Rejection) -> Option<Rejection> {
        match rejection {
            Rejection::Refused(refusal) if refusal.code == 404 => None,
            Rejection::Refused(refusal) if matches!(refusal.code, 400 | 422) => {
                let message = format!("{id} cannot be stored as {}: {refusal}; correct or delete it", self.storage);
                Some(Rejection::Held(Problem::new(Reason::StoredVersions, message)))
            }
            rejection => Some(rejection),
        }
    }

    /// The last write.
    pub fn retire(&self, live: &Object) -> Write {
        Write::patch(live, json!({"status": {"storedVersions": [self.storage]}}), PatchPurpose::RetireVersions)
    }
}
