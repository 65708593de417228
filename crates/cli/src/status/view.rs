//! The text of `csikeeper status`.

use csikeeper_core::Reason;
use csikeeper_core::api::{Nodes, Rollout, RolloutState};
use csikeeper_core::inspect::status::{Component, Condition, NOT_OBSERVED, Overview, Plan, State, Volumes};
use csikeeper_core::manifest::printable;
use jiff::Timestamp;

use crate::output::{Cell, Text, Tone};

const NONE: &str = "-";
const BAR_WIDTH: i64 = 10;
const SEE_WHY: &str = "If a volume or its pod is stuck, `csikeeper why` finds the cause.";

/// A row for each resource, and then why each that is not Ready is not, and what there is to know of the others.
pub(super) fn table(resources: &[Overview]) -> Text {
    let row = |resource: &Overview| {
        vec![
            plain(title(resource)),
            (tone(resource), ready(resource).into()),
            or_none(resource.phase.clone()),
            or_none(resource.nodes.as_ref().map(|nodes| format!("{}/{}", nodes.registered, nodes.desired))),
            or_none(resource.rollout.as_ref().map(|rollout| format!("{:?}", rollout.state))),
            or_none(Some(resource.versions().join(",")).filter(|versions| !versions.is_empty())),
            resource.volumes.as_ref().map_or(plain(NONE), |volumes| match volumes.problems {
                0 => plain(volumes.total.to_string()),
                problems => (Tone::Warning, format!("{} ({problems} with a problem)", volumes.total)),
            }),
        ]
    };
    let mut text = Text::new();
    let headings = ["NAME", "READY", "PHASE", "NODES", "ROLLOUT", "VERSION", "VOLUMES"];
    text.table("", &headings, &resources.iter().map(row).collect::<Vec<_>>());
    for resource in resources {
        let warnings = resource.warnings();
        let is_told = warnings.iter().any(|warning| warning.message == resource.message);
        let own = resource.ready != Some(true) || !(resource.message.is_empty() || is_told);
        let word = if resource.ready == Some(true) { "Ready, with a note" } else { &resource.reason };
        let own = own.then_some((tone(resource), word, &resource.message));
        for (tone, word, message) in
            own.into_iter().chain(warnings.iter().map(|it| (Tone::Warning, &*it.type_, &it.message)))
        {
            text.push(Tone::Plain, &format!("\n{}: ", title(resource))).line(tone, word);
            paragraph(&mut text, message);
        }
    }
    if resources.iter().any(is_held_by_volumes) {
        text.line(Tone::Plain, &format!("\n{SEE_WHY}"));
    }
    text
}

pub(super) fn detail(resource: &Overview) -> Text {
    let mut text = Text::new();
    text.push(Tone::Strong, &format!("{} {}", resource.kind, resource.name));
    text.push(Tone::Plain, ": ").line(tone(resource), &verdict(resource));
    paragraph(&mut text, &resource.message);
    for warning in resource.warnings().iter().filter(|warning| !resource.message.contains(&warning.message)) {
        paragraph(&mut text, &warning.message);
    }
    if let Some(observed) = resource.observed_generation.filter(|_| resource.reason == NOT_OBSERVED) {
        paragraph(&mut text, &format!("what follows is about generation {observed}"));
    }

    if is_held_by_volumes(resource) {
        paragraph(&mut text, SEE_WHY);
    }

    let facts = [
        ("Phase", resource.phase.clone()),
        ("Rollout", resource.rollout.as_ref().map(rollout)),
        ("Nodes", resource.nodes.as_ref().map(nodes)),
        ("Volumes", resource.volumes.as_ref().map(volumes)),
        ("Operator", resource.operator_version.clone()),
    ];
    let facts =
        facts.into_iter().filter_map(|(label, fact)| Some(vec![(Tone::Strong, format!("{label}:")), plain(fact?)]));
    section(&mut text, &[], facts);
    let conditions = resource.conditions.iter().map(|it| condition(it, resource));
    section(&mut text, &["CONDITION", "STATUS", "FOR", "REASON"], conditions);
    section(&mut text, &["COMPONENT", "STATE", "VERSION", "MESSAGE"], resource.components.iter().map(component));

    let problems = resource.nodes.iter().flat_map(|nodes| &nodes.problems);
    let problems = problems.map(|node| vec![plain(&node.name), (Tone::Bad, node.reason.clone()), plain(&node.message)]);
    section(&mut text, &["NODE", "PROBLEM", "MESSAGE"], problems);

    let listed = resource.volumes.iter().flat_map(|volumes| &volumes.items).map(|volume| {
        let problem = (Tone::Bad, volume.problem.clone().unwrap_or_default());
        vec![
            plain(&volume.name),
            plain(&volume.phase),
            or_none(volume.capacity.clone()),
            or_none(volume.claim.clone()),
            problem,
        ]
    });
    section(&mut text, &["VOLUME", "PHASE", "SIZE", "CLAIM", "PROBLEM"], listed);
    if let Some(more) = resource.volumes.as_ref().map(|all| all.total - all.items.len()).filter(|more| *more > 0) {
        text.line(Tone::Faint, &format!("and {more} more"));
    }
    text
}

