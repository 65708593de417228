//! `csikeeper import`: a vendor's manifests or chart in, one StorageDriver out.

mod chart;
mod file;
mod flags;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use csikeeper_core::import::{self, Existing, Options, Selector, Upgraded};
use csikeeper_core::manifest::Bundle;

use crate::cluster;
use crate::input::{self, shown};
use crate::output::{self, Format, note};

const EXAMPLES: &str = "\
Examples:
  Keep a driver's chart in a file, and upgrade that file later:
    csikeeper import --chart CHART --repo URL --version 1.2.3 -f values.yaml > driver.yaml
    csikeeper import --into driver.yaml --version 1.3.0
  The same with plain manifests:
    csikeeper import v1/deploy/ -n kube-system > driver.yaml
    csikeeper import v2/deploy/ --into driver.yaml";

/// Turn a vendor's manifests or Helm chart into one StorageDriver; manifests need no cluster
///
/// Secrets, Helm test and job hooks, and bundled snapshot CRDs and controllers are left out. Each is listed on standard
/// error with what to do instead.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(required_unless_present_any = ["chart", "into"], conflicts_with_all = ["of_chart", "offline", "kube_version", "api_versions"], value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The CSI driver's name [default: that of the only CSIDriver]
    #[arg(long)]
    name: Option<String>,
    /// The namespace for objects that name none [default: the only one that the input names; for a chart, kube-system]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Take over existing objects of the same names
    #[arg(long)]
    adopt: bool,
    /// Upgrade the driver in this file, and keep your settings; with no PATH, use the chart that the file records
    #[arg(long, value_name = "FILE", conflicts_with_all = ["adopt", "output"])]
    into: Option<PathBuf>,
    /// Keep an object that would be left out; can be repeated
    #[arg(long, value_name = "KIND/NAME")]
    keep: Vec<Selector>,
    /// Leave out an object; can be repeated
    #[arg(long, value_name = "KIND/NAME")]
    exclude: Vec<Selector>,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    #[command(flatten)]
    chart: flags::Flags,
}

pub(crate) async fn run(args: Args, cluster: &cluster::Args) -> Result<()> {
    let mut options = Options::default();
    options.name = args.name;
    options.namespace = args.namespace;
    options.adopt = args.adopt;
    options.keep = args.keep;
    options.exclude = args.exclude;

    let bundle = (!args.paths.is_empty()).then(|| input::read_bundle(&args.paths)).transpose()?;
    let Some(file) = &args.into else {
        let imported = match bundle {
            Some(bundle) => import::import(bundle, &options)?,
            None => Box::pin(chart::import(&args.chart, options, None, cluster)).await?.checked()?,
        };
        imported.notes.iter().map(String::as_str).for_each(note);
        return output::print(&[imported.resource], args.output);
    };
    let name = shown(file);
    ensure!(file.is_file(), "--into {name}: no such file; for a first import, drop --into and redirect the output");
    let before = input::read_file(file)?;
    let Upgraded { contents, notes, .. } = if let Some(bundle) = bundle {
        import::upgrade(&name, &before, bundle, &options)?
    } else {
        let existing = Existing::open(&name, &before, &Bundle::default(), &options)?;
        existing
            .replace(Box::pin(chart::import(&args.chart, existing.options.clone(), Some(&existing), cluster)).await?)?
    };
    let changed = contents != before;
    if changed {
        file::replace(file, &contents).with_context(|| format!("cannot write {name}, which is unchanged"))?;
    }
    notes.iter().map(String::as_str).for_each(note);
    if changed {
        note(&format!("wrote {name}; review it, then apply it with `kubectl apply --server-side`"));
    }
    Ok(())
}
