//! The text of `csikeeper why`.

use csikeeper_core::inspect::why::{Link, LinkState, Problem, Report, Target};
use csikeeper_core::manifest::printable;
use csikeeper_core::object::names::listing;

use crate::output::{Text, Tone};

/// How many problems are shown in full, and how many more get a line each. `-o json` has them all.
const IN_FULL: usize = 3;
const IN_BRIEF: usize = 15;
const NOTES: usize = 5;
const LINKS: usize = 12;
const QUOTE_CHARACTERS: usize = 600;

pub(super) fn of(report: &Report, target: &Target) -> Text {
    let mut text = Text::new();
    let in_full = if target.is_one_object() { 1 } else { IN_FULL };
    let (first, others) = report.problems.split_at(in_full.min(report.problems.len()));
    for (index, problem) in first.iter().enumerate() {
        text.push(Tone::Plain, if index == 0 { "" } else { "\n" });
        whole(&mut text, problem);
    }
    if !others.is_empty() {
        let row = |it: &Problem| {
            vec![
                (Tone::Bad, it.cause.to_string()),
                (Tone::Plain, it.object.to_string()),
                (Tone::Plain, it.affects.len().to_string()),
            ]
        };
        let rows: Vec<_> = others.iter().take(IN_BRIEF).map(row).collect();
        text.line(Tone::Strong, "\nOther problems").table("  ", &["CAUSE", "OBJECT", "HOLDS UP"], &rows);
        rest(&mut text, others.len(), IN_BRIEF);
    }
    if report.problems.is_empty() {
        text.line(Tone::Good, &verdict(report, target));
        if !report.ruled_out.is_empty() {
            text.line(Tone::Strong, "\nRuled out");
            chain(&mut text, &report.ruled_out);
        }
    }
    if !report.notes.is_empty() && (report.problems.is_empty() || !target.is_one_object()) {
        text.line(Tone::Strong, "\nNotes");
        report.notes.iter().take(NOTES).for_each(|note| item(&mut text, note));
        rest(&mut text, report.notes.len(), NOTES);
    }
    if !report.unread.is_empty() {
        let resources: Vec<&str> = report.unread.iter().map(|unread| unread.resource.as_str()).collect();
        text.line(Tone::Warning, &format!("\nCould not read: {}", resources.join(", ")));
        report.unread.iter().take(1).for_each(|unread| item(&mut text, &unread.reason));
    }
    text
}

fn verdict(report: &Report, target: &Target) -> String {
    let reach = if report.unread.is_empty() { "" } else { ", as far as could be read" };
    match target {
        Target::Object(_, id) => format!("{id} is not stuck on storage{reach}."),
        Target::Namespace(name) => format!("Nothing in the namespace {name} is stuck on storage{reach}."),
        Target::Cluster => format!("Nothing is stuck on storage{reach}."),
    }
}

fn whole(text: &mut Text, problem: &Problem) {
    text.push(Tone::Bad, &format!("{}: ", problem.cause)).line(Tone::Strong, &printable(&problem.message));
    text.line(Tone::Plain, "");
    chain(text, &problem.chain);
    if problem.affects.len() > 1 {
        let names: Vec<String> = problem.affects.iter().map(ToString::to_string).collect();
        text.line(Tone::Strong, &format!("\nIt holds up {} objects", names.len()));
        item(text, &listing(&names));
    }
    if !problem.evidence.is_empty() {
        text.line(Tone::Strong, "\nEvidence");
        problem.evidence.iter().for_each(|evidence| item(text, &shortened(evidence)));
    }
    text.line(Tone::Strong, "\nRemedy");
    item(text, &problem.remedy);
}

/// A pod with many volumes has many good links, of which the first are left out.
fn chain(text: &mut Text, links: &[Link]) {
    let mut surplus = LINKS..links.len();
    let row = |link: &Link| {
        let mark = match link.state {
            LinkState::Good => (Tone::Good, "good"),
            LinkState::Stuck => (Tone::Warning, "stuck"),
            LinkState::Broken => (Tone::Bad, "BROKEN"),
        };
        vec![(mark.0, mark.1.to_owned()), (Tone::Plain, link.object.to_string()), (Tone::Faint, link.detail.clone())]
    };
    let shown = links.iter().filter(|link| link.state != LinkState::Good || surplus.next().is_none());
    text.table("  ", &[], &shown.map(row).collect::<Vec<_>>());
}

/// It stays on one line, so that quoted text cannot pass for a part of the report.
fn item(text: &mut Text, item: &str) {
    text.line(Tone::Plain, &format!("  {}", printable(item)));
}

fn rest(text: &mut Text, all: usize, shown: usize) {
    if all > shown {
        text.line(Tone::Faint, &format!("  and {} more, which -o json or -o yaml shows", all - shown));
    }
}

/// An error's cause is at its end, so the middle of a long one is left out.
fn shortened(quote: &str) -> String {
    let characters: Vec<char> = quote.chars().collect();
    if characters.len() <= QUOTE_CHARACTERS {
        return quote.to_owned();
    }
    let (head, tail) = (&characters[..QUOTE_CHARACTERS / 2], &characters[characters.len() - QUOTE_CHARACTERS / 2..]);
    format!("{} [-o json has the rest] {}", String::from_iter(head), String::from_iter(tail))
}
