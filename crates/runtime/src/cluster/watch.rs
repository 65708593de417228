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
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use csikeeper_core::model::kind::{CSI_NODE, NODE, PERSISTENT_VOLUME, POD, VOLUME_ATTACHMENT};
use csikeeper_core::model::shared_text::SharedTexts;
use csikeeper_core::{Object, ObjectId};
use serde_json::Value;
use tokio::sync::Notify;

use self::cache::{Cache, Contents, Interest};
use super::client::{Api, Error, Kind};

/// For how long reports of progress are gathered into one reconcile.
const GATHERING: Duration = Duration::from_millis(250);
/// With more reports than this in that time, as in a batch of many nodes, they are gathered for a second in all.
const FLOOD: u32 = 20;
/// The kinds of which a cluster has the most objects.
pub(crate) const NUMEROUS: [Kind; 5] = [CSI_NODE, NODE, PERSISTENT_VOLUME, POD, VOLUME_ATTACHMENT];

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

    /// Has the view hold one copy of the texts that it has in common with others. If it holds its own key, it returns that.
    fn share(&mut self, _texts: &mut SharedTexts) -> Option<Arc<str>> {
        None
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
    /// In a plan, the caches of the numerous kinds. A plan changes none of those objects, so each is listed once.
    lasting: Option<Arc<Lasting>>,
}

type Lasting = Mutex<HashMap<(TypeId, Source), Arc<AnyCache>>>;

/// What one decision has read. Dropping it ends the subscriptions.
pub(crate) struct Reads {
    watches: Arc<Watches>,
    signal: Arc<Signal>,
    held: Vec<Arc<AnyCache>>,
    is_current: bool,
}

#[derive(Default)]
struct Signal {
    changed: AtomicBool,
    wake: Arc<Notify>,
    /// Whether changes that can wait are gathered, and how many have been.
    gathers: AtomicBool,
    gathered: AtomicU32,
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
        Arc::new(Self { api, caches: Mutex::default(), lasting: None })
    }

    pub(crate) fn for_plan(api: Api) -> Arc<Self> {
        Arc::new(Self { api, caches: Mutex::default(), lasting: Some(Arc::default()) })
    }

    pub(crate) fn reads(self: &Arc<Self>, wake: &Arc<Notify>) -> Reads {
        let signal = Arc::new(Signal { wake: wake.clone(), ..Signal::default() });
        Reads { watches: self.clone(), signal, held: Vec::new(), is_current: false }
    }

    /// Reads that share no watch with others, so that each begins with a list of what the API server has now.
    pub(crate) fn current(&self) -> Reads {
        let fresh = Arc::new(Self { api: self.api.clone(), caches: Mutex::default(), lasting: self.lasting.clone() });
        Reads { is_current: true, ..fresh.reads(&Arc::default()) }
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
        let found = self.find(&key).and_then(|cache| cache.downcast().ok());
        found.unwrap_or_else(|| {
            let cache = Cache::<V>::start(self.api.clone(), source.clone());
            self.add(key, cache.clone());
            cache
        })
    }

    fn find(&self, key: &(TypeId, Source)) -> Option<Arc<AnyCache>> {
        let lasting = self.lasting.as_ref().and_then(|lasting| lock(lasting).get(key).cloned());
        lasting.or_else(|| lock(&self.caches).get(key)?.upgrade())
    }

    fn add(&self, key: (TypeId, Source), cache: Arc<AnyCache>) {
        let mut caches = lock(&self.caches);
        caches.retain(|_, cache| cache.strong_count() > 0);
        caches.insert(key.clone(), Arc::downgrade(&cache));
        if let Some(lasting) =
            self.lasting.as_ref().filter(|_| key.1.labels.is_none() && NUMEROUS.contains(&key.1.kind))
        {
            lock(lasting).insert(key, cache);
        }
    }
}

impl Reads {
    pub(crate) async fn get<V: View>(&mut self, source: &Source, id: &ObjectId) -> Result<Option<Arc<V>>, Error> {
        let (cache, key) = (self.hold(source).await, source.key(id));
        cache.read(Interest::Key(key.clone()), &self.signal, |contents, _| contents.get(&key))
    }

