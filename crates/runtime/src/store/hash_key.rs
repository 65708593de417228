//! The Secret that holds the key of the content hashes and of sealed records.

use std::sync::Arc;

use csikeeper_core::model::content::HashKey;
use csikeeper_core::object::keys::FORMAT;
use csikeeper_core::{Object, ObjectId};
use k8s_openapi::ByteString;
use ring::rand::SystemRandom;
use serde_json::json;

use crate::cluster::client::{Error, Expect};
use crate::cluster::connection::Connection;
use crate::cluster::watch::{Reads, views};

/// The key from its Secret in the operator's namespace. If that is lost or damaged, there is a new one.
pub(super) async fn load(connection: &Connection, reads: &mut Reads) -> Result<Arc<HashKey>, Error> {
    let identity = &connection.identity;
    let id = ObjectId::new("", "Secret", Some(&identity.namespace), &format!("{}-hash-key", identity.name));
    let source = views::content(&id);
    if let Some(key) = reads.get(&source, &id).await? {
        return Ok(key);
    }
    let live = connection.api.get(&source.kind, &id).await?;
    if let Some(key) = live.as_ref().and_then(|live| HashKey::of(live.json())) {
        return Ok(Arc::new(key));
    }

    let random = ring::rand::generate(&SystemRandom::new()).map_err(|_| Error::NoAnswer("no random numbers".into()))?;
    let key = HashKey(random.expose());
    let secret = Object::try_from(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": id.name, "namespace": id.namespace},
        "data": {"format": ByteString(FORMAT.to_string().into()), "key": ByteString(key.0.into())},
    }))?;
    let expect = live.as_ref().and_then(Object::resource_version).map_or(Expect::Absent, Expect::Version);
    let written = connection.api.apply(&source.kind, &secret, expect).await?;
    connection.watches.offer::<HashKey>(&source, &written);
    Ok(Arc::new(key))
}
