//! CRDs that name their release: leaving newer and foreign ones alone, and migrating stored objects on an upgrade.

use std::sync::Arc;
use std::time::Duration;

use csikeeper_core::reconcile::apply::definition::{self, Migration};
use csikeeper_core::{Object, Problem, Reason};
use serde_json::{Value, json};

use super::Pass;
use super::check::Task;
use crate::cluster::client::{Error, Expect, Failure, Kind, version_path};
use crate::cluster::watch::Source;
use crate::cluster::watch::views::{self, Definition, Foreign};

const SWITCH_TRIES: u32 = 50;
const SWITCH_PAUSE: Duration = Duration::from_millis(200);

impl Pass<'_> {
    /// Whether `live` is such a CRD and stays as it is. It is a problem if it can neither stay nor be upgraded.
    pub(super) async fn keeps_definition(task: &mut Task, live: &Object, ours: bool) -> Result<bool, Failure> {
        if !definition::is_released(&task.wanted) {
            return Ok(false);
        }
        let keeps = !ours || definition::is_newer(live, &task.wanted);
        let obstacle = definition::migration(live, &task.wanted).and_then(|migration| migration.obstacle);
        if keeps || obstacle.is_some() {
            // The watch of our own objects shows neither a foreign CRD nor a change of stored versions.
            let seen = task.reads.get::<Definition>(&views::definitions(), &task.id).await?;
            if seen.as_ref().map(|seen| seen.version.as_str()) != live.text("/metadata/resourceVersion") {
                task.reads.expire();
            }
        }
        if keeps {
            definition::check_usable(live, &task.wanted)?;
        } else if let Some(obstacle) = obstacle {
            let version = definition::readable_version(live).ok_or_else(|| obstacle.clone())?;
            if !task.reads.all::<Foreign>(&Source::all(kind(live, version))).await?.is_empty() {
                return Err(obstacle.into());
            }
        }
        Ok(keeps)
    }

    /// Whether stored versions must be retired before `body` can be applied.
    pub(super) async fn must_migrate(&self, task: &Task, body: &Object, live: &Object) -> Result<bool, Error> {
        let Some(migration) = migration(body, live) else { return Ok(false) };
        self.shared.api.dry_run(&task.kind, &migration.bridge, same(live)).await?;
        Ok(true)
    }

    /// Retires them, if there are any. Every step can be repeated, and the record of them is trimmed last.
    pub(super) async fn migrate(&self, task: &mut Task, body: &Object, live: &Object) -> Result<(), Failure> {
        let due = migration(body, live).filter(|_| !self.is_rehearsal());
        let Some(Migration { bridge, storage, obstacle }) = due else { return Ok(()) };
        let (api, kind) = (&self.shared.api, kind(body, &storage));
        let bridged = api.apply(&task.kind, &bridge, same(live)).await?;
        self.saw(task, &bridged);
        self.await_storage(&kind).await?;

        let objects = self.shared.watches.reads(&Arc::default()).all::<Foreign>(&Source::all(kind.clone())).await?;
        // One may have been created since the check.
        if let Some(obstacle) = obstacle.filter(|_| !objects.is_empty()) {
            return Err(obstacle.into());
        }
        for (key, _) in &objects {
            let (namespace, name) =
                key.split_once('/').map_or((None, key.as_str()), |(space, name)| (Some(space), name));
            let id = kind.id(namespace, name);
            // The server stores an unchanged object again if its encoding differs.
            match api.merge(&kind, &id, &json!({})).await.map(drop) {
                Err(Error::Refused(status)) if matches!(status.code, 400 | 422) => {
                    let cause = &status.message;
                    let message = format!("{id} cannot be stored as {storage}: {cause}; correct or delete it");
                    return Err(Problem::new(Reason::StoredVersions, message).into());
                }
                Err(error) if error.code() != Some(404) => return Err(error.into()),
                _ => {}
            }
        }
        api.merge_into(&task.kind, &task.id, "/status", &json!({"status": {"storedVersions": [storage]}})).await?;
        tracing::info!("migrated {} {} to {storage}", objects.len(), kind.plural);
        Ok(())
    }

    /// The server goes on writing the old version for a moment, and only discovery shows when it has stopped.
    async fn await_storage(&self, kind: &Kind) -> Result<(), Failure> {
        let hash = definition::storage_hash(&kind.api_version, &kind.name);
        for _ in 0..SWITCH_TRIES {
            let list: Value = self.shared.api.get_path(&version_path(&kind.api_version)).await?.unwrap_or_default();
            let found = list["resources"].as_array().into_iter().flatten().find(|found| found["name"] == *kind.plural);
            if found.is_some_and(|found| found.get("storageVersionHash").is_none_or(|shown| *shown == hash)) {
                return Ok(());
            }
            tokio::time::sleep(SWITCH_PAUSE).await;
        }
        let message = format!("{} are not stored as {} yet; the operator keeps trying", kind.plural, kind.api_version);
        Err(Problem::new(Reason::RequestFailed, message).into())
    }
}

fn migration(body: &Object, live: &Object) -> Option<Migration> {
    definition::is_released(body).then(|| definition::migration(live, body))?
}

fn same(live: &Object) -> Expect<'_> {
    Expect::Uid(live.text("/metadata/uid").unwrap_or_default())
}

/// The kind that a CRD defines.
fn kind(crd: &Object, version: &str) -> Kind {
    let text = |pointer| crd.text(pointer).unwrap_or_default();
    let api_version = format!("{}/{version}", text("/spec/group"));
    Kind::new(&api_version, text("/spec/names/kind"), text("/spec/names/plural"), text("/spec/scope") == "Namespaced")
}