    pub(crate) async fn topic<V: View>(&mut self, source: &Source, topic: &str) -> Result<Vec<Arc<V>>, Error> {
        self.hold(source).await.read(Interest::Topic(topic.to_owned()), &self.signal, |it, wanted| it.matching(wanted))
    }

    /// Every object, by name for a cluster-scoped kind and by `namespace/name` otherwise.
    pub(crate) async fn all<V: View>(&mut self, source: &Source) -> Result<Vec<(String, Arc<V>)>, Error> {
        self.hold(source).await.read(Interest::All, &self.signal, |contents, _| contents.pairs().collect())
    }

    /// Every object, without its key.
    pub(crate) async fn values<V: View>(&mut self, source: &Source) -> Result<Vec<Arc<V>>, Error> {
        self.hold(source).await.read(Interest::All, &self.signal, |contents, wanted| contents.matching(wanted))
    }

    /// The objects of a topic, or all. It is for kinds with many objects, and costs nothing unless one has changed.
    pub(crate) async fn shared<V: View>(
        &mut self,
        source: &Source,
        topic: Option<&str>,
    ) -> Result<Arc<Vec<Arc<V>>>, Error> {
        let interest = topic.map_or(Interest::All, |topic| Interest::Topic(topic.to_owned()));
        self.hold(source).await.read(interest, &self.signal, Contents::shared)
    }

    /// As [`all`](Self::all), and shared in the same way.
    pub(crate) async fn by_key<V: View>(&mut self, source: &Source) -> Result<Arc<BTreeMap<String, Arc<V>>>, Error> {
        self.hold(source).await.read(Interest::All, &self.signal, |contents, _| contents.by_key())
    }

    pub(crate) fn is_current(&self) -> bool {
        self.is_current
    }

    /// Whether anything that was read has changed since.
    pub(crate) fn changed(&self) -> bool {
        self.signal.changed.load(Ordering::SeqCst)
    }

    /// Has changes that [can wait](View::can_wait) wake the reader once, shortly after the first of them.
    pub(crate) fn gather(&self) {
        self.signal.gathers.store(true, Ordering::SeqCst);
    }

    /// Asks for the decision to be made again, as if something had changed.
    pub(crate) fn expire(&self) {
        self.signal.raise();
    }

    /// Keeps something alive for as long as the subscriptions, and so until the next decision has been made.
    pub(crate) fn keep(&mut self, value: Arc<AnyCache>) {
        if !self.held.iter().any(|held| Arc::ptr_eq(held, &value)) {
            self.held.push(value);
        }
    }

    /// Keeps the source's watch running, and waits until its cache can be read.
    async fn hold<V: View>(&mut self, source: &Source) -> Arc<Cache<V>> {
        let cache = self.watches.cache::<V>(source);
        self.keep(cache.clone());
        cache.settle().await;
        cache
    }
}

impl Signal {
    fn raise(&self) {
        self.changed.store(true, Ordering::SeqCst);
        self.wake.notify_one();
    }

    fn raise_later(self: &Arc<Self>) {
        self.gathered.fetch_add(1, Ordering::SeqCst);
        if !self.gathers.load(Ordering::SeqCst) {
            self.raise();
        } else if !self.changed.swap(true, Ordering::SeqCst) {
            // Hold the signal weakly. If it is dropped during the delay, its reader has run again and needs no wake-up.
            let signal = Arc::downgrade(self);
            tokio::spawn(async move {
                tokio::time::sleep(GATHERING).await;
                if signal.upgrade().is_some_and(|signal| signal.gathered.load(Ordering::SeqCst) > FLOOD) {
                    tokio::time::sleep(3 * GATHERING).await;
                }
                signal.upgrade().inspect(|signal| signal.raise());
            });
        }
    }
}

/// No lock is held across a step that could leave its data half changed, so a poisoned one is still usable.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
