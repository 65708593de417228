//! What a chart's files say about it, and about what it asks of the cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::manifest;
use crate::object::{group_of, items};

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own about the templates")]
pub struct Contents {
    pub name: String,
    pub version: String,
    pub app_version: Option<String>,
    pub reads_kube_version: bool,
    pub reads_api_versions: bool,
    pub calls_lookup: bool,
    /// Whether a schema of values refers to a URL or a file, which Helm would read.
    pub has_outside_schema: bool,
    /// The quoted API versions in its templates, with or without a kind.
    mentioned: BTreeSet<String>,
    /// What its `crds` folder defines. `helm install` creates that before it renders the rest.
    defined: BTreeSet<String>,
}

/// What a chart is told of the cluster.
#[derive(Clone, Debug, Default)]
pub struct Capabilities {
    pub kube_version: Option<String>,
    /// Each as `GROUP/VERSION` and as `GROUP/VERSION/Kind`, because for Helm neither implies the other.
    pub api_versions: BTreeSet<String>,
}

impl Contents {
    /// Takes in one file, by its path in the archive.
    pub fn add(&mut self, path: &str, bytes: &[u8]) {
        let (segments, text): (Vec<&str>, _) = (path.split('/').collect(), String::from_utf8_lossy(bytes));
        match segments[..] {
            [_, "Chart.yaml"] => {
                let chart = manifest::parse_value(path, &text).unwrap_or_default();
                let field = |name| chart.get(name).map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into));
                (self.name, self.version) = (field("name").unwrap_or_default(), field("version").unwrap_or_default());
                self.app_version = field("appVersion").filter(|version| !version.is_empty());
            }
            [_, "crds", ..] => {
                for crd in manifest::read(path, bytes).unwrap_or_default().iter().map(|document| &document.object) {
                    let [group, kind] = ["/spec/group", "/spec/names/kind"].map(|it| crd.text(it).unwrap_or_default());
                    let served = crd.items("/spec/versions").iter().filter(|version| version["served"] == true);
                    for version in served.filter_map(|version| version["name"].as_str()) {
                        self.defined.extend([format!("{group}/{version}"), format!("{group}/{version}/{kind}")]);
                    }
                }
            }
            [.., "values.schema.json"] => {
                self.has_outside_schema |= serde_json::from_str(&text).map_or(true, |schema| refers_outside(&schema));
            }
            _ if segments.contains(&"templates") && !path.ends_with("NOTES.txt") => {
                self.reads_kube_version |= text.contains(".KubeVersion");
                self.reads_api_versions |= text.contains(".APIVersions");
                self.calls_lookup |=
                    ["lookup \"", "lookup $", "lookup .", "lookup ("].iter().any(|it| text.contains(it));
                self.mentioned.extend(text.split(['"', '`']).filter(|word| is_api(word)).map(Into::into));
            }
            _ => {}
        }
    }

    /// The APIs whose coming or going may change the chart's objects.
    pub fn tested_apis(&self) -> Vec<String> {
        self.mentioned.difference(&self.defined).filter(|_| self.reads_api_versions).cloned().collect()
    }

    /// The same, with those that its own `crds` folder defines.
    pub fn all_tested_apis(&self) -> Vec<String> {
        self.mentioned.iter().filter(|_| self.reads_api_versions).cloned().collect()
    }
}

impl Capabilities {
    /// Takes the server's `gitVersion`. A suffix such as `-eks-1` goes, or Helm 4 would fail every comparison.
    pub fn set_version(&mut self, version: &str) {
        self.kube_version = version.split(['-', '+']).next().map(Into::into);
    }

    /// Takes in a list of aggregated discovery.
    pub fn add_discovery(&mut self, list: &Value) {
        for group in items(&list["items"]) {
            let prefix = group["metadata"]["name"].as_str().map(|name| format!("{name}/")).unwrap_or_default();
            for version in items(&group["versions"]) {
                let api =
                    format!("{}{}", prefix.trim_start_matches('/'), version["version"].as_str().unwrap_or_default());
                let kinds = items(&version["resources"]).iter().filter_map(|it| it["responseKind"]["kind"].as_str());
                self.api_versions.extend(kinds.map(|kind| format!("{api}/{kind}")));
                self.api_versions.insert(api);
            }
        }
    }

    /// Adds the chart's own CRDs, and corrects the APIs that it tests by the answers to direct questions.
    pub fn settle(&mut self, chart: &Contents, answers: &BTreeMap<String, bool>) {
        self.api_versions.retain(|api| answers.get(api) != Some(&false));
        let served = answers.iter().filter(|(_, is_served)| **is_served).map(|(api, _)| api);
        self.api_versions.extend(served.chain(&chart.defined).cloned());
    }

    /// `GROUP/VERSION`, its group, and the kind if there is one.
    pub fn split(api: &str) -> (&str, &str, Option<&str>) {
        let (version, kind) = match api.rsplit_once('/') {
            Some((version, kind)) if kind.starts_with(char::is_uppercase) => (version, Some(kind)),
            _ => (api, None),
        };
        (version, group_of(version), kind)
    }
}

fn is_api(word: &str) -> bool {
    let (api, group, kind) = Capabilities::split(word);
    let version = api.strip_prefix(group).and_then(|rest| rest.strip_prefix("/v")).unwrap_or_default();
    crate::object::is_subdomain(group)
        && version.starts_with(|first: char| first.is_ascii_digit())
        && [version, kind.unwrap_or_default()].concat().bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn refers_outside(schema: &Value) -> bool {
    let is_standard =
        |url: &str| url.trim_start_matches("https://").trim_start_matches("http://").starts_with("json-schema.org/");
    match schema {
        Value::Array(list) => list.iter().any(refers_outside),
        Value::Object(map) => map.iter().any(|(key, value)| match (key.as_str(), value.as_str()) {
            ("$ref" | "$dynamicRef" | "$recursiveRef", Some(target)) => !target.starts_with('#'),
            ("$schema", Some(url)) => !is_standard(url),
            _ => refers_outside(value),
        }),
        _ => false,
    }
}
