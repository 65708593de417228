//! Objects in the cluster that rendering reads. Declaring one is all it takes to have it watched.

use std::fmt;

/// One object, or all those of a kind that match a label selector.
///
/// A change to what it selects renders the resource again at once. A kind that the cluster does not serve selects
/// nothing until its CRD is installed. The operator needs the rights to list and watch the kind.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Input {
    /// The API group and version.
    pub api_version: String,
    /// The kind.
    pub kind: String,
    /// For a namespaced kind, where to look. `None`: the namespace of the [`Context`](crate::Context).
    pub namespace: Option<String>,
    /// The one object's name.
    pub name: Option<String>,
    /// A label selector, as for `kubectl get -l`.
    pub labels: Option<String>,
    /// For [`running`](Self::running), how the name of an image, a container or the workload ends.
    #[doc(hidden)]
    pub image: Option<String>,
}

impl Input {
    /// One object.
    pub fn object(api_version: &str, kind: &str, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::all(api_version, kind) }
    }

    /// Every object of a kind. Each is kept whole in memory, so narrow it with [`labelled`](Self::labelled).
    pub fn all(api_version: &str, kind: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: None,
            name: None,
            labels: None,
            image: None,
        }
    }

    /// The workloads of a kind, in any namespace and not scaled to zero, whose name, or that of an image or a
    /// container, ends like this. An operator or a snapshotter sidecar under such a name does not count. Only their
    /// identity and their `csikeeper.io/owner` annotation are given.
    #[doc(hidden)]
    pub fn running(kind: &str, image: impl Into<String>) -> Self {
        Self { image: Some(image.into()), ..Self::all("apps/v1", kind) }
    }

    /// Looks in this namespace.
    #[must_use]
    pub fn in_namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Selects only objects with these labels.
    #[must_use]
    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {namespace}{}", self.kind, self.name.as_deref().unwrap_or("*"))?;
        self.labels.iter().try_for_each(|labels| write!(f, " with labels {labels}"))
    }
}
