//! What programs have said: Warning events, a driver's errors, and the lines of its log that bear on them.

use std::collections::BTreeSet;

use super::facts::{Facts, Read};
use super::problem::{Certainty, Problem};
use super::walk::{Step, Stop, Walk};
use crate::inspect::doctor::bundle::Log;
use crate::model::kind;
use crate::object::clock::seconds;
use crate::object::redact;
use crate::{Object, ObjectId};

/// How many problems get lines of a log. Each costs a request.
const WITH_LOGS: usize = 5;
const LOG_LINES: usize = 3;
const LINE_CHARACTERS: usize = 300;
/// A failure that goes on is reported at least every five minutes. One that is silent for longer has ended.
const REPEAT_SECONDS: i64 = 660;

/// A Warning event.
pub(super) struct Warning {
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) first: i64,
    pub(super) last: i64,
}

/// The container that can say more about a problem.
#[derive(Clone, Debug, Default)]
pub(super) struct Witness {
    pub(super) log: Option<Log>,
    /// A line of the log bears on the problem if it has one of these. With none, the last lines do.
    pub(super) words: Vec<String>,
    /// The Secrets whose values the driver has been given, and may have repeated.
    pub(super) secrets: BTreeSet<ObjectId>,
}

impl Warning {
    pub(super) fn quoted(&self) -> String {
        format!("Event {}: {}", self.reason, self.message)
    }
}

/// The warnings about an object, newest first, without those that stopped long before the newest.
pub(super) fn warnings(facts: &Facts, object: &Object) -> Step<Vec<Warning>> {
    let warning = |event: Object| {
        let json = event.json();
        let first = seconds(&json["firstTimestamp"]).or_else(|| seconds(&json["eventTime"])).unwrap_or(0);
        let last = seconds(&json["series"]["lastObservedTime"]).or_else(|| seconds(&json["lastTimestamp"]));
        let [reason, message] = ["/reason", "/message"].map(|field| event.text(field).unwrap_or_default().to_owned());
        Warning { reason, message, first, last: last.unwrap_or(first) }
    };
    let mut all: Vec<Warning> = facts.events_about(object)?.into_iter().map(warning).collect();
    all.sort_by_key(|warning| -warning.last);
    let newest = all.first().map_or(0, |warning| warning.last);
    all.retain(|warning| newest - warning.last <= REPEAT_SECONDS);
    Ok(all)
}

/// The newest warning with this reason.
pub(super) fn warning(facts: &Facts, object: &Object, reason: &str) -> Step<Option<Warning>> {
    Ok(warnings(facts, object)?.into_iter().find(|warning| warning.reason == reason))
}

/// Adds the newest warning about the stuck object to a problem that was found without it.
pub(super) fn add_warning(walk: &Walk<'_>, problem: &mut Problem) -> Step {
    let stuck = walk.last_stuck().filter(|link| !kind::VOLUME_ATTACHMENT.is_of(&link.object));
    let Some(object) = stuck.and_then(|link| walk.facts.stored(&link.object)) else { return Ok(()) };
    if problem.certainty != Certainty::Reported
        && let Some(warning) = warnings(walk.facts, &object)?.first()
    {
        problem.evidence.push(without_drivers_words(&warning.quoted()));
    }
    Ok(())
}

/// Adds the logs' lines and masks all that is quoted, or returns what must be read for that.
pub(super) fn complete(problems: &mut [Problem], facts: &Facts) -> BTreeSet<Read> {
    let (mut needs, mut logs) = (BTreeSet::new(), 0..WITH_LOGS);
    for problem in problems {
        if let Some(witness) = problem.witness.take() {
            if witness.secrets.iter().any(|secret| facts.is_skipped(secret)) {
                problem.evidence = problem.evidence.iter().map(|text| without_drivers_words(text)).collect();
            }
            match lines(&witness, facts, witness.log.is_some() && logs.next().is_some()) {
                Ok(lines) => problem.evidence.extend(lines),
                Err(Stop::Need(read)) => drop(needs.insert(*read)),
                Err(_) => {}
            }
        }
        for text in &mut problem.evidence {
            *text = redact::text(&facts.mask(text));
        }
        problem.message = redact::text(&problem.message);
    }
    needs
}

/// A log is quoted only if all the Secrets could be read, since their values could not be masked otherwise.
fn lines(witness: &Witness, facts: &Facts, wants_log: bool) -> Step<Vec<String>> {
    let secrets = witness.secrets.iter().map(|id| facts.get(&kind::SECRET, id.namespace.as_deref(), &id.name));
    let mut stops: Vec<Stop> = secrets.filter_map(Result::err).collect();
    stops.sort_by_key(|stop| matches!(stop, Stop::Unseen));
    if let Some(stop) = stops.into_iter().next() {
        return Err(stop);
    }
    let Some(log) = witness.log.as_ref().filter(|_| wants_log) else { return Ok(Vec::new()) };
    let text = facts.mask(facts.log(log)?);
    let words: Vec<String> =
        witness.words.iter().filter(|word| !word.is_empty()).map(|word| facts.mask(word)).collect();
    let bears = |line: &&str| witness.words.is_empty() || words.iter().any(|word| has_word(line, word));
    let mut seen = BTreeSet::new();
    let found =
        text.lines().rev().filter(|line| !line.trim().is_empty()).filter(bears).filter(|line| seen.insert(*line));
    let quote = |line: &str| {
        let line: String = redact::text(line).chars().take(LINE_CHARACTERS).collect();
        format!("Log of {}/{}: {line}", log.pod.name, log.container)
    };
    let mut lines: Vec<String> = found.take(LOG_LINES).map(quote).collect();
    lines.reverse();
    Ok(lines)
}

/// They may repeat a Secret that has not been read.
fn without_drivers_words(quote: &str) -> String {
    quote.split(" desc = ").next().unwrap_or_default().to_owned()
}

/// So that the volume `pv1` is not found in `pv10`.
fn has_word(line: &str, word: &str) -> bool {
    line.match_indices(word).any(|(start, _)| {
        !line[..start].ends_with(char::is_alphanumeric)
            && !line[start + word.len()..].starts_with(char::is_alphanumeric)
    })
}
