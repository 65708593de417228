//! What a write to one of the driver's objects means to a person: an install, an update or a repair.

use super::{content, fields};
use crate::Object;
use crate::reconcile::Write;
use crate::reconcile::events::Event;
use crate::state::State;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Note {
    pub event: Option<Event>,
    pub repair: Option<Repair>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    /// The object had been deleted.
    Missing,
    /// The object had been edited.
    Drift,
}

impl Note {
    /// Of a write of `wanted` that has gone through. `was_settled` says whether the object has been as wanted before.
    pub fn of(state: &State, wanted: &Object, write: &Write, was_settled: bool) -> Self {
        let (id, live) = (wanted.id(), write.live());
        let event = |reason, what: &str| Some(Event::about(&id, reason, what));
        let had_one = state.uid(&id).is_some();
        let changed = content::changed(wanted, live);
        let (event, repair) = match live {
            _ if !changed.is_empty() => {
                (event("Restarted", &format!("restarts, because {} changed", changed.join(" and "))), None)
            }
            _ if matches!(write, Write::Recreate { .. }) => {
                (event("Recreated", "was recreated, because an immutable field changed"), None)
            }
            None if had_one => (event("Repaired", "was missing, and was created again"), Some(Repair::Missing)),
            None => (None, None),
            Some(live) if was_settled => {
                let writer = fields::last_other_writer(live).map(|writer| format!(" by {writer}")).unwrap_or_default();
                (event("Repaired", &format!("had been changed{writer}, and was restored")), Some(Repair::Drift))
            }
            Some(_) if had_one => (event("Updated", "was updated"), None),
            Some(_) => (event("Adopted", "was taken over"), None),
        };
        Self { event, repair }
    }
}
