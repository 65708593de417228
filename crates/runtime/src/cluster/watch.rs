//! Watches that follow from reads.
//!
//! Reading through [`Reads`] starts a watch if none is running, and subscribes to what was read: a later change to it
//! wakes the reader. A watch stops when nobody reads it any more. Caches keep a small [`View`] of each object, and
//! a change that leaves the view equal wakes nobody.

mod cache;
pub(crate) mod input;
mod stream;
pub(crate) mod views;

use std::any::{Any, TypeId};
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use csikeeper_core::{Object, ObjectId};
use serde_json::Value;
use tokio::sync::Notify;

use self::cache::{Cache, Interest};
use super::client::{Api, Error, Kind};

/// What a cache keeps of an object.
pub(crate) trait View: PartialEq + Send + Sync + Sized + 'static {
    const METADATA_ONLY: bool = false;
    /// Small pages bound the memory that a list needs before its objects are reduced to views.
    const PAGE_SIZE: u32 = 50;
    /// Whether every change [can wait](Self::can_wait).
    const ONLY_PROGRESS: bool = false;

    /// `None` for an object of no interest.
    fn of(object: &Value) -> Option<Self>;

    /// The key by which [`Reads::topic`] selects this object together with related ones.
    fn topic(&self) -> &str {
        Default::default()
    }

    /// Whether a change only reports progress, so that a reader who [gathers](Reads::gather) may learn of it later.
    fn can_wait(_old: Option<&Self>, _new: Option<&Self>) -> bool {
        Self::ONLY_PROGRESS
    }
}

/// A set of objects to watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub(crate) kind: Kind,
    pub(crate) namespace: Option<String>,
    pub(crate) labels: Option<Cow<'static, str>>,
    pub(crate) fields: Option<String>,
}

type AnyCache = dyn Any + Send + Sync;

/// The running watches, shared by all readers.
pub(crate) struct Watches {
    api: Api,
    caches: Mutex<HashMap<(TypeId, Source), Weak<AnyCache>>>,
}

/// What one decision has read. Dropping it ends the subscriptions.
pub(crate) struct Reads {
    watches: Arc<Watches>,
    signal: Arc<Signal>,
    held: Vec<Arc<AnyCache>>,
    is_current: bool,
}

struct Signal {
    changed: AtomicBool,
    wake: Arc<Notify>,
    /// For how long changes that can wait are gathered.
    delay: Mutex<Duration>,
}

impl Source {
    pub(crate) fn all(kind: Kind) -> Self {
        Self { kind, namespace: None, labels: None, fields: None }
    }

    pub(crate) fn within(kind: Kind, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(Into::into), ..Self::all(kind) }
    }

    pub(crate) fn one(kind: Kind, id: &ObjectId) -> Self {
        let name = id.name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        Self { fields: Some(format!("metadata.name={name}")), ..Self::within(kind, id.namespace.as_deref()) }
    }

    fn key(&self, id: &ObjectId) -> String {
        cache::key(id.namespace.as_deref().filter(|_| self.kind.namespaced), &id.name)
    }
}

impl Watches {
    pub(crate) fn new(api: Api) -> Arc<Self> {
        Arc::new(Self { api, caches: Mutex::default() })
    }

    pub(crate) fn reads(self: &Arc<Self>, wake: &Arc<Notify>) -> Reads {
        let signal = Arc::new(Signal { changed: AtomicBool::new(false), wake: wake.clone(), delay: Mutex::default() });
        Reads { watches: self.clone(), signal, held: Vec::new(), is_current: false }
    }

    /// Reads that share no watch with others, so that each begins with a list of what the API server has now.
    pub(crate) fn current(&self) -> Reads {
        Reads { is_current: true, ..Self::new(self.api.clone()).reads(&Arc::default()) }
    }

    /// Puts the answer to a request into the cache ahead of the watch, so that no decision rests on an older object.
    pub(crate) fn offer<V: View>(&self, source: &Source, object: &Object) {
        if let Some(cache) = self.running::<V>(source) {
            cache.offer(object.json());
        }
    }

