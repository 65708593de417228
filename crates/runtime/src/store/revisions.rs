//! Reading and writing revisions. Each is a ConfigMap that holds its JSON, compressed.

use std::io::{Read, Write};
use std::sync::Arc;

use csikeeper_core::Object;
use csikeeper_core::object::keys::FORMAT;
use csikeeper_core::state::{Revision, seal};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::json;

use super::{Store, sealing};
use crate::cluster::client::{Error, Expect};
use crate::cluster::watch::Reads;

const KEY: &str = "revision.json.gz";
const SEALED_KEY: &str = "revision.json.gz.sealed";

impl Store {
    /// Stores a revision, unless it is stored already and whole.
    pub(super) async fn save_revision(&mut self, revision: &Revision, reads: &mut Reads) -> Result<(), Error> {
        let is_whole = match self.is_whole(&revision.id) {
            Some(is_whole) => is_whole,
            None => self.read_revision(&revision.id, reads).await?.is_some(),
        };
        if is_whole { Ok(()) } else { self.write_revision(revision, reads).await }
    }

    /// A stored revision; `None` if it is lost or damaged.
    pub(super) async fn revision(&mut self, id: &str, reads: &mut Reads) -> Result<Option<Arc<Revision>>, Error> {
        if !self.revisions.contains_key(id)
            && self.is_whole(id) != Some(false)
            && let Some(revision) = self.read_revision(id, reads).await?
        {
            self.revisions.insert(id.to_owned(), Arc::new(revision));
        }
        Ok(self.revisions.get(id).cloned())
    }

    /// `None` if its ConfigMap has to be read to tell.
    fn is_whole(&self, id: &str) -> Option<bool> {
        let Some(stored) = self.find(&self.id(id)) else { return Some(false) };
        self.checked.get(id).filter(|(version, _)| *version == stored.version).map(|(_, is_whole)| *is_whole)
    }

    /// If an earlier release has stored a password in it in the clear, all of the resource's revisions are sealed.
    async fn read_revision(&mut self, id: &str, reads: &mut Reads) -> Result<Option<Revision>, Error> {
        let Some((revision, is_exposed)) = self.fetch(id, reads).await? else { return Ok(None) };
        if is_exposed {
            let all = self.known.iter().flat_map(|(state, _)| state.revisions());
            for other in all.map(str::to_owned).collect::<Vec<_>>() {
                if let Some((exposed, true)) = self.fetch(&other, reads).await? {
                    self.write_revision(&exposed, reads).await?;
                }
            }
        }
        Ok(Some(revision))
    }

    /// The revision, and whether it holds a password in the clear.
    async fn fetch(&mut self, revision: &str, reads: &mut Reads) -> Result<Option<(Revision, bool)>, Error> {
        let id = self.id(revision);
        let Some(live) = self.connection.api.get(&self.source.kind, &id).await? else { return Ok(None) };
        let data = &live.json()["binaryData"];
        let bytes = match data.get(SEALED_KEY) {
            Some(sealed) => sealing::open(&self.connection, sealed, reads).await?,
            None => ByteString::deserialize(&data[KEY]).ok().map(|bytes| bytes.0),
        };
        let found = bytes.and_then(|bytes| {
            let mut text = String::new();
            GzDecoder::new(&bytes[..]).read_to_string(&mut text).ok()?;
            let found =
                serde_json::from_str::<Revision>(&text).ok().filter(|it| it.format <= FORMAT && it.id == revision)?;
            Some((found, data.get(SEALED_KEY).is_none() && seal::is_needed(&text)))
        });
        if found.is_none() {
            tracing::warn!("{id} cannot be read; it is stored again if the spec still gives it");
        }
        let version = live.resource_version().unwrap_or_default().to_owned();
        self.checked.insert(revision.to_owned(), (version, found.is_some()));
        Ok(found)
    }

    async fn write_revision(&mut self, revision: &Revision, reads: &mut Reads) -> Result<(), Error> {
        let (id, text) = (self.id(&revision.id), serde_json::to_string(revision).unwrap_or_default());
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        let bytes = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap_or_default();
        let data = if revision.secret_values.is_some() || seal::is_needed(&text) {
            json!({SEALED_KEY: sealing::seal(&self.connection, &bytes, reads).await?})
        } else {
            json!({KEY: ByteString(bytes)})
        };

        // Its name is a hash of its content, so whatever has that name is meant to be this.
        let written = match self.write(&id, "binaryData", &data, Expect::Absent).await {
            Err(error) if error.code() == Some(409) => {
                let live = self.connection.api.get(&self.source.kind, &id).await?.ok_or(error)?;
                let other = if data[KEY].is_null() { KEY } else { SEALED_KEY };
                let written = self.write(&id, "binaryData", &data, Expect::Uid(live.uid().unwrap_or_default())).await?;
                self.without_key(written, other).await?
            }
            written => written?,
        };
        self.checked.insert(revision.id.clone(), (written.resource_version().unwrap_or_default().into(), true));
        Ok(())
    }

    /// An apply leaves a key that someone else has written, as a restore from backup does.
    async fn without_key(&self, live: Object, key: &str) -> Result<Object, Error> {
        if live.json()["binaryData"][key].is_null() {
            return Ok(live);
        }
        self.connection.api.merge(&self.source.kind, &live.id(), &json!({"binaryData": {key: null}})).await
    }
}
