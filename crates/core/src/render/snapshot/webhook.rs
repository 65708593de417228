//! The objects that run the validation webhook and send snapshot writes to it.

use serde_json::{Value, json};

use super::service::{Service, annotate, rule};
use crate::api::{
    CertificateSource, ContentKind, ContentSource, RestartOnChange, SnapshotStackSpec, SnapshotWebhookSpec,
    TlsIdentity, TlsSpec,
};
use crate::object::keys::{AFTER, GROUP_SNAPSHOT_GROUP, INJECT_CA, SNAPSHOT_GROUP};
use crate::object::set;
use crate::render::observer::TlsProfile;
use crate::render::tls;
use crate::webhook::{PATH, PORT};
use crate::{Context, Problem};

const NAME: &str = "snapshot-webhook";
const TLS_DIRECTORY: &str = "/etc/csikeeper/tls";
/// Each API group with its class and its other kinds.
const RESOURCES: [(&str, [&str; 3]); 2] = [
    (SNAPSHOT_GROUP, ["volumesnapshotclasses", "volumesnapshots", "volumesnapshotcontents"]),
    (GROUP_SNAPSHOT_GROUP, ["volumegroupsnapshotclasses", "volumegroupsnapshots", "volumegroupsnapshotcontents"]),
];

/// The server reads its certificate again by itself.
pub(super) fn restart_on_change(spec: &SnapshotWebhookSpec) -> RestartOnChange {
    let secret = ContentSource::new(ContentKind::Secret, secret_name(spec.certificate_source));
    RestartOnChange { ignore: vec![secret], ..RestartOnChange::default() }
}

pub(super) fn certificates(spec: &SnapshotWebhookSpec) -> Option<TlsSpec> {
    let source = spec.certificate_source;
    (spec.enabled && source == CertificateSource::Builtin).then(|| TlsSpec {
        identities: vec![TlsIdentity::new(NAME, secret_name(source), vec![host(tls::NAMESPACE)])],
        ca_lifetime: spec.ca_lifetime.clone(),
        leaf_lifetime: spec.leaf_lifetime.clone(),
        propagation_seconds: spec.propagation_seconds,
        ..TlsSpec::default()
    })
}

pub(super) fn objects(stack: &SnapshotStackSpec, context: &Context) -> Result<Vec<Value>, Problem> {
    let (spec, namespace) = (&stack.webhook, context.namespace.as_str());
    if let Some(certificates) = certificates(spec) {
        tls::config_at("spec.webhook", &tls::in_namespace(certificates, namespace))?;
    }
    let replicas = spec.replicas.unwrap_or(context.observed.replicas().into());
    let service = Service { name: NAME, field: "webhook", namespace, replicas };
    let resources = &RESOURCES[..=usize::from(stack.group_snapshots)];
    let secret = secret_name(spec.certificate_source);

    let deployment = deployment(&service, spec, context)?;
    let ports = json!([{"name": "https", "port": 443, "targetPort": "https"}]);
    let mut address = service.object("v1", "Service", json!({"spec": {"selector": service.labels(), "ports": ports}}));
    let mut configuration = configuration(&service, spec, resources);
    annotate(&mut configuration, AFTER, &super::after(std::slice::from_ref(&deployment)));

    let rules: Vec<Value> = resources.iter().map(|(group, [class, ..])| rule(group, &[class], &[&["list"]])).collect();
    let mut objects = service.supporting(&rules);
    match spec.certificate_source {
        CertificateSource::Builtin => annotate(&mut configuration, INJECT_CA, NAME),
        CertificateSource::OpenShift => {
            annotate(&mut address, "service.beta.openshift.io/serving-cert-secret-name", secret);
            annotate(&mut configuration, "service.beta.openshift.io/inject-cabundle", "true");
        }
        CertificateSource::CertManager => {
            objects.extend(cert_manager(namespace, secret));
            annotate(&mut configuration, "cert-manager.io/inject-ca-from", &format!("{namespace}/{NAME}"));
        }
    }
    objects.extend([address, deployment, configuration]);
    Ok(objects)
}

/// The name that the API server expects in the certificate.
fn host(namespace: &str) -> String {
    format!("{NAME}.{namespace}.svc")
}