    /// Takes an object that was just deleted out of the cache, ahead of the watch.
    pub(crate) fn withdraw<V: View>(&self, source: &Source, id: &ObjectId) {
        if let Some(cache) = self.running::<V>(source) {
            cache.withdraw(&source.key(id));
        }
    }

    fn running<V: View>(&self, source: &Source) -> Option<Arc<Cache<V>>> {
        lock(&self.caches).get(&(TypeId::of::<V>(), source.clone()))?.upgrade()?.downcast().ok()
    }

    fn cache<V: View>(&self, source: &Source) -> Arc<Cache<V>> {
        let key = (TypeId::of::<V>(), source.clone());
        let mut caches = lock(&self.caches);
        if let Some(cache) = caches.get(&key).and_then(Weak::upgrade).and_then(|cache| cache.downcast().ok()) {
            return cache;
        }
        caches.retain(|_, cache| cache.strong_count() > 0);
        let cache = Cache::<V>::start(self.api.clone(), source.clone());
        let erased: Arc<AnyCache> = cache.clone();
        caches.insert(key, Arc::downgrade(&erased));
        cache
    }
}

impl Reads {
    pub(crate) async fn get<V: View>(&mut self, source: &Source, id: &ObjectId) -> Result<Option<Arc<V>>, Error> {
        Ok(self.read(source, Interest::Key(source.key(id))).await?.pop().map(|(_, view)| view))
    }

    pub(crate) async fn topic<V: View>(&mut self, source: &Source, topic: &str) -> Result<Vec<Arc<V>>, Error> {
        Ok(self.read(source, Interest::Topic(topic.to_owned())).await?.into_iter().map(|(_, view)| view).collect())
    }

    /// Every object, by name for a cluster-scoped kind and by `namespace/name` otherwise.
    pub(crate) async fn all<V: View>(&mut self, source: &Source) -> Result<Vec<(String, Arc<V>)>, Error> {
        self.read(source, Interest::All).await
    }

    /// Every object, without its key.
    pub(crate) async fn values<V: View>(&mut self, source: &Source) -> Result<Vec<Arc<V>>, Error> {
        Ok(self.all(source).await?.into_iter().map(|(_, view)| view).collect())
    }

    pub(crate) fn is_current(&self) -> bool {
        self.is_current
    }

    /// Whether anything that was read has changed since.
    pub(crate) fn changed(&self) -> bool {
        self.signal.changed.load(Ordering::SeqCst)
    }

    /// Has changes that [can wait](View::can_wait) wake the reader once, this long after the first of them.
    pub(crate) fn gather(&self, delay: Duration) {
        *lock(&self.signal.delay) = delay;
    }

    /// Asks for the decision to be made again, as if something had changed.
    pub(crate) fn expire(&self) {
        self.signal.raise();
    }

    async fn read<V: View>(&mut self, source: &Source, interest: Interest) -> Result<Vec<(String, Arc<V>)>, Error> {
        let cache = self.watches.cache::<V>(source);
        let erased: Arc<AnyCache> = cache.clone();
        if !self.held.iter().any(|held| Arc::ptr_eq(held, &erased)) {
            self.held.push(erased);
        }
        cache.read(interest, &self.signal).await
    }
}

impl Signal {
    fn raise(&self) {
        self.changed.store(true, Ordering::SeqCst);
        self.wake.notify_one();
    }

    fn raise_later(self: &Arc<Self>) {
        let delay = *lock(&self.delay);
        if delay.is_zero() {
            self.raise();
        } else if !self.changed.swap(true, Ordering::SeqCst) {
            // Hold the signal weakly. If it is dropped during the delay, its reader has run again and needs no wake-up.
            let signal = Arc::downgrade(self);
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                signal.upgrade().inspect(|signal| signal.raise());
            });
        }
    }
}

/// For how long reports of progress are gathered into one reconcile. A reconcile looks at every node, and in a rollout
/// every node reports, so a reconcile for each report would cost the square of their number.
pub(crate) fn gathering(nodes: usize) -> Duration {
    Duration::from_millis(250 + nodes.min(5000) as u64)
}

/// No lock is held across a step that could leave its data half changed, so a poisoned one is still usable.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
