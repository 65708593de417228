//! How a file remembers its chart: as `spec.importedFrom` beside the manifests, or as `spec.chart` in their place.

use serde_json::json;

use super::values::Values;
use super::{Location, Withheld};
use crate::api::{CaSource, ChartSpec, ContentKind, ImportRecord, SecretName, ValuesSource};
use crate::object::base64;
use crate::{Object, ObjectId};

const VALUES_KEY: &str = "values.yaml";

/// The Secret that holds the values which a file withholds.
pub fn values_secret(release: &str, namespace: &str) -> ObjectId {
    ObjectId::new("", "Secret", Some(namespace), &format!("csikeeper-values-{release}"))
}

/// That Secret, with `values` in it.
pub fn save_values(id: &ObjectId, values: &Values) -> Option<Object> {
    let text = crate::manifest::to_yaml(&json!(values)).ok()?;
    let metadata = json!({"name": id.name, "namespace": id.namespace});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {VALUES_KEY: base64::encode(text)}})
        .try_into()
        .ok()
}

pub fn saved_values(secret: &Object) -> Result<Values, String> {
    let bytes = secret.json()["data"][VALUES_KEY].as_str().and_then(base64::decode).unwrap_or_default();
    super::values::read(&secret.id().to_string(), &bytes)
}

/// What an import would have recorded of this chart.
pub fn of_spec(spec: &ChartSpec) -> ImportRecord {
    ImportRecord {
        chart: Some(spec.name.clone()),
        repository: Some(spec.repository.clone()),
        version: Some(spec.version.clone()),
        digest: spec.digest.clone(),
        release_name: spec.release_name.clone(),
        values: spec.values.clone(),
        plain_http: spec.plain_http,
        ..ImportRecord::default()
    }
}

/// The record as `spec.chart`, with a note on each object that the user has to create for it. `earlier` is the
/// `spec.chart` that it replaces.
pub fn to_spec(
    record: &ImportRecord,
    location: &Location,
    namespace: &str,
    earlier: Option<&ChartSpec>,
) -> Result<(ChartSpec, Vec<String>), String> {
    let Location::Remote { repository, name, .. } = location else {
        return Err(
            "the operator cannot read a folder or an archive of this machine; push the chart to a repository, or \
                    drop --as-chart"
                .into(),
        );
    };
    let withheld = Withheld::recorded(record.values.clone());
    let mut spec = ChartSpec {
        repository: repository.clone(),
        name: name.clone(),
        version: record.version.clone().unwrap_or_default(),
        digest: record.digest.clone().filter(|_| earlier.is_none_or(|earlier| earlier.digest.is_some())),
        release_name: record
            .release_name
            .clone()
            .filter(|release| release != name || earlier.is_some_and(|it| it.release_name.is_some())),
        values: withheld.split(&record.values).0,
        plain_http: record.plain_http,
        keep: record.keep.clone(),
        exclude: record.exclude.clone(),
        ..earlier.cloned().unwrap_or_default()
    };
    let (release, mut notes) = (spec.release().to_owned(), Vec::new());
    let create = |kind: &str, name: &str, flags: &str| format!("`kubectl create {kind} {name} -n {namespace} {flags}`");
    if !withheld.is_empty() {
        let name = values_secret(&release, namespace).name;
        notes.push(format!(
            "withheld {}; the operator reads such values from a Secret. Unless `csikeeper takeover` has made it, put \
             them in a file and run {}",
            withheld.keys(),
            create("secret generic", &name, &format!("--from-file={VALUES_KEY}=FILE"))
        ));
        if spec.values_from.iter().all(|source| source.name != name) {
            spec.values_from.push(ValuesSource { kind: ContentKind::Secret, name, key: None });
        }
    }
    if record.username.is_some() && spec.secret_ref.is_none() {
        let name = format!("csikeeper-login-{release}");
        let command = create("secret generic", &name, "--from-literal=username=NAME --from-file=password=FILE");
        notes.push(format!("the operator needs the repository's login; run {command}"));
        spec.secret_ref = Some(SecretName::new(name));
    }
    if record.ca_file.is_some() && spec.ca_ref.is_none() {
        let name = format!("csikeeper-ca-{release}");
        notes.push(format!(
            "the operator needs the repository's CA; run {}",
            create("configmap", &name, "--from-file=ca.crt=FILE")
        ));
        spec.ca_ref = Some(CaSource { kind: Some(ContentKind::ConfigMap), name, key: None });
    }
    Ok((spec, notes))
}
