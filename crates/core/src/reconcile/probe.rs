//! The probe's decisions: when one is due, what it is made of, how far it has come, and what is left to delete.
//!
//! A probe's objects all have its name, and a label that names the driver. So whatever no running probe accounts for
//! can be found and deleted, with no record of it.

mod objects;
mod run;
pub mod schedule;
mod seen;
#[cfg(test)]
mod tests;

pub use self::objects::{Launch, SUBCOMMAND, Task, choose_class, suits};
pub use self::run::Exercise;
pub use self::seen::{ProbeObject, ProbeResources, ProbeVolume, Warning};
use super::status::Part;
use crate::api::{ProbeReport, ProbeSpec};
use crate::model::ownership::Owner;
use crate::object::{Clock, Digest};
use crate::state::probe::{Canary, Crossing, Finished};
use crate::state::{ProbeRecord, ProbeRun};
use crate::{Problem, Reason};

pub const COMPONENT: &str = "probe";
/// As a label, the name of the resource that is probed.
pub const LABEL: &str = "csikeeper.io/probe-of";
/// Marks a probe that a command runs, and holds the seconds after which the command must have died.
const LIFETIME: &str = "csikeeper.io/probe-lifetime";
const PREFIX: &str = "csikeeper-probe-";
const FIRST_RETRY_SECONDS: i64 = 60;

/// Who runs a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Operator,
    Command,
}

/// Whether a claim of this name is a probe's.
pub fn is_probe_claim(name: &str) -> bool {
    family_of(name).is_some()
}

/// How the names of one resource's probes start.
pub fn family(owner: &Owner) -> String {
    format!("{PREFIX}{}", Digest::of(&owner.to_string()).short(8))
}

/// Stands for what a scheduled probe has tried. When it changes, the last result says nothing any more.
pub fn basis(spec: &ProbeSpec, revision: Option<&str>) -> String {
    Digest::of(&(ProbeSpec { interval_seconds: 0, ..spec.clone() }, revision)).short(12)
}

pub fn failed(message: impl AsRef<str>) -> Problem {
    Problem::new(Reason::ProbeFailed, message)
}

impl ProbeRecord {
    pub fn is_due(&self, spec: &ProbeSpec, basis: &str, clock: &Clock) -> bool {
        let Some(last) = self.last.as_ref().filter(|last| last.key == basis) else { return true };
        let interval = i64::from(spec.interval_seconds);
        let retry = self.failures.checked_sub(1).map_or(interval, |earlier| FIRST_RETRY_SECONDS << earlier.min(20));
        !clock.within(last.report.finished.0.as_second(), interval.min(retry))
    }

    /// Ends the running probe.
    pub fn finish(&mut self, report: ProbeReport) {
        let Some(ProbeRun { key, canary, crossing, .. }) = self.run.take() else { return };
        // That the old plugin cannot make a volume says nothing against the new one, which may be the fix.
        if crossing == Some(Crossing::Writing) {
            self.unprepared = Some(key);
        } else if canary.is_some() {
            self.canary = Some(Canary { key, failure: report.failure.is_some().then(|| report.to_string()) });
        } else {
            self.failures = if report.failure.is_some() { self.failures.saturating_add(1) } else { 0 };
            self.last = Some(Finished { key, report });
        }
    }

    /// The result of the canary's probe for `key`, once it has ended.
    pub fn canary(&self, key: &str) -> Option<Result<(), Problem>> {
        let canary = self.canary.as_ref().filter(|canary| canary.key == key)?;
        Some(canary.failure.as_ref().map_or(Ok(()), |message| Err(failed(message))))
    }

    /// A canary's failure is left out: it is about a revision that the other nodes never got.
    pub fn part(&self) -> Part {
        let mut part = Part::new(COMPONENT);
        match self.last() {
            None => part.progress.push(Problem::new(Reason::Deploying, "the first probe has not finished")),
            Some(report) if report.failure.is_some() => part.faults.push(failed(report.to_string())),
            Some(report) => part.notes.push(Problem::new(Reason::AsExpected, report.to_string())),
        }
        part
    }
}

/// A name is the family, a hyphen, a letter for the origin, and the time.
fn name(owner: &Owner, origin: Origin, now: i64) -> String {
    format!("{}-{}{now:x}", family(owner), if origin == Origin::Operator { 'a' } else { 'c' })
}

fn family_of(name: &str) -> Option<&str> {
    let (owner, rest) = name.strip_prefix(PREFIX)?.split_once('-')?;
    let is_hex = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    (owner.len() == 8 && is_hex(owner) && is_hex(rest)).then(|| &name[..PREFIX.len() + owner.len()])
}

fn is_the_operators(name: &str) -> bool {
    name.rsplit('-').next().is_some_and(|rest| rest.starts_with('a'))
}
