//! Masking the values that a chart has taken from Secrets, in all that a reconcile says.

use crate::api::Status;
use crate::object::redact::Known;
use crate::state::State;

pub fn status(status: &mut Status, known: &Known) {
    if known.is_empty() {
        return;
    }
    let of_components = status.components.iter_mut().flat_map(|component| &mut component.conditions);
    let messages = status.conditions.iter_mut().chain(of_components).map(|condition| &mut condition.message);
    let nodes = status.nodes.iter_mut().flat_map(|nodes| &mut nodes.problems).map(|node| &mut node.message);
    let versions = status.versions.iter_mut().filter(|it| it.name != "operator").map(|it| &mut it.version);
    for text in messages.chain(nodes).chain(versions) {
        *text = known.text(text);
    }
}

/// Masks what the stored state quotes of pods and images. Status repeats it from there.
pub fn state(state: &mut State, known: &Known) {
    if known.is_empty() {
        return;
    }
    let record = &mut state.rollout;
    let faults = record.rejected.iter_mut().chain(&mut record.halt).map(|failure| &mut failure.fault);
    let faults = faults.flat_map(|fault| fault.log.iter_mut().chain([&mut fault.cause]));
    let history = record
        .history
        .iter_mut()
        .flat_map(|past| past.images.iter_mut().chain(&mut past.changes).chain(&mut past.version));
    for text in faults.chain(history) {
        *text = known.text(text);
    }
}
