//! Why a patch fails. Messages quote names, keys and paths, and never the values that a patch sets.

use std::fmt;

use crate::manifest::{ReadError, printable};
use crate::{ObjectError, ObjectId};

/// A failed patch; displays as `OBJECT: patch N CAUSE`, without the parts that are not known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Error(Box<Failure>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Failure {
    object: Option<ObjectId>,
    /// Counted from 1.
    number: Option<usize>,
    cause: Cause,
}

/// Each message continues a sentence whose subject is the patch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Cause {
    #[error("cannot be read: {0}")]
    Unreadable(ReadError),
    #[error("is neither a map nor a list; write a strategic merge patch, or a list of JSON patch operations")]
    NotAPatch,
    #[error("must be a map")]
    NotAMap,
    #[error("has `$patch: delete` at its top, which would leave nothing; delete single fields with null")]
    DeletesAll,
    #[error("has no target; set target.kind and target.name")]
    NoTarget,
    #[error(
        "has a target.labelSelector with the invalid term {0:?}; write key=value, key!=value, key in (a,b), key \
         notin (a,b), key or !key"
    )]
    Selector(String),
    #[error("matches no object with {wanted}; {existing}")]
    NoObject { wanted: String, existing: String },
    #[error("matches no {noun} {key}; {}", existing_items(noun, existing))]
    NoItem { noun: &'static str, key: String, existing: Vec<String> },
    #[error("replaces {path} and gives it no {field}; give the whole item, or merge into it")]
    Incomplete { path: String, field: &'static str },
    #[error("cannot delete {noun} {key} from {path}, which does not have it; {}", existing_items(noun, existing))]
    NothingToDelete { noun: &'static str, key: String, path: String, existing: Vec<String> },
    #[error(
        "cannot delete its item {position} from {path}, which does not have it; write the item exactly as it is \
         there"
    )]
    NoValue { position: usize, path: String },
    #[error("has an item of {path} with no {key}; add it, because that list is merged by {key}")]
    NoKey { path: String, key: &'static str },
    #[error(
        "has `{directive}` in an item of {path}, a list that is only replaced whole; give the full list, or use a \
         JSON patch"
    )]
    NotKeyed { directive: String, path: String },
    #[error("has an unknown directive at {path}; write delete, replace or merge")]
    Directive { path: String },
    #[error("must give {path} as {expected}")]
    WrongType { path: String, expected: &'static str },
    #[error("sets {path}, which its $retainKeys leaves out; add the key there")]
    NotRetained { path: String },
    #[error("has an invalid operation {position}: {expected}")]
    InvalidOperation { position: usize, expected: &'static str },
    #[error("fails at operation {position}: {detail}")]
    Operation { position: usize, detail: String },
    #[error("leaves the object malformed: {0}")]
    Malformed(ObjectError),
    #[error(
        "would turn it into {0}; a patch cannot change group, kind, namespace or name, so drop the object with \
         `$patch: delete` and add the other"
    )]
    Identity(ObjectId),
}

impl Error {
    pub(super) fn on(mut self, object: ObjectId) -> Self {
        self.0.object = Some(object);
        self
    }

    pub(super) fn in_patch(mut self, number: usize) -> Self {
        self.0.number = Some(number);
        self
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(Box::new(Failure { object: None, number: None, cause }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(object) = &self.0.object {
            write!(f, "{object}: ")?;
        }
        if let Some(number) = self.0.number {
            write!(f, "patch {number} ")?;
        }
        f.write_str(&printable(&self.0.cause.to_string()))
    }
}

impl std::error::Error for Error {}

/// The names with commas between them, cut short where they would crowd out the rest of a condition's message.
pub(super) fn listing(names: &[String]) -> String {
    crate::object::names::first_of(names, 20)
}

fn existing_items(noun: &str, names: &[String]) -> String {
    if names.is_empty() { format!("it has no {noun}s") } else { format!("its {noun}s are {}", listing(names)) }
}
