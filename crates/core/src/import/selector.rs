//! The `KIND/NAME` of `--keep` and `--exclude`.

use std::fmt;
use std::str::FromStr;

use super::ImportError;
use crate::Object;
use crate::manifest::printable;

/// The short names that kubectl users type, for kinds that drivers ship.
const SHORT_NAMES: [(&str, &str); 10] = [
    ("cm", "configmap"),
    ("crd", "customresourcedefinition"),
    ("deploy", "deployment"),
    ("ds", "daemonset"),
    ("ns", "namespace"),
    ("pdb", "poddisruptionbudget"),
    ("sa", "serviceaccount"),
    ("sc", "storageclass"),
    ("sts", "statefulset"),
    ("svc", "service"),
];

/// Names objects as `KIND/NAME` or `KIND/NAMESPACE/NAME`. The kind may be in any case, short (`ds`), or followed by
/// its group (`daemonset.apps`), as `kubectl get -o name` prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    kind: String,
    namespace: Option<String>,
    name: String,
}

/// The text is not a [`Selector`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected KIND/NAME, such as StorageClass/standard, or KIND/NAMESPACE/NAME")]
#[non_exhaustive]
pub struct SelectorError;

impl Selector {
    /// `field` says where the texts are written.
    pub(crate) fn parse_all(field: &str, texts: &[String]) -> Result<Vec<Self>, ImportError> {
        let refuse = |text: &str| ImportError::BadSelector(printable(&format!("{field}: {text:?}")));
        texts.iter().map(|text| text.parse().map_err(|_| refuse(text))).collect()
    }

    /// Whether both name the same object, however they spell its kind.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let kind = |selector: &Self| long_name(selector.kind.split('.').next().unwrap_or_default()).to_lowercase();
        self.name == other.name && self.namespace == other.namespace && kind(self) == kind(other)
    }

    pub(super) fn matches(&self, object: &Object) -> bool {
        self.name == object.name()
            && self.matches_kind(object)
            && self.namespace.as_deref().is_none_or(|namespace| Some(namespace) == object.namespace())
    }

    pub(super) fn matches_kind(&self, object: &Object) -> bool {
        let (kind, group) = self.kind.split_once('.').unwrap_or((&self.kind, object.group()));
        long_name(kind).eq_ignore_ascii_case(object.kind()) && group == object.group()
    }
}

fn long_name(kind: &str) -> &str {
    SHORT_NAMES.iter().find(|(short, _)| *short == kind).map_or(kind, |(_, long)| long)
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let parts: Vec<&str> = text.split('/').collect();
        match parts[..] {
            _ if parts.contains(&"") => Err(SelectorError),
            [kind, name] => Ok(Self { kind: kind.into(), namespace: None, name: name.into() }),
            [kind, namespace, name] => {
                Ok(Self { kind: kind.into(), namespace: Some(namespace.into()), name: name.into() })
            }
            _ => Err(SelectorError),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<&str> =
            [Some(&*self.kind), self.namespace.as_deref(), Some(&self.name)].into_iter().flatten().collect();
        f.write_str(&printable(&parts.join("/")))
    }
}