/// Where a resource stands, on one line.
pub(super) fn progress(resource: &Overview) -> String {
    let mut parts = vec![verdict(resource)];
    if resource.reason != NOT_OBSERVED {
        parts.extend(resource.nodes.as_ref().filter(|nodes| nodes.desired > 0).map(|nodes| {
            let Nodes { desired, updated, registered, .. } = *nodes;
            let done = (i128::from(updated) * i128::from(BAR_WIDTH) / i128::from(desired)).try_into().unwrap_or(0);
            let bar: String = (0..BAR_WIDTH).map(|place| if place < done { '#' } else { '.' }).collect();
            format!("[{bar}] {updated}/{desired} updated, {registered} registered")
        }));
        parts.extend(resource.rollout.as_ref().filter(|it| it.state != RolloutState::Complete).map(stage));
    }
    let message = match resource.condition("Progressing") {
        Some(progressing) if resource.ready == Some(true) => &progressing.message,
        _ => &resource.message,
    };
    parts.extend(message.lines().next().map(Into::into));
    printable(&parts.join("  "))
}

/// The name by which `csikeeper status` can be asked for the resource.
pub(super) fn title(resource: &Overview) -> String {
    match resource.kind.as_str() {
        "StorageDriver" => resource.name.clone(),
        kind => format!("{}/{}", kind.to_lowercase(), resource.name),
    }
}

pub(super) fn tone(resource: &Overview) -> Tone {
    let degraded = resource.condition("Degraded").is_some_and(|degraded| degraded.status == "True");
    match resource.plan {
        Plan::Ready => Tone::Good,
        Plan::Excused => Tone::Faint,
        Plan::Pending if !degraded || resource.ready.is_none() => Tone::Warning,
        Plan::Pending | Plan::Stalled => Tone::Bad,
    }
}

fn is_held_by_volumes(resource: &Overview) -> bool {
    let holds = [Reason::VolumesInUse, Reason::WaitingForIdleNodes].map(|reason| reason.to_string());
    resource.conditions.iter().any(|condition| holds.contains(&condition.reason))
        || resource.volumes.as_ref().is_some_and(|volumes| volumes.problems > 0)
}

fn ready(resource: &Overview) -> &'static str {
    resource.ready.map_or("Unknown", |ready| if ready { "True" } else { "False" })
}

fn verdict(resource: &Overview) -> String {
    match resource.ready {
        Some(true) => "Ready".into(),
        Some(false) => format!("not Ready ({})", resource.reason),
        None => format!("unknown ({})", resource.reason),
    }
}

