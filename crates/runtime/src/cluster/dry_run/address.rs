//! What a path of the API names. The version is left out, because one object is served under several.

use percent_encoding::percent_decode_str;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Address {
    pub(super) group: String,
    pub(super) plural: String,
    pub(super) namespace: Option<String>,
    /// `None` for a collection.
    pub(super) name: Option<String>,
    pub(super) subresource: Option<String>,
}

impl Address {
    /// `None` for a path of discovery.
    pub(super) fn of(path: &str) -> Option<Self> {
        let segments: Vec<&str> = path.trim_matches('/').split('/').collect();
        let (group, rest) = match segments.as_slice() {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(decoded(namespace)), rest),
            _ => (None, rest),
        };
        let part = |index: usize| rest.get(index).map(|segment| decoded(segment));
        Some(Self { group: decoded(group), plural: part(0)?, namespace, name: part(1), subresource: part(2) })
    }

    pub(super) fn of_namespace(name: &str) -> Self {
        let (group, plural) = (String::new(), "namespaces".to_owned());
        Self { group, plural, namespace: None, name: Some(name.to_owned()), subresource: None }
    }

    /// Whether this collection holds that object.
    pub(super) fn holds(&self, object: &Self) -> bool {
        (&self.group, &self.plural) == (&object.group, &object.plural)
            && (self.namespace.is_none() || self.namespace == object.namespace)
    }
}

pub(super) fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
