//! The Helm chart: the objects of `csikeeper install`, with values in the places that users change.

use anyhow::{Context, Result};

use super::document::Document;
use super::{NOTICE, values};
use crate::OPERATOR;

pub(super) const POD: &str = "spec/template/spec";
pub(super) const CONTAINER: &str = "spec/template/spec/containers/-";

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Deleting a CRD deletes its resources, and drivers may need the quota. Argo CD runs only `helm template`, so it is
/// told by itself.
const KEEP: &str = "\
annotations:
  helm.sh/resource-policy: keep
  argocd.argoproj.io/sync-options: Prune=false,Delete=false";

const ARGUMENTS: &str = r#"{{- with .Values.pmem.image }}
- {{ printf "--pmem-image=%s" . | quote }}
{{- end }}
{{- with .Values.pmem.namespace }}
- {{ printf "--pmem-namespace=%s" . | quote }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}"#;

/// `own` are the operator's objects, and the others are streams of CRDs.
pub(super) fn files(own: &[Document], definitions: &str, pmem: &str) -> Result<Vec<(&'static str, String)>> {
    let deployment = own.iter().find(|object| object.kind() == "Deployment").context("there is no Deployment")?;
    Ok(vec![
        ("deploy/chart/Chart.yaml", metadata()),
        ("deploy/chart/values.yaml", values::defaults(deployment)),
        ("deploy/chart/values.schema.json", format!("{:#}\n", values::schema())),
        ("deploy/chart/templates/crds.yaml", kept(definitions, ".Values.crds.install")?),
        ("deploy/chart/templates/pmem-crd.yaml", kept(pmem, "and .Values.crds.install .Values.pmem.enabled")?),
        ("deploy/chart/templates/operator.yaml", operator(own)?),
    ])
}

fn metadata() -> String {
    format!(
        "# {NOTICE}
apiVersion: v2
name: {OPERATOR}
description: Installs, upgrades, repairs and removes any Kubernetes CSI driver
type: application
version: {VERSION}
appVersion: \"{VERSION}\"
keywords: [csi, storage, operator]
"
    )
}

/// CRDs are templates, because Helm never upgrades those in a chart's `crds` folder.
fn kept(definitions: &str, condition: &str) -> Result<String> {
    let mut definitions = Document::split(&literal(definitions));
    for definition in &mut definitions {
        match KEEP.split_once('\n') {
            Some((_, entries)) if definition.get("metadata/annotations").is_some() => {
                definition.append("metadata/annotations", &entries.replace("  ", ""))?;
            }
            _ => definition.append("metadata", KEEP)?,
        }
    }
    Ok(template(&format!("{{{{- if {condition} }}}}\n{}{{{{- end }}}}\n", Document::join(&definitions))))
}

fn operator(own: &[Document]) -> Result<String> {
    let namespace = format!(" namespace: {OPERATOR}\n");
    let text = literal(&Document::join(own)).replace(&namespace, " namespace: {{ quote .Release.Namespace }}\n");
    let mut objects = Document::split(&text);
    for object in &mut objects {
        match object.kind() {
            // The probe's pod runs the operator's image, and takes its pull secrets from here.
            "ServiceAccount" => {
                object.replace("imagePullSecrets", &optional("imagePullSecrets", "imagePullSecrets"))?;
            }
            "ResourceQuota" => object.append("metadata", KEEP)?,
            "Deployment" => deployment(object)?,
            _ => {}
        }
    }
    let (quota, rest): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| object.kind() == "ResourceQuota");
    let (quota, rest) = (Document::join(&quota), Document::join(&rest));
    Ok(template(&format!("{rest}{{{{- if ne .Release.Namespace \"kube-system\" }}}}\n---\n{quota}{{{{- end }}}}\n")))
}

fn deployment(deployment: &mut Document) -> Result<()> {
    deployment.replace("spec/replicas", "replicas: {{ .Values.replicas }}")?;
    for (value, path) in values::passed_through() {
        deployment.replace(&path, &optional(path.rsplit('/').next().unwrap_or_default(), value))?;
    }
    let labels = "{{- range $key, $value := .Values.podLabels }}\n{{ quote $key }}: {{ quote $value }}\n{{- end }}";
    deployment.append("spec/template/metadata/labels", labels)?;

    let image = "image: {{ include \"csikeeper.image\" . | quote }}\n\
                 {{- with .Values.image.pullPolicy }}\nimagePullPolicy: {{ . }}\n{{- end }}";
    deployment.replace(&format!("{CONTAINER}/image"), image)?;
    deployment.append(&format!("{CONTAINER}/args"), ARGUMENTS)?;
    deployment.append(&format!("{CONTAINER}/env"), "{{- range .Values.extraEnv }}\n- {{ toJson . }}\n{{- end }}")
}

/// A key that is left out while its value is empty.
fn optional(key: &str, value: &str) -> String {
    format!("{{{{- with .Values.{value} }}}}\n{key}: {{{{- toYaml . | NINDENT }}}}\n{{{{- end }}}}")
}

/// A field's description may hold what Helm takes for an action.
fn literal(text: &str) -> String {
    text.replace("{{", "{{ \"{{\" }}")
}

fn template(body: &str) -> String {
    format!("{{{{/* {NOTICE} */}}}}\n{body}")
}
