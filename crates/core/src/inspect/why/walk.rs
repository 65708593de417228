//! The way from a stuck object to its root cause. A rule returns `Ok` to let the next one try, and ends the walk with
//! a [`Stop`].

use std::collections::BTreeMap;
use std::rc::Rc;

use super::facts::{Facts, Read};
use super::problem::{Link, LinkState, Problem};
use super::rules::{Driver, Sidecar};
use crate::object::Clock;
use crate::object::clock::seconds;
use crate::{Object, ObjectId};

pub(super) type Step<T = ()> = Result<T, Stop>;

#[derive(Clone, Debug)]
pub(super) enum Stop {
    Found(Box<Problem>),
    /// The object is not stuck on storage. The text says why it looks so.
    Excused(String),
    /// This must be read, and the walk made again.
    Need(Box<Read>),
    /// The rule needs something that the server has refused to show.
    Unseen,
}

pub(super) struct Walk<'a> {
    pub(super) facts: &'a Facts,
    pub(super) clock: &'a Clock,
    chain: Vec<Link>,
    /// When the longest wait in the chain began.
    since: Option<i64>,
    /// What to report if no rule finds anything better.
    pub(super) suspect: Option<Problem>,
    /// These outlast one walk, since thousands of claims can wait for one driver.
    pub(super) drivers: BTreeMap<String, Rc<Driver<'a>>>,
    pub(super) sidecars: BTreeMap<(String, &'static str), Step<Sidecar>>,
}

/// Lets the next rule try if this one cannot see what it needs.
pub(super) fn unless_unseen(step: Step) -> Step {
    if matches!(step, Err(Stop::Unseen)) { Ok(()) } else { step }
}

/// The result, or `None` if it cannot be seen.
pub(super) fn if_seen<T>(step: Step<T>) -> Step<Option<T>> {
    if matches!(step, Err(Stop::Unseen)) { Ok(None) } else { step.map(Some) }
}

pub(super) fn excuse<T>(note: String) -> Step<T> {
    Err(Stop::Excused(note))
}

impl<'a> Walk<'a> {
    pub(super) fn new(facts: &'a Facts, clock: &'a Clock) -> Self {
        let (drivers, sidecars) = (BTreeMap::new(), BTreeMap::new());
        Self { facts, clock, chain: Vec::new(), since: None, suspect: None, drivers, sidecars }
    }

    pub(super) fn restart(&mut self) {
        (self.chain, self.since, self.suspect) = (Vec::new(), None, None);
    }

    pub(super) fn good(&mut self, id: ObjectId, detail: impl Into<String>) {
        if !self.has(&id) {
            self.chain.push(Link { object: id, state: LinkState::Good, detail: detail.into() });
        }
    }

    /// Adds an object whose step has been unfinished since that time.
    pub(super) fn stuck(&mut self, object: &Object, detail: impl Into<String>, since: Option<i64>) {
        let id = object.id();
        self.chain.retain(|link| link.object != id);
        self.chain.push(Link { object: id, state: LinkState::Stuck, detail: detail.into() });
        // An object that has only just been created has had no time, however long others have waited for it.
        let created = since.and(seconds(&object.json()["metadata"]["creationTimestamp"]));
        self.since = self.since.into_iter().chain(since).min().max(created);
    }

    /// Whether the walk has come by this object as a stuck one, so that following it again would be a cycle.
    pub(super) fn has_followed(&self, object: &Object) -> bool {
        let id = object.id();
        self.chain.iter().any(|link| link.object == id && link.state == LinkState::Stuck)
    }

    /// The stuck object that is nearest to the root.
    pub(super) fn last_stuck(&self) -> Option<&Link> {
        self.chain.iter().rfind(|link| link.state == LinkState::Stuck)
    }

    pub(super) fn waited(&self) -> i64 {
        self.since.map_or(0, |since| (self.clock.now() - since).max(0))
    }

    pub(super) fn good_links(&self) -> impl Iterator<Item = Link> {
        self.chain.iter().filter(|link| link.state == LinkState::Good).cloned()
    }

    /// The chain so far, with the problem's object as its broken link.
    pub(super) fn chain_to(&self, problem: &Problem) -> Vec<Link> {
        let mut chain = self.chain.clone();
        let broken =
            Link { object: problem.object.clone(), state: LinkState::Broken, detail: problem.cause.to_string() };
        // The walk's start stays first, even if it is the root.
        match chain.iter().position(|link| link.object == problem.object) {
            Some(0) => chain[0] = broken,
            place => {
                place.map(|place| chain.remove(place));
                chain.push(broken);
            }
        }
        chain
    }

    fn has(&self, id: &ObjectId) -> bool {
        self.chain.iter().any(|link| link.object == *id)
    }
}
