//! Waiting for one of a rollout's windows.

use jiff::Timestamp;

use crate::model::health;
use crate::model::pod::Verdict;
use crate::model::workload::is_plugin_daemon_set;
use crate::reconcile::{ApplyProgress, ReconcileFacts, Request, Step, tokens};
use crate::state::{Revision, State};
use crate::{Object, Problem, Reason};

/// A timer does not follow a change of the wall clock, so the clock is read again after this long at most.
const RECHECK_SECONDS: i64 = 600;

/// Whether no node may be started now. A return to an earlier revision does not wait.
pub(crate) fn is_shut(request: &Request, state: &State) -> bool {
    let goes_back = state.is_rolled_back() || state.latest.as_ref().is_some_and(|it| Some(it) != state.target.as_ref());
    !request.settings.rollout.windows.is_empty() && !goes_back && next_open(request) != Some(request.clock.now())
}

/// Whether the DaemonSets keep their templates until a window opens. Otherwise every node that joined meanwhile would
/// get a template that no canary has tried. A plugin that does not work gets its fix at once.
pub(super) fn holds_templates(
    request: &Request,
    state: &State,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<bool> {
    let Some(held) = progress.desired.nodes_held_at.filter(|_| is_shut(request, state)) else { return Ok(false) };
    let running: Vec<&Object> = plugins(held).collect();
    if running.iter().map(|it| it.pod_template()).eq(plugins(progress.desired.target).map(Object::pod_template)) {
        return Ok(false);
    }
    let mut has_pods = false;
    let objects: Vec<&Object> = held.objects.iter().collect();
    for subject in health::subjects(&request.owner.name, &objects, &progress.nodes) {
        let Some(plugin) = running.iter().find(|plugin| plugin.id() == subject.id) else { continue };
        let tokens_since = tokens::valid_since(request, plugin, progress, facts)?;
        for pod in facts.pods_of(&subject.id)?.iter().filter(|pod| pod.deadline.is_none() && !pod.has_only_stumbled()) {
            let name = pod.node.as_deref().unwrap_or_default();
            let is_up = progress.nodes.nodes.get(name).is_some_and(|node| node.up && !node.is_virtual);
            let verdict = match pod.verdict(&request.clock) {
                Verdict::Working => subject.registration(name, &progress.nodes),
                verdict => verdict,
            };
            if is_up && (matches!(verdict, Verdict::Failing(..)) || pod.created < tokens_since) {
                return Ok(false);
            }
            has_pods = true;
        }
    }
    Ok(has_pods)
}

/// When the next window opens, and the words for the wait. It has the resource reconciled again by then.
pub(crate) fn wait(request: &Request) -> (Option<i64>, Problem) {
    let opening = next_open(request);
    let when = match opening.and_then(|opening| Timestamp::from_second(opening).ok()) {
        Some(time) => {
            request.clock.before(time.as_second().min(request.clock.now() + RECHECK_SECONDS));
            format!("the next one opens at {time}")
        }
        None => "none of them is valid".to_owned(),
    };
    let windows = request.conventions.field("rollout.windows");
    let message = format!("the node plugin is updated only within {windows}, and {when}");
    (opening, Problem::new(Reason::WaitingForWindow, message))
}

fn next_open(request: &Request) -> Option<i64> {
    request.settings.rollout.windows.iter().filter_map(|window| window.next_open(request.clock.now())).min()
}

fn plugins(revision: &Revision) -> impl Iterator<Item = &Object> {
    revision.objects.iter().filter(|object| is_plugin_daemon_set(object))
}
