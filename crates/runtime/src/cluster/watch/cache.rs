//! The views of one watch's objects, and who is waiting for them to change.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, Weak};

use csikeeper_core::model::shared_text::SharedTexts;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::stream::{Change, Follower};
use super::{Signal, Source, View, lock};
use crate::cluster::client::{Api, Error, TIMEOUT};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Interest {
    Key(String),
    Topic(String),
    All,
}

pub(super) struct Cache<V> {
    contents: Arc<Mutex<Contents<V>>>,
    settled: Arc<Notify>,
    task: AbortHandle,
}

pub(super) struct Contents<V> {
    /// `None` until the first list has ended, one way or the other.
    outcome: Option<Result<(), Error>>,
    /// Whether the watch has broken off and may well come back. Readers wait meanwhile.
    is_interrupted: bool,
    entries: BTreeMap<Arc<str>, Entry<V>>,
    /// What readers have been given. It is shared with the next readers until one of its views changes.
    lists: HashMap<Interest, Arc<Vec<Arc<V>>>>,
    map: Option<Arc<BTreeMap<String, Arc<V>>>>,
    texts: SharedTexts,
    /// A list in progress. Readers see the old entries until it is complete.
    listing: Vec<(Arc<str>, Entry<V>)>,
    /// The keys that our own writes have updated since that list began. The list may hold older versions of them.
    offered: Option<Vec<String>>,
    /// The newest resource version that the watch has delivered.
    latest: u64,
    subscribers: Vec<(Interest, Weak<Signal>)>,
}

struct Entry<V> {
    version: u64,
    view: Arc<V>,
}

impl<V: View> Cache<V> {
    pub(super) fn start(api: Api, source: Source) -> Arc<Self> {
        let contents = Contents {
            outcome: None,
            is_interrupted: false,
            entries: BTreeMap::new(),
            lists: HashMap::new(),
            map: None,
            texts: SharedTexts::default(),
            listing: Vec::new(),
            offered: None,
            latest: 0,
            subscribers: Vec::new(),
        };
        let (contents, settled) = (Arc::new(Mutex::new(contents)), Arc::new(Notify::new()));
        let sink = {
            let (contents, settled) = (contents.clone(), settled.clone());
            move |change: Change| {
                lock(&contents).apply(change);
                settled.notify_waiters();
            }
        };
        let task = tokio::spawn(Follower::new(api, source, V::METADATA_ONLY, V::PAGE_SIZE, Box::new(sink)).run())
            .abort_handle();
        Arc::new(Self { contents, settled, task })
    }

    /// Waits until the cache is current or has failed. A long list is waited for as long as its pages keep coming.
    pub(super) async fn settle(&self) {
        loop {
            let progress = self.settled.notified();
            if lock(&self.contents).is_settled() || tokio::time::timeout(TIMEOUT, progress).await.is_err() {
                return;
            }
        }
    }

    /// Reads and subscribes in one step, so that no change can fall between the two.
    pub(super) fn read<T>(
        &self,
        interest: Interest,
        signal: &Arc<Signal>,
        take: impl FnOnce(&mut Contents<V>, &Interest) -> T,
    ) -> Result<T, Error> {
        let mut contents = lock(&self.contents);
        let found = take(&mut contents, &interest);
        contents.subscribe(interest, signal).map(|()| found)
    }

    pub(super) fn offer(&self, object: &Value) {
        lock(&self.contents).offer(object);
    }

    pub(super) fn withdraw(&self, key: &str) {
        let mut contents = lock(&self.contents);
        contents.entries.remove(key);
        contents.forget_snapshots();
    }
}

impl<V> Drop for Cache<V> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl<V: View> Contents<V> {
    pub(super) fn get(&self, key: &str) -> Option<Arc<V>> {
        self.entries.get(key).map(|entry| entry.view.clone())
    }

    pub(super) fn matching(&self, interest: &Interest) -> Vec<Arc<V>> {
        let found = self.entries.iter().filter(|(key, entry)| interest.covers(key, &*entry.view));
        found.map(|(_, entry)| entry.view.clone()).collect()
    }

