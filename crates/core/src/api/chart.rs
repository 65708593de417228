//! `spec.chart` and `status.chart`, and `spec.importedFrom`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ContentKind, SecretName, schema};

/// A Helm chart that the operator renders. What it refers to is in the resource's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChartSpec {
    /// An `https://`, `http://` or `oci://` address, without the chart's name and without a password.
    #[schemars(length(min = 1))]
    pub repository: String,
    /// The chart's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Its exact version. A range is refused.
    #[schemars(length(min = 1))]
    pub version: String,
    /// The SHA-256 of the chart's archive, as `sha256:HEX`. Unset: the first one seen for this version is kept and
    /// checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^sha256:[0-9a-f]{64}$"))]
    pub digest: Option<String>,
    /// The release's name, from which charts derive the names of their objects. Unset: the chart's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release_name: Option<String>,
    /// Values for the chart, merged over those of `valuesFrom`. Put passwords there, and not here.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "schema::fragment")]
    pub values: Map<String, Value>,
    /// Files of values, merged in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values_from: Vec<ValuesSource>,
    /// The repository's login: a Secret with the keys `username` and `password`, or a pull secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretName>,
    /// The authority that signed the repository's certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_ref: Option<CaSource>,
    /// Whether to reach an `oci://` registry without TLS.
    #[serde(default, rename = "plainHTTP", skip_serializing_if = "std::ops::Not::not")]
    pub plain_http: bool,
    /// Objects to keep although they would be left out, as `KIND/NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<String>,
    /// Further objects to leave out, as `KIND/NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
}

/// A file of values in a Secret or ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ValuesSource {
    /// Secret or ConfigMap.
    pub kind: ContentKind,
    /// Its name.
    pub name: String,
    /// Its key. Unset: values.yaml.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// PEM certificates in a Secret or ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CaSource {
    /// Secret or ConfigMap. Unset: the ConfigMap of this name, or else the Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<ContentKind>,
    /// Its name.
    pub name: String,
    /// Its key. Unset: ca.crt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// The chart that the objects in effect come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChartStatus {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The version of the driver, as the chart gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app_version: Option<String>,
    /// The SHA-256 of its archive.
    pub digest: String,
    /// The chart's objects that are not applied, such as hook Jobs. Its tests are not listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
}

/// What `csikeeper import --into` needs in order to make `manifests` again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ImportRecord {
    /// The chart: a name in `repository`, an `oci://` address, or the path of a folder or an archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<String>,
    /// The repository's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// The chart's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The SHA-256 of that version's archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The release's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release_name: Option<String>,
    /// The values, with `(withheld)` in the place of each password.
    #[serde(skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "schema::fragment")]
    pub values: Map<String, Value>,
    /// Whether the manifests cannot be made without the withheld values.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_withheld: bool,
    /// The value of `--username`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    /// The value of `--ca-file`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_file: Option<String>,
    /// Whether `--plain-http` was given.
    #[serde(rename = "plainHTTP", skip_serializing_if = "std::ops::Not::not")]
    pub plain_http: bool,
    /// Whether `--offline` was given.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub offline: bool,
    /// The value of `--kube-version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube_version: Option<String>,
    /// The values of `--api-versions`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub api_versions: Vec<String>,
    /// The values of `--keep`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<String>,
    /// The values of `--exclude`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
}

impl ChartSpec {
    /// A chart with its default values.
    pub fn new(repository: impl Into<String>, name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { repository: repository.into(), name: name.into(), version: version.into(), ..Self::default() }
    }
}
