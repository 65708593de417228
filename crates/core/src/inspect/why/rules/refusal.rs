//! Problems that a container can say more about: a driver's refusal, and a pod of a driver that fails.

use std::collections::BTreeSet;

use super::super::problem::kubectl;
use super::super::quotation::{Warning, Witness};
use super::super::walk::{Step, Walk, if_seen};
use super::controller::{self, Sidecar};
use super::{Cause, Problem, driver, node};
use crate::inspect::doctor::bundle::Log;
use crate::model::content;
use crate::model::event::is_final_error;
use crate::model::kind::SECRET;
use crate::model::pod::PodView;
use crate::model::sidecars::Role;
use crate::{Object, ObjectId};

/// A definite error that the driver has repeated for this long is taken as its last word.
const LASTING_SECONDS: i64 = 30;

/// An error, and for how many seconds it has been given.
pub(super) struct Said {
    text: String,
    seconds: i64,
}

/// The part of a driver that has been called. The driver's name is empty if it is not known.
#[derive(Clone, Copy)]
pub(super) enum Speaker<'a> {
    Controller(&'a str, Role),
    /// On this node.
    Plugin(&'a str, &'a str),
}

impl Said {
    pub(super) fn in_status(message: &str, seconds: i64) -> Self {
        Self { text: format!("Status: {message}"), seconds }
    }

    fn is_final(&self) -> bool {
        is_final_error(&self.text, self.seconds >= LASTING_SECONDS)
    }
}

impl From<&Warning> for Said {
    fn from(warning: &Warning) -> Self {
        Self { text: warning.quoted(), seconds: warning.last - warning.first }
    }
}

/// Whether the kubelet has given up by itself, without an answer from the driver.
pub(super) fn is_the_kubelets(message: &str) -> bool {
    if message.contains("rpc error: code = ") && !message.contains("code = Unavailable") {
        return false;
    }
    let own = [
        "timed out waiting for",
        "connection error",
        "failed to sync",
        "has not yet been added",
        "failed to find the secret",
    ];
    own.iter().any(|words| message.contains(words))
}

/// The driver has refused to do `step` for the object. Its log tells of the volume by one of `words`.
pub(super) fn of(
    walk: &mut Walk<'_>,
    object: &Object,
    step: &str,
    said: &Said,
    speaker: Speaker<'_>,
    words: &[&str],
    secrets: impl IntoIterator<Item = ObjectId>,
) -> Step {
    let mut witness = witness(walk, speaker, words)?;
    witness.secrets.extend(secrets);
    let (Speaker::Controller(name, _) | Speaker::Plugin(name, _)) = speaker;
    let who = if name.is_empty() { "The volume's plugin" } else { name };
    let message = format!("{who} has failed to {step} {}.", object.id());
    let log = witness.log.as_ref().map(|log| format!(" Its log has more: {}.", log_command(log)));
    let remedy =
        format!("Correct what the error names, and the step is tried again by itself.{}", log.unwrap_or_default());
    let problem = Problem::new(Cause::DriverError, object.id(), message, remedy).with_evidence([said.text.clone()]);
    Problem { witness: Some(witness), ..problem }.lasting(said.is_final()).reported().found()
}

/// The driver's own container in the pod that has been called, if that can be seen.
pub(super) fn witness(walk: &mut Walk<'_>, speaker: Speaker<'_>, words: &[&str]) -> Step<Witness> {
    let place = match speaker {
        Speaker::Controller(name, _) | Speaker::Plugin(name, _) if !driver::is_csi(name) => None,
        Speaker::Plugin(name, node) => if_seen(node::plugin_pod(walk, name, node))?
            .flatten()
            .map(|(workload, pod, _)| (workload.clone(), pod.id())),
        Speaker::Controller(name, role) => match if_seen(controller::find(walk, name, role))? {
            Some(Sidecar::Running(workload, pod)) => walk.facts.stored(&workload).map(|workload| (workload, pod)),
            _ => None,
        },
    };
    let Some((workload, pod)) = place else { return Ok(Witness::default()) };
    let log = driver::main_container(&workload).map(|name| Log { pod, container: name.to_owned(), previous: false });
    Ok(Witness { log, words: words.iter().map(ToString::to_string).collect(), secrets: secrets_of(&workload) })
}

/// A pod of a driver is not ready. If a container has crashed, the end of its log is quoted.
pub(super) fn of_pod(cause: Cause, message: String, workload: &Object, pod: &Object, view: &PodView) -> Problem {
    let crashed = view.culprit.clone().filter(|_| view.has_crashed());
    let log = crashed.map(|(container, previous)| Log { pod: pod.id(), container, previous });
    let command = log.as_ref().map_or_else(|| kubectl("describe", &pod.id(), ""), log_command);
    let undo = match workload.annotation(crate::object::keys::OWNER_KEY) {
        Some(owner) => format!("undo that in {owner}"),
        None => format!("run {}", kubectl("rollout undo", &workload.id(), "")),
    };
    let remedy = format!("See {command}. If a change to {} has caused it, {undo}.", workload.id());
    let witness = log.map(|log| Witness { log: Some(log), words: Vec::new(), secrets: secrets_of(workload) });
    Problem { witness, ..Problem::new(cause, pod.id(), message, remedy) }.lasting(view.hopeless)
}

pub(super) fn log_command(log: &Log) -> String {
    kubectl("logs", &log.pod, &format!("-c {}{}", log.container, if log.previous { " --previous" } else { "" }))
}

fn secrets_of(workload: &Object) -> BTreeSet<ObjectId> {
    content::references(workload).into_iter().map(|reference| reference.id).filter(|id| SECRET.is_of(id)).collect()
}
