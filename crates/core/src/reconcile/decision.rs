//! What a stage has decided, as a value.

use super::Write;
use super::events::Event;

/// What is to be done, and what the stage has concluded.
///
/// A stage that changes the stored state is given a copy of it. The copy takes the state's place, and the events are
/// recorded, if the state is saved first or if every write goes through.
#[derive(Debug)]
#[must_use]
pub struct Decision<T = ()> {
    pub outcome: T,
    /// Whether the state is saved before any write, because a crash after one could not be recovered from otherwise.
    pub save_first: bool,
    /// They are sent in order. One that does not go through ends them, unless it [stands alone](Write::stands_alone).
    pub writes: Vec<Write>,
    pub events: Vec<Event>,
    pub requeue: Requeue,
}

/// When to reconcile again, even if nothing that was read changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requeue {
    pub at_once: bool,
    /// For a failure whose end no watch would show. The delay grows while it lasts.
    pub with_backoff: bool,
}

impl<T> Decision<T> {
    /// A decision that does nothing.
    pub fn new(outcome: T) -> Self {
        Self { outcome, save_first: false, writes: Vec::new(), events: Vec::new(), requeue: Requeue::default() }
    }

    pub fn saved(self) -> Self {
        self.saved_if(true)
    }

    pub(crate) fn saved_if(self, save_first: bool) -> Self {
        Self { save_first, ..self }
    }

    pub fn writing(mut self, writes: impl IntoIterator<Item = Write>) -> Self {
        self.writes.extend(writes);
        self
    }

    pub(crate) fn announcing(mut self, events: impl IntoIterator<Item = Event>) -> Self {
        self.events.extend(events);
        self
    }

    pub(crate) fn again_at_once_if(mut self, again: bool) -> Self {
        self.requeue.at_once |= again;
        self
    }

    pub(crate) fn retried_if(mut self, retry: bool) -> Self {
        self.requeue.with_backoff |= retry;
        self
    }

    /// The outcome, and what is to be done.
    pub fn split(self) -> (T, Decision) {
        let Self { outcome, save_first, writes, events, requeue } = self;
        (outcome, Decision { outcome: (), save_first, writes, events, requeue })
    }

    /// The same actions, with another outcome.
    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> Decision<U> {
        let Self { outcome, save_first, writes, events, requeue } = self;
        Decision { outcome: change(outcome), save_first, writes, events, requeue }
    }
}
