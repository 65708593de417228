//! The words for what a change would strand.

use std::fmt::Display;

use crate::model::storage::Volume;

/// What a change would strand.
#[derive(Debug)]
pub(super) struct Stranding {
    /// What is held, as the subject of a sentence.
    pub(super) what: String,
    pub(super) holders: Vec<String>,
    /// What ends the hold, as a clause.
    pub(super) until: &'static str,
}

impl Stranding {
    pub(super) fn of(what: impl Display, holders: Vec<String>) -> Option<Self> {
        (!holders.is_empty()).then(|| Self { what: what.to_string(), holders, until: "those are gone" })
    }
}

/// A volume with its claim and the pods that use it, since those are what people know it by.
pub(super) fn describe(volume: &Volume, pods: &[&str]) -> String {
    match (&volume.claim, pods) {
        (None, _) => format!("PersistentVolume {}", volume.name),
        (Some(claim), []) => format!("PersistentVolume {} (claim {claim})", volume.name),
        (Some(claim), [pod]) => format!("PersistentVolume {} (claim {claim}, pod {pod})", volume.name),
        (Some(claim), [pod, more @ ..]) => {
            format!("PersistentVolume {} (claim {claim}, pod {pod} and {} more)", volume.name, more.len())
        }
    }
}
