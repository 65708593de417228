//! Helm's records of one release: reading them, keeping a copy, and deleting them.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use csikeeper_core::Object;
use csikeeper_core::chart::release::{self, Record, SAVED};
use csikeeper_core::model::kind::{CONFIG_MAP, Kind, SECRET};
use csikeeper_runtime::client::{Api, Propagation, Query};
use flate2::read::GzDecoder;

use crate::cluster::explain;

/// A record is at most 1 MiB compressed.
const MAX_RECORD_BYTES: u64 = 64 << 20;

pub(super) struct Records {
    release: String,
    namespace: String,
    /// Secrets, or ConfigMaps where `HELM_DRIVER` says so. The newest is last.
    stored: Vec<Object>,
}

impl Records {
    pub(super) async fn read(api: &Api, release: &str, namespace: &str) -> Result<Self> {
        let (selector, mut stored) = (format!("owner=helm,name={release}"), Vec::new());
        for kind in [SECRET, CONFIG_MAP] {
            stored.extend(
                api.list_matching(&kind, Query::labels(&selector).within(Some(namespace)))
                    .await
                    .map_err(explain)?
                    .objects,
            );
        }
        stored.sort_by_key(release::revision);
        Ok(Self { release: release.into(), namespace: namespace.into(), stored })
    }

    pub(super) async fn were_saved(api: &Api, release: &str, namespace: &str) -> Result<bool> {
        let selector = format!("{SAVED}={release}");
        let saved =
            api.list_matching(&SECRET, Query::labels(&selector).within(Some(namespace))).await.map_err(explain)?;
        Ok(!saved.objects.is_empty())
    }

    pub(super) fn newest(&self) -> Option<&Object> {
        self.stored.last()
    }

    pub(super) async fn save(&self, api: &Api) -> Result<()> {
        for stored in &self.stored {
            let backup = release::backup(stored, &self.release).with_context(|| damaged(stored))?;
            let saved = api.force_apply_as(&SECRET, &backup, "csikeeper-takeover").await.map_err(explain);
            saved.with_context(|| format!("cannot save a copy of {}", stored.id()))?;
        }
        Ok(())
    }

    /// The newest goes last, or an interruption would leave an old revision in charge.
    pub(super) async fn delete(&self, api: &Api) -> Result<()> {
        let now = Self::read(api, &self.release, &self.namespace).await?;
        ensure!(
            now.stored.iter().all(|stored| self.stored.contains(stored)),
            "Helm has changed it meanwhile, and still has it; stop whatever runs Helm, and run this command again"
        );
        for stored in &now.stored {
            let deleted = api.delete_by_name(&Kind::inferred_from(stored), &stored.id(), Propagation::Background).await;
            deleted
                .map_err(explain)
                .with_context(|| format!("cannot delete {}; run this command again", stored.id()))?;
        }
        Ok(())
    }
}

pub(super) fn open(stored: &Object) -> Result<Record> {
    let decode = || {
        let mut bytes = release::payload(stored)?;
        if bytes.starts_with(&[0x1f, 0x8b]) {
            GzDecoder::new(&std::mem::take(&mut bytes)[..]).take(MAX_RECORD_BYTES).read_to_end(&mut bytes).ok()?;
        }
        serde_json::from_slice(&bytes).ok().map(Record)
    };
    decode().with_context(|| damaged(stored))
}

fn damaged(stored: &Object) -> String {
    format!("Helm's record {} cannot be read; import the running version with `csikeeper import --adopt`", stored.id())
}
