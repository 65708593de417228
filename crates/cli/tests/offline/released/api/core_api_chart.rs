//! The types in `csikeeper_core::api` that describe a chart.

use csikeeper_core::api::{CaSource, ChartSpec, ChartStatus, ContentKind, ImportRecord, SecretName, ValuesSource};
use k8s_openapi::schemars::JsonSchema;
use serde_json::{Map, Value};

use super::Data;

fn ca_source_type(it: &CaSource) {
    implements!(CaSource: Data + Eq + JsonSchema);
    let _: &Option<ContentKind> = &it.kind;
    let _: &String = &it.name;
    let _: &Option<String> = &it.key;
}

fn chart_spec_type(it: &ChartSpec) {
    fn new(repository: impl Into<String>, name: impl Into<String>, version: impl Into<String>) -> ChartSpec {
        ChartSpec::new(repository, name, version)
    }
    implements!(ChartSpec: Data + Default + JsonSchema);
    let _: &String = &it.repository;
    let _: &String = &it.name;
    let _: &String = &it.version;
    let _: &Option<String> = &it.digest;
    let _: &Option<String> = &it.release_name;
    let _: &Map<String, Value> = &it.values;
    let _: &Vec<ValuesSource> = &it.values_from;
    let _: &Option<SecretName> = &it.secret_ref;
    let _: &Option<CaSource> = &it.ca_ref;
    let _: &bool = &it.plain_http;
    let _: &Vec<String> = &it.keep;
    let _: &Vec<String> = &it.exclude;
}

fn chart_status_type(it: &ChartStatus) {
    implements!(ChartStatus: Data + Default + Eq + JsonSchema);
    let _: &String = &it.name;
    let _: &String = &it.version;
    let _: &Option<String> = &it.app_version;
    let _: &String = &it.digest;
    let _: &Vec<String> = &it.left_out;
}

fn import_record_type(it: &ImportRecord) {
    implements!(ImportRecord: Data + Default + JsonSchema);
    let _: &Option<String> = &it.chart;
    let _: &Option<String> = &it.repository;
    let _: &Option<String> = &it.version;
    let _: &Option<String> = &it.digest;
    let _: &Option<String> = &it.release_name;
    let _: &Map<String, Value> = &it.values;
    let _: &bool = &it.needs_withheld;
    let _: &Option<String> = &it.username;
    let _: &Option<String> = &it.ca_file;
    let _: &bool = &it.plain_http;
    let _: &bool = &it.offline;
    let _: &Option<String> = &it.kube_version;
    let _: &Vec<String> = &it.api_versions;
    let _: &Vec<String> = &it.keep;
    let _: &Vec<String> = &it.exclude;
}

fn values_source_type(it: &ValuesSource) {
    implements!(ValuesSource: Data + Eq + JsonSchema);
    let _: &ContentKind = &it.kind;
    let _: &String = &it.name;
    let _: &Option<String> = &it.key;
}
