//! A resource's stored state and revisions: ConfigMaps in the operator's namespace.

mod hash_key;
mod journal;
mod revisions;
pub(crate) mod sealing;

use std::collections::HashMap;

use std::sync::Arc;

use csikeeper_core::api::InventoryItem;
use csikeeper_core::model::kind::CONFIG_MAP;
use csikeeper_core::model::ownership::Owner;
use csikeeper_core::object::keys::OWNER_GROUP;
use csikeeper_core::state::{Revision, State};
use csikeeper_core::{Object, ObjectId, Problem, Reason};
use serde_json::{Value, json};

pub(crate) use self::journal::Journal;
use crate::cluster::client::{Error, Expect, Failure};
use crate::cluster::connection::Connection;
use crate::cluster::watch::{Reads, Source, View};

/// As a label, the owner's name. As an annotation, `Kind/name`.
const STATE_OF: &str = "csikeeper.io/state-of";
const STATE_KEY: &str = "state.json";

pub(crate) struct Store {
    connection: Arc<Connection>,
    owner: Owner,
    source: Source,
    /// The state as last read or written, and the version of its ConfigMap if that exists.
    known: Option<(State, Option<String>)>,
    /// This owner's ConfigMaps, as of the last `load`.
    stored: Vec<Arc<Stored>>,
    /// Revisions that had to be read.
    revisions: HashMap<String, Arc<Revision>>,
    /// By revision: the version of its ConfigMap that was last read or written, and whether that was whole.
    checked: HashMap<String, (String, bool)>,
}

#[derive(PartialEq)]
struct Stored {
    owner: String,
    group: Option<String>,
    name: String,
    uid: String,
    version: String,
}

impl Store {
    pub(crate) fn new(connection: Arc<Connection>, owner: Owner) -> Self {
        let kind = CONFIG_MAP;
        let source =
            Source { labels: Some(STATE_OF.into()), ..Source::within(kind, Some(&connection.identity.namespace)) };
        Self {
            connection,
            owner,
            source,
            known: None,
            stored: Vec::new(),
            revisions: HashMap::new(),
            checked: HashMap::new(),
        }
    }

    /// The stored state. `hints` stand in for the inventory if there is none. For a resource that `is_new`, the watch is
    /// believed when it shows none. If it was behind, the first save fails.
    async fn load(&mut self, reads: &mut Reads, hints: &[InventoryItem], is_new: bool) -> Result<State, Failure> {
        self.stored = reads.topic(&self.source, &self.owner.to_string()).await?;
        let id = self.id("state");
        if let Some(group) = self.stored.iter().filter_map(|it| it.group.clone()).find(|it| *it != self.owner.group) {
            // They are not ours to delete when the resource goes.
            self.stored.clear();
            let remedy = "give this resource another name, or run the two operators in different namespaces";
            let message = format!("{id} is that of {} in the group {group}; {remedy}", self.owner);
            return Err(Problem::new(Reason::Conflict, message).into());
        }
        let version = self.find(&id).map(|stored| &stored.version);
        if let Some((state, _)) = self.known.as_ref().filter(|(_, known)| known.as_ref() == version) {
            return Ok(state.clone());
        }
        let live =
            if is_new && version.is_none() { None } else { self.connection.api.get(&self.source.kind, &id).await? };
        let known = match live {
            Some(live) => {
                let state =
                    State::parse(live.json()["data"][STATE_KEY].as_str().unwrap_or_default()).map_err(|cause| {
                        let remedy = "run a csikeeper that can, or delete it to start again from the spec";
                        Problem::new(Reason::StoredState, format!("{id} cannot be read: {cause}; {remedy}"))
                    })?;
                (state, live.text("/metadata/resourceVersion").map(Into::into))
            }
            None => (self.known.take().map_or_else(|| State::new(hints), |(state, _)| state), None),
        };
        Ok(self.known.insert(known).0.clone())
    }

