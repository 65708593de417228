//! What a check reports.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::ObjectId;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub check: Check,
    /// Its name is `*` where all objects of a kind are meant.
    pub object: ObjectId,
    pub message: String,
    pub remedy: String,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Severity {
    /// The change would fail, or something is broken now.
    Error,
    Warning,
    /// Worth knowing, and often intended.
    Info,
}

/// Causes come before their effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    MissingServiceAccount,
    MissingSecret,
    MissingConfigMap,
    PodSecurity,
    HostPortClash,
    SidecarRights,
    SnapshotCrds,
    SnapshotController,
    WebhookDeadlock,
    NoController,
    FuseMounts,
    DefaultClass,
    DisruptiveChange,
    CertificateExpiry,
    PodsFailing,
    NotRegistered,
    StartupTaint,
    DriverGone,
    StuckAttachment,
    OperatorNamespace,
    NoOperator,
    HelmRelease,
    Paused,
    Stalled,
    Unreadable,
}

impl Finding {
    pub(super) fn new(
        severity: Severity,
        check: Check,
        object: ObjectId,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { severity, check, object, message: message.into(), remedy: remedy.into() }
    }
}

impl Severity {
    pub(super) fn error_if(broken: bool) -> Self {
        if broken { Self::Error } else { Self::Warning }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MissingServiceAccount => "missing-service-account",
            Self::MissingSecret => "missing-secret",
            Self::MissingConfigMap => "missing-config-map",
            Self::PodSecurity => "pod-security",
            Self::HostPortClash => "host-port-clash",
            Self::SidecarRights => "sidecar-rights",
            Self::SnapshotCrds => "snapshot-crds",
            Self::SnapshotController => "snapshot-controller",
            Self::DefaultClass => "default-class",
            Self::DisruptiveChange => "disruptive-change",
            Self::CertificateExpiry => "certificate-expiry",
            Self::PodsFailing => "pods-failing",
            Self::NotRegistered => "not-registered",
            Self::StartupTaint => "startup-taint",
            Self::DriverGone => "driver-gone",
            Self::StuckAttachment => "stuck-attachment",
            Self::OperatorNamespace => "operator-namespace",
            Self::WebhookDeadlock => "webhook-deadlock",
            Self::NoController => "no-controller",
            Self::FuseMounts => "fuse-mounts",
            Self::NoOperator => "no-operator",
            Self::HelmRelease => "helm-release",
            Self::Paused => "paused",
            Self::Stalled => "stalled",
            Self::Unreadable => "unreadable",
        })
    }
}

impl Serialize for Check {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

pub(super) fn sorted(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort();
    findings.dedup();
    findings
}