    pub(super) fn shared(&mut self, interest: &Interest) -> Arc<Vec<Arc<V>>> {
        let list = self.lists.get(interest).cloned().unwrap_or_else(|| Arc::new(self.matching(interest)));
        self.lists.insert(interest.clone(), list.clone());
        list
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (String, Arc<V>)> {
        self.entries.iter().map(|(key, entry)| (String::from(&**key), entry.view.clone()))
    }

    pub(super) fn by_key(&mut self) -> Arc<BTreeMap<String, Arc<V>>> {
        let map = self.map.take().unwrap_or_else(|| Arc::new(self.pairs().collect()));
        self.map.insert(map).clone()
    }

    fn forget_snapshots(&mut self) {
        (self.lists, self.map) = Default::default();
    }

    fn subscribe(&mut self, interest: Interest, signal: &Arc<Signal>) -> Result<(), Error> {
        let signal = Arc::downgrade(signal);
        self.subscribers.retain(|(known, of)| of.strong_count() > 0 && !(of.ptr_eq(&signal) && *known == interest));
        self.subscribers.push((interest, signal));
        let outcome = self.outcome.clone().filter(|_| self.is_settled());
        outcome.unwrap_or_else(|| Err(Error::NoAnswer("a list timed out".into())))
    }

    /// The entry of an object. It takes no memory of its own if its view is the one that is kept already.
    fn entry(&mut self, key: &str, object: &Value) -> Option<(Arc<str>, Entry<V>)> {
        let (mut view, version) = (V::of(object)?, version(object));
        if let Some((key, known)) = self.entries.get_key_value(key).filter(|(_, known)| *known.view == view) {
            return Some((key.clone(), Entry { version, view: known.view.clone() }));
        }
        let name = view.share(&mut self.texts).filter(|name| **name == *key);
        Some((name.unwrap_or_else(|| key.into()), Entry { version, view: Arc::new(view) }))
    }

    fn is_settled(&self) -> bool {
        self.outcome.is_some() && !self.is_interrupted
    }

    fn offer(&mut self, object: &Value) {
        // Ignore a version that the watch has passed. The object may have been deleted since, and must not come back.
        if version(object) > self.latest {
            self.put(object, true);
            if let Some(offered) = &mut self.offered {
                offered.push(key_of(object));
            }
        }
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Listing => (self.listing, self.offered) = (Vec::new(), Some(Vec::new())),
            Change::Listed(object) => {
                let entry = self.entry(&key_of(&object), &object);
                self.listing.extend(entry);
            }
            Change::ListDone => {
                let mut old =
                    std::mem::replace(&mut self.entries, std::mem::take(&mut self.listing).into_iter().collect());
                self.latest = self.entries.values().map(|entry| entry.version).max().unwrap_or(0);
                for key in self.offered.take().unwrap_or_default() {
                    if let (Some(listed), Some(written)) = (self.entries.get_mut(&*key), old.remove(&*key))
                        && written.version > listed.version
                    {
                        *listed = written;
                    }
                }
                self.settle(Ok(()));
            }
            Change::Applied(object) => {
                self.latest = version(&object);
                let offered = self.entries.get(&*key_of(&object)).is_some_and(|entry| entry.version == self.latest);
                if self.latest == 0 || !offered {
                    self.put(&object, true);
                }
            }
            Change::Deleted(object) => {
                self.latest = version(&object);
                self.put(&object, false);
            }
            Change::Interrupted => self.is_interrupted = true,
            Change::Resumed => self.is_interrupted = false,
            Change::Failed(error) => {
                let kind = |error: &Error| (error.code(), error.was_answered());
                let repeated = matches!(&self.outcome, Some(Err(known)) if kind(known) == kind(&error));
                if !repeated {
                    self.entries.clear();
                    self.settle(Err(error));
                }
            }
        }
    }

    /// A deletion that was missed while disconnected yields no event, so the end of a list wakes everyone.
    fn settle(&mut self, outcome: Result<(), Error>) {
        (self.outcome, self.is_interrupted) = (Some(outcome), false);
        self.forget_snapshots();
        self.subscribers.iter().filter_map(|(_, signal)| signal.upgrade()).for_each(|signal| signal.raise());
    }

    fn put(&mut self, object: &Value, exists: bool) {
        let (key, version) = (key_of(object), version(object));
        if self.entries.get(&*key).is_some_and(|entry| version != 0 && entry.version > version) {
            return;
        }
        let entry = exists.then(|| self.entry(&key, object)).flatten();
        let new = entry.as_ref().map(|(_, entry)| entry.view.clone());
        let old = match entry {
            Some((key, entry)) => self.entries.insert(key, entry),
            None => self.entries.remove(&*key),
        };
        let old = old.map(|entry| entry.view);
        if old == new {
            return;
        }
        let concerns = |interest: &Interest| old.iter().chain(&new).any(|view| interest.covers(&key, &**view));
        self.lists.retain(|interest, _| !concerns(interest));
        if let Some(map) = self.map.as_mut().map(Arc::make_mut) {
            match &new {
                Some(view) => map.insert(key.clone(), view.clone()),
                None => map.remove(&key),
            };
        }
        let can_wait = V::can_wait(old.as_deref(), new.as_deref());
        for (interest, signal) in &self.subscribers {
            if concerns(interest)
                && let Some(signal) = signal.upgrade()
            {
                if can_wait { signal.raise_later() } else { signal.raise() }
            }
        }
    }
}

impl Interest {
    fn covers(&self, key: &str, view: &impl View) -> bool {
        match self {
            Self::Key(wanted) => wanted == key,
            Self::Topic(wanted) => wanted == view.topic(),
            Self::All => true,
        }
    }
}

pub(super) fn key(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
}

fn key_of(object: &Value) -> String {
    key(object["metadata"]["namespace"].as_str(), object["metadata"]["name"].as_str().unwrap_or_default())
}

/// Zero for a server whose versions are not numbers. Offers are then ignored, and the watch alone fills the cache.
fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok()).unwrap_or(0)
}
