//! A plan, for a person to read.

use std::collections::BTreeSet;

use super::{Action, Evictions, Field, Pace, PlannedChange, ResourcePlan, Restart};
use crate::manifest;
use crate::object::names::listing;
use serde_json::Value;

use super::report::{Planned, Report, Verdict};
use crate::inspect::doctor::text as findings;
use crate::inspect::text::{Text, Tone};

/// How many changed fields of a CRD are shown, since its schema can change in hundreds of descriptions.
const CRD_FIELDS: usize = 5;
const BLOCKERS: usize = 20;
/// An item of a list, such as a rule of a role, is shown on one line up to this length.
const FLOW_WIDTH: usize = 140;
const ACTIONS: [(Action, &str, &str, Tone); 5] = [
    (Action::Create, "+", "create", Tone::Good),
    (Action::Update, "~", "update", Tone::Warning),
    (Action::Recreate, "!", "recreate", Tone::Bad),
    (Action::Adopt, ">", "adopt", Tone::Warning),
    (Action::Prune, "-", "prune", Tone::Bad),
];

pub fn write(text: &mut impl Text, report: &Report) {
    for planned in &report.resources {
        resource(text, planned);
        text.line(Tone::Plain, "");
    }
    summary(text, report);
}

fn resource(text: &mut impl Text, Planned { planned, findings }: &Planned) {
    let state = match planned.action {
        Some(Action::Create) => "new".to_owned(),
        Some(_) => format!("changes in {}", planned.changed_fields.join(", ")),
        None if planned.problems.is_empty() || !planned.wanted.is_empty() => "as it is".to_owned(),
        None => "not accepted".to_owned(),
    };
    text.push(Tone::Strong, &planned.resource.to_string()).line(Tone::Plain, &format!(" ({state})"));
    for each in &planned.changes {
        change(text, each);
    }
    if !planned.restarts.is_empty() || planned.evictions.is_some() {
        text.line(Tone::Plain, "").line(Tone::Strong, "Pods");
    }
    for each in &planned.restarts {
        restart(text, each);
    }
    if let Some(found) = &planned.evictions {
        evictions(text, found);
    }
    for (heading, tone, remarks) in
        [("Notes", Tone::Plain, &planned.notes), ("Would fail", Tone::Bad, &planned.problems)]
    {
        if !remarks.is_empty() {
            text.line(Tone::Plain, "").line(Tone::Strong, heading);
        }
        for remark in remarks {
            text.push(tone, &format!("  {}: ", remark.reason)).line(Tone::Plain, &remark.message);
        }
    }
    if !findings.is_empty() {
        text.line(Tone::Plain, "").line(Tone::Strong, "Checks");
        text.push(Tone::Plain, &findings::text(findings));
    }
}

fn change(text: &mut impl Text, change: &PlannedChange) {
    for (_, sign, verb, tone) in ACTIONS.into_iter().filter(|(action, ..)| *action == change.action) {
        text.push(tone, &format!("  {sign} {verb:8} ")).line(Tone::Plain, &change.object.to_string());
    }
    let limit = if change.object.kind == "CustomResourceDefinition" { CRD_FIELDS } else { usize::MAX };
    for each in change.fields.iter().take(limit) {
        field(text, each);
    }
    if change.fields.len() > limit {
        text.line(Tone::Faint, &format!("      and {} more; -o yaml lists all", change.fields.len() - limit));
    } else if change.fields.is_empty() && change.action == Action::Update {
        let why = if change.object.kind == "Secret" { "its data is not shown" } else { "only csikeeper's annotations" };
        text.line(Tone::Faint, &format!("      {why}"));
    }
}

fn field(text: &mut impl Text, field: &Field) {
    text.line(Tone::Plain, &format!("      {}", field.path));
    let [old, new] = [&field.old, &field.new].map(|value| value.as_ref().map(lines).unwrap_or_default());
    // Of a long text, such as a configuration file, the lines that differ say enough.
    let is_text = [&field.old, &field.new].into_iter().flatten().all(Value::is_string);
    let differs = old.iter().any(|line| !new.contains(line)) || new.iter().any(|line| !old.contains(line));
    for (sign, tone, own, other) in [("-", Tone::Bad, &old, &new), ("+", Tone::Good, &new, &old)] {
        for line in own.iter().filter(|line| !(is_text && differs && other.contains(line))) {
            text.line(tone, &format!("        {sign} {line}"));
        }
    }
}

/// A plain item of a list stands on a line of its own, without YAML's dash.
fn lines(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if !text.is_empty() => text.lines().map(Into::into).collect(),
        Value::Array(items) if !items.is_empty() && items.iter().all(Value::is_string) => {
            items.iter().flat_map(lines).collect()
        }
        Value::Array(items) if !items.is_empty() && items.iter().all(|item| flow(item).len() <= FLOW_WIDTH) => {
            items.iter().map(flow).collect()
        }
        Value::Array(_) | Value::Object(_) => {
            manifest::to_yaml(value).unwrap_or_else(|_| value.to_string()).lines().map(Into::into).collect()
        }
        scalar => vec![scalar.to_string()],
    }
}

