//! A root cause, the chain that leads to it, and the commands that its remedy gives.

use std::fmt::Display;

use serde::{Serialize, Serializer};

use super::Cause;
use super::quotation::Witness;
use super::walk::{Step, Stop};
use crate::ObjectId;

#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub cause: Cause,
    /// Where the root cause lies. It need not exist.
    #[serde(serialize_with = "as_text")]
    pub object: ObjectId,
    pub message: String,
    pub remedy: String,
    pub evidence: Vec<String>,
    /// From the first object that is affected to the root.
    #[serde(serialize_with = "as_names")]
    pub chain: Vec<Link>,
    #[serde(serialize_with = "as_texts")]
    pub affects: Vec<ObjectId>,
    #[serde(skip)]
    pub(super) certainty: Certainty,
    /// Whether waiting is of no use.
    #[serde(skip)]
    pub(super) is_lasting: bool,
    #[serde(skip)]
    pub(super) witness: Option<Witness>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub object: ObjectId,
    pub state: LinkState,
    /// How it stands, in a few words.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    Good,
    /// It is held up by a later link.
    Stuck,
    Broken,
}

/// The most certain comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    /// Fields show it.
    Proved,
    /// A program has said so.
    Reported,
    /// Something could not be seen.
    Suspected,
}

impl Problem {
    pub(super) fn new(cause: Cause, object: ObjectId, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            cause,
            object,
            message: message.into(),
            remedy: remedy.into(),
            evidence: Vec::new(),
            chain: Vec::new(),
            affects: Vec::new(),
            certainty: Certainty::Proved,
            is_lasting: cause.lasts(),
            witness: None,
        }
    }

    pub(super) fn with_evidence(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub(super) fn lasting(self, is_lasting: bool) -> Self {
        Self { is_lasting, ..self }
    }

    pub(super) fn reported(self) -> Self {
        Self { certainty: Certainty::Reported, ..self }
    }

    pub(super) fn suspected(self) -> Self {
        Self { certainty: Certainty::Suspected, is_lasting: false, ..self }
    }

    /// Ends the walk with this problem.
    pub(super) fn found<T>(self) -> Step<T> {
        Err(Stop::Found(Box::new(self)))
    }
}

/// `kubectl VERB KIND NAME -n NAMESPACE FLAGS`, between backticks.
pub(super) fn kubectl(verb: &str, id: &ObjectId, flags: &str) -> String {
    let kind = match id.kind.as_str() {
        "PersistentVolumeClaim" => "pvc ".to_owned(),
        "PersistentVolume" => "pv ".to_owned(),
        "Pod" if verb == "logs" => String::new(),
        "Node" if verb == "uncordon" => String::new(),
        "Secret" if verb == "create" => "secret generic ".to_owned(),
        kind => kind.to_lowercase() + " ",
    };
    let namespace = id.namespace.as_deref().map(|namespace| format!(" -n {}", shell_word(namespace)));
    let line = format!("kubectl {verb} {kind}{}{} {flags}", shell_word(&id.name), namespace.unwrap_or_default());
    format!("`{}`", line.trim_end())
}

/// A command that merges `patch` into the object.
pub(super) fn kubectl_patch(id: &ObjectId, patch: &serde_json::Value) -> String {
    kubectl("patch", id, &format!("--type=merge -p {}", shell_word(&patch.to_string())))
}

/// A reference may hold any text, which must stay one word when the command is pasted into a shell.
pub(super) fn shell_word(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._/=:".contains(&byte));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

fn as_text<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

fn as_texts<S: Serializer>(ids: &[ObjectId], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(ids.iter().map(ToString::to_string))
}

fn as_names<S: Serializer>(links: &[Link], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(links.iter().map(|link| link.object.to_string()))
}

pub(super) fn with_details<S: Serializer>(links: &[Link], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(links.iter().map(|link| format!("{}: {}", link.object, link.detail)))
}