fn stage(rollout: &Rollout) -> String {
    let stage = match (&rollout.failed_node, &rollout.canary_node) {
        (Some(node), _) => format!("{:?}, failed on {node}", rollout.state),
        (None, Some(node)) if rollout.state != RolloutState::Complete => format!("{:?}, canary {node}", rollout.state),
        _ => format!("{:?}", rollout.state),
    };
    let closed = rollout.closed_nodes.map(|count| format!(", {count} closed for eviction"));
    let window = rollout.next_window.as_ref().map(|opening| format!(", which opens at {}", opening.0));
    [Some(stage), window, closed].into_iter().flatten().collect()
}

fn rollout(rollout: &Rollout) -> String {
    match rollout.current_revision.as_ref().filter(|current| **current != rollout.target_revision) {
        Some(current) => format!("{}; revision {current}, wanted {}", stage(rollout), rollout.target_revision),
        None => format!("{}; revision {}", stage(rollout), rollout.target_revision),
    }
}

fn nodes(nodes: &Nodes) -> String {
    let Nodes { desired, updated, ready, registered, .. } = nodes;
    let waiting =
        nodes.awaiting_startup.filter(|count| *count > 0).map(|count| format!(", {count} with the startup taint"));
    format!(
        "{desired} desired, {updated} updated, {ready} ready, {registered} registered{}",
        waiting.unwrap_or_default()
    )
}

fn volumes(volumes: &Volumes) -> String {
    let phases: Vec<String> = volumes.phases.iter().map(|(phase, count)| format!("{count} {phase}")).collect();
    match volumes.problems {
        _ if phases.is_empty() => "none".into(),
        0 => phases.join(", "),
        problems => format!("{}; {problems} with a problem", phases.join(", ")),
    }
}

/// A condition's table row. The message is left out if the report shows it elsewhere.
fn condition(condition: &Condition, resource: &Overview) -> Vec<Cell> {
    let tone = match (condition.type_.as_str(), condition.status.as_str()) {
        ("Degraded" | "Stalled", "True") | ("Ready" | "Available", "False") => Tone::Bad,
        ("Progressing" | "Paused" | "HelmRelease", "True") | ("Upgradeable", "False") | (_, "Unknown") => Tone::Warning,
        _ => Tone::Plain,
    };
    let is_new =
        resource.components.is_empty() && !condition.message.is_empty() && condition.message != resource.message;
    let reason = if is_new { format!("{}: {}", condition.reason, condition.message) } else { condition.reason.clone() };
    let age = condition.last_transition_time.as_deref().and_then(age);
    vec![plain(&condition.type_), (tone, condition.status.clone()), or_none(age), plain(reason)]
}

fn component(component: &Component) -> Vec<Cell> {
    let tone = match component.state {
        State::Ready => Tone::Good,
        State::Progressing => Tone::Warning,
        State::Failing | State::NotReady => Tone::Bad,
    };
    let state = (tone, format!("{:?}", component.state));
    vec![plain(&component.name), state, or_none(component.version.clone()), plain(&component.message)]
}

fn age(since: &str) -> Option<String> {
    let seconds = (Timestamp::now().as_second() - since.parse::<Timestamp>().ok()?.as_second()).max(0);
    let (size, unit) =
        [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, 's'));
    Some(format!("{}{unit}", seconds / size))
}

/// A table after a blank line, if it has rows. A last column with nothing in it gets no heading.
fn section(text: &mut Text, headings: &[&str], rows: impl Iterator<Item = Vec<Cell>>) {
    let rows: Vec<Vec<Cell>> = rows.collect();
    let is_unused = rows.iter().all(|row| row.last().is_some_and(|(_, cell)| cell.is_empty()));
    if !rows.is_empty() {
        text.line(Tone::Plain, "").table("", &headings[..headings.len().saturating_sub(is_unused.into())], &rows);
    }
}

fn paragraph(text: &mut Text, message: &str) {
    for line in message.lines() {
        text.line(Tone::Plain, &format!("  {line}"));
    }
}

fn plain(text: impl Into<String>) -> Cell {
    (Tone::Plain, text.into())
}

fn or_none(text: Option<String>) -> Cell {
    plain(text.unwrap_or_else(|| NONE.into()))
}
