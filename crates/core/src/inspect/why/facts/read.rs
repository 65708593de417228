//! The requests that the rules can ask for, and how many small ones become one large one.

use std::collections::{BTreeMap, BTreeSet};

use super::Facts;
use crate::ObjectId;
use crate::inspect::doctor::bundle::Log;
use crate::model::kind::{self, Kind};

/// How many objects of one collection are read one by one, before all of it is listed.
const NARROW_READS: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Read {
    Object(&'static Kind, ObjectId),
    List(Listing),
    Log(Log),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listing {
    pub kind: &'static Kind,
    /// `None` for all.
    pub namespace: Option<String>,
    pub labels: String,
    field: Option<String>,
    /// Whether it is of the events that tell of an image pull, and not of the warnings.
    pub(super) is_of_pulls: bool,
}

impl Listing {
    pub fn of(kind: &'static Kind, namespace: Option<&str>) -> Self {
        let namespace = namespace.filter(|_| kind.namespaced).map(Into::into);
        Self { kind, namespace, labels: String::new(), field: None, is_of_pulls: false }
    }

    /// The field selector. It always leaves out what no rule reads.
    pub fn fields(&self) -> String {
        let always = match &*self.kind.name {
            "Event" if self.is_of_pulls => Some("reason=Pulling"),
            "Event" => Some("type=Warning"),
            "Lease" => Some("metadata.namespace!=kube-node-lease"),
            _ => None,
        };
        always.into_iter().chain(self.field.as_deref()).collect::<Vec<_>>().join(",")
    }

    pub(super) fn with_field(self, field: &str, value: &str) -> Self {
        Self { field: Some(format!("{field}={value}")), ..self }
    }
}

impl From<Listing> for Read {
    fn from(listing: Listing) -> Self {
        Self::List(listing)
    }
}

impl Read {
    pub(super) fn key(&self) -> String {
        match self {
            Self::Object(kind, id) => kind.path(id),
            Self::List(it) => format!("{}?{};{}", it.kind.collection(it.namespace.as_deref()), it.labels, it.fields()),
            Self::Log(log) => log.path(),
        }
    }

    pub(super) fn resource(&self) -> String {
        match self {
            Self::Object(kind, _) | Self::List(Listing { kind, .. }) => kind.plural.to_string(),
            Self::Log(_) => "pods/log".to_owned(),
        }
    }

    /// The list of all objects of the kind: in the same namespace if `near`, and else in all. Secrets are never listed.
    pub(super) fn widened(&self, near: bool) -> Option<Self> {
        let (kind, namespace) = match self {
            Self::Object(kind, id) if **kind != kind::SECRET => (*kind, &id.namespace),
            Self::List(listing) => (listing.kind, &listing.namespace),
            Self::Object(..) | Self::Log(_) => return None,
        };
        let is_of_pulls = matches!(self, Self::List(listing) if listing.is_of_pulls);
        Some(Listing { is_of_pulls, ..Listing::of(kind, namespace.as_deref().filter(|_| near)) }.into())
    }
}

impl Facts {
    /// The reads that meet these needs. The number of requests then does not grow with that of pods or volumes.
    pub(in super::super) fn combine(&self, needs: &BTreeSet<Read>) -> Vec<Read> {
        let mut reads = needs.clone();
        for near in [true, false] {
            let mut counts: BTreeMap<Read, usize> = BTreeMap::new();
            for wide in reads.iter().filter_map(|read| read.widened(near)) {
                let earlier = if near { self.narrow_reads.get(&wide.key()).copied().unwrap_or(0) } else { 0 };
                *counts.entry(wide).or_insert(earlier) += 1;
            }
            let is_better =
                |wide: &Read| (counts[wide] > NARROW_READS || reads.contains(wide)) && !self.is_refused(wide);
            reads =
                reads.iter().map(|read| read.widened(near).filter(is_better).unwrap_or_else(|| read.clone())).collect();
        }
        reads.into_iter().collect()
    }
}
