//! How a rollout changes the stored state: failures, the history, and what people have asked for.

use super::history;
use crate::api::{OnFailure, RolloutSpec, RolloutState};
use crate::model::pod::PodView;
use crate::object::Clock;
use crate::reconcile::{Controls, Request, RolloutPhase};
use crate::state::rollout::Failure;
use crate::state::{Fault, Revision, State};
use crate::{Problem, Reason};

/// The generation of a pin that a change of the spec has ended.
const PIN_ENDED: i64 = -1;

impl State {
    /// Acts once on each new value of `promote` and `retry`. Returns whether a promotion was asked for.
    pub(crate) fn obey(&mut self, controls: &Controls, clock: &Clock) -> bool {
        let record = &mut self.rollout;
        let is_new = |asked: &Option<String>, done: &mut Option<String>| {
            std::mem::replace(done, asked.clone()) != *asked && asked.is_some()
        };
        let (promote, retry) =
            (is_new(&controls.promote, &mut record.promoted), is_new(&controls.retry, &mut record.retried));
        let halt = record.halt.take_if(|_| promote || retry);
        let failed = halt.as_ref().and_then(|halt| halt.fault.node.as_ref());
        if promote {
            record.gate.promote(failed);
            self.release_nodes();
        } else if retry {
            // Another pod would break the mounts of the pods that have been restarted. The check alone is repeated.
            record.gate.retry(failed.filter(|_| !halt.as_ref().is_some_and(|halt| halt.fault.broke_mounts)), clock);
            self.probe.forget_canary();
            (record.rejected, record.controller_since) = (None, None);
        }
        promote
    }

    /// Ends a stop for broken mounts once the spec no longer has them verified. The strategy Evict then begins with the
    /// failed node, whose pods still need their restart.
    pub(crate) fn review_broken_mounts(&mut self, spec: &RolloutSpec, clock: &Clock) {
        if let Some(halt) = self.rollout.halt.take_if(|halt| halt.fault.broke_mounts && !spec.verifies()) {
            self.rollout.gate.retry(halt.fault.node.as_ref().filter(|_| spec.evicts()), clock);
        }
    }

    /// The revision that stands in for the spec's, and whether the spec has been edited since that was last confirmed.
    pub(crate) fn pinned(&mut self, controls: &Controls) -> Option<(String, bool)> {
        let is_rolled_back = self.is_rolled_back();
        let pin = &mut self.rollout.pin;
        let Some(asked) = &controls.pin else { return pin.take().and(None) };
        let (revision, generation) = asked.split_once('@').map_or((&**asked, None), |(id, at)| (id, at.parse().ok()));
        if pin.as_ref().is_none_or(|(known, _)| known != asked) {
            *pin = Some((asked.clone(), generation.unwrap_or(controls.generation)));
        }
        let (_, generation) = pin.as_ref()?;
        let is_in_effect = self.target.as_deref() == Some(revision) && self.target != self.latest && !is_rolled_back;
        let is_edited = *generation != controls.generation;
        (!is_edited || (is_in_effect && *generation != PIN_ENDED)).then(|| (revision.to_owned(), is_edited))
    }

    /// Keeps the pin through an edit that renders the same objects, and ends it otherwise. Returns whether it stays.
    pub(crate) fn review_pin(&mut self, rendered: &str, controls: &Controls) -> bool {
        let stays = self.latest.as_deref() == Some(rendered);
        if let Some((_, generation)) = &mut self.rollout.pin {
            *generation = if stays { controls.generation } else { PIN_ENDED };
        }
        stays
    }

    /// Whether this revision was rolled back. Any other is tried, so a fix always gets through.
    pub(crate) fn rejects(&self, revision: &str) -> bool {
        self.rollout.rejected.as_ref().is_some_and(|rejected| rejected.revision == revision)
    }

    pub(crate) fn forget_rejection(&mut self) {
        self.rollout.rejected = None;
    }

    pub(crate) fn is_rolled_back(&self) -> bool {
        self.rollout.rejected.is_some()
    }

    /// Whether a failure has stopped the rollout. One that left the templates in place ends when they change.
    pub(crate) fn is_halted(&mut self, templates: Option<&str>) -> bool {
        let changed = self.nodes_held_at.is_none() && templates.is_some_and(|key| key != self.rollout.gate.key());
        self.rollout.halt.take_if(|_| changed);
        self.rollout.halt.is_some()
    }

