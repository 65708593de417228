//! How a request fails.

use csikeeper_core::model::refusal::Refusal;
use csikeeper_core::reconcile::Rejection;
use csikeeper_core::{ObjectError, Problem};

/// A failed request. Unless the server has refused it, a write may or may not have happened.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The server answered with an error.
    #[error("{0}")]
    Refused(Refusal),
    /// The request could not be sent, or the connection failed.
    #[error("no answer from the API server: {0}")]
    NoAnswer(String),
    /// The server did not answer in time.
    #[error("no answer from the API server: {0}")]
    TimedOut(String),
    /// The answer is not the JSON that an API server would send.
    #[error("no answer from the API server: {0}")]
    Malformed(String),
    /// A watch keeps failing, so its cache may no longer show the cluster.
    #[error("cannot watch {plural}: {cause}")]
    Stale {
        /// The resource that is watched.
        plural: String,
        /// The last failure.
        cause: Box<Self>,
    },
}

impl Error {
    /// Whether the same request would be refused until a person acts.
    pub(crate) fn needs_person(&self) -> bool {
        matches!(self.code(), Some(403 | 413 | 422))
    }

    /// The HTTP status code, if the server has refused the request.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(refusal) => Some(refusal.code),
            Self::NoAnswer(_) | Self::TimedOut(_) | Self::Malformed(_) | Self::Stale { .. } => None,
        }
    }

    /// Whether the server was there to say no.
    pub(crate) fn was_answered(&self) -> bool {
        if let Self::Stale { cause, .. } = self { cause.was_answered() } else { self.code().is_some() }
    }
}

/// An invalid object is never sent, so there is no answer.
impl From<ObjectError> for Error {
    fn from(error: ObjectError) -> Self {
        Self::NoAnswer(error.to_string())
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            return Self::Refused(Refusal::from(&*status));
        }
        // The outer errors only name the layers that the cause passed through.
        let causes = std::iter::successors(Some::<&dyn std::error::Error>(&error), |error| error.source());
        Self::NoAnswer(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

/// Why a step of a reconcile has stopped.
#[derive(Debug)]
pub(crate) enum Failure {
    /// The resource's status reports this problem.
    Problem(Problem),
    /// A request has failed. The reconcile ends, and is retried.
    Request(Error),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Request(error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Held(problem) => Self::Problem(problem),
            Rejection::Refused(refusal) => Self::Request(refusal.into()),
        }
    }
}
