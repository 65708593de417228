//! What a rollback would destroy: the end of the failed container's log.

use crate::model::content::references;
use crate::model::kind::POD;
use crate::model::workload;
use crate::object::redact::{self, Known};
use crate::reconcile::desired::Desired;
use crate::reconcile::{ReconcileFacts, Step, Stop};
use crate::state::Fault;
use crate::{Object, manifest};

const LINES: usize = 15;
const LINE_LENGTH: usize = 240;

/// The last lines of the container that is likeliest to explain the fault, with secrets masked. There are none if the
/// log cannot be read, or one of the Secrets whose values would have to be masked in it.
pub(super) fn log(fault: &Fault, desired: &Desired<'_>, facts: &ReconcileFacts) -> Step<Vec<String>> {
    Ok(Stop::catch(read(fault, desired, facts))?.unwrap_or_default())
}

fn read(fault: &Fault, desired: &Desired<'_>, facts: &ReconcileFacts) -> Step<Vec<String>> {
    let is_involved = |object: &&Object| {
        workload::is_workload(object) && workload::is_plugin_daemon_set(object) == fault.node.is_some()
    };
    let mut suspects = Vec::new();
    for object in desired.target.objects.iter().filter(is_involved) {
        let pods = facts.pods_of(&object.id())?.iter().filter(|pod| pod.deadline.is_none());
        suspects.extend(pods.filter(|pod| fault.node.is_none() || pod.node == fault.node).map(|pod| (object, pod)));
    }
    let likeliest = suspects.into_iter().max_by_key(|(_, pod)| (pod.culprit.is_some(), pod.created));
    let Some((object, pod)) = likeliest else { return Ok(Vec::new()) };
    let main = object.pod_template().and_then(workload::main_container).and_then(|main| main["name"].as_str());
    let (container, previous) =
        pod.culprit.as_ref().map_or((main.unwrap_or_default(), false), |(name, ended)| (name, *ended));

    let mut known = Known::default();
    for reference in references(object).iter().filter(|reference| reference.id.kind == "Secret") {
        facts.get("v1", &reference.id)?.inspect(|secret| known.learn(secret.json()));
    }
    // The whole text is masked before it is cut, because a part of a secret would not be recognised.
    let text = redact::text(&known.text(facts.log(&POD.id(object.namespace(), &pod.name), container, previous)?));
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let shown = |line: &&str| manifest::printable(&line.chars().take(LINE_LENGTH).collect::<String>());
    Ok(lines[lines.len().saturating_sub(LINES)..].iter().map(shown).collect())
}
