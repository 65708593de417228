//! The ConfigMap in which the observed values outlast the process.

use csikeeper_core::model::kind::CONFIG_MAP;
use csikeeper_core::state::{ObservedRecord, seal};
use csikeeper_core::{Object, ObjectId};
use serde_json::json;

use crate::cluster::client::{Error, Expect};
use crate::cluster::connection::Connection;
use crate::cluster::watch::Reads;
use crate::cluster::watch::views::{self, Resource};
use crate::store::sealing;

const KEY: &str = "observed.json";
const SEALED_KEY: &str = "observed.json.sealed";

pub(super) fn id(connection: &Connection) -> ObjectId {
    let identity = &connection.identity;
    CONFIG_MAP.id(Some(&identity.namespace), &format!("{}-observed", identity.name))
}

/// The record in `live`, or why it cannot be read. One whose key is lost counts as none if the operator `can_do_without`.
pub(super) async fn read(
    connection: &Connection,
    live: Option<&Object>,
    can_do_without: bool,
    reads: &mut Reads,
) -> Result<Result<Option<ObservedRecord>, String>, Error> {
    let Some(data) = live.map(|live| &live.json()["data"]) else { return Ok(Ok(None)) };
    let Some(sealed) = data.get(SEALED_KEY) else {
        return Ok(ObservedRecord::parse(data[KEY].as_str().unwrap_or_default()).map(Some));
    };
    Ok(match sealing::open(connection, sealed, reads).await? {
        Some(bytes) => ObservedRecord::parse(&String::from_utf8_lossy(&bytes)).map(Some),
        None if can_do_without => Ok(None),
        None => Err("it is damaged, or the key that it was encrypted with is lost".into()),
    })
}

/// Whether an earlier release has stored a password in the clear.
pub(super) fn is_exposed(live: &Object) -> bool {
    live.json()["data"][KEY].as_str().is_some_and(seal::is_needed)
}

pub(super) async fn save(
    connection: &Connection,
    record: &ObservedRecord,
    live: Option<&Object>,
    reads: &mut Reads,
) -> Result<(), Error> {
    let (id, text) = (id(connection), record.text());
    let (data, other) = if seal::is_needed(&text) {
        (json!({SEALED_KEY: sealing::seal(connection, text.as_bytes(), reads).await?}), KEY)
    } else {
        (json!({KEY: text}), SEALED_KEY)
    };
    let metadata = json!({"name": id.name, "namespace": id.namespace});
    let object =
        Object::try_from(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))?;
    let expect = live.and_then(Object::resource_version).map_or(Expect::Absent, Expect::Version);
    let mut written = connection.api.apply(&CONFIG_MAP, &object, expect).await?;
    // An apply leaves a key that someone else has written, as a restore from backup does.
    if !written.json()["data"][other].is_null() {
        written = connection.api.merge(&CONFIG_MAP, &id, &json!({"data": {other: null}})).await?;
    }
    connection.watches.offer::<Resource>(&views::content(&id), &written);
    Ok(())
}
