//! The webhook's certificate, as its files hold it now.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use csikeeper_core::observer::TlsProfile;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::metrics::Validity;

/// The content of `tls.crt` and `tls.key`, or why they cannot be read.
type Files = Result<[Vec<u8>; 2], String>;

pub(super) struct Certificate {
    directory: PathBuf,
    /// What was last read, usable or not, so that each change is parsed and logged once.
    seen: Files,
    profile: TlsProfile,
    acceptor: TlsAcceptor,
    /// When the certificate that is being served is valid.
    pub(super) validity: Option<Validity>,
}

impl Certificate {
    pub(super) fn load(directory: PathBuf, profile: TlsProfile) -> Result<Self, String> {
        let seen = read(&directory);
        let acceptor = parse(&seen, &profile).map_err(|cause| format!("{}: {cause}", directory.display()))?;
        Ok(Self { validity: validity(&seen), directory, seen, profile, acceptor })
    }

    /// Reading two small files from a Secret's tmpfs costs less than the handshake that follows, and needs no timer.
    /// Files that are unusable, as when they are swapped between the two reads, leave the last good pair in use.
    pub(super) fn acceptor(&mut self) -> TlsAcceptor {
        let files = read(&self.directory);
        if files != self.seen {
            match parse(&files, &self.profile) {
                Ok(acceptor) => {
                    tracing::info!("loaded a new certificate");
                    (self.acceptor, self.validity) = (acceptor, validity(&files));
                }
                Err(cause) => tracing::warn!("keeping the last certificate: {}: {cause}", self.directory.display()),
            }
            self.seen = files;
        }
        self.acceptor.clone()
    }
}

fn read(directory: &Path) -> Files {
    let file = |name| std::fs::read(directory.join(name)).map_err(|error| format!("{name}: {error}"));
    Ok([file("tls.crt")?, file("tls.key")?])
}

fn validity(files: &Files) -> Option<Validity> {
    files.as_ref().ok().and_then(|[chain, _]| csikeeper_pki::validity(chain))
}

/// The PEM parser's errors are replaced by our own, because they can quote a line of the private key.
fn parse(files: &Files, profile: &TlsProfile) -> Result<TlsAcceptor, String> {
    let [chain, key] = files.as_ref()?;
    let chain: Option<Vec<_>> = CertificateDer::pem_slice_iter(chain).map(Result::ok).collect();
    let chain = chain.filter(|chain| !chain.is_empty()).ok_or("tls.crt holds no PEM certificate")?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "tls.key holds no PEM private key")?;
    #[expect(deprecated, reason = "ring has no post-quantum algorithms, but is the provider that kube links")]
    let mut provider = crypto::ring::default_provider();
    // As in Kubernetes' own servers, the list chooses among the suites of TLS 1.2, and those of TLS 1.3 are always on.
    provider.cipher_suites.retain(|suite| {
        let listed = profile.cipher_suites.iter().any(|name| Some(name.as_str()) == suite.suite().as_str());
        suite.tls13().is_some() || (listed && profile.min_version != "VersionTLS13")
    });
    let config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| format!("tls.crt and tls.key are no usable pair: {error}"))?;
    Ok(Arc::new(config).into())
}
