//! Reaching the cluster as kubectl would, and saying plainly why that fails.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use csikeeper_core::Object;
use csikeeper_core::manifest::printable;
use csikeeper_core::model::refusal::Refusal;
use csikeeper_core::object::names;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};

use crate::input::shown;

const TIMEOUT: Duration = Duration::from_secs(30);
const CHECK: &str = "check --kubeconfig and --context";

/// Where the cluster is, as part of a message.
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
    pub(crate) async fn connect(&self) -> Result<Client> {
        const REMEDY: &str = "no usable cluster configuration; pass --kubeconfig or set KUBECONFIG";
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        // The causes are left out, since a YAML error quotes the file's lines and those hold keys.
        let first_line =
            |error: &dyn std::fmt::Display| anyhow!("{}", error.to_string().lines().next().unwrap_or_default());
        let mut config = match &self.kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path).map_err(|error| first_line(&error));
                let file = file.with_context(|| format!("cannot use --kubeconfig {}", shown(path)))?;
                Config::from_custom_kubeconfig(file, &options).await.map_err(|error| first_line(&error))
            }
            None if self.context.is_some() => {
                Config::from_kubeconfig(&options).await.map_err(|error| first_line(&error))
            }
            None => Config::infer().await.map_err(|error| first_line(&error)),
        }
        .context(REMEDY)?;
        config.connect_timeout = Some(Duration::from_secs(10));
        // What comes before an `@` is a password.
        let server = config.cluster_url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        SERVER.get_or_init(|| server.map(|server| format!(" at {server}")).unwrap_or_default());
        Client::try_from(config).map_err(|error| first_line(&error)).context(REMEDY)
    }
}

/// The API of one of the operator's own objects, whose plurals all follow the usual rule.
pub(crate) fn api_of(client: &Client, object: &Object) -> Api<DynamicObject> {
    let version = object.api_version().rsplit('/').next().unwrap_or_default();
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(object.group(), version, object.kind()));
    match object.namespace() {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

/// The API of the cluster-scoped kind that a CRD defines.
pub(crate) fn api_defined_by(client: &Client, crd: &Object) -> Api<DynamicObject> {
    let text = |pointer| crd.text(pointer).unwrap_or_default();
    let gvk = GroupVersionKind::gvk(text("/spec/group"), text("/spec/versions/0/name"), text("/spec/names/kind"));
    Api::all_with(client.clone(), &ApiResource::from_gvk_with_plural(&gvk, text("/spec/names/plural")))
}

/// Awaits a request for a limited time, and puts its failure into plain words.
pub(crate) async fn request<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    answer(request).await?.map_err(explain)
}

/// As [`request`], for a caller that looks at the failure first.
pub(crate) async fn answer<T>(request: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(TIMEOUT, request).await.map_err(|_| unreachable(&"it does not answer"))
}

/// Puts a failed request into plain words.
pub(crate) fn explain(error: kube::Error) -> anyhow::Error {
    let status = match error {
        kube::Error::Api(status) => status,
        kube::Error::SerdeError(_) => return anyhow!("the answer is not that of a Kubernetes API server; {CHECK}"),
        kube::Error::BuildRequest(error) => return anyhow!("{}", printable(&error.to_string())),
        error => return unreachable(&anyhow!(error).root_cause()),
    };
    let message = printable(&status.message.split_whitespace().collect::<Vec<_>>().join(" "));
    match status.code {
        401 => anyhow!("the cluster does not accept your credentials; log in again, or {CHECK}"),
        _ if Refusal::from(&*status).lacks_rights() => {
            anyhow!("a right is missing: {message}; ask for it, or use another --context")
        }
        _ => anyhow!("{message}"),
    }
}

fn unreachable(cause: &dyn std::fmt::Display) -> anyhow::Error {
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
