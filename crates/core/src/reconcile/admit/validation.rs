//! Judging a new revision as a whole, from the verdicts on its objects.

use super::baseline::baseline;
use crate::model::wave::Wave;
use crate::object::defines;
use crate::reconcile::apply::Verdict;
use crate::reconcile::{ReconcileFacts, Step, Write};
use crate::state::{Revision, State};
use crate::{Object, Problem, Reason};

/// What has been found of a revision's objects so far. They come in the order in which they are applied.
#[derive(Debug)]
pub struct Validation<'a> {
    /// Every reason so far why the revision cannot be applied.
    pub problems: Vec<Problem>,
    /// The names of the present target's admission webhooks.
    own_webhooks: Vec<String>,
    /// The CRDs that wait to be updated.
    changing_definitions: Vec<&'a Object>,
    /// The CRDs that are ours and as desired.
    own_definitions: Vec<&'a Object>,
    /// What is live now, gathered only for a resource's first revision.
    live: Option<Vec<Object>>,
}

impl<'a> Validation<'a> {
    pub fn new(state: &State, facts: &ReconcileFacts) -> Step<Self> {
        let target = facts.revision(state.target.as_ref())?;
        let webhooks = target.iter().flat_map(|target| &target.objects).flat_map(|object| object.items("/webhooks"));
        Ok(Self {
            problems: Vec::new(),
            own_webhooks: webhooks.filter_map(|webhook| webhook["name"].as_str()).map(Into::into).collect(),
            changing_definitions: Vec::new(),
            own_definitions: Vec::new(),
            live: state.target.is_none().then(Vec::new),
        })
    }

    /// Takes in the verdict of an earlier reconcile, so that a revision which is known to fail costs no request.
    pub fn recall(&mut self, verdict: &Verdict) {
        self.problems.extend(self.objection(verdict));
    }

    /// Whether an object cannot be tried yet. It may be valid only under its CRD's update, and that update must wait
    /// until all the rest is known to be valid.
    pub fn skips(&self, object: &Object) -> bool {
        self.changing_definitions.iter().any(|crd| defines(crd, object))
    }

    /// Whether a write is sent during validation. The dry runs of other objects need their Namespace and their CRD.
    pub fn sends_now(object: &Object, write: &Write) -> bool {
        Wave::of(object) == Wave::Definitions && matches!(write, Write::Create { .. })
    }

    /// Takes in an object that needs no write, or cannot have one.
    pub fn settled(&mut self, object: &'a Object, verdict: &Verdict) {
        let is_definition = Wave::of(object) == Wave::Definitions;
        match verdict {
            Verdict::Ours(_) if is_definition => self.own_definitions.push(object),
            Verdict::UsedAsItIs if is_definition => {}
            Verdict::Ours(_) | Verdict::UsedAsItIs => self.add_live(object),
            Verdict::Unserved(_) | Verdict::Failed { .. } => {
                // The server needs a moment to serve the kind of a CRD that has just been created.
                let awaits_definition = self.own_definitions.iter().any(|crd| defines(crd, object)).then(|| {
                    let message = format!("{} waits for its CRD to serve {}", object.id(), object.api_version());
                    Problem::new(Reason::Deploying, message)
                });
                self.problems.extend(self.objection(verdict).or(awaits_definition));
            }
        }
    }

    /// Takes in an object whose write has passed its dry run.
    pub fn pending(&mut self, object: &'a Object, write: &Write) {
        if Wave::of(object) == Wave::Definitions {
            self.changing_definitions.push(object);
        } else if let Some(live) = write.live() {
            self.add_live(live);
        }
    }

    /// On taking over a driver that works, what is live becomes the revision to roll back to.
    pub fn into_baseline(self) -> Option<Revision> {
        baseline(self.live?)
    }

    fn add_live(&mut self, object: &Object) {
        if let Some(live) = &mut self.live {
            live.push(object.clone());
        }
    }

    /// A kind that is not served yet is only waited for. A driver's own webhook must not lock out its repair, nor
    /// a contest a change of the spec.
    fn objection(&self, verdict: &Verdict) -> Option<Problem> {
        match verdict {
            Verdict::Failed { webhook: Some(name), .. } if self.own_webhooks.contains(name) => None,
            Verdict::Failed { problem, .. } => (problem.reason() != Reason::Contested).then(|| problem.clone()),
            Verdict::Ours(_) | Verdict::UsedAsItIs | Verdict::Unserved(_) => None,
        }
    }
}
