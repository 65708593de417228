//! How an operator serves one kind.

use std::collections::BTreeMap;

/// The options of [`Operator::serve`](crate::Operator::serve).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Serving {
    /// Whether the operator is ready without the kind. It serves the kind whenever its CRD exists, and until then only
    /// watches for that.
    pub optional: bool,
    /// The namespace for the objects of a new resource that names none. `None`: the operator's.
    pub namespace: Option<String>,
    /// Values for [`Context::defaults`](crate::Context::defaults), such as those of the operator's flags.
    pub defaults: BTreeMap<String, String>,
}
