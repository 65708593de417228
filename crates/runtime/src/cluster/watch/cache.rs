//! The views of one watch's objects, and who is waiting for them to change.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::stream::{Change, Follower};
use super::{Signal, Source, View, lock};
use crate::cluster::client::{Api, Error, TIMEOUT};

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

struct Contents<V> {
    /// `None` until the first list has ended, one way or the other.
    outcome: Option<Result<(), Error>>,
    /// Whether the watch has broken off and may well come back. Readers wait meanwhile.
    is_interrupted: bool,
    entries: BTreeMap<String, Entry<V>>,
    /// A list in progress. Readers see the old entries until it is complete.
    listing: BTreeMap<String, Entry<V>>,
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
            listing: BTreeMap::new(),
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

    /// Waits until the cache is current or has failed, then reads and subscribes in one step, so that no change can fall between the two.
    pub(super) async fn read(&self, interest: Interest, signal: &Arc<Signal>) -> Result<Vec<(String, Arc<V>)>, Error> {
        let listed = async {
            loop {
                let settled = self.settled.notified();
                if lock(&self.contents).is_settled() {
                    return;
                }
                settled.await;
            }
        };
        let _ = tokio::time::timeout(TIMEOUT, listed).await;

        let mut contents = lock(&self.contents);
        let pair = |(key, entry): (&String, &Entry<V>)| (key.clone(), entry.view.clone());
        let found = match &interest {
            Interest::Key(key) => contents.entries.get_key_value(key).map(pair).into_iter().collect(),
            _ => contents.entries.iter().filter(|(key, e)| interest.covers(key, &*e.view)).map(pair).collect(),
        };
        contents.subscribers.retain(|(_, signal)| signal.strong_count() > 0);
        contents.subscribers.push((interest, Arc::downgrade(signal)));
        let outcome = contents.outcome.clone().filter(|_| contents.is_settled());
        let outcome = outcome.unwrap_or_else(|| Err(Error::NoAnswer("a list timed out".into())));
        outcome.map(|()| found)
    }

    pub(super) fn offer(&self, object: &Value) {
        lock(&self.contents).offer(object);
    }

    pub(super) fn withdraw(&self, key: &str) {
        lock(&self.contents).entries.remove(key);
    }
}

impl<V> Drop for Cache<V> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl<V: View> Contents<V> {
    fn is_settled(&self) -> bool {
        self.outcome.is_some() && !self.is_interrupted
    }

    fn offer(&mut self, object: &Value) {
        // Ignore a version that the watch has passed. The object may have been deleted since, and must not come back.
        if version(object) > self.latest {
            self.put(object, V::of(object));
            if let Some(offered) = &mut self.offered {
                offered.push(key_of(object));
            }
        }
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Listing => (self.listing, self.offered) = (BTreeMap::new(), Some(Vec::new())),
            Change::Listed(object) => {
                if let Some(view) = V::of(&object) {
                    self.listing.insert(key_of(&object), Entry { version: version(&object), view: Arc::new(view) });
                }
            }
            Change::ListDone => {
                let mut old = std::mem::replace(&mut self.entries, std::mem::take(&mut self.listing));
                self.latest = self.entries.values().map(|entry| entry.version).max().unwrap_or(0);
                for key in self.offered.take().unwrap_or_default() {
                    if let (Some(listed), Some(written)) = (self.entries.get_mut(&key), old.remove(&key))
                        && written.version > listed.version
                    {
                        *listed = written;
                    }
                }
                self.settle(Ok(()));
            }
            Change::Applied(object) => {
                self.latest = version(&object);
                let offered = self.entries.get(&key_of(&object)).is_some_and(|entry| entry.version == self.latest);
                if self.latest == 0 || !offered {
                    self.put(&object, V::of(&object));
                }
            }
            Change::Deleted(object) => {
                self.latest = version(&object);
                self.put(&object, None);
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
        self.subscribers.iter().filter_map(|(_, signal)| signal.upgrade()).for_each(|signal| signal.raise());
    }

    fn put(&mut self, object: &Value, view: Option<V>) {
        let (key, version) = (key_of(object), version(object));
        if self.entries.get(&key).is_some_and(|entry| version != 0 && entry.version > version) {
            return;
        }
        let new = view.map(Arc::new);
        let old = match &new {
            Some(view) => self.entries.insert(key.clone(), Entry { version, view: view.clone() }),
            None => self.entries.remove(&key),
        };
        let old = old.map(|entry| entry.view);
        if old == new {
            return;
        }
        let can_wait = V::can_wait(old.as_deref(), new.as_deref());
        for (interest, signal) in &self.subscribers {
            if old.iter().chain(&new).any(|view| interest.covers(&key, &**view))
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
