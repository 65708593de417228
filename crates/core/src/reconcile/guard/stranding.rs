//! The words for what a change would strand.

use std::cmp::Ordering;
use std::fmt::{self, Display};

use crate::model::storage::{Consumer, Dependent, DependentKind, Volume};
use crate::object::names::first_of;

/// When this many volumes hold a change, nothing else is looked for. The answer would be the same, and a large cluster's
/// pods and attachments would have to be watched for it.
pub(super) const ENOUGH_HOLDERS: usize = 1000;

/// What a change would strand.
#[derive(Debug)]
pub(super) struct Stranding {
    /// What is held, as the subject of a sentence.
    pub(super) what: String,
    /// The first few of what needs it, and how many more there are.
    pub(super) holders: String,
    /// What ends the hold, as a clause.
    pub(super) until: &'static str,
}

impl Stranding {
    pub(super) fn of(what: impl Display, holders: impl IntoIterator<Item = impl Display>) -> Option<Self> {
        let holders = holders.into_iter();
        let doubt = if holders.size_hint().0 >= ENOUGH_HOLDERS { " at least" } else { "" };
        let holders = first_of(holders, 8) + doubt;
        (!holders.is_empty()).then(|| Self { what: what.to_string(), holders, until: "those are gone" })
    }
}

/// Something that needs what a change takes away. There may be many thousands, and only a few are put into words.
#[derive(Clone, Copy)]
pub(super) enum Holder<'a> {
    PodOnLostNode(&'a Consumer),
    /// With the first pod that uses it, and how many others do.
    Volume(&'a Volume, Option<(&'a Consumer, u32)>),
    Dependent(&'a Dependent),
    Pod(&'a Consumer),
}

impl Holder<'_> {
    /// Puts holders into the order in which they are listed, with each once.
    pub(super) fn arrange(holders: &mut Vec<Self>) {
        holders.sort_by(Self::compare);
        holders.dedup_by(|first, second| first.compare(second).is_eq());
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }

    fn key(&self) -> (u8, Option<DependentKind>, &str) {
        match self {
            Self::PodOnLostNode(pod) => (0, None, &pod.name),
            Self::Volume(volume, _) => (1, None, &volume.name),
            Self::Dependent(dependent) => (2, Some(dependent.kind), &dependent.name),
            Self::Pod(pod) => (3, None, &pod.name),
        }
    }
}

/// A volume goes with its claim and the pods that use it, since those are what people know it by.
impl Display for Holder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PodOnLostNode(pod) => write!(f, "pod {} on {}", pod.name, pod.node.as_deref().unwrap_or_default()),
            Self::Pod(pod) => write!(f, "pod {}", pod.name),
            Self::Dependent(dependent) => dependent.fmt(f),
            Self::Volume(volume, users) => {
                write!(f, "PersistentVolume {}", volume.name)?;
                match (&volume.claim, users) {
                    (None, _) => Ok(()),
                    (Some(claim), None) => write!(f, " (claim {claim})"),
                    (Some(claim), Some((pod, 0))) => write!(f, " (claim {claim}, pod {})", pod.name),
                    (Some(claim), Some((pod, more))) => write!(f, " (claim {claim}, pod {} and {more} more)", pod.name),
                }
            }
        }
    }
}