fn flow(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Object(map) => format!("{{{}}}", joined(map.iter().map(|(k, v)| format!("{k}: {}", flow(v))).collect())),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(flow).collect())),
        Value::String(text) if !text.is_empty() && !text.contains([',', '\n']) => text.clone(),
        scalar => scalar.to_string(),
    }
}

fn restart(text: &mut impl Text, restart: &Restart) {
    let Restart { workload, cause, pods, nodes, volumes, .. } = restart;
    let verb = if restart.pace == Pace::Stop { "stop" } else { "restart" };
    text.push(Tone::Warning, &format!("  {verb} ")).line(Tone::Plain, &workload.to_string());
    text.line(Tone::Plain, &format!("      {}, because {cause}", reach(pods.len(), nodes.len(), volumes.len())));
    let pace = match restart.pace {
        Pace::Staged if nodes.len() == 1 => "as a canary".to_owned(),
        Pace::Staged => format!("a canary first, then {} at a time", count(restart.batch_size.unwrap_or(1), "node")),
        Pace::WhenIdle => "each node once no pod there uses the driver".to_owned(),
        Pace::Evict => {
            let batch = count(restart.batch_size.unwrap_or(1), "node");
            format!("a canary first, then {batch} at a time, each once its pods have been evicted")
        }
        Pace::AtOnce => "all at once, as no revision has rolled out yet".to_owned(),
        Pace::OnDelete => "each only when you delete it, as its strategy is OnDelete".to_owned(),
        Pace::Native | Pace::Stop => return,
    };
    text.line(Tone::Faint, &format!("      {pace}"));
}

fn evictions(text: &mut impl Text, Evictions { pods, blockers }: &Evictions) {
    let names = if pods.is_empty() { String::new() } else { format!(": {}", listing(pods)) };
    text.push(Tone::Warning, "  evict ").line(Tone::Plain, &format!("{}{names}", count(pods.len(), "pod")));
    for blocker in blockers.iter().take(BLOCKERS) {
        let what = format!("{}, where pod {} {}", blocker.node, blocker.pod, blocker.cause);
        text.push(Tone::Bad, "  blocked ").line(Tone::Plain, &what);
    }
    if blockers.len() > BLOCKERS {
        text.line(Tone::Faint, &format!("      and {} more; -o yaml lists all", blockers.len() - BLOCKERS));
    }
}

fn summary(text: &mut impl Text, report: &Report) {
    let resources = || report.resources.iter().map(|planned| &planned.planned);
    let counts = ACTIONS.into_iter().filter_map(|(action, _, verb, _)| {
        let count = resources().flat_map(|planned| &planned.changes).filter(|it| it.action == action).count();
        (count > 0).then(|| format!("{count} to {verb}"))
    });
    let counts: Vec<String> = counts.collect();
    let objects = if counts.is_empty() { "no object changes".to_owned() } else { counts.join(", ") };
    match report.result {
        Verdict::NoChanges => text.line(Tone::Good, "No changes."),
        Verdict::Changes => text.line(Tone::Strong, &format!("Plan: {objects}. {}", disruption(resources()))),
        Verdict::WouldFail => text.line(Tone::Bad, "Applying this would fail."),
    };
}

fn disruption<'a>(resources: impl Iterator<Item = &'a ResourcePlan> + Clone) -> String {
    let restarts: Vec<&Restart> = resources.clone().flat_map(|planned| &planned.restarts).collect();
    let pods: usize = restarts.iter().map(|restart| restart.pods.len()).sum();
    let nodes: BTreeSet<&String> = restarts.iter().flat_map(|restart| &restart.nodes).collect();
    let volumes: BTreeSet<&String> = restarts.iter().flat_map(|restart| &restart.volumes).collect();
    let verb = if restarts.iter().any(|restart| restart.pace == Pace::Stop) { "stops or restarts" } else { "restarts" };
    let mut sentences =
        Vec::from_iter((pods > 0).then(|| format!("It {verb} {}.", reach(pods, nodes.len(), volumes.len()))));

    let evictions: Vec<&Evictions> = resources.filter_map(|planned| planned.evictions.as_ref()).collect();
    if !evictions.is_empty() {
        let evicted = count(evictions.iter().map(|it| it.pods.len()).sum(), "pod");
        let blockers: usize = evictions.iter().map(|it| it.blockers.len()).sum();
        sentences.push(format!("It evicts {evicted}, and {blockers} would block."));
    }
    if sentences.is_empty() { "No pod restarts.".to_owned() } else { sentences.join(" ") }
}

fn reach(pods: usize, nodes: usize, volumes: usize) -> String {
    let under = if volumes > 0 { format!(", under {}", count(volumes, "mounted volume")) } else { String::new() };
    format!("{} on {}{under}", count(pods, "pod"), count(nodes, "node"))
}

fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
