//! Why an import is refused.

use super::MAX_RESOURCE_BYTES;
use crate::manifest::{Origin, ReadError, WriteError};

/// Why an import is refused. Each message is one printable line that ends with the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// An object cannot be used, or the file to upgrade cannot be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// The result cannot be written.
    #[error(transparent)]
    Write(#[from] WriteError),
    /// The input holds no object.
    #[error(
        "the input is empty: it holds no Kubernetes objects. From a folder only .yaml, .yml and .json files are read; \
         in a pipe, check that the command before this one worked"
    )]
    Empty,
    /// Every object was left out; holds the note on the first.
    #[error("nothing is left to import, so check that these are the driver's own manifests; {0}")]
    NothingLeft(String),
    /// There is no CSIDriver to take the name from.
    #[error("the input holds no CSIDriver to take the name from; pass the CSI driver's name with --name")]
    NoDriver,
    /// There are several CSIDrivers; holds their names.
    #[error("the input holds several CSIDrivers ({0}); choose one with --name")]
    SeveralDrivers(String),
    /// The name that was asked for is not that of a CSIDriver in the input.
    #[error("the StorageDriver {name} must be named after its CSIDriver, but the input holds only {found}")]
    OtherDriver {
        /// The name that was asked for.
        name: String,
        /// The CSIDrivers' names.
        found: String,
    },
    /// The name cannot be a StorageDriver's.
    #[error("{0:?} cannot name a StorageDriver; use at most 63 lower-case letters, digits, '-' and '.'")]
    BadName(String),
    /// No object names a namespace.
    #[error("the input names no namespace; say where the driver goes, such as --namespace kube-system")]
    NoNamespace,
    /// The objects name several namespaces; holds them.
    #[error("the input names several namespaces ({0}); choose the driver's own with --namespace")]
    SeveralNamespaces(String),
    /// The namespace is not a valid name.
    #[error("{0:?} cannot name a namespace; use at most 63 lower-case letters, digits and '-'")]
    BadNamespace(String),
    /// Two objects have the same identity.
    #[error("duplicate object: {object} is defined at {first} and again at {second}; remove one, or pass fewer files")]
    Duplicate {
        /// The identity.
        object: String,
        /// Where the first is.
        first: Origin,
        /// Where the second is.
        second: Origin,
    },
    /// A `--keep` or `--exclude` names no object.
    #[error("{flag} matches no object; {hint}")]
    NoMatch {
        /// The flag and its value.
        flag: String,
        /// What the input does hold.
        hint: String,
    },
    /// An entry of `keep` or `exclude` in a resource is malformed; holds its field and text.
    #[error("{0} names no object; write KIND/NAME, such as StorageClass/standard, or KIND/NAMESPACE/NAME")]
    BadSelector(String),
    /// A chart names an object differently each time; holds one of the names.
    #[error(
        "the chart gives {0} another name each time it is rendered, so it cannot be kept; set the value that names it"
    )]
    RandomName(String),
    /// An object is named by both flags; holds it.
    #[error("{0} is named by both --keep and --exclude; drop one of them")]
    KeptAndExcluded(String),
    /// `--keep` names a Secret; holds it.
    #[error(
        "--keep {0}: the operator refuses a Secret in a StorageDriver, which more people can read; \
         drop the flag, and create the Secret yourself"
    )]
    KeptSecret(String),
    /// The resource would not fit in etcd.
    #[error(
        "the resource would be {kibibytes} KiB of JSON, over the limit of {} KiB; apply the largest objects yourself \
         and leave them out, starting with --exclude {largest}",
        MAX_RESOURCE_BYTES >> 10
    )]
    TooLarge {
        /// Its size.
        kibibytes: usize,
        /// Its largest object.
        largest: String,
    },
    /// The file given to [`upgrade`](super::upgrade) does not suit the input.
    #[error("{file}: {problem}")]
    Existing {
        /// The file's name.
        file: String,
        /// The cause and the remedy.
        problem: String,
    },
}

impl ImportError {
    /// The message for a chart that the operator renders, which has fields where `import` has flags.
    pub fn for_chart_spec(&self) -> String {
        match self {
            Self::NoMatch { flag, hint } => {
                format!("spec.chart.{} matches no object; {hint}", flag.trim_start_matches('-'))
            }
            Self::KeptAndExcluded(object) => {
                format!("{object} is in both spec.chart.keep and exclude; drop one of them")
            }
            Self::Empty => "it gives no objects; check spec.chart.values".into(),
            other => other.to_string(),
        }
    }
}
