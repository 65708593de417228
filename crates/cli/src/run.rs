//! `csikeeper run`: the operator.

use std::net::{AddrParseError, SocketAddr};

use anyhow::Result;
use csikeeper_core::api::{LogLevel, SnapshotStack, StorageDriver};

use csikeeper_pmem::PmemCsiDeployment;
use csikeeper_runtime::{Operator, Options};

use crate::{NAME, cluster, logging, pmem};

/// Run the operator, in a pod or from a kubeconfig
///
/// It stops on SIGTERM or Ctrl-C, and leaves every driver running.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csikeeper install && csikeeper run --listen 127.0.0.1:8080")]
pub(crate) struct Args {
    /// Where the Lease and the stored state are kept [default: the pod's namespace, else csikeeper]
    #[arg(short, long, value_parser = cluster::namespace)]
    namespace: Option<String>,
    /// The operator's own image [default: that of its container, in a pod]
    #[arg(long, value_parser = cluster::image)]
    image: Option<String>,
    /// Act without holding the Lease; safe only if no other operator runs
    #[arg(long)]
    no_leader_election: bool,
    /// Serve /healthz, /readyz and /metrics on IP:PORT, or :PORT for every address
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Also report the status of all resources to the OpenShift `ClusterOperator` of this name
    #[arg(long, value_name = "NAME", value_parser = cluster::name)]
    cluster_operator: Option<String>,
    /// The version to report as `operator`, such as that of the release that ships it
    #[arg(long, value_name = "VERSION", env = "OPERATOR_IMAGE_VERSION", default_value = env!("CARGO_PKG_VERSION"))]
    operator_version: String,
    #[command(flatten)]
    pmem: pmem::Defaults,
    #[command(flatten)]
    logging: logging::Args,
}

pub(crate) async fn run(args: Args, cluster: &cluster::Args) -> Result<()> {
    let set_level = args.logging.start(LogLevel::Normal);
    let mut options = Options::new(NAME, args.operator_version);
    options.cluster_operator = args.cluster_operator;
    options.namespace = args.namespace;
    options.image = args.image;
    options.leader_election = !args.no_leader_election;
    options.listen = args.listen;
    let operator = operator(cluster.connect()?.client, options, &args.pmem).report_settings();
    Ok(operator.on_settings(move |observed| set_level(observed.operator_log_level())).run().await?)
}

pub(crate) fn operator(client: kube::Client, options: Options, pmem: &pmem::Defaults) -> Operator {
    let operator = Operator::new(client, options).serve::<PmemCsiDeployment>(pmem.serving());
    operator.manage::<StorageDriver>().manage::<SnapshotStack>()
}

pub(crate) fn address(text: &str) -> Result<SocketAddr, AddrParseError> {
    match text.split_once(':') {
        Some(("", port)) => format!("[::]:{port}").parse(),
        Some(("localhost", port)) => format!("127.0.0.1:{port}").parse(),
        _ => text.parse(),
    }
}
