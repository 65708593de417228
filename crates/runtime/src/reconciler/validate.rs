//! Checking a new revision as a whole, before any of it is written.

use std::collections::HashMap;

use csikeeper_core::model::wave::Wave;
use csikeeper_core::object::{Digest, defines};
use csikeeper_core::reconcile::guard::attachment;
use csikeeper_core::reconcile::rollout::replacement;
use csikeeper_core::state::Revision;
use csikeeper_core::{Problem, Reason};

use super::Pass;
use super::check::{Action, Checked, Trust, explain};
use super::memo::is_waiting;
use crate::cluster::client::Error;

/// What validation has found out already, by the digest of the wanted object.
pub(super) type Checks = HashMap<Digest, Checked>;

impl Pass<'_> {
    /// Every reason why the revision cannot be applied. Missing Namespaces and CRDs are created on the way.
    pub(super) async fn validate(&mut self, revision: &Revision, checks: &mut Checks) -> Result<Vec<Problem>, Error> {
        let mut problems = self.attachment_changes(revision).await?;
        problems.extend(self.unsafe_change(revision).await?);
        problems.extend(self.hold_change(revision).await?);
        let target = self.target().await?;
        let blocks = |problem: &Problem| {
            !is_waiting(problem)
                && !target.as_ref().is_some_and(|target| attachment::is_own_webhook(problem, &target.objects))
        };
        let objects: Vec<_> = revision.objects.iter().map(|object| (object, Digest::of(object))).collect();
        for &(object, digest) in &objects {
            problems.extend(self.recall(object, digest).await?.and_then(Result::err).filter(blocks));
        }
        if !problems.is_empty() {
            return Ok(problems);
        }

        for (object, digest) in objects {
            let definition = revision.objects.iter().find(|crd| defines(crd, object));
            let definition = definition.and_then(|crd| checks.get(&Digest::of(crd)));
            // The object may be valid only under its CRD's update, which must wait for all the rest to be.
            if matches!(definition, Some(Checked::Pending(..))) {
                continue;
            }
            let defined_by_us = matches!(definition, Some(Checked::Known(Ok(Some(_)))));
            let mut checked = self.check(object, digest, revision, Trust::New).await?;
            if Wave::of(object) == Wave::Definitions && matches!(checked, Checked::Pending(_, Action::Create(_))) {
                checked = Checked::Known(self.execute(checked, revision).await?);
            }
            match &checked {
                Checked::Known(Err(problem)) if blocks(problem) => problems.push(problem.clone()),
                Checked::Known(Err(_)) if defined_by_us => problems.push(Problem::new(
                    Reason::Deploying,
                    format!("{} waits for its CRD to serve {}", object.id(), object.api_version()),
                )),
                _ => {}
            }
            checks.insert(digest, checked);
        }
        Ok(problems)
    }

    /// Judged against the target too, because the live CSIDriver may have been deleted.
    async fn attachment_changes(&mut self, revision: &Revision) -> Result<Vec<Problem>, Error> {
        let Some(target) = self.target().await? else { return Ok(Vec::new()) };
        let mut problems = Vec::new();
        for new in revision.objects.iter().filter(|object| object.kind() == "CSIDriver") {
            if let Some(old) = target.objects.iter().find(|old| old.id() == new.id())
                && let Err(failure) = Self::guard_attachment(old, new, &mut self.reads).await
            {
                problems.push(explain(&new.id(), "persistentvolumes", failure)?);
            }
        }
        Ok(problems)
    }

    /// On taking over a driver that works, what is live becomes the revision to roll back to.
    pub(super) async fn keep_baseline(&mut self, revision: &Revision, checks: &Checks) -> Result<(), Error> {
        let live = revision.objects.iter().filter_map(|object| match checks.get(&Digest::of(object))? {
            _ if Wave::of(object) == Wave::Definitions => None,
            Checked::Pending(_, Action::Update { live, .. } | Action::Recreate { live, .. }) => Some(live.clone()),
            Checked::Known(Ok(_)) => Some(object.clone()),
            _ => None,
        });
        if let Some(baseline) = replacement::baseline(live.collect()) {
            self.memory.store.save_revision(&baseline).await?;
            self.state.good = Some(baseline.id);
            self.state.remember_good(&self.settings.rollout, &self.clock);
        }
        Ok(())
    }
}
