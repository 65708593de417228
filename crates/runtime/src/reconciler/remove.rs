//! Deleting what is no longer wanted: objects that a revision dropped, or all of them.

use csikeeper_core::model::ownership::Retention;
use csikeeper_core::model::wave::Wave;
use csikeeper_core::reconcile::prune;
use csikeeper_core::state::Entry;
use csikeeper_core::{Problem, Reason};

use super::Pass;
use super::check::explain;
use crate::cluster::client::Error;
use crate::cluster::events::Event;

impl Pass<'_> {
    /// Deletes the entries' objects and forgets them. One that cannot be deleted stays in the inventory.
    pub(super) async fn prune(&mut self, entries: Vec<Entry>) -> Result<Vec<Problem>, Error> {
        let mut problems = Vec::new();
        for entry in entries {
            match self.delete(&entry).await? {
                Ok(_) => self.state.forget(&entry.id()),
                // A webhook configuration that outlives its server would refuse requests.
                Err(problem) if Wave::of_kind(&entry.id()) == Wave::Routing => return Ok(vec![problem]),
                Err(problem) => problems.push(problem),
            }
        }
        Ok(problems)
    }

    /// Removes every object, last wave first. Returns what removal is still waiting for.
    pub(super) async fn tear_down(&mut self) -> Result<Vec<Problem>, Error> {
        let entries = |pass: &Self, waves: &[Wave]| -> Vec<Entry> {
            let of_wave = |wave| pass.state.inventory.iter().filter(move |entry| Wave::of_kind(&entry.id()) == wave);
            waves.iter().copied().flat_map(of_wave).cloned().collect()
        };
        if !self.state.removing {
            // Recorded first, so that after a crash removal goes on, and a return to Managed is a fresh install.
            self.state.reset();
            self.state.removing = true;
            self.record_removal().await?;
        }
        let mut obstacles = self.prune(entries(self, &[Wave::Routing])).await?;
        if !obstacles.is_empty() {
            return Ok(obstacles);
        }

        self.redirect_handover(&[]).await?;
        // Pods use their accounts and roles to the end, to give up leases and to deregister.
        for entry in entries(self, &[Wave::Controller, Wave::Nodes]) {
            let id = entry.id();
            match self.delete(&entry).await? {
                Err(problem) => obstacles.push(problem),
                Ok(_) if self.is_rehearsal() => self.state.forget(&id),
                Ok(Fate::Gone) if self.pods_of(&id).await?.iter().any(|pod| pod.lingers(&self.clock)) => {
                    obstacles.push(Problem::new(Reason::Removing, format!("{id}: its pods are stopping")));
                }
                Ok(_) => self.state.forget(&id),
            }
        }
        if obstacles.is_empty() {
            obstacles = self.prune(entries(self, &[Wave::Supporting, Wave::Definitions])).await?;
        }
        self.record_removal().await?;
        self.memory.store.delete_unused(Some(&self.state)).await?;
        Ok(obstacles)
    }

    /// The state of a deleted resource goes just before its finalizer, and a crash between the two must not bring it back.
    async fn record_removal(&mut self) -> Result<(), Error> {
        if self.resource.text("/metadata/deletionTimestamp").is_some() && !self.memory.store.exists() {
            return Ok(());
        }
        self.memory.store.save(&self.state).await
    }

    async fn delete(&mut self, entry: &Entry) -> Result<Result<Fate, Problem>, Error> {
        let id = entry.id();
        if Retention::of(&id) != Retention::Delete {
            return Ok(Ok(Fate::Left));
        }
        let mut plural = String::new();
        let error = match self.try_delete(entry, &mut plural).await {
            Ok(fate) => return Ok(Ok(fate)),
            // It waited for a CRD and was never created, and there are no rights to make sure of that.
            Err(error) if error.code() == Some(403) && entry.uid.is_none() => return Ok(Ok(Fate::Left)),
            Err(error) => error,
        };
        self.retry_later();
        Ok(Err(explain(&id, &plural, error.into())?))
    }

    async fn try_delete(&mut self, entry: &Entry, plural: &mut String) -> Result<Fate, Error> {
        let (id, api) = (entry.id(), &self.shared.api);
        let Some(kind) = self.shared.discovery.any_version(api, &entry.item.api_version, &id.kind).await? else {
            return Ok(Fate::Gone);
        };
        (*kind.plural).clone_into(plural);
        let Some(live) = api.get(&kind, &id).await? else { return Ok(Fate::Gone) };
        let uid = live.text("/metadata/uid").unwrap_or_default();
        // A cluster-scoped object of a kind that rendering does not know can be listed under two namespaces.
        let wanted = self.state.inventory.iter().any(|other| other != entry && other.uid.as_deref() == Some(uid));
        if wanted || self.is_orphaned(&live) || !prune::may_delete(&self.memory.owner, &live, entry) {
            return Ok(Fate::Left);
        }
        if live.text("/metadata/deletionTimestamp").is_none() {
            api.delete(&kind, &id, uid).await?;
            self.findings.wrote = true;
            if self.state.target.is_some() {
                self.events.push(Event::about(&id, "Pruned", "is no longer in the spec, and was deleted"));
            }
        }
        Ok(Fate::Gone)
    }
}

enum Fate {
    Gone,
    /// It is not ours to delete.
    Left,
}