    /// Rolls back if the spec allows and going back is `reversible`: safe, and a possible cure. Otherwise it stops.
    pub(crate) fn fail(&mut self, fault: Fault, spec: &RolloutSpec, reversible: bool) {
        // A rollback would heal no mount, and would break those of the pods that have been restarted.
        let rolls_back = spec.on_failure != Some(OnFailure::Pause) && !fault.broke_mounts;
        let failure = Failure { revision: self.target.clone().unwrap_or_default(), fault };

        self.rollout.controller_since = None;
        // A rollback that fails in its turn must not hide why there was one.
        if reversible && !self.is_rolled_back() && rolls_back {
            (self.rollout.rejected, self.nodes_held_at) = (Some(failure), None);
            self.target.clone_from(&self.good);
        } else {
            self.rollout.halt = Some(failure);
            // The failed pod stays as it is, and nodes that join get the good template.
            if reversible {
                self.nodes_held_at.clone_from(&self.good);
            }
        }
    }

    /// Why the changed controller has failed, if it has. `pending` is what it still waits for, if it is to be timed.
    pub(crate) fn controller_fault(
        &mut self,
        pending: Option<&Problem>,
        pods: &[&PodView],
        spec: &RolloutSpec,
        clock: &Clock,
    ) -> Option<Fault> {
        let since = pending.map(|_| self.rollout.controller_since.unwrap_or(clock.now()));
        self.rollout.controller_since = since;
        let (pending, since) = pending.zip(since)?;
        let cause = match pods.iter().find_map(|pod| pod.hopeless_since(since)) {
            Some(cause) => cause,
            None if clock.within(since, spec.timeout()) => return None,
            None => format!("after {} seconds, {pending}", spec.timeout()),
        };
        Some(Fault { node: None, cause, log: Vec::new(), broke_mounts: false })
    }

    /// Ends the wait for the controller.
    pub(crate) fn release_nodes(&mut self) {
        (self.nodes_held_at, self.rollout.controller_since) = (None, None);
    }

    /// Makes the target the good revision, in the place of `previous`.
    pub(crate) fn succeed(&mut self, target: &Revision, previous: Option<&Revision>, request: &Request) {
        self.was_ready = true;
        self.make_good(target, previous, request);
    }

    /// Puts a revision at the end of the history as the good one, and drops what is beyond the limit.
    pub(crate) fn make_good(&mut self, revision: &Revision, previous: Option<&Revision>, request: &Request) {
        (self.good, self.rollout.provisional) = (Some(revision.id.clone()), false);
        let history = &mut self.rollout.history;
        if history.last().is_none_or(|last| last.revision != revision.id) {
            history.retain(|past| past.revision != revision.id);
            history.push(history::entry(revision, previous, &request.clock));
        }
        let limit = request.settings.rollout.revision_history_limit.unwrap_or(5);
        history.drain(..history.len().saturating_sub(usize::from(limit) + 1));
    }

    /// The failures, for status.
    pub fn failures(&self, request: &Request) -> Vec<Problem> {
        let name = &request.owner.name;
        let explain = |Failure { revision, fault }: &Failure| {
            let place = fault.node.as_ref().map_or("in the controller".into(), |node| format!("on {node}"));
            format!("revision {revision} failed {place}: {}", fault.cause)
        };
        let rejected = self.rollout.rejected.iter().map(|failure| {
            let remedy = format!("it was rolled back; correct the spec, or run `csikeeper rollout retry {name}`");
            Problem::new(Reason::RolledBack, format!("{}; {remedy}", explain(failure)))
        });
        let halted = self.rollout.halt.iter().map(|failure| {
            if failure.fault.broke_mounts {
                let evict = request.conventions.if_settable(
                    ". To go on, set spec.rollout.strategy to Evict, which moves the pods off each node before its plugin \
                     is replaced",
                );
                let remedy = format!(
                    "the rollout has stopped. Restart those pods{evict}. To check again, run `csikeeper rollout retry {name}`"
                );
                return Problem::new(Reason::MountsBroken, format!("{}; {remedy}", explain(failure)));
            }
            let remedy = format!(
                "the rollout is paused; correct the cause, and if it stays paused, run `csikeeper rollout retry {name}`"
            );
            Problem::new(Reason::RolloutPaused, format!("{}; {remedy}", explain(failure)))
        });
        rejected.chain(halted).collect()
    }

    pub(crate) fn rollout_state(&self, phase: RolloutPhase) -> RolloutState {
        match phase {
            _ if self.rollout.halt.is_some() => RolloutState::Paused,
            _ if self.is_rolled_back() => RolloutState::RolledBack,
            RolloutPhase::Paused => RolloutState::Paused,
            RolloutPhase::WaitingForIdle => RolloutState::WaitingForIdleNodes,
            RolloutPhase::WaitingForWindow(_) => RolloutState::WaitingForWindow,
            RolloutPhase::EvictionBlocked => RolloutState::EvictionBlocked,
            RolloutPhase::Settled if self.good == self.target && !self.rollout.provisional => RolloutState::Complete,
            RolloutPhase::Settled | RolloutPhase::Rolling => RolloutState::Progressing,
        }
    }
}
