//! The TLS profile.

use serde::{Deserialize, Serialize};

use super::openshift;
use crate::api::{CustomTlsProfile, TlsProfileSpec, TlsProfileType};
use crate::render::observer::{Facts, Observer};

pub(crate) const PATH: &str = "tlsProfile";

const VERSIONS: [&str; 4] = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"];
/// IANA and OpenSSL names. Each named profile is a run from the start.
const SUITES: [(&str, &str); 22] = [
    ("TLS_AES_128_GCM_SHA256", "TLS_AES_128_GCM_SHA256"),
    ("TLS_AES_256_GCM_SHA384", "TLS_AES_256_GCM_SHA384"),
    ("TLS_CHACHA20_POLY1305_SHA256", "TLS_CHACHA20_POLY1305_SHA256"),
    ("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256"),
    ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "ECDHE-RSA-AES128-GCM-SHA256"),
    ("TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "ECDHE-ECDSA-AES256-GCM-SHA384"),
    ("TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", "ECDHE-RSA-AES256-GCM-SHA384"),
    ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-ECDSA-CHACHA20-POLY1305"),
    ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-RSA-CHACHA20-POLY1305"),
    ("TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256", "ECDHE-ECDSA-AES128-SHA256"),
    ("TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256", "ECDHE-RSA-AES128-SHA256"),
    ("TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA", "ECDHE-ECDSA-AES128-SHA"),
    ("TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA", "ECDHE-RSA-AES128-SHA"),
    ("TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA", "ECDHE-ECDSA-AES256-SHA"),
    ("TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA", "ECDHE-RSA-AES256-SHA"),
    ("TLS_RSA_WITH_AES_128_GCM_SHA256", "AES128-GCM-SHA256"),
    ("TLS_RSA_WITH_AES_256_GCM_SHA384", "AES256-GCM-SHA384"),
    ("TLS_RSA_WITH_AES_128_CBC_SHA256", "AES128-SHA256"),
    ("TLS_RSA_WITH_AES_128_CBC_SHA", "AES128-SHA"),
    ("TLS_RSA_WITH_AES_256_CBC_SHA", "AES256-SHA"),
    ("TLS_RSA_WITH_3DES_EDE_CBC_SHA", "DES-CBC3-SHA"),
    ("TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA", "ECDHE-RSA-DES-CBC3-SHA"),
];
const MODERN: usize = 3;
const INTERMEDIATE: usize = 9;
const OLD: usize = 21;

/// What a TLS server should accept, in the words of Kubernetes' `--tls-min-version` and `--tls-cipher-suites`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TlsProfile {
    /// `VersionTLS10` to `VersionTLS13`.
    #[serde(rename = "minTLSVersion")]
    pub min_version: String,
    /// IANA names, in order of preference. There is at least one.
    #[serde(rename = "cipherSuites")]
    pub cipher_suites: Vec<String>,
}

impl TlsProfile {
    fn named(version: &str, suites: usize) -> Self {
        let cipher_suites = SUITES.iter().take(suites).map(|(name, _)| (*name).to_owned()).collect();
        Self { min_version: version.into(), cipher_suites }
    }
}

/// The Intermediate profile.
impl Default for TlsProfile {
    fn default() -> Self {
        Self::named("VersionTLS12", INTERMEDIATE)
    }
}

/// It is never off: a server needs a profile, so with none given it is Intermediate.
pub(super) fn observer() -> Observer {
    Observer::new(PATH, PATH, |facts, _| observe(facts).map(Some).into())
        .follows(|facts| facts.is_unset(PATH).then(|| openshift("APIServer")))
}

fn observe(facts: &Facts) -> Result<TlsProfile, String> {
    let (origin, spec) = if let Some(spec) = facts.setting::<TlsProfileSpec>(PATH)? {
        if (spec.type_ == TlsProfileType::Custom) != spec.custom.is_some() {
            return Err("spec.tlsProfile: set custom exactly when type is Custom".into());
        }
        ("spec.tlsProfile", spec)
    } else {
        // OpenShift takes a type that it does not know for Intermediate.
        let server = facts.get(&openshift("APIServer"))?;
        let spec = server.and_then(|it| TlsProfileSpec::deserialize(&it.json()["spec"]["tlsSecurityProfile"]).ok());
        ("APIServer cluster: spec.tlsSecurityProfile", spec.unwrap_or_default())
    };
    match (spec.type_, spec.custom) {
        (TlsProfileType::Old, _) => Ok(TlsProfile::named("VersionTLS10", OLD)),
        (TlsProfileType::Modern, _) => Ok(TlsProfile::named("VersionTLS13", MODERN)),
        (TlsProfileType::Custom, Some(given)) => custom(&given).map_err(|cause| format!("{origin}.custom.{cause}")),
        _ => Ok(TlsProfile::default()),
    }
}

fn custom(given: &CustomTlsProfile) -> Result<TlsProfile, String> {
    let version = given.min_tls_version.as_deref().filter(|version| !version.is_empty()).unwrap_or("VersionTLS12");
    if !VERSIONS.contains(&version) {
        return Err(format!("minTLSVersion is {version:?}; give one of {}", VERSIONS.join(", ")));
    }
    let mut cipher_suites: Vec<String> = Vec::new();
    for cipher in &given.ciphers {
        let known = SUITES.iter().find(|(iana, openssl)| cipher == iana || cipher == openssl);
        let new = known.map(|(iana, _)| (*iana).to_owned()).filter(|name| !cipher_suites.contains(name));
        cipher_suites.extend(new);
    }
    match (cipher_suites.is_empty(), version) {
        (false, _) => Ok(TlsProfile { min_version: version.into(), cipher_suites }),
        (true, "VersionTLS13") => Ok(TlsProfile::named(version, MODERN)),
        (true, _) => Err("ciphers holds no cipher that is known; add one such as ECDHE-RSA-AES128-GCM-SHA256".into()),
    }
}
