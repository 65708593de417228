//! `why`: from an object that is stuck to the root cause. The runtime fills [`Facts`] with what is asked for, and
//! everything here is a function of those.

mod cause;
mod facts;
mod problem;
mod quantity;
mod quotation;
mod rules;
mod starts;
#[cfg(test)]
mod tests;
mod walk;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use self::cause::Cause;
pub use self::facts::{Facts, Listing, Read, Unread};
pub use self::problem::{Link, LinkState, Problem};
pub use self::starts::Target;
use self::walk::{Stop, Walk};
use crate::Object;
use crate::api::ProbeFailure;
use crate::object::Clock;
use crate::object::clock::span;

/// How many seconds a step may take. It is the kubelet's timeout for a call to a driver.
pub const PATIENCE: u32 = 120;
/// The file of a support bundle that holds the [`Facts`].
pub const BUNDLE_FILE: &str = "why.jsonl";

/// What is stuck, by root cause.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The likeliest comes first.
    pub problems: Vec<Problem>,
    /// What looks stuck, and is fine, is still starting, or is held by something other than storage.
    pub notes: Vec<String>,
    /// What was found to be in order, if no problem was.
    #[serde(serialize_with = "problem::with_details")]
    pub ruled_out: Vec<Link>,
    pub unread: Vec<Unread>,
}

/// Why there is no report.
#[derive(Debug, PartialEq, Eq)]
pub enum Pending {
    /// Add the answers to the facts, and ask again.
    Reads(Vec<Read>),
    /// The target does not exist.
    Absent,
    /// The target cannot be read.
    Unreadable,
}

impl Report {
    /// A cause that can pass by itself is a problem only once its step has taken `patience` seconds.
    pub fn of(target: &Target, facts: &Facts, clock: &Clock, patience: u32) -> Result<Self, Pending> {
        facts.begin_report();
        let (mut report, mut needs) = (Self::default(), BTreeSet::new());
        let mut walk = Walk::new(facts, clock);
        let mut merged: BTreeMap<_, Problem> = BTreeMap::new();
        for id in starts::of(target, facts)? {
            let Some(start) = facts.stored(&id) else { continue };
            match conclude(&mut walk, &start, patience) {
                Err(Stop::Need(read)) => drop(needs.insert(*read)),
                Err(Stop::Found(problem)) => {
                    let key = (problem.cause, problem.object.clone());
                    merged.entry(key).or_insert(*problem).affects.push(id);
                }
                Err(Stop::Excused(note)) => report.notes.push(note),
                Ok(()) | Err(Stop::Unseen) => {}
            }
            if target.is_one_object() {
                report.ruled_out.extend(walk.good_links());
            }
        }
        report.problems = merged.into_values().collect();
        let is_own = |problem: &Problem| matches!(target, Target::Object(_, id) if problem.affects.contains(id));
        report.problems.sort_by_key(|it| (!is_own(it), it.certainty, Reverse(it.affects.len())));
        if needs.is_empty() {
            needs = quotation::complete(&mut report.problems, facts);
        }
        if !needs.is_empty() {
            return Err(Pending::Reads(facts.combine(&needs)));
        }
        let (mut notes, mut links) = (BTreeSet::new(), BTreeSet::new());
        report.notes.retain(|note| notes.insert(note.clone()));
        report.ruled_out.retain(|link| report.problems.is_empty() && links.insert(link.object.clone()));
        report.unread = facts.unread();
        Ok(report)
    }

    /// Adds the first problem to a probe's failure. That quotes a driver's error already, so only others are added.
    pub fn add_cause_to(&self, failure: &mut ProbeFailure) {
        let is_news = |it: &&Problem| ![Cause::DriverError, Cause::Unexplained].contains(&it.cause);
        if let Some(Problem { cause, message, .. }) = self.problems.first().filter(is_news) {
            failure.message = format!("{}; the cause is {cause}: {}", failure.message, message.trim_end_matches('.'));
        }
    }
}

/// Walks from one object, and excuses a fault that is young and may pass.
fn conclude(walk: &mut Walk<'_>, start: &Object, patience: u32) -> walk::Step {
    walk.restart();
    let outcome = match rules::explain(walk, start) {
        Err(Stop::Unseen) => rules::unexplained(walk),
        outcome => outcome,
    };
    let Err(Stop::Found(mut problem)) = outcome else { return outcome };
    let waited = walk.waited();
    if !problem.is_lasting && waited < patience.into() {
        let so_far = if problem.cause == Cause::Unexplained { "" } else { &problem.message };
        let (id, step) = (start.id(), if start.is_terminating() { "going" } else { "starting" });
        let note = format!("{id} is still {step}: it has waited only {}. {so_far}", span(waited));
        return Err(Stop::Excused(note.trim_end().to_owned()));
    }
    walk::unless_unseen(quotation::add_warning(walk, &mut problem))?;
    problem.chain = walk.chain_to(&problem);
    Err(Stop::Found(problem))
}
