//! `csikeeper webhook`: the snapshot validation webhook.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use csikeeper_core::api::LogLevel;
use csikeeper_core::observer::TlsProfile;
use csikeeper_runtime::Webhook;

use crate::{cluster, logging, run};

/// Serve the snapshot validation webhook; a SnapshotStack runs this for you
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csikeeper webhook --tls-dir ./tls --listen 127.0.0.1:8443")]
pub(crate) struct Args {
    /// The folder of tls.crt and tls.key, which are read again when they change
    #[arg(long, value_name = "DIR")]
    tls_dir: PathBuf,
    /// Serve HTTPS on IP:PORT, or :PORT for every address
    #[arg(long, value_name = "ADDR", default_value = ":8443", value_parser = run::address)]
    listen: SocketAddr,
    /// The oldest TLS version to accept; nothing older than 1.2 ever is
    #[arg(long, value_name = "VERSION", default_value = "VersionTLS12", value_parser = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"])]
    tls_min_version: String,
    /// The cipher suites to accept under TLS 1.2, by IANA name [default: all that are supported]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    tls_cipher_suites: Vec<String>,
    /// How much to log; from 4 on, a line for each request
    #[arg(short, long = "v", value_name = "LEVEL", default_value_t = LogLevel::Normal.verbosity())]
    verbosity: u8,
    #[command(flatten)]
    logging: logging::Args,
}

pub(crate) async fn run(args: Args, cluster: &cluster::Args) -> Result<()> {
    let level = if args.verbosity < LogLevel::Debug.verbosity() { LogLevel::Normal } else { LogLevel::Debug };
    let _fixed = args.logging.start(level);
    let mut profile = TlsProfile::default();
    profile.min_version = args.tls_min_version;
    if !args.tls_cipher_suites.is_empty() {
        profile.cipher_suites = args.tls_cipher_suites;
    }
    Ok(Webhook::new(cluster.connect()?.client, args.listen, args.tls_dir).with_profile(profile).run().await?)
}