/// Each issuer has a Secret of its own, because none takes over another's.
fn secret_name(source: CertificateSource) -> &'static str {
    match source {
        CertificateSource::Builtin => "snapshot-webhook-tls",
        CertificateSource::OpenShift => "snapshot-webhook-service-ca",
        CertificateSource::CertManager => "snapshot-webhook-cert-manager",
    }
}

fn deployment(service: &Service<'_>, spec: &SnapshotWebhookSpec, context: &Context) -> Result<Value, Problem> {
    let image = spec.image.as_ref().filter(|image| !image.is_empty()).or(context.own_image.as_ref());
    let image = image.ok_or_else(|| {
        Problem::invalid(
            "spec.webhook.image is unset, and the operator's own image is not known outside a pod; set that field, \
             pass --image, or set spec.webhook.enabled to false",
        )
    })?;
    let probe = |path: &str, period: u32| {
        let request = json!({"path": path, "port": "https", "scheme": "HTTPS"});
        json!({"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5})
    };
    let port = spec.port.unwrap_or(PORT);
    if port < 1024 {
        return Err(Problem::invalid(format!(
            "spec.webhook.port is {port}, which only root may use; choose 1024 or more"
        )));
    }
    let mut args =
        vec!["webhook".into(), format!("--listen=:{port}"), format!("--tls-dir={TLS_DIRECTORY}"), "--v=2".into()];
    // The default needs no flags, so that a cluster without a profile never restarts the pods for one.
    let profile = context.observed.tls_profile();
    if profile != TlsProfile::default() {
        args.push(format!("--tls-min-version={}", profile.min_version));
        args.push(format!("--tls-cipher-suites={}", profile.cipher_suites.join(",")));
    }
    let container = json!({
        "image": image,
        "args": args,
        "ports": [{"name": "https", "containerPort": port}],
        "readinessProbe": probe("/readyz", 5),
        "livenessProbe": probe("/healthz", 20),
        "volumeMounts": [{"name": "tls", "mountPath": TLS_DIRECTORY, "readOnly": true}],
    });
    // With `failurePolicy: Fail`, a moment without a pod would refuse writes.
    let mut deployment = service.deployment(container, &json!({"maxSurge": 1, "maxUnavailable": 0}))?;
    if let Some(pod) = deployment.pointer_mut("/spec/template/spec") {
        set(pod, "volumes", json!([{"name": "tls", "secret": {"secretName": secret_name(spec.certificate_source)}}]));
    }
    Ok(deployment)
}

fn configuration(service: &Service<'_>, spec: &SnapshotWebhookSpec, resources: &[(&str, [&str; 3])]) -> Value {
    let rule = |(group, resources): &(&str, [&str; 3])| json!({"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": ["CREATE", "UPDATE"]});
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": format!("csikeeper-{NAME}"), "labels": service.labels()},
        "webhooks": [{
            "name": crate::webhook::NAME,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": spec.failure_policy,
            "timeoutSeconds": 5,
            "clientConfig": {"service": {"namespace": service.namespace, "name": NAME, "path": PATH}},
            "rules": resources.iter().map(rule).collect::<Value>(),
        }],
    })
}

/// The leaf comes from a CA that keeps its key, so that a renewal does not outrun `caBundle`.
fn cert_manager(namespace: &str, secret: &str) -> [Value; 4] {
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "cert-manager.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let (root, authority) = (format!("{NAME}-root"), format!("{NAME}-ca"));
    let authority_spec = json!({
        "isCA": true,
        "commonName": authority,
        "secretName": authority,
        "duration": "43800h0m0s",
        "privateKey": {"algorithm": "ECDSA", "rotationPolicy": "Never"},
        "issuerRef": {"name": root},
    });
    let leaf = json!({"secretName": secret, "dnsNames": [host(namespace)], "issuerRef": {"name": authority}});
    [
        object("Issuer", &root, json!({"selfSigned": {}})),
        object("Certificate", &authority, authority_spec),
        object("Issuer", &authority, json!({"ca": {"secretName": authority}})),
        object("Certificate", NAME, leaf),
    ]
}
