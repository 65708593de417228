//! Reaching the cluster as kubectl would, and saying plainly why that fails.

mod kubeconfig;
mod proxy;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use csikeeper_core::manifest::printable;
use csikeeper_core::object::names;
use csikeeper_runtime::client::{Api, Error};
use kube::client::{Body, ClientBuilder};
use tower::util::MapRequestLayer;

use crate::progress;

const CHECK: &str = "check --kubeconfig and --context";

/// The words " at HOST:PORT" for error messages, set on connecting.
static SERVER: OnceLock<String> = OnceLock::new();

#[derive(clap::Args)]
#[group(id = "cluster")]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Args {
    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config, else the pod's account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

impl Args {
    pub(crate) fn connect(&self) -> Result<Api> {
        const REMEDY: &str = "no usable cluster configuration; pass --kubeconfig or set KUBECONFIG";
        let mut config = kubeconfig::load(self.kubeconfig.as_deref(), self.context.as_deref()).context(REMEDY)?;
        // kube would repeat a refused request for minutes, and its answer would be lost to our timeout.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        // The URL's part before an `@` may hold a password, so messages leave it out.
        let server = config.cluster_url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        SERVER.get_or_init(|| server.map(|server| format!(" at {server}")).unwrap_or_default());
        prefer_x25519();
        let builder = ClientBuilder::try_from(config).map_err(kubeconfig::first_line).context(REMEDY)?;
        let counting = MapRequestLayer::new(|request: http::Request<Body>| {
            progress::count(request.uri());
            request
        });
        Ok(Api { client: builder.with_layer(&counting).build() })
    }
}

/// Each watch takes a connection of its own, and ring's first choice for the key exchange, P-384, is many times slower
/// than X25519, which Kubernetes' own clients use. A server that refuses X25519 asks for another.
fn prefer_x25519() {
    #[expect(deprecated, reason = "ring has no post-quantum algorithms, but is the provider that kube links")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    // It fails only if an earlier call has installed it.
    let _installed = provider.install_default();
}

/// Puts a failed request into plain words.
pub(crate) fn explain(error: Error) -> anyhow::Error {
    let refusal = match error {
        Error::Refused(refusal) => refusal,
        Error::NoAnswer(cause) => return unreachable(&cause),
        Error::Stale { cause, .. } => return explain(*cause),
        Error::TimedOut(_) => return unreachable("it does not answer"),
        Error::Malformed(_) => return anyhow!("the answer is not that of a Kubernetes API server; {CHECK}"),
    };
    let message = printable(&refusal.message.split_whitespace().collect::<Vec<_>>().join(" "));
    match refusal.code {
        401 => anyhow!("the cluster does not accept your credentials; log in again, or {CHECK}"),
        _ if refusal.lacks_rights() => anyhow!("a right is missing: {message}; ask for it, or use another --context"),
        _ => anyhow!("{message}"),
    }
}

pub(crate) fn unreachable(cause: &str) -> anyhow::Error {
    anyhow!("the cluster is unreachable{}: {cause}; {CHECK}", SERVER.get().map_or("", String::as_str))
}

/// Parses a `--namespace`.
pub(crate) fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = names::is_label(text);
    valid.then(|| text.to_owned()).ok_or("a namespace has 1 to 63 lower-case letters, digits and inner dashes")
}

/// Parses the name of a resource.
pub(crate) fn name(text: &str) -> Result<String, &'static str> {
    let valid = names::is_subdomain(text);
    valid.then(|| text.to_owned()).ok_or("a name has lower-case letters, digits, and inner dashes and dots")
}

/// Parses an `--image`.
pub(crate) fn image(text: &str) -> Result<String, &'static str> {
    let valid = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
    valid.then(|| text.to_owned()).ok_or("an image is a reference such as example.com/csikeeper:v1")
}
