//! Bringing the cluster to the spec: choose the target revision, then roll it out.

use std::sync::Arc;

use csikeeper_core::model::wave::Wave;
use csikeeper_core::reconcile::apply::content;
use csikeeper_core::reconcile::desired::Desired;
use csikeeper_core::reconcile::rollout::RolloutPhase;
use csikeeper_core::render::tls;
use csikeeper_core::state::Revision;
use csikeeper_core::{Problem, Reason};

use super::Pass;
use super::validate::Checks;
use crate::cluster::client::{Error, Failure};
use crate::tasks::controller::Decoded;

impl Pass<'_> {
    pub(super) async fn converge(&mut self, operand: Result<Box<dyn Decoded>, Problem>) -> Result<(), Error> {
        self.state.removing = false;
        let promoted = self.state.obey(&self.controls, &self.clock);
        let mut checks = Checks::new();
        let chosen = match self.choose(operand, &mut checks).await {
            Ok(chosen) => chosen,
            Err(Failure::Request(error)) => return Err(error),
            Err(Failure::Problem(problem)) => {
                self.findings.problems.push(problem);
                None
            }
        };
        self.memory.store.save(&self.state).await?;

        let state = &self.state;
        let latest = state.latest.clone().or(state.target.clone());
        let ids = [state.target.clone(), state.good.clone(), state.nodes_held_at.clone(), latest];
        let mut revisions = [None, None, None, None];
        for (id, revision) in ids.iter().zip(&mut revisions) {
            *revision = match (id, &chosen) {
                (Some(id), Some(chosen)) if *id == chosen.id => Some(chosen.clone()),
                (Some(id), _) => self.memory.store.revision(id).await?,
                (None, _) => None,
            };
        }
        if let [Some(target), good, held, latest] = &revisions {
            let mut running: Vec<&Revision> = revisions.iter().flatten().map(AsRef::as_ref).collect();
            running.dedup_by_key(|revision| &revision.id);
            self.keep_certificates(&running).await?;
            let mut besides = [self.tls_secrets(), self.keep_pull_secrets(&running).await?].concat();
            if latest.as_ref().is_some_and(|latest| latest.id != target.id) {
                // After a rollback, pods mount Secrets that the spec may have dropped.
                let used = target.objects.iter().flat_map(content::references).map(|reference| reference.id);
                besides.extend(used.filter(|id| id.kind == "Secret"));
            }
            let plan = Desired {
                target,
                good: good.as_deref(),
                nodes_held_at: held.as_deref(),
                definitions: latest.as_deref(),
                besides: &besides,
            };
            self.roll_out(plan, checks, promoted).await?;
        }
        let settled = self.findings.phase != RolloutPhase::Rolling
            && self.state.good.is_some()
            && self.state.good == self.state.target;
        if !self.is_rehearsal() {
            self.probe_on_schedule(settled && !self.findings.removal_held).await?;
        }
        self.findings.problems.extend(self.state.failures(&self.memory.owner.name));
        self.memory.store.save(&self.state).await?;
        self.memory.store.delete_unused(Some(&self.state)).await
    }

    /// Makes the spec's revision, or a pinned one, the target if all of it is valid. `None` if it is not.
    async fn choose(
        &mut self,
        operand: Result<Box<dyn Decoded>, Problem>,
        checks: &mut Checks,
    ) -> Result<Option<Arc<Revision>>, Failure> {
        let pinned = self.pinned().await?;
        let is_pinned = pinned.is_some();
        let revision = match pinned {
            Some(revision) => revision,
            None => Arc::new(self.render(&*operand?).await?),
        };
        let conflicts = if is_pinned { Vec::new() } else { self.secret_conflicts().await? };
        if !conflicts.is_empty() {
            self.findings.problems.extend(conflicts);
            return Ok(None);
        }
        let id = Some(revision.id.clone());
        if !self.state.rejects(&revision.id) {
            if self.state.target != id && !self.accept(&revision, is_pinned, checks).await? {
                checks.clear();
                return Ok(None);
            }
            self.state.forget_rejection();
        }
        if !is_pinned {
            let namespace = self.state.namespace.as_deref().unwrap_or_default();
            self.state.tls = self.settings.tls.clone().map(|spec| tls::in_namespace(spec, namespace));
            self.state.latest = id;
        }
        self.memory.store.save_revision(&revision).await?;
        Ok(Some(revision))
    }

    async fn accept(&mut self, revision: &Revision, pinned: bool, checks: &mut Checks) -> Result<bool, Error> {
        // A pinned revision's CRDs are not applied, so they are not checked either.
        let applies = revision.objects.iter().filter(|object| !pinned || Wave::of(object) != Wave::Definitions);
        let checked = Revision { objects: applies.cloned().collect(), id: revision.id.clone(), ..*revision };
        let problems = self.validate(&checked, checks).await?;
        if !problems.is_empty() {
            self.findings.problems.extend(problems);
            return Ok(false);
        }
        if self.state.target.is_none() {
            self.keep_baseline(revision, checks).await?;
        }
        self.state.accept(revision);
        Ok(true)
    }

    async fn pinned(&mut self) -> Result<Option<Arc<Revision>>, Failure> {
        let Some(id) = self.state.pinned(&self.controls) else { return Ok(None) };
        let stored =
            if self.state.revisions().contains(id.as_str()) { self.memory.store.revision(&id).await? } else { None };
        let name = &self.memory.owner.name;
        let revision = stored.ok_or_else(|| {
            Problem::invalid(format!(
                "the annotation csikeeper.io/pin-revision names {id}, which is not stored; remove it, or choose from \
                 `csikeeper rollout history {name}`"
            ))
        })?;
        if self.state.latest.as_ref() != Some(&id) {
            let message =
                format!("revision {id} is pinned until the spec changes, or `csikeeper rollout retry {name}`");
            self.findings.problems.push(Problem::new(Reason::RolledBack, message));
        }
        Ok(Some(revision))
    }
}
