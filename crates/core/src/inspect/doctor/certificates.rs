//! `certificate-expiry`: in the Secrets and ConfigMaps of drivers, and in the webhooks that guard storage.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use serde::Deserialize;

use super::{Check, CheckInput, Finding, Severity};
use crate::model::content;
use crate::model::kind;
use crate::object::clock::span;
use crate::object::keys::{INJECTORS, OWNER_KEY, STORAGE_GROUP};
use crate::object::{Clock, items};
use crate::render::tls;
use crate::{Object, ObjectId};

const NOTICE_SECONDS: i64 = 30 * 86_400;
/// The annotations that show which program renews a Secret's certificate.
const RENEWERS: &[&str] =
    &[OWNER_KEY, "cert-manager.io/certificate-name", "service.beta.openshift.io/originating-service-name"];
/// The keys of a CA's Secret that hold certificates which are being retired, and may expire.
const OUTGOING: &[&str] = &["previous.crt", "retired.crt"];

#[derive(Clone)]
pub(super) struct Certificate {
    place: String,
    from: i64,
    until: i64,
    is_renewed: bool,
}

/// The certificates in a Secret or ConfigMap.
pub(super) fn held_by(object: &Object) -> Vec<Certificate> {
    let entries = object.json()["data"].as_object().into_iter().flatten();
    let certificate = |(key, value): (&String, &serde_json::Value)| {
        let text = match object.kind() {
            "Secret" => ByteString::deserialize(value).ok()?.0,
            _ => value.as_str()?.into(),
        };
        Certificate::read(object, format!("the certificate in {key}"), &text)
    };
    entries.filter(|(key, _)| !OUTGOING.contains(&key.as_str())).filter_map(certificate).collect()
}

pub(super) fn check(input: &CheckInput, clock: &Clock) -> Vec<Finding> {
    let references = input.workloads.iter().flat_map(|workload| content::references(workload));
    let used: BTreeSet<ObjectId> = references.map(|reference| reference.id).collect();
    let mut findings = Vec::new();
    for (id, content) in &input.facts.contents {
        findings.extend(content.certificates.iter().filter_map(|one| one.finding(id, used.contains(id), clock)));
    }
    let namespaces = input.facts.driver_namespaces();
    for configuration in input
        .facts
        .all(&kind::VALIDATING_WEBHOOK_CONFIGURATION)
        .chain(input.facts.all(&kind::MUTATING_WEBHOOK_CONFIGURATION))
    {
        for (webhook, bundle) in configuration.items("/webhooks").iter().zip(tls::bundles(configuration.json())) {
            let mut groups = items(&webhook["rules"]).iter().flat_map(|rule| items(&rule["apiGroups"]));
            let is_storage = groups.any(|group| group.as_str().is_some_and(|group| group.ends_with(STORAGE_GROUP)))
                || webhook["clientConfig"]["service"]["namespace"]
                    .as_str()
                    .is_some_and(|name| namespaces.contains(name));
            let place = format!("the caBundle of {}", webhook["name"].as_str().unwrap_or_default());
            let certificate = Certificate::read(configuration, place, &bundle).filter(|_| is_storage);
            findings.extend(certificate.and_then(|one| one.finding(&configuration.id(), true, clock)));
        }
    }
    findings
}

impl Certificate {
    fn read(holder: &Object, place: String, text: &[u8]) -> Option<Self> {
        let (from, until) = csikeeper_pki::validity(text)?;
        let is_renewed = RENEWERS.iter().chain(INJECTORS).any(|key| holder.annotation(key).is_some());
        Some(Self { place, from, until, is_renewed: is_renewed && holder.kind() != "ConfigMap" })
    }

    fn finding(&self, holder: &ObjectId, is_used: bool, clock: &Clock) -> Option<Finding> {
        let left = self.until - clock.now();
        // Renewal comes when a third of the life is left, which for a short life is well within the notice.
        let notice = if self.is_renewed { NOTICE_SECONDS.min((self.until - self.from) / 6) } else { NOTICE_SECONDS };
        if left > notice {
            return None;
        }
        let date = Timestamp::from_second(self.until).unwrap_or_default();
        let message = match left {
            1.. => format!("{} expires in {}, at {date}", self.place, span(left)),
            _ => format!("{} expired {} ago, at {date}", self.place, span(-left)),
        };
        let remedy = if self.is_renewed {
            "renew it where it comes from, and see that the operator which maintains this object is running"
        } else {
            "replace it, and restart the pods that have loaded it"
        };
        let severity = Severity::error_if(left <= 0 && is_used);
        Some(Finding::new(severity, Check::CertificateExpiry, holder.clone(), message, remedy))
    }
}
