//! How the applying of one object has ended.

use crate::model::refusal::{self, Cause, Refusal};
use crate::object::keys::OWNER_KEY;
use crate::{Object, ObjectId, Problem, Reason};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is ours and as desired, and has this UID.
    Ours(String),
    /// It is someone else's, and is used as it is.
    UsedAsItIs,
    /// Its kind is not served until someone installs the CRD. That does not count against Ready.
    Unserved(Problem),
    Failed {
        problem: Problem,
        /// The admission webhook that did not answer, if that is the cause.
        webhook: Option<String>,
    },
}

impl Verdict {
    /// Of an object that needs no write.
    pub(super) fn of(live: &Object, is_ours: bool) -> Self {
        if is_ours { Self::Ours(live.uid().unwrap_or_default().into()) } else { Self::UsedAsItIs }
    }

    /// Of an object as the server has returned it from a write.
    pub fn written(written: &Object) -> Self {
        if written.label(OWNER_KEY).is_some() {
            return Self::of(written, true);
        }
        let message = format!("{}: an admission webhook removes its csikeeper.io/owner label; exempt it", written.id());
        Problem::new(Reason::RequestFailed, message).into()
    }

    /// Of an object whose kind the server does not have. For a built-in kind that is a mistake, and no matter of
    /// waiting.
    pub fn unserved(object: &Object) -> Self {
        match refusal::unserved(object) {
            problem if problem.reason() == Reason::MissingReference => Self::Unserved(problem),
            problem => problem.into(),
        }
    }

    /// `plural` is the resource name of the object's kind.
    pub fn refused(id: &ObjectId, plural: &str, refusal: &Refusal) -> Self {
        let webhook = if let Cause::UnreachableWebhook(name) = &refusal.cause { Some(name.clone()) } else { None };
        Self::Failed { problem: refusal.explain(id, plural), webhook }
    }

    pub fn is_contested(&self) -> bool {
        self.problem().is_some_and(|problem| problem.reason() == Reason::Contested)
    }

    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Ours(_) | Self::UsedAsItIs => None,
            Self::Unserved(problem) | Self::Failed { problem, .. } => Some(problem),
        }
    }
}

impl From<Problem> for Verdict {
    fn from(problem: Problem) -> Self {
        Self::Failed { problem, webhook: None }
    }
}
