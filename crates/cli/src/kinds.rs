//! The kinds that the commands work on: csikeeper's own, and those of operators that are built with its library.

use anyhow::{Error, Result, anyhow, ensure};
use csikeeper_core::Object;
use csikeeper_core::model::kind::{CRD, Kind, STORAGE_CONFIG};
use csikeeper_core::model::ownership::Owner;
use csikeeper_core::object::keys::OPERATOR_LABEL;
use csikeeper_runtime::client::{Api, Query};

use crate::cluster::explain;
use crate::{NAME, install};

/// An argument that names a resource: `NAME` or `KIND/NAME`.
#[derive(Clone)]
pub(crate) struct Target {
    kind: Option<String>,
    pub(crate) name: String,
}

impl Target {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind.to_lowercase()), name));
        let valid = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        valid.then(|| Self { kind, name: name.to_owned() }).ok_or("a name has letters, digits, dashes and dots")
    }

    /// The CRDs of the kinds that it may be of. A kind is spelled as for kubectl, with or without its group.
    pub(crate) fn among(&self, mut definitions: Vec<Object>) -> Result<Vec<Object>> {
        let Some(asked) = &self.kind else { return Ok(definitions) };
        let known = definitions.iter().filter_map(|crd| crd.text("/spec/names/kind")).collect::<Vec<_>>().join(", ");
        let (word, group) = asked.split_once('.').map_or((&**asked, None), |(word, group)| (word, Some(group)));
        definitions.retain(|crd| {
            let names = ["/spec/names/singular", "/spec/names/plural", "/spec/names/shortNames/0"];
            names.iter().any(|pointer| crd.text(pointer) == Some(word))
                && group.is_none_or(|it| crd.text("/spec/group") == Some(it))
        });
        ensure!(!definitions.is_empty(), "there is no kind {asked}; choose from {known}");
        Ok(definitions)
    }
}

/// The error for a name that both resources have.
pub(crate) fn ambiguity(first: &Owner, second: &Owner) -> Error {
    let spelled = |owner: &Owner| {
        let group = if first.kind == second.kind { format!(".{}", owner.group) } else { String::new() };
        format!("{}{group}/{}", owner.kind.to_lowercase(), owner.name)
    };
    anyhow!("more than one resource is named {}; ask for {} or {}", first.name, spelled(first), spelled(second))
}

/// The CRDs of vendors' kinds. Whoever may not list CRDs sees none.
pub(crate) async fn of_vendors(api: &Api) -> Result<Vec<Object>> {
    match api.list_matching(&CRD, Query::labels(OPERATOR_LABEL).lean()).await {
        Ok(list) => Ok(list.objects),
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(Vec::new()),
        Err(error) => Err(explain(error)),
    }
}

/// The CRDs of all of them, with csikeeper's own first, installed or not.
pub(crate) async fn all(api: &Api) -> Result<Vec<Object>> {
    Ok([install::served()?, of_vendors(api).await?].concat())
}

/// Those of the kinds whose resources have objects to roll out.
pub(crate) fn rolled_out(definitions: &[Object]) -> Vec<Kind> {
    definitions.iter().map(install::kind_of).filter(|kind| *kind != STORAGE_CONFIG).collect()
}

/// The name of the operator that manages a CRD's resources, which is also that of its Lease.
pub(crate) fn operator_of(crd: &Object) -> &str {
    crd.label(OPERATOR_LABEL).unwrap_or(NAME)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn two_kinds_of_one_name_are_told_apart_as_the_error_says() {
        let groups = ["a.example.com", "b.example.com"];
        let definitions = groups.map(|group| {
            let spec = json!({"group": group, "names": {"kind": "Array", "singular": "array", "plural": "arrays"}});
            Object::try_from(json!({"apiVersion": "v1", "kind": "CRD", "metadata": {"name": group}, "spec": spec}))
                .unwrap()
        });
        let [first, second] = groups.map(|group| Owner { group: group.into(), kind: "Array".into(), name: "x".into() });
        let advice = ambiguity(&first, &second).to_string();
        let among = |text: &str| Target::parse(text).unwrap().among(definitions.to_vec()).unwrap();
        assert_eq!(among(advice.rsplit(' ').next().unwrap()), definitions[1..]);
        assert_eq!(among("arrays/x"), definitions);
    }
}
