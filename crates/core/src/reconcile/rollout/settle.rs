//! The end of a rollout: whether the target has arrived, and so whether what it dropped may go.

use super::plugins::Wait;
use crate::model::health::{Health, no_nodes};
use crate::reconcile::{ApplyProgress, Decision, ReconcileFacts, Request, RolloutPhase, Step, health};
use crate::state::State;
use crate::{Problem, Reason};

#[derive(Debug)]
pub struct Settlement {
    pub phase: RolloutPhase,
    pub workloads: Vec<Health>,
    /// The problem of a driver that runs on no node.
    pub no_nodes: Option<Problem>,
    /// Whether what the target has dropped may be deleted now.
    pub prunes: bool,
}

/// The failures of a plan, which takes every pod to come up.
#[derive(Debug)]
pub struct Assumed {
    /// Those that end by themselves, once pods have come up or something else has been created.
    pub waits: Vec<Problem>,
    /// The others. If there is none, the rollout succeeds and prunes.
    pub failures: Vec<Problem>,
}

/// Makes the target the good revision once it has rolled out. With `promoted`, a person has said that it has, whatever
/// pods still fail.
///
/// That is saved before anything is pruned. After a crash, the old good revision would otherwise bring it back.
pub fn settle(
    request: &Request,
    state: &mut State,
    progress: &ApplyProgress<'_>,
    (wait, promoted): (Option<&Wait>, bool),
    facts: &ReconcileFacts,
) -> Step<Decision<Settlement>> {
    let mut workloads = health::assess(request, state, &progress.applied, progress, facts)?;
    if let Some(wait) = wait {
        for health in &mut workloads {
            let holds = matches!(wait.phase, RolloutPhase::Paused | RolloutPhase::WaitingForWindow(_));
            health.hold(&wait.problem, holds && state.nodes_held_at.is_some());
        }
    }
    let no_nodes = no_nodes(&request.owner.name, &workloads, &progress.nodes).filter(|_| request.is_driver);
    let is_applied = progress.failures.is_empty();
    let is_through =
        progress.desired.is_current(state) && wait.is_none() && state.nodes_held_at.is_none() && is_applied;
    // A node that was broken before must not keep a revision from becoming the one to roll back to.
    let is_excused = |health: &Health| health.fails_only_on(|node| state.rollout.gate.excuses(node));
    let has_arrived =
        |health: &Health| health.pending.is_none() || (health.updated && (promoted || is_excused(health)));
    let succeeds = is_through && workloads.iter().all(has_arrived) && no_nodes.is_none();
    if succeeds {
        state.succeed(progress.desired.target, progress.desired.good, request);
    }

    // What the target dropped may be needed until it has rolled out. With no good revision, nothing can need it.
    let prunes = (state.good.is_none() && is_applied)
        || (is_through && (state.good == state.target || state.rollout.provisional));
    let phase = match wait {
        Some(wait) => wait.phase,
        None if is_through => RolloutPhase::Settled,
        None => RolloutPhase::Rolling,
    };
    Ok(Decision::new(Settlement { phase, workloads, no_nodes, prunes }).saved_if(succeeds))
}

/// Takes the place of [`settle`] in a plan.
pub fn assume_success(failures: Vec<Problem>) -> Assumed {
    let passes = |problem: &Problem| matches!(problem.reason(), Reason::Deploying | Reason::MissingReference);
    let (waits, failures) = failures.into_iter().partition(passes);
    Assumed { waits, failures }
}
