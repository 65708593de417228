//! Deleting what is no longer wanted.

use super::apply::fields;
use crate::Object;
use crate::model::ownership::{Owner, Ownership, Retention, is_create_only};
use crate::state::Entry;

/// Whether an unwanted object may be deleted. A create-only one is the user's once they have changed it.
pub fn may_delete(owner: &Owner, live: &Object, entry: &Entry) -> bool {
    owner.claim(live, entry.uid.as_deref()) == Ownership::Ours
        && Retention::of(&live.id()) == Retention::Delete
        && (!(entry.create_only || is_create_only(live)) || fields::only_ours(live))
}