    /// Whether the state was stored at the last `load`, or has been since.
    fn exists(&self) -> bool {
        self.known.as_ref().is_some_and(|(_, version)| version.is_some())
    }

    /// Writes the state if it has changed, unless someone else has written it meanwhile.
    async fn save(&mut self, state: &State) -> Result<(), Error> {
        let id = self.id("state");
        let version = self.known.as_ref().and_then(|(_, version)| version.clone());
        if self.known.as_ref().is_some_and(|(known, _)| known == state) && self.find(&id).is_some() {
            return Ok(());
        }
        let data = json!({STATE_KEY: state.to_json().to_string()});
        let expect = version.as_deref().map_or(Expect::Absent, Expect::Version);
        let written = self.write(&id, "data", &data, expect).await.inspect_err(|error| {
            // No watch may ever show what is in the way, so the next load must ask.
            self.known.take_if(|_| error.code() == Some(409));
        })?;
        self.known = Some((state.clone(), written.text("/metadata/resourceVersion").map(Into::into)));
        Ok(())
    }

    /// Deletes the revisions that `state` does not need, and with no `state` everything.
    async fn delete_unused(&mut self, state: Option<&State>) -> Result<(), Error> {
        let revisions = state.map(State::stored).unwrap_or_default();
        self.revisions.retain(|id, _| revisions.contains(id.as_str()));
        self.checked.retain(|id, _| revisions.contains(id.as_str()));
        let needed: Vec<ObjectId> = revisions.into_iter().chain(state.map(|_| "state")).map(|x| self.id(x)).collect();
        for stored in self.stored.iter().filter(|stored| !needed.iter().any(|id| id.name == stored.name)) {
            let id = self.source.kind.id(Some(&self.connection.identity.namespace), &stored.name);
            self.connection.api.delete(&self.source.kind, &id, &stored.uid).await?;
            self.connection.watches.withdraw::<Stored>(&self.source, &id);
        }
        if state.is_none() {
            self.known = None;
        }
        Ok(())
    }

    async fn write(&mut self, id: &ObjectId, field: &str, data: &Value, expect: Expect<'_>) -> Result<Object, Error> {
        let group = self.owner.marked_group().map(|group| (OWNER_GROUP, group.to_owned()));
        let metadata = json!({
            "name": id.name,
            "namespace": id.namespace,
            "labels": {STATE_OF: self.owner.label()},
            "annotations": group.into_iter().chain([(STATE_OF, self.owner.to_string())]).collect::<Value>(),
        });
        let object =
            Object::try_from(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, field: data}))?;
        let written = self.connection.api.apply(&self.source.kind, &object, expect).await?;
        self.connection.watches.offer::<Stored>(&self.source, &written);
        self.stored.retain(|stored| stored.name != id.name);
        self.stored.extend(Stored::of(written.json()).map(Arc::new));
        Ok(written)
    }

    fn id(&self, suffix: &str) -> ObjectId {
        self.source
            .kind
            .id(Some(&self.connection.identity.namespace), &format!("{}-{suffix}", self.owner.storage_name()))
    }

    fn find(&self, id: &ObjectId) -> Option<&Stored> {
        self.stored.iter().find(|stored| stored.name == id.name).map(AsRef::as_ref)
    }
}

impl View for Stored {
    const METADATA_ONLY: bool = true;

    fn of(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let text = |value: &Value| value.as_str().map(str::to_owned);
        Some(Self {
            owner: text(&metadata["annotations"][STATE_OF])?,
            group: text(&metadata["annotations"][OWNER_GROUP]),
            name: text(&metadata["name"])?,
            uid: text(&metadata["uid"])?,
            version: text(&metadata["resourceVersion"])?,
        })
    }

    fn topic(&self) -> &str {
        &self.owner
    }

    /// These writes are our own.
    fn can_wait(_: Option<&Self>, new: Option<&Self>) -> bool {
        new.is_some()
    }
}
