//! Comparing what the product does now with the files that say what its releases did.
//!
//! The offline tests and the cluster tests both include this file. Each `file` is relative to their common folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// If it is set, the tests write what they find.
const VARIABLE: &str = "CSIKEEPER_RECORD";
/// Starts a fact that restricts the user, such as a required field.
const DEMAND: &str = ": demands ";
/// The labels whose values come from a fixed set, on which a query can rely.
const FIXED_LABELS: [&str; 8] = ["condition", "decision", "kind", "le", "result", "state", "status", "step"];

pub(crate) fn path(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(file)
}

/// Fails if a recorded fact is gone, or if a recorded subject has a new demand. Recording only adds lines.
///
/// A fact is the line `SUBJECT: TEXT`, and a demand is the line `SUBJECT: demands TEXT`.
#[track_caller]
pub(crate) fn assert_kept(file: &str, facts: impl IntoIterator<Item = String>) {
    let now: BTreeSet<String> = facts.into_iter().collect();
    let recorded: BTreeSet<String> = read(file).lines().map(Into::into).collect();
    let broken = broken(&recorded, &now);
    assert!(broken.is_empty(), "{file} holds promises that are broken:\n{}", broken.join("\n"));
    if is_recording() {
        fs::write(path(file), recorded.union(&now).flat_map(|line| [line, "\n"]).collect::<String>()).unwrap();
    }
}

/// Fails unless `now` is the recorded text. Recording replaces that text.
#[track_caller]
pub(crate) fn assert_same(file: &str, now: &str) {
    if is_recording() {
        return fs::write(path(file), now).unwrap();
    }
    let recorded = read(file);
    let same = recorded.lines().zip(now.lines()).take_while(|(old, new)| old == new).count();
    let excerpt = |text: &str| text.lines().skip(same.saturating_sub(3)).take(12).collect::<Vec<_>>().join("\n");
    assert!(
        recorded == now,
        "{file} differs at line {}; if that is intended, run this test with {VARIABLE}=1\n\
         --- recorded\n{}\n--- now\n{}",
        same + 1,
        excerpt(&recorded),
        excerpt(now)
    );
}

/// The facts of a scrape: each metric's type and labels, and the values of the labels that have a fixed set.
pub(crate) fn metric_facts(scrape: &str) -> Vec<String> {
    let mut facts = Vec::new();
    for line in scrape.lines() {
        if let Some((name, type_)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            facts.push(format!("{name}: is a {type_}"));
        } else if let Some((series, _)) = line.rsplit_once(' ').filter(|_| !line.starts_with('#')) {
            let (name, labels) = series.trim_end_matches('}').split_once('{').unwrap_or((series, ""));
            facts.push(format!("{name}: has a series"));
            for (label, value) in labels.split(',').filter_map(|pair| pair.split_once('=')) {
                facts.push(format!("{name}: has the label {label}"));
                facts.extend(FIXED_LABELS.contains(&label).then(|| format!("{name}: has {label}={value}")));
            }
        }
    }
    facts
}

fn broken(recorded: &BTreeSet<String>, now: &BTreeSet<String>) -> Vec<String> {
    let subjects: BTreeSet<&str> = recorded.iter().filter_map(|line| Some(line.split_once(": ")?.0)).collect();
    let gone = recorded.difference(now).filter(|line| !line.contains(DEMAND));
    let restricts = |line: &&String| line.split_once(DEMAND).is_some_and(|(subject, _)| subjects.contains(subject));
    let mut broken: Vec<String> = gone.map(|line| format!("no longer so: {line}")).collect();
    broken.extend(now.difference(recorded).filter(restricts).map(|line| format!("newly so: {line}")));
    broken
}

#[track_caller]
fn read(file: &str) -> String {
    let text = fs::read_to_string(path(file)).unwrap_or_default();
    assert!(!text.is_empty() || is_recording(), "{file} is missing or empty");
    text
}

fn is_recording() -> bool {
    env::var_os(VARIABLE).is_some_and(|value| !value.is_empty())
}

#[test]
fn an_addition_or_a_dropped_demand_passes_and_a_removal_or_a_new_demand_fails() {
    let lines = |text: &str| text.split(", ").map(String::from).collect();
    let judge = |now| broken(&lines("a: exists, a: is text, a: demands b"), &lines(now));
    assert_eq!(judge("a: exists, a: is text, a: may be x, c: exists, c: demands d"), [""; 0]);
    assert_eq!(judge("a: exists, a: is a number"), ["no longer so: a: is text"]);
    assert_eq!(judge("a: exists, a: is text, a: demands c"), ["newly so: a: demands c"]);
}
